package arena

import (
	"errors"
	"math/rand/v2"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"
	"unsafe"

	"github.com/shmrma/shmrma/arch"
	"github.com/shmrma/shmrma/internal/testing/child"
	"github.com/shmrma/shmrma/internal/testing/shared"
)

func alive() error                { return nil }
func forEver(time.Duration) bool  { runtime.Gosched(); return true }
func notAtAll(time.Duration) bool { return false }

func mustNotRun(t *testing.T) func(*Lane) uint8 {
	return func(*Lane) uint8 {
		t.Error("a request ran after it was withdrawn")
		return Served
	}
}

// Each origin has a cell of its own raised, by one of two servers or else by itself.
func TestARequestRunsExactlyOnce(t *testing.T) {
	const rounds = 3000
	s, _, client := withClient(t, func(s *site, g *Client, parent child.Conn) {
		var origins sync.WaitGroup
		for cell := range s.cells {
			origins.Go(func() {
				for round := range uint64(rounds) {
					l, patient, want := g.HoldLane(), notAtAll, rand.N(100) == 0
					if want {
						patient = forEver
					}
					l.Request.Size = uint32(cell)
					outcome, _ := s.Queue.Offer(l, patient, alive)
					l.Release()
					if outcome == Declined {
						atomic.AddUint64(&s.cells[cell], 1)
					}
					if got := atomic.LoadUint64(&s.cells[cell]); got != round+1 || want && outcome != Served {
						t.Errorf("after round %d with outcome %d, the cell holds %d", round, outcome, got)
						return
					}
				}
			})
		}
		origins.Wait()
		parent.Tell(0)
	})
	var servers sync.WaitGroup
	for range 2 {
		servers.Go(func() {
			for !s.stop.Load() {
				s.Queue.Serve(func(l *Lane) uint8 {
					cell := l.Request.Size
					for range rand.N(64) {
						arch.Pause()
					}
					atomic.AddUint64(&s.cells[cell], 1)
					return Served
				})
				runtime.Gosched()
			}
		})
	}
	client.Hear()
	s.stop.Store(true)
	servers.Wait()
	if want := [2]uint64{rounds, rounds}; s.cells != want {
		t.Errorf("the cells hold %d, want %d", s.cells, want)
	}
}

func TestAnOwnerIsPresentOnlyAfterManyPolls(t *testing.T) {
	g, _ := alone(t)
	q := &g.Arena.Queue
	if wanted, _ := q.Serve(mustNotRun(t)); wanted || q.Presence != 0 {
		t.Error("a queue that nobody has used was polled")
	}
	for range 2 {
		for poll := range Present {
			if g.Polled() {
				t.Fatalf("polled after %d polls", poll)
			}
			q.Serve(mustNotRun(t))
		}
		if !g.Polled() {
			t.Fatal("not polled")
		}
		l := g.HoldLane()
		if outcome, err := q.Offer(l, notAtAll, alive); outcome != Declined || err != nil {
			t.Fatalf("with no server, the outcome is %d, %v", outcome, err)
		}
		l.Release()
	}
}

// taken returns once a server has taken a request of g's, which it finishes when told to.
func taken(g *Client, offer func(*Lane)) (finish func()) {
	running, resume := make(chan bool), make(chan bool)
	go offer(g.HoldLane())
	go func() {
		for served := false; !served; runtime.Gosched() {
			_, served = g.Arena.Queue.Serve(func(*Lane) uint8 {
				running <- true
				<-resume
				return Served
			})
		}
	}()
	<-running
	return func() { close(resume) }
}

func TestATakenRequestIsAwaitedUntilTheOwnerDies(t *testing.T) {
	g, _ := alone(t)
	var late, dead atomic.Bool
	errDead, ended := errors.New("dead"), make(chan error, 1)
	defer taken(g, func(l *Lane) {
		_, err := g.Arena.Queue.Offer(l, func(time.Duration) bool { runtime.Gosched(); return !late.Load() }, func() error {
			if dead.Load() {
				return errDead
			}
			return nil
		})
		ended <- err
	})()
	late.Store(true)
	wantBlockedUntil(t, func() { ended <- <-ended }, func() { dead.Store(true) })
	child.WantError(t, <-ended, errDead, "")
}

func TestADeadOriginsLanesComeBack(t *testing.T) {
	dead, live := alone(t)
	q := &dead.Arena.Queue
	offer := func(l *Lane) { atomic.AddUint32(&l.Turn, 1) }
	finish := taken(dead, offer)
	dead.HoldLane()
	offer(dead.HoldLane())
	withdrawn := dead.HoldLane()
	withdrawn.decide(1, 0)
	offer(withdrawn)
	// Its stripes must outlast the request that is running.
	wantBlockedUntil(t, func() { dead.Arena.MarkDead(dead.ID) }, finish)
	shared.Eventually(t, "the burial", dead.State.dead)
	for range Lanes {
		l := live.HoldLane()
		if l == nil || atomic.LoadUint32(&l.Turn) != atomic.LoadUint32(&l.Decided)&^ByServer {
			t.Fatal("a lane is not free")
		}
	}
	if live.HoldLane() != nil {
		t.Error("a lane was given out twice")
	}
	q.Serve(mustNotRun(t))
}

func TestLanesFillWholeLines(t *testing.T) {
	var l *Lane
	if unsafe.Sizeof(*l)%arch.LineSize != 0 || unsafe.Offsetof(l.Body) != 2*arch.LineSize+16 || unsafe.Sizeof(Run{}) != runBytes {
		t.Errorf("a lane has %d bytes, and its body starts at %d", unsafe.Sizeof(*l), unsafe.Offsetof(l.Body))
	}
}
