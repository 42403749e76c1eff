package syncblock

import (
	"context"
	"math"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"
	"unsafe"

	"pgregory.net/rapid"

	"github.com/shmrma/shmrma/arch"
	"github.com/shmrma/shmrma/internal/testing/child"
	"github.com/shmrma/shmrma/internal/testing/shared"
	"github.com/shmrma/shmrma/internal/wait"
	"github.com/shmrma/shmrma/shm"
)

type request struct {
	weight Weight
	ticket uint32
}

// admitted is the rule of a fair queue: the first, and the readers that have only readers ahead.
func admitted(queue []request) int {
	readers := slices.IndexFunc(queue, func(r request) bool { return r.weight == Exclusive })
	if readers < 0 {
		return len(queue)
	}
	return max(readers, 1)
}

func TestLockGrantsLikeAQueue(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		// Either half may be about to carry.
		half := rapid.SampledFrom([]uint32{0, 1<<16 - 3, 1<<16 - 1})
		start := half.Draw(t, "shared")<<16 | half.Draw(t, "exclusive")
		l := Lock{Requests: start, Completions: start}
		var queue []request
		t.Repeat(map[string]func(*rapid.T){
			"request": func(t *rapid.T) {
				weight := rapid.SampledFrom([]Weight{Shared, Exclusive}).Draw(t, "weight")
				queue = append(queue, request{weight, l.Request(weight)})
			},
			"release": func(t *rapid.T) {
				if len(queue) == 0 {
					t.Skip()
				}
				i := rapid.IntRange(0, admitted(queue)-1).Draw(t, "holder")
				l.Release(queue[i].weight)
				queue = slices.Delete(queue, i, i+1)
			},
			"": func(t *rapid.T) {
				for i, r := range queue {
					if got := l.Granted(r.weight, r.ticket); got != (i < admitted(queue)) {
						t.Fatalf("request %d of %v: granted is %v", i, queue, got)
					}
				}
			},
		})
	})
}

func TestReaderEntersThoughALaterTicketHasBeenPassedOn(t *testing.T) {
	var l Lock
	l.Request(Exclusive)
	reader, unwanted := l.Request(Shared), l.Request(Exclusive)
	writer := l.Request(Exclusive)
	impatient := wait.Watch{Check: func() error { return context.Canceled }, NoSpin: true}
	if _, granted := l.Try(Shared); granted || l.Retract(Exclusive, unwanted) || l.PassOn(Exclusive, unwanted, impatient) == nil {
		t.Fatalf("a ticket has jumped the queue: %+v", l)
	}
	l.Release(Exclusive)
	child.Must(t, l.PassOn(Exclusive, unwanted, impatient))
	child.Must(t, l.Await(t.Context(), Shared, reader, impatient))
	if l.Granted(Exclusive, writer) {
		t.Fatal("a writer is granted beside the reader")
	}
	l.Release(Shared)
	child.Must(t, l.Await(t.Context(), Exclusive, writer, impatient))
}

func TestLockHoldsItsLongestQueue(t *testing.T) {
	for _, ahead := range []Weight{Exclusive, Shared} {
		var l Lock
		for range math.MaxUint16 - 1 {
			l.Request(ahead)
		}
		ticket := l.Request(Exclusive)
		for left := math.MaxUint16 - 1; left > 0; left-- {
			if l.Granted(Exclusive, ticket) {
				t.Fatalf("granted with %d requests of weight %d ahead", left, ahead)
			}
			l.Release(ahead)
		}
		if !l.Granted(Exclusive, ticket) {
			t.Errorf("not granted after all requests of weight %d", ahead)
		}
	}
}

// Await's own naps would hide a missing wake-up, so these waiters sleep as it does, but for good.
func TestReleaseWakesThoseWhoseTurnItIs(t *testing.T) {
	var l Lock
	const waiters = 80 // more exclusive turns than the futex has bits
	l.Request(Exclusive)
	var finished atomic.Int32
	for i := range waiters {
		weight := []Weight{Exclusive, Shared, Shared, Exclusive}[i%4]
		ticket := l.Request(weight)
		go func() {
			atomic.AddUint32(&l.Sleepers, 1)
			for seen := atomic.LoadUint32(&l.Completions); !l.Granted(weight, ticket); seen = atomic.LoadUint32(&l.Completions) {
				shm.Wait(&l.Completions, seen, turnBit(ticket), time.Hour)
			}
			atomic.AddUint32(&l.Sleepers, ^uint32(0))
			l.Release(weight)
			finished.Add(1)
		}()
	}
	shared.Eventually(t, "all to sleep", func() bool { return atomic.LoadUint32(&l.Sleepers) == waiters })
	l.Release(Exclusive)
	shared.Eventually(t, "all to have their turn", func() bool { return finished.Load() == waiters })
}

type guarded struct {
	lock        Lock
	left, right int // equal, except under an exclusive lock
}

const contenders = 3 // in each process

func (g *guarded) contend(t *testing.T, rounds int) {
	var all sync.WaitGroup
	for range contenders {
		all.Go(func() {
			for i := range 2 * rounds {
				weight := []Weight{Exclusive, Shared}[i%2]
				if err := g.lock.Await(context.Background(), weight, g.lock.Request(weight), wait.Watch{}); err != nil {
					t.Error(err)
				}
				left := g.left
				runtime.Gosched()
				if g.right != left {
					t.Errorf("a holder of weight %d saw %d and %d", weight, left, g.right)
				}
				if weight == Exclusive {
					g.left, g.right = left+1, left+1
				}
				g.lock.Release(weight)
			}
		})
	}
	all.Wait()
}

func TestLockExcludesBetweenProcesses(t *testing.T) {
	rounds := shared.Rounds(500)
	g, other := shared.Start(t, func(g *guarded, parent child.Conn) {
		parent.Tell(0)
		g.contend(t, rounds)
	})
	other.Hear()
	g.contend(t, rounds)
	other.Wait()
	if want := 2 * contenders * rounds; g.left != want {
		t.Errorf("%d updates, want %d", g.left, want)
	}
}

func TestEachWriterHasItsOwnLine(t *testing.T) {
	const lines = 3
	block := make([]byte, ControlSize(lines))
	c := (*Control)(unsafe.Pointer(&block[0]))
	owners := map[uintptr]int{}
	claim := func(owner int, p unsafe.Pointer, size uintptr) {
		offset := uintptr(p) - uintptr(unsafe.Pointer(c))
		if offset+size > uintptr(len(block)) {
			t.Fatalf("word %d lies outside the block", owner)
		}
		for line := offset / arch.LineSize; line <= (offset+size-1)/arch.LineSize; line++ {
			if other, taken := owners[line]; taken && other != owner {
				t.Errorf("words %d and %d share line %d", owner, other, line)
			}
			owners[line] = owner
		}
	}
	claim(-2, unsafe.Pointer(&c.Lock), unsafe.Sizeof(c.Lock))
	claim(-1, unsafe.Pointer(&c.Regions.Sequence), 4)
	for line := range lines {
		for signal := range Signals {
			claim(line, unsafe.Pointer(c.Counter(line, signal)), unsafe.Sizeof(wait.Counter{}))
		}
	}
}
