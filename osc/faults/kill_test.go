package faults

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/shmrma/shmrma/comm"
	"github.com/shmrma/shmrma/internal/arena"
	"github.com/shmrma/shmrma/internal/testing/ranks"
	"github.com/shmrma/shmrma/internal/testing/shared"
	"github.com/shmrma/shmrma/internal/wait"
	"github.com/shmrma/shmrma/internal/wire"
	"github.com/shmrma/shmrma/osc"
)

var trials = flag.Int("trials", 3*len(scenes), "how many jobs TestKill starts")

// Each origin has a row in each rank's memory, and adds one to all of it in each round.
// Nobody writes the row after the last origin's.
const (
	mostRanks = 7
	rowLength = 4096
	untouched = 0x5eed
)

// A player is one rank of a trial.
type player struct {
	*testing.T
	world  *comm.Comm
	data   []int64
	w      *osc.Window // nil between windows
	others []int

	begun, confirmed int64 // rounds
}

// A scene is what all ranks do, round after round, until the victim's death stops them.
type scene struct {
	name  string
	round func(*player) error
	hold  func(*player) // what the victim takes instead, and never gives back
	span  time.Duration // within which the victim dies
}

var scenes = []scene{
	{"fence", (*player).fenced, nil, 3 * time.Millisecond},
	{"fence_and_barrier", (*player).fencedWithBarrier, nil, 3 * time.Millisecond},
	{"pscw", (*player).grouped, nil, 3 * time.Millisecond},
	{"notify", (*player).notified, nil, 3 * time.Millisecond},
	{"lock", (*player).locked, nil, 3 * time.Millisecond},
	{"create_and_free", func(p *player) error { return p.renewed(osc.AdoptNever) }, nil, 5 * time.Millisecond},
	{"adoption", func(p *player) error { return p.renewed(osc.AdoptAlways) }, nil, 20 * time.Millisecond},
	{"holding_locks", (*player).locked, (*player).holdLocks, 3 * time.Millisecond},
	{"holding_stripes", (*player).locked, (*player).holdStripes, 3 * time.Millisecond},
	{"inside_gates", (*player).adopting, (*player).holdGates, 3 * time.Millisecond},
}

var oneRow = ones(rowLength)

func (p *player) add(rank int) error {
	return osc.Accumulate(p.w, oneRow, rank, p.world.Rank()*rowLength, osc.Sum)
}

func (p *player) toOthers(do func(rank int) error) func() error {
	return func() (err error) {
		for i := 0; err == nil && i < len(p.others); i++ {
			err = do(p.others[i])
		}
		return err
	}
}

func (p *player) fence() error  { return p.w.Fence() }
func (p *player) fenced() error { return inTurn(p.fence, p.toOthers(p.add), p.fence) }

// Some survivors fail in the fence and go to Free, while others pass it and wait in the Barrier.
func (p *player) fencedWithBarrier() error { return inTurn(p.fenced, p.world.Barrier) }

func (p *player) grouped() error {
	return inTurn(
		func() error { return cmp.Or(p.w.Post(p.others), p.w.Start(p.others)) },
		p.toOthers(p.add), p.w.Complete, func() error { return p.w.Wait(context.Background()) })
}

func (p *player) notified() error {
	return inTurn(
		func() error { return p.w.LockAll() }, p.toOthers(p.add),
		p.toOthers(func(rank int) error { return p.w.Notify(rank, 0) }), p.w.UnlockAll,
		func() error { return p.w.WaitNotify(context.Background(), 0, int(p.begun)*len(p.others)) })
}

func (p *player) locked() error {
	return p.toOthers(func(rank int) error {
		return inTurn(
			func() error { return p.w.Lock(osc.Exclusive, rank) },
			func() error { return p.add(rank) }, func() error { return p.w.Unlock(rank) })
	})()
}

func (p *player) adopting() error {
	return inTurn(p.toOthers(func(rank int) error {
		if _, err := osc.SharedQuery[int64](p.w, rank); !errors.Is(err, osc.ErrNotShared) {
			return err
		}
		return nil
	}), p.locked)
}

func (p *player) renewed(adoption osc.Adoption) error {
	return inTurn(p.free, func() (err error) {
		p.w, err = osc.Create(p.world, p.data, osc.WithAdoption(adoption))
		return err
	}, p.fenced)
}

func (p *player) free() error {
	w := p.w
	p.w = nil
	return w.Free()
}

func (p *player) holdLocks() {
	for rank := range p.w.Size() {
		must(p, p.w.Lock([]osc.LockType{osc.Exclusive, osc.Shared}[rank%2], rank))
	}
}

func (p *player) arenas() (clients []*arena.Client) {
	for rank := range p.w.Size() {
		target := &engineOf(p, p.w).Targets[rank]
		if _, err := target.Connect(); target.Peer.Local() {
			must(p, err)
			clients = append(clients, &target.Client)
		}
	}
	return clients
}

func (p *player) holdStripes() {
	for _, client := range p.arenas() {
		must(p, client.Lock(^arena.StripeSet(0), wait.Watch{}))
	}
}

func (p *player) holdGates() {
	for _, client := range p.arenas() {
		must(p, client.EnterGate(wait.Watch{}))
	}
}

// dieIn has the kernel send the SIGKILL, which so comes even while this process is frozen.
func dieIn(t testing.TB, delay time.Duration) {
	event := struct {
		value          uintptr
		signal, notify int32
		_              [48]byte
	}{signal: int32(unix.SIGKILL)}
	var timer int32
	_, _, errno := unix.Syscall(unix.SYS_TIMER_CREATE, unix.CLOCK_MONOTONIC, uintptr(unsafe.Pointer(&event)), uintptr(unsafe.Pointer(&timer)))
	death := clock(unix.CLOCK_MONOTONIC) + delay
	fmt.Println("died", int64(death))
	if when := (unix.ItimerSpec{Value: unix.NsecToTimespec(int64(death))}); errno == 0 {
		_, _, errno = unix.Syscall6(unix.SYS_TIMER_SETTIME, uintptr(timer), unix.TIMER_ABSTIME, uintptr(unsafe.Pointer(&when)), 0, 0, 0)
	}
	if errno != 0 {
		t.Fatal(errno)
	}
}

func (s scene) play(t *testing.T, world *comm.Comm, victim int, delay time.Duration) {
	p := &player{T: t, world: world, data: make([]int64, (mostRanks+1)*rowLength)}
	copy(p.data[mostRanks*rowLength:], slices.Repeat([]int64{untouched}, rowLength))
	for rank := range world.Size() {
		if rank != world.Rank() {
			p.others = append(p.others, rank)
		}
	}
	group, err := world.Group().Exclude(victim)
	must(t, err)
	survivors, err := world.Create(group)
	must(t, err)
	p.w = create(t, world, p.data)
	pid := []int64{int64(os.Getpid())}
	if world.Rank() == victim && s.hold != nil {
		s.hold(p)
	}
	must(t, world.Bcast(wire.SliceBytes(pid), victim))
	if world.Rank() == victim {
		if dieIn(t, delay); s.hold != nil {
			time.Sleep(time.Hour)
		}
	}
	for err == nil {
		p.confirmed, p.begun = p.begun, p.begun+1
		err = s.round(p)
	}
	fmt.Println("failed", int64(clock(unix.CLOCK_MONOTONIC)))
	wantLost(t, err, victim)
	if p.w != nil {
		wantLost(t, p.free(), victim)
	}
	p.checkData(survivors, victim)
	shared.Eventually(t, "the end of the victim's helper processes", func() bool { return !groupLives(pid[0]) })

	// The same memory serves a new window, whatever the victim held.
	w := create(t, survivors, p.data, osc.WithAdoption(osc.AdoptAlways))
	exercise(t, w, p.data)
	must(t, w.Free())
}

// checkData wants the memory private again, and every confirmed round of a survivor in it.
func (p *player) checkData(survivors *comm.Comm, victim int) {
	if strings.Contains(read(p, "/proc/self/maps"), fmt.Sprintf(" %08x 00:", uintptr(unsafe.Pointer(&p.data[0]))&^uintptr(os.Getpagesize()-1))) {
		p.Error("the memory is still adopted")
	}
	after := slices.Clone(p.data)
	type rounds struct{ rank, least, most int64 }
	all := make([]rounds, survivors.Size())
	must(p, survivors.Allgather(wire.Bytes(&rounds{int64(p.world.Rank()), p.confirmed, p.begun}), wire.SliceBytes(all)))
	all[survivors.Rank()].least, all[survivors.Rank()].most = 0, 0
	for _, r := range append(all, rounds{mostRanks, untouched, untouched}) {
		if row := p.data[r.rank*rowLength:][:rowLength]; slices.Min(row) < r.least || slices.Max(row) > r.most {
			p.Errorf("row %d holds %d to %d, want %d to %d", r.rank, slices.Min(row), slices.Max(row), r.least, r.most)
		}
	}
	if !slices.Equal(p.data, after) {
		p.Errorf("the memory changed after Free, with rank %d dead", victim)
	}
}

// groupLives reports whether a process group has a member that is not a zombie.
func groupLives(group int64) bool {
	paths, _ := filepath.Glob("/proc/[0-9]*/stat")
	return slices.ContainsFunc(paths, func(path string) bool {
		stat, _ := os.ReadFile(path)
		fields := strings.Fields(string(stat[strings.LastIndex(string(stat), ")")+1:]))
		return len(fields) > 2 && fields[0] != "Z" && fields[2] == fmt.Sprint(group)
	})
}

func TestKill(t *testing.T) {
	delays := map[string][]time.Duration{}
	for seed := range *trials {
		s, random := scenes[seed%len(scenes)], rand.New(rand.NewPCG(uint64(seed), 0))
		layout := []string{"one_host", "two_hosts", "socket", "cma", "tcp"}[(seed+seed/len(scenes))%5]
		t.Run(fmt.Sprint(seed, "_", s.name, "_", layout), func(t *testing.T) {
			n := 3 + random.IntN(mostRanks-2)
			victim, delay := random.IntN(n), time.Duration(random.Int64N(int64(s.span)))
			scratch, options := os.Getenv("TMPDIR"), []ranks.Option{ranks.Killed(victim), ranks.Flags(fmt.Sprint("-trials=", *trials)), hangTime}
			if !ranks.Inside() {
				scratch = t.TempDir()
			}
			switch layout {
			case "two_hosts":
				options = append(options, ranks.Hosts(t, 0, 1, 1, 0, 0, 1, 0))
			case "socket", "cma":
				options = append(options, ranks.Env("SHMRMA_ROUTES=shm,"+layout))
			case "tcp":
				options = append(options, overTCP)
			}
			result := ranks.Run(t, n, func(t *testing.T, world *comm.Comm) { s.play(t, world, victim, delay) },
				append(options, ranks.Env("TMPDIR="+scratch))...)
			for _, pattern := range []string{scratch + "/*", "/dev/shm/*shmrma*"} {
				if left, _ := filepath.Glob(pattern); left != nil {
					t.Errorf("left behind: %v", left)
				}
			}
			for _, failure := range figures(result, "failed") {
				delay := time.Duration(failure - figures(result, "died")[0])
				delays[s.name], delays["all"] = append(delays[s.name], delay), append(delays["all"], delay)
			}
		})
	}
	for _, name := range slices.Sorted(maps.Keys(delays)) {
		d := slices.Sorted(slices.Values(delays[name]))
		at := func(percent int) time.Duration { return d[(len(d)-1)*percent/100].Round(100 * time.Microsecond) }
		t.Logf("from death to error, %s: %d survivors, median %v, 90%% %v, 99%% %v, most %v", name, len(d), at(50), at(90), at(99), at(100))
	}
}
