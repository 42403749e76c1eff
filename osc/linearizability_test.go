package osc_test

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/anishathalye/porcupine"
	"golang.org/x/sys/unix"

	"github.com/shmrma/shmrma/comm"
	"github.com/shmrma/shmrma/datatype"
	"github.com/shmrma/shmrma/osc"
)

// An event is a call on one element of rank 0, or on its lock.
type event struct {
	action             action
	operand, guess     int64
	seen               int64
	started, completed int64
}

type action int

const (
	add action = iota
	swap
	compareSwap
	lockShared
	unlockShared
	lockExclusive
	unlockExclusive // having added one
)

// guarded is the sequential model of the element and the lock.
type guarded struct {
	value   int64
	readers int
	writer  bool
}

func (g guarded) step(e event) (legal bool, next guarded) {
	legal = e.seen == g.value
	switch e.action {
	case add:
		g.value += e.operand
	case swap:
		g.value = e.operand
	case compareSwap:
		if g.value == e.guess {
			g.value = e.operand
		}
	case lockShared:
		legal, g.readers = legal && !g.writer, g.readers+1
	case unlockShared:
		g.readers--
	case lockExclusive:
		legal, g.writer = legal && !g.writer && g.readers == 0, true
	case unlockExclusive:
		g.writer, g.value = false, g.value+1
	}
	return legal, g
}

// timed runs a call between two readings of a clock that all processes share.
func timed(e event, call func()) event {
	now := func() int64 {
		var t unix.Timespec
		check(unix.ClockGettime(unix.CLOCK_MONOTONIC, &t))
		return t.Nano()
	}
	e.started = now()
	call()
	e.completed = now()
	return e
}

func expectLinearizable(j job, own []event) {
	all := gather(j.Comm, own...)
	if j.me != 0 {
		return
	}
	model := porcupine.Model{
		Init: func() any { return guarded{} },
		Step: func(state, input, _ any) (bool, any) { return state.(guarded).step(input.(event)) },
	}
	history := tabulate(len(all), func(i int) porcupine.Operation {
		return porcupine.Operation{Input: all[i], Call: all[i].started, Return: all[i].completed}
	})
	expect(porcupine.CheckOperations(model, history), "no order of the %d calls on the %s window explains their results", len(all), j.flavor)
}

func TestLinearizability(t *testing.T) {
	onEveryRoute(t, 3, func(t *testing.T, world *comm.Comm, s setup) {
		for _, f := range []flavor{allocated, created, dynamic} {
			step(t, string(f)+" atomics", func(*testing.T) { linearAtomics(newJob(world, s, f)) })
			step(t, string(f)+" locks", func(*testing.T) { linearLocks(newJob(world, s, f)) })
		}
	})
}

func linearAtomics(j job) {
	const goroutines, width = 2, 256
	a := open[int64](j, width)
	histories := make([][]event, goroutines)
	a.passively(func() {
		j.barrier()
		together(goroutines, func(g int) {
			random := rand.New(rand.NewPCG(uint64(j.me), uint64(g)))
			operands, results, seen := make([]int64, width), make([]int64, width), int64(0)
			for range scaled(300, 20) {
				e := event{action: action(random.IntN(3)), operand: random.Int64N(1 << 40), guess: seen}
				op, asVector := []osc.Op{osc.Sum, osc.Replace}[e.action%2], random.IntN(2) == 0
				e = timed(e, func() {
					switch operands[0] = e.operand; {
					case e.action == compareSwap:
						seen = must(osc.CompareAndSwap(a.Window, e.guess, e.operand, 0, a.disp(0, 0)))
					case asVector:
						check(must(a.RgetAccumulate(osc.Slice(operands), osc.Slice(results), a.at(0, 0, width, datatype.Int64), op)).Wait(background))
						seen = results[0]
					default:
						seen = must(a.fetchAndOp(e.operand, 0, 0, op))
					}
				})
				e.seen = seen
				histories[g] = append(histories[g], e)
			}
		})
	})
	expectLinearizable(j, slices.Concat(histories...))
	a.close()
}

func linearLocks(j job) {
	a := open[int64](j, 1)
	random, value := rand.New(rand.NewPCG(uint64(j.me), 0)), []int64{0}
	var history []event
	j.barrier()
	for range scaled(60, 6) {
		kind, taking := osc.Shared, event{action: lockShared}
		if random.IntN(2) == 0 {
			kind, taking = osc.Exclusive, event{action: lockExclusive}
		}
		taking = timed(taking, func() { check(a.Lock(kind, 0)) })
		check(a.get(value, 0, 0))
		check(a.Flush(0))
		taking.seen = value[0]
		if nap(); kind == osc.Exclusive {
			check(a.put([]int64{value[0] + 1}, 0, 0))
		}
		history = append(history, taking, timed(event{action: taking.action + 1, seen: taking.seen}, func() { check(a.Unlock(0)) }))
	}
	expectLinearizable(j, history)
	a.close()
}
