package wait

import (
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"github.com/shmrma/shmrma/arch"
	"github.com/shmrma/shmrma/internal/testing/child"
	"github.com/shmrma/shmrma/internal/testing/shared"
)

var errHopeless = errors.New("hopeless")

func set(t testing.TB, spinning, interval time.Duration) {
	oldSpin, oldInterval := Spin(), watchInterval
	SetSpin(spinning)
	watchInterval = interval
	t.Cleanup(func() {
		SetSpin(oldSpin)
		watchInterval = oldInterval
	})
}

// withAndWithoutSpin runs a test whose sleepers have no timeout to rescue them.
func withAndWithoutSpin(t *testing.T, test func(*testing.T)) {
	for _, spinning := range []time.Duration{0, 5 * time.Microsecond} {
		t.Run("spin="+spinning.String(), func(t *testing.T) {
			set(t, spinning, time.Hour)
			test(t)
		})
	}
}

type court struct {
	players [2]struct {
		turns Counter
		_     [arch.LineSize]byte
	}
	ball uint64
}

// play adds one to the ball in each of a player's turns. Player 0 starts.
func (c *court) play(t testing.TB, player, turns int) {
	for turn := range uint64(turns) {
		child.Must(t, c.players[player].turns.Await(turn+uint64(player), Watch{}))
		if want := 2*turn + uint64(player); c.ball != want {
			t.Errorf("the ball is %d, want %d", c.ball, want)
		}
		c.ball++
		c.players[1-player].turns.Add(1)
	}
}

func TestNoWakeUpIsLostBetweenProcesses(t *testing.T) {
	withAndWithoutSpin(t, func(t *testing.T) {
		turns := shared.Rounds(2000)
		c, other := shared.Start(t, func(c *court, _ child.Conn) { c.play(t, 1, turns) })
		c.play(t, 0, turns)
		other.Wait()
		for i := range c.players {
			if n := c.players[i].turns.Sleepers; n != 0 {
				t.Errorf("%d sleepers are left", n)
			}
		}
	})
}

// asleep starts to wait for c to reach goal, and returns once the spin has ended.
func asleep(t *testing.T, c *Counter, goal uint64, watch Watch) <-chan error {
	before := atomic.LoadUint32(&c.Sleepers)
	outcome := make(chan error, 1)
	go func() { outcome <- c.Await(goal, watch) }()
	shared.Eventually(t, "the waiter to sleep", func() bool { return atomic.LoadUint32(&c.Sleepers) > before })
	return outcome
}

func TestAddWakesEveryWaiter(t *testing.T) {
	withAndWithoutSpin(t, func(t *testing.T) {
		// The futex is the low half, so cross a carry.
		const start = 1<<32 - 1
		c := &Counter{Value: start}
		first, second, later := asleep(t, c, start+1, Watch{}), asleep(t, c, start+1, Watch{}), asleep(t, c, start+2, Watch{})
		c.Add(1)
		child.Must(t, errors.Join(<-first, <-second))
		if len(later) > 0 {
			t.Fatal("a wait ended below its goal")
		}
		c.Add(1)
		child.Must(t, <-later)
	})
}

func TestSleeperLearnsOfFailureUnprompted(t *testing.T) {
	set(t, 0, watchInterval)
	var failed atomic.Bool
	outcome := asleep(t, new(Counter), 1, Watch{Check: func() error {
		if failed.Load() {
			return errHopeless
		}
		return nil
	}})
	failed.Store(true)
	child.WantError(t, <-outcome, errHopeless, "")
}

func TestPeerThatSignalsAndExitsHasNotFailed(t *testing.T) {
	withAndWithoutSpin(t, func(t *testing.T) {
		var c Counter
		child.Must(t, c.Await(1, Watch{Check: func() error {
			c.Add(1)
			return errHopeless
		}}))
	})
}

func TestPollNeedsNoWaker(t *testing.T) {
	withAndWithoutSpin(t, func(t *testing.T) {
		var word uint32
		time.AfterFunc(5*time.Millisecond, func() { atomic.StoreUint32(&word, 1) })
		child.Must(t, Poll(&word, Watch{}, func() bool { return atomic.LoadUint32(&word) == 1 }))
		if word != 1 {
			t.Error("Poll returned early")
		}
	})
}

func TestWaitKeepsDrivingTheHost(t *testing.T) {
	for _, spinning := range []time.Duration{0, time.Hour} {
		set(t, spinning, time.Hour)
		var c Counter
		const calls = 20
		child.Must(t, c.Await(calls, Watch{Progress: func() { atomic.AddUint64(&c.Value, 1) }}))
		if c.Value != calls {
			t.Errorf("spin %v: %d calls, want %d", spinning, c.Value, calls)
		}
	}
}

// A stripe's holder polls thousands of idle slots, and must not enter the host for each.
func TestWaitThatIsOverConsultsNothing(t *testing.T) {
	withAndWithoutSpin(t, func(t *testing.T) {
		c := Counter{Value: 1}
		child.Must(t, c.Await(1, Watch{
			Progress: func() { t.Error("drove the host") },
			Check:    func() error { return errHopeless },
		}))
	})
}

func TestNoSpinSleepsAtOnce(t *testing.T) {
	set(t, time.Hour, time.Hour)
	var c Counter
	outcome := asleep(t, &c, 1, Watch{NoSpin: true})
	c.Add(1)
	child.Must(t, <-outcome)
}

func BenchmarkRoundTrip(b *testing.B) {
	set(b, 50*time.Microsecond, watchInterval)
	c := new(court)
	go c.play(b, 1, b.N)
	c.play(b, 0, b.N)
}

func TestEndlessJobsDoNotHideAFailure(t *testing.T) {
	set(t, time.Millisecond, time.Hour)
	jobs := 0
	endless := func() (wanted, served bool) {
		jobs++
		return true, true
	}
	hopeless := Watch{Jobs: endless, Check: func() error { return errHopeless }}
	child.WantError(t, Poll(new(uint32), hopeless, func() bool { return false }), errHopeless, "")
	if jobs != 0 {
		t.Error("Poll took on jobs")
	}
	shared.Eventually(t, "a spin that serves", func() bool {
		child.WantError(t, new(Counter).Await(1, hopeless), errHopeless, "")
		return jobs != 0
	})
}

// An origin offers a job only to an owner that has polled many times in a row.
func TestSleeperLooksForJobsAfterEachNap(t *testing.T) {
	set(t, 50*time.Microsecond, time.Millisecond)
	for _, wanted := range []bool{false, true} {
		const naps = 20
		checks, polls, longestRun := 0, 0, 0
		child.WantError(t, new(Counter).Await(1, Watch{
			Jobs: func() (bool, bool) {
				polls++
				return wanted, false
			},
			Check: func() error {
				if checks++; checks > 1 {
					longestRun = max(longestRun, polls)
				}
				if polls = 0; checks > naps {
					return errHopeless
				}
				return nil
			},
		}), errHopeless, "")
		if (longestRun >= pausesPerRound) != wanted {
			t.Errorf("jobs wanted: %v, and at most %d polls between naps", wanted, longestRun)
		}
	}
}
