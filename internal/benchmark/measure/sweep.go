package measure

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/shmrma/shmrma/atomics"
	"github.com/shmrma/shmrma/comm"
	"github.com/shmrma/shmrma/internal/wire"
	"github.com/shmrma/shmrma/osc"
)

// An Operation is what a sweep times.
type Operation string

// The operations. Those that accumulate add float64 values.
const (
	Put            Operation = "put"
	Get            Operation = "get"
	Accumulate     Operation = "acc"
	GetAccumulate  Operation = "get_acc"
	FetchAdd       Operation = "fetch_add"
	CompareAndSwap Operation = "cas"
)

// Operations lists all operations.
var Operations = []Operation{Put, Get, Accumulate, GetAccumulate, FetchAdd, CompareAndSwap}

// Sizes returns those of the wanted sizes that the operation can have.
func (op Operation) Sizes(wanted []int) []int {
	switch op {
	case FetchAdd, CompareAndSwap:
		return []int{8}
	case Accumulate, GetAccumulate:
		return slices.DeleteFunc(slices.Clone(wanted), func(size int) bool { return size%8 != 0 })
	}
	return wanted
}

// A Sync is how a sweep completes its operations.
type Sync string

// The synchronisations, named as in the OSU benchmarks.
const (
	Flush      Sync = "flush"
	FlushLocal Sync = "flush_local"
	Lock       Sync = "lock"
	LockAll    Sync = "lock_all"
	Fence      Sync = "fence"
	PSCW       Sync = "pscw"
)

// Syncs lists all synchronisations.
var Syncs = []Sync{Flush, FlushLocal, Lock, LockAll, Fence, PSCW}

// epochs holds the synchronisations that need an epoch around them.
var epochs = map[Sync]epoch{Flush: lockAllEpoch, FlushLocal: lockAllEpoch, Fence: fenceEpoch}

// Bandwidth is timed in bursts of operations on neighbouring slots, with one synchronisation each.
const longestBurst, burstBytes = 64, 64 << 20

func burst(size int) int { return max(1, min(longestBurst, burstBytes/size)) }

// Sweep times latency and bandwidth for every combination. The sizes ascend.
func (s *Session) Sweep(flavors []Flavor, operations []Operation, syncs []Sync, sizes []int) error {
	var points []Result
	span := 0
	for _, op := range operations {
		for _, sync := range syncs {
			for _, size := range op.Sizes(sizes) {
				points = append(points, Result{Name: string(op), Sync: sync, Bytes: size})
				span = max(span, size*burst(size))
			}
		}
	}
	s.expect(len(flavors) * len(points))
	return s.inPair(func(pair *comm.Comm) error {
		for _, flavor := range flavors {
			w, err := openSettled[uint64](pair, flavor, (span+7)/8)
			if err != nil {
				return fmt.Errorf("%s window: %w", flavor, err)
			}
			buffer := make([]uint64, len(w.memory))
			for _, point := range points {
				point.Flavor = flavor
				if err := s.sweepPoint(w, buffer, &point); err != nil {
					return fmt.Errorf("%s window, %s of %d bytes with %s: %w", flavor, point.Name, point.Bytes, point.Sync, err)
				}
				s.add(point)
			}
			if err := w.close(); err != nil {
				return err
			}
		}
		return nil
	})
}

func (s *Session) sweepPoint(w window[uint64], buffer []uint64, point *Result) error {
	t := transfer{window: w, op: Operation(point.Name), sync: point.Sync, size: point.Bytes, slots: 1}
	name := fmt.Sprintf("%s/%s/%d/", t.op, t.sync, t.size)
	latency, err := s.timeTransfer(t, buffer, Trial{Name: name + "latency"})
	if err != nil {
		return err
	}
	t.slots = burst(t.size)
	bandwidth, err := s.timeTransfer(t, buffer, Trial{Name: name + "bandwidth"})
	if err != nil {
		return err
	}
	point.Sample = latency[0]
	*point = point.withRate(bandwidth[0], t.size*t.slots)
	return nil
}

// timeTransfer makes t the loop of each trial.
func (s *Session) timeTransfer(t transfer, buffer []uint64, trials ...Trial) ([]Sample, error) {
	t.reset(buffer)
	for i := range trials {
		trials[i].Loop, trials[i].ask = t.loop, t.asker(target)
	}
	samples, err := t.measure(s, epochs[t.sync], trials...)
	if err != nil {
		return nil, err
	}
	if t.done, err = reduce(t.comm, t.done, atomics.Max); err != nil {
		return nil, err
	}
	return samples, s.verify(t.comm, t.done > 0 && t.right())
}

// A transfer is one operation on each of some slots, and a synchronisation.
type transfer struct {
	window[uint64]
	op          Operation
	sync        Sync
	size, slots int

	local, exposed []byte // all slots of the buffer and of the window
	addends, olds  []float64
	done           int  // iterations so far
	wrongOld       bool // an atomic returned what its slot cannot have held
}

func (t *transfer) reset(buffer []uint64) {
	span := t.size * t.slots
	words := (span + 7) / 8
	clear(buffer[:words])
	clear(t.memory[:words])
	t.local, t.exposed = wire.SliceBytes(buffer)[:span], wire.SliceBytes(t.memory)[:span]
	switch t.op {
	case Put:
		fillWords(buffer[:words])
	case Get:
		fillWords(t.memory[:words])
	case GetAccumulate:
		t.olds = make([]float64, words)
		fallthrough
	case Accumulate:
		t.addends = makeAddends(words)
	}
}

// right checks this rank's side: both hold the pattern after a put or a get.
func (t *transfer) right() bool {
	isOrigin, words := t.Rank() == origin, t.memory[:t.size*t.slots/8]
	switch t.op {
	case Put, Get:
		pattern := make([]uint64, len(words)+1)
		fillWords(pattern)
		own := t.exposed
		if isOrigin {
			own = t.local
		}
		return bytes.Equal(own, wire.SliceBytes(pattern)[:len(own)])
	case Accumulate, GetAccumulate:
		for i, old := range t.olds {
			if isOrigin && old != float64(t.done-1)*addend(i) {
				return false
			}
		}
		return isOrigin || summed(words, t.done)
	}
	return !t.wrongOld && (isOrigin || !slices.ContainsFunc(words, func(count uint64) bool { return count != uint64(t.done) }))
}

func (t *transfer) loop(n int) error {
	if t.Rank() == target {
		return t.follow(n)
	}
	for range n {
		if err := t.begin(); err != nil {
			return err
		}
		if err := t.issue(); err != nil {
			return err
		}
		if err := t.end(); err != nil {
			return err
		}
		t.done++
	}
	if t.sync == FlushLocal {
		return t.Flush(target) // so that no work is left for the next batch
	}
	return nil
}

func (t *transfer) follow(n int) (err error) {
	switch t.sync {
	case PSCW:
		return expose(t.Window, n)
	case Fence:
		for i := 0; i < n && err == nil; i++ {
			err = t.Fence()
		}
	}
	return err
}

func (t *transfer) begin() error {
	switch t.sync {
	case Lock:
		return t.Lock(osc.Shared, target)
	case LockAll:
		return t.LockAll()
	case PSCW:
		return t.Start(onlyTarget)
	}
	return nil
}

func (t *transfer) end() error {
	switch t.sync {
	case Flush:
		return t.Flush(target)
	case FlushLocal:
		return t.FlushLocal(target)
	case Lock:
		return t.Unlock(target)
	case LockAll:
		return t.UnlockAll()
	case PSCW:
		return t.Complete()
	}
	return t.Fence()
}

func (t *transfer) issue() (err error) {
	w, start, count := t.Window, t.starts[target], int64(t.done)
	for at := 0; at < len(t.local) && err == nil; at += t.size {
		end, old := at+t.size, count
		switch t.op {
		case Put:
			err = osc.Put(w, t.local[at:end], target, start+at)
		case Get:
			err = osc.Get(w, t.local[at:end], target, start+at)
		case Accumulate:
			err = osc.Accumulate(w, t.addends[at/8:end/8], target, start+at, osc.Sum)
		case GetAccumulate:
			err = osc.GetAccumulate(w, t.addends[at/8:end/8], t.olds[at/8:end/8], target, start+at, osc.Sum)
		case FetchAdd:
			old, err = osc.FetchAndOp(w, int64(1), target, start+at, osc.Sum)
		case CompareAndSwap:
			old, err = osc.CompareAndSwap(w, count, count+1, target, start+at)
		}
		if old != count {
			t.wrongOld = true
		}
	}
	return err
}
