package arena

import (
	"encoding/binary"
	"math/rand/v2"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/shmrma/shmrma/arch"
	"github.com/shmrma/shmrma/internal/testing/child"
	"github.com/shmrma/shmrma/internal/testing/need"
	"github.com/shmrma/shmrma/internal/testing/shared"
)

func alive() error { return nil }

func needTwoCores(t *testing.T) {
	if runtime.NumCPU() < 2 {
		need.Missing(t, "needs two cores, so that a clerk runs beside an origin")
	}
}

// An errand adds its address to the first cell, and echoes it. Origins add those
// that they were told had run to the second.
func TestErrandRunsOnceOrNever(t *testing.T) {
	needTwoCores(t)
	s, _, origins := visited(t, func(s *site, _ *Guest, _ child.Conn) {
		var all sync.WaitGroup
		for range 3 {
			all.Go(func() {
				for !s.stop.Load() {
					e := Errand{Address: rand.Uint64(), Size: 8}
					if ran, _ := s.Desk.Offer(&e, alive); !ran {
						continue
					}
					atomic.AddUint64(&s.cells[1], e.Address)
					if echo := binary.LittleEndian.Uint64(e.Data[:]); echo != e.Address {
						t.Errorf("errand %#x got the result of %#x", e.Address, echo)
						return
					}
				}
			})
		}
		all.Wait()
	})
	var runs atomic.Int64
	clerk := Clerk{Desk: &s.Desk, Run: func(e Errand) (data [ErrandBytes]byte, ran bool) {
		if e.Address%16 == 0 {
			return data, false
		}
		runs.Add(1)
		atomic.AddUint64(&s.cells[0], e.Address)
		binary.LittleEndian.PutUint64(data[:], e.Address)
		return data, true
	}}
	var clerks sync.WaitGroup
	for range 2 {
		clerks.Go(func() {
			for !s.stop.Load() {
				// Often late, so that taking an errand races with its withdrawal.
				for range rand.IntN(2 * OfferPauses) {
					arch.Pause()
				}
				if clerk.Attend(); rand.IntN(64) == 0 {
					clerk.Leave()
				}
			}
		})
	}
	shared.Eventually(t, "errands to run", func() bool { return runs.Load() > int64(shared.Rounds(10000)) })
	s.stop.Store(true)
	clerks.Wait()
	origins.Wait()
	if s.cells[0] != s.cells[1] {
		t.Errorf("the errands that ran add up to %#x, and those reported to %#x", s.cells[0], s.cells[1])
	}
}

func TestDeskIsStaffedOnlyOnDemand(t *testing.T) {
	clerk := Clerk{Desk: new(Desk), Run: func(e Errand) ([ErrandBytes]byte, bool) {
		t.Error("a withdrawn errand ran")
		return e.Data, true
	}}
	for _, want := range []bool{false, true, true} {
		if staffed, _ := clerk.Attend(); staffed != want {
			t.Errorf("staffed is %v, want %v", staffed, want)
		}
		if ran, err := clerk.Desk.Offer(new(Errand), alive); ran || err != nil {
			t.Errorf("an errand that nobody took gave %v, %v", ran, err)
		}
	}
}

func TestOversizedErrandIsRefused(t *testing.T) {
	d := &Desk{Staffing: Staffed, Turn: Offered, Errand: Errand{Size: ErrandBytes + 1}}
	clerk := Clerk{Desk: d, Run: func(e Errand) ([ErrandBytes]byte, bool) { return e.Data, true }}
	if clerk.Attend(); d.Turn != Refused {
		t.Errorf("the turn is %d, want %d", d.Turn, Refused)
	}
}

func TestOriginStopsWaitingForADeadClerk(t *testing.T) {
	needTwoCores(t)
	s, _, owner := visited(t, func(s *site, _ *Guest, parent child.Conn) {
		clerk := Clerk{Desk: &s.Desk, Run: func(e Errand) ([ErrandBytes]byte, bool) {
			parent.AwaitHangup()
			return e.Data, false
		}}
		for busy := false; !busy; {
			_, busy = clerk.Attend()
		}
	})
	var err error
	shared.Eventually(t, "the clerk to take an errand", func() bool {
		_, err = s.Desk.Offer(new(Errand), func() error {
			owner.Kill()
			return errImpatient
		})
		return err != nil
	})
	child.WantError(t, err, errImpatient, "")
}

// A dead origin may have held a stripe, whose next holder must not be overwritten.
func TestErrandOfADeadOriginEndsBeforeItsBurial(t *testing.T) {
	_, origin := alone(t)
	a, d := origin.Arena, &origin.Arena.Desk
	d.Staffing, d.Turn = Staffed, Running
	wantBlockedUntil(t, func() { a.Bury(origin.ID) }, func() {
		if origin.Visitor.dead() {
			t.Error("its holds are void while its errand runs")
		}
		atomic.StoreUint32(&d.Turn, Done)
	})

	d.Turn = Offered
	a.Bury(origin.ID)
	clerk := Clerk{Desk: d, Run: func(e Errand) ([ErrandBytes]byte, bool) {
		t.Error("its errand ran afterwards")
		return e.Data, true
	}}
	clerk.Attend()
}
