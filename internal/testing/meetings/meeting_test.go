package meetings

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/shmrma/shmrma/atomics"
	"github.com/shmrma/shmrma/comm"
	"github.com/shmrma/shmrma/internal/testing/child"
	"github.com/shmrma/shmrma/internal/testing/need"
	"github.com/shmrma/shmrma/internal/testing/ranks"
	"github.com/shmrma/shmrma/internal/wire"
	"github.com/shmrma/shmrma/osc"
)

func init() {
	roles["dial"] = func(name string, users []int) error {
		fmt.Println("dialing")
		c, err := dial(name, users...)
		if err != nil {
			return err
		}
		return work(c)
	}
	roles["listen"] = func(name string, users []int) error {
		l, err := comm.Listen(name, users...)
		if err != nil {
			return err
		}
		fmt.Println("listening")
		c, err := l.Accept(context.Background())
		if err != nil {
			return err
		}
		return work(c)
	}
	roles["listen-only"] = func(name string, _ []int) error {
		l, err := comm.Listen(name)
		if err != nil {
			return err
		}
		pause("listening")
		return l.Close()
	}
	roles["open-window"] = func(name string, _ []int) error {
		c, err := dial(name)
		if err != nil {
			return err
		}
		win, err := osc.AllocateOf[int](c, 1)
		if err != nil {
			return err
		}
		pause("open")
		return errors.Join(swap(win, c.Rank()), work(c))
	}
	roles["leave"] = func(name string, _ []int) error {
		c, err := dial(name)
		if err != nil {
			return err
		}
		win, err := osc.AllocateOf[int](c, 1)
		if err != nil {
			return err
		}
		err = errors.Join(c.Barrier(), win.Close(), c.Free())
		pause("left")
		if err == nil {
			c, err = dial(name)
		}
		if err != nil {
			return err
		}
		return work(c)
	}
	// The listener waits in a collective, and the dialer, as after an error, in a deferred Free.
	roles["disagree"] = func(name string, _ []int) error {
		var c *comm.Comm
		l, err := comm.Listen(name)
		if err == nil {
			c, err = l.Accept(context.Background())
		} else {
			c, err = dial(name)
		}
		if err != nil {
			return err
		}
		defer c.Free()
		win, err := osc.AllocateOf[int](c, 1)
		if err != nil {
			return err
		}
		if c.Rank() == 0 {
			err = c.Barrier()
		} else {
			err = win.Free()
		}
		fmt.Println(err)
		return nil
	}
}

// swap has each rank write to the other's part of a window, which it then frees.
func swap(win *osc.WindowOf[int], rank int) error {
	if err := errors.Join(win.Fence(), win.Put([]int{100 + rank}, 1-rank, 0), win.Fence()); err != nil {
		return errors.Join(err, win.Free())
	}
	if got := win.Local()[0]; got != 101-rank {
		return fmt.Errorf("rank %d got %d", rank, got)
	}
	return win.Free()
}

// work uses all that a communicator of two offers, and frees it.
func work(c *comm.Comm) error {
	rank := c.Rank()
	reversed, err1 := c.Split(0, -rank)
	shared, err2 := reversed.SplitShared()
	created, err3 := shared.Create(c.Group())
	alone, err4 := c.Split(rank, 0)
	dup, request, err5 := created.Idup()
	if err := errors.Join(err1, err2, err3, err4, err5, request.Wait(context.Background())); err != nil {
		return err
	}
	if shared.Rank() != 1-rank || !dup.Group().Equal(c.Group()) || alone.Size() != 1 || alone.Rank() != 0 {
		return fmt.Errorf("rank %d is %d when reversed, and %d of %d after that", rank, shared.Rank(), dup.Rank(), dup.Size())
	}
	sums := slices.Repeat([]int{rank + 1}, 50_000)
	if err := errors.Join(comm.Allreduce(dup, sums, atomics.Sum), alone.Barrier()); err != nil || slices.Min(sums) != 3 || slices.Max(sums) != 3 {
		return fmt.Errorf("1 and 2 add up to %d: %w", sums[0], err)
	}
	allocated, err1 := osc.AllocateOf[int](c, 1)
	contiguous, err2 := osc.AllocateSharedOf[int](reversed, 1)
	private, err3 := osc.CreateOf(dup, make([]int, 1))
	// The windows outlive their communicators.
	if err := errors.Join(err1, err2, err3, c.Free(), reversed.Free(), shared.Free(), created.Free(), alone.Free(), dup.Free()); err != nil {
		return err
	}
	return errors.Join(swap(allocated, rank), swap(contiguous, 1-rank), swap(private, rank))
}

func TestWindowsAndCollectivesWork(t *testing.T) {
	for _, routes := range []string{"all", "socket"} {
		t.Run(routes, func(t *testing.T) {
			l, name := listen(t)
			p := launch(t, []string{"SHMRMA_ROUTES=" + routes}, "dial", name)
			c := accept(t, l)
			if c.Rank() != 0 || c.Size() != 2 {
				t.Fatalf("the listener is rank %d of %d", c.Rank(), c.Size())
			}
			must(t, work(c))
			p.finish()
		})
	}
}

func TestRanksOfAJobMeetOutsidersAndEachOther(t *testing.T) {
	ranks.Run(t, 2, func(t *testing.T, world *comm.Comm) {
		l, name := listen(t)
		p := launch(t, nil, "dial", name)
		must(t, work(accept(t, l)))
		p.finish()

		theirs, err := comm.Broadcast(world, []byte(name), 1)
		must(t, err)
		var c *comm.Comm
		if world.Rank() == 1 {
			c = accept(t, l)
		} else {
			c, err = dial(string(theirs))
			must(t, err)
		}
		if got := c.Group().RanksIn(world.Group()); !slices.Equal(got, []int{1, 0}) {
			t.Fatalf("the two are the ranks %v of the world", got)
		}
		must(t, errors.Join(work(c), world.Barrier()))
	})
}

func TestADialerOutwaitsAKilledListener(t *testing.T) {
	name := newName()
	dialer := launch(t, nil, "dial", name)
	dialer.await("dialing")
	first := launch(t, nil, "listen-only", name)
	first.await("listening")
	_, err := comm.Listen(name)
	child.WantError(t, err, comm.ErrNameInUse, name)
	first.kill()
	l, err := comm.Listen(name)
	must(t, err)
	defer l.Close()
	must(t, work(accept(t, l)))
	dialer.finish()
}

func TestALossSparesAllElse(t *testing.T) {
	world, err := comm.Init()
	must(t, err)
	own, err := osc.AllocateOf[int](world, 1)
	must(t, err)
	l, name := listen(t)
	var programs [2]*program
	var comms [2]*comm.Comm
	var windows [2]*osc.WindowOf[int]
	for i := range programs {
		programs[i] = launch(t, nil, "open-window", name)
		comms[i] = accept(t, l)
		windows[i], err = osc.AllocateOf[int](comms[i], 1)
		must(t, err)
		programs[i].await("open")
	}
	programs[0].kill()
	wantLost(t, windows[0].Fence(), programs[0], name, "its process has ended")
	wantLost(t, windows[0].Free(), programs[0], name, "its process has ended")
	wantLost(t, comms[0].Barrier(), programs[0], name, "its process has ended")
	must(t, comms[0].Free())

	programs[1].input.Close()
	must(t, errors.Join(swap(windows[1], 0), work(comms[1]), world.Barrier(), own.Fence(), own.Free()))
	programs[1].finish()
}

func TestNobodyWaitsForOneThatHasLeft(t *testing.T) {
	l, name := listen(t)
	p := launch(t, nil, "leave", name)
	c := accept(t, l)
	win, err := osc.AllocateOf[int](c, 1)
	must(t, errors.Join(err, c.Barrier()))
	wantLost(t, win.Fence(), p, name, "it has closed the window")
	wantLost(t, c.Barrier(), p, name, "it has freed the communicator")
	must(t, errors.Join(win.Close(), c.Free()))
	p.input.Close() // and it is welcome again
	must(t, work(accept(t, l)))
	p.finish()
}

func TestFreeAgainstACollectiveIsAnError(t *testing.T) {
	name := newName()
	for _, p := range []*program{launch(t, nil, "disagree", name), launch(t, nil, "disagree", name)} {
		p.await("peer lost")
	}
}

func TestACrowdIsServedAtOnce(t *testing.T) {
	const crowd = 20 // more than a listener greets ahead of Accept
	l, name := listen(t)
	programs := make([]*program, crowd)
	for i := range programs {
		programs[i] = launch(t, nil, "dial", name)
	}
	outcomes := make(chan error, crowd)
	for range crowd {
		c := accept(t, l)
		go func() { outcomes <- work(c) }()
	}
	for range crowd {
		must(t, <-outcomes)
	}
	for _, p := range programs {
		p.finish()
	}
}

func TestStalledAndDeadDialersHoldUpNobody(t *testing.T) {
	l, name := listen(t)
	silent, err := net.Dial("unix", "@shmrma:"+name)
	must(t, err)
	defer silent.Close()
	dead := launch(t, nil, "dial", name)
	dead.await("dialing")
	dead.kill()
	p := launch(t, nil, "dial", name)
	must(t, work(accept(t, l)))
	p.finish()
}

func TestWaitsEnd(t *testing.T) {
	l, name := listen(t)
	briefly := func() context.Context {
		ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
		t.Cleanup(cancel)
		return ctx
	}
	_, err := l.Accept(briefly())
	child.WantError(t, err, context.DeadlineExceeded, name)

	time.AfterFunc(time.Millisecond, func() { l.Close() })
	_, err = l.Accept(t.Context())
	child.WantError(t, err, net.ErrClosed, name)

	name = newName()
	_, err = comm.Dial(briefly(), name)
	child.WantError(t, err, context.DeadlineExceeded, name)
	launch(t, nil, "listen-only", name).await("listening")
	_, err = comm.Dial(briefly(), name)
	child.WantError(t, err, context.DeadlineExceeded, name)
}

func TestBadArguments(t *testing.T) {
	for _, name := range []string{"", "a\x00b", strings.Repeat("n", 97)} {
		_, err := comm.Listen(name)
		child.WantError(t, err, comm.ErrArgument, "1 to 96 bytes")
		_, err = dial(name)
		child.WantError(t, err, comm.ErrArgument, "1 to 96 bytes")
	}
	_, err := comm.Listen(newName(), -1)
	child.WantError(t, err, comm.ErrArgument, "-1 is not a user ID")
	_, err = new(comm.Listener).Accept(t.Context())
	child.WantError(t, err, comm.ErrArgument, "zero Listener")
	launch(t, []string{"SHMRMA_ROUTES=tcp"}, "listen", newName()).await("SHMRMA_ROUTES allows only tcp")

	longest := (newName() + strings.Repeat("/ü ", 30))[:96]
	l, err := comm.Listen(longest)
	must(t, err)
	defer l.Close()
	_, err = dial(longest)
	child.WantError(t, err, comm.ErrArgument, "this very process")
}

func TestAnotherVersionIsAnError(t *testing.T) {
	name := newName()
	other, err := net.Listen("unix", "@shmrma:"+name)
	must(t, err)
	defer other.Close()
	go func() {
		if conn, err := other.Accept(); err == nil {
			defer conn.Close()
			version := wire.Version
			version.Sent[wire.Nodes]++
			_, _ = conn.Write(wire.Bytes(&version))
			_, _ = io.Copy(io.Discard, conn)
		}
	}()
	_, err = dial(name)
	child.WantError(t, err, osc.ErrProtocol, "run one build")
}

func TestOtherUsersMustBeListedByBoth(t *testing.T) {
	need.Root(t, "run programs as another user")
	const root, guest = 0, 12345
	asGuest := []string{fmt.Sprint(userVariable, "=", guest)}

	l, name := listen(t)
	refused := launch(t, asGuest, "dial", name, root)
	refused.await("dialing")
	refused.await("does not admit user 12345")
	p := launch(t, nil, "dial", name)
	must(t, work(accept(t, l)))
	p.finish()

	l, name = listen(t, guest)
	p = launch(t, asGuest, "dial", name, root)
	must(t, work(accept(t, l)))
	p.finish()

	name = newName()
	p = launch(t, asGuest, "listen", name, root)
	p.await("listening")
	_, err := dial(name)
	child.WantError(t, err, os.ErrPermission, "belongs to user 12345")
	c, err := dial(name, guest)
	must(t, err)
	must(t, work(c))
	p.finish()
}
