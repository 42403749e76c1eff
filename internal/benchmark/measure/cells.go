package measure

import (
	"fmt"
	"slices"
	"time"

	"github.com/shmrma/shmrma/atomics"
	"github.com/shmrma/shmrma/comm"
	"github.com/shmrma/shmrma/datatype"
	"github.com/shmrma/shmrma/osc"
)

const (
	cellWindow   = 64 << 20
	face         = 128 // the edge of the halo's cube
	vectorBlocks = 1024
	// The warm-up lasts this many batches, up to longestWarmUp.
	warmUpBatches, longestWarmUp = 64, 500 * time.Millisecond
)

// A cell does the same work as the cell of that name in internal/benchmark/comparison/peer/rmacells.c.
type cell struct {
	name  string
	bytes int
	loop  func(r *rig, n int) error
	check func(r *rig, iterations int) bool // on both ranks, given the iterations of both
	epoch epoch

	both    bool // the target runs the loop too
	gets    bool // the pattern starts in the window
	busy    bool // the target computes meanwhile
	ownLife bool // the loop makes its own windows
	noData  bool // it has no operation, and so no route
	stride  int  // of the layout, in words
	layout  func(stride int) (*datatype.Type, error)
}

var cells = []cell{
	{name: "put_8B", bytes: 8, loop: (*rig).put, epoch: lockAllEpoch, check: (*rig).copied},
	{name: "get_8B", bytes: 8, loop: (*rig).get, gets: true, epoch: lockAllEpoch, check: (*rig).copied},
	{name: "put_4KiB", bytes: 4 << 10, loop: (*rig).put, epoch: lockAllEpoch, check: (*rig).copied},
	{name: "get_4KiB", bytes: 4 << 10, loop: (*rig).get, gets: true, epoch: lockAllEpoch, check: (*rig).copied},
	{name: "put_256KiB", bytes: 256 << 10, loop: (*rig).put, epoch: lockAllEpoch, check: (*rig).copied},
	{name: "put_64MiB", bytes: cellWindow, loop: (*rig).put, epoch: lockAllEpoch, check: (*rig).copied},
	{name: "get_64MiB", bytes: cellWindow, loop: (*rig).get, gets: true, epoch: lockAllEpoch, check: (*rig).copied},
	{name: "acc_8B", bytes: 8, loop: (*rig).accumulate, epoch: lockAllEpoch, check: (*rig).summed},
	{name: "acc_4KiB", bytes: 4 << 10, loop: (*rig).accumulate, epoch: lockAllEpoch, check: (*rig).summed},
	{name: "acc_256KiB", bytes: largestSum, loop: (*rig).accumulate, epoch: lockAllEpoch, check: (*rig).summed},
	{name: "acc_256KiB_contended", bytes: largestSum, loop: (*rig).accumulate, both: true, epoch: lockAllEpoch, check: (*rig).summed},
	{name: "fetch_add", bytes: 8, loop: (*rig).fetchAdd, epoch: lockAllEpoch, check: (*rig).counted},
	{name: "fetch_add_contended", bytes: 8, loop: (*rig).fetchAdd, both: true, epoch: lockAllEpoch, check: (*rig).counted},
	{name: "cas", bytes: 8, loop: (*rig).compareAndSwap, epoch: lockAllEpoch, check: (*rig).counted},
	{name: "put_vector_1024", bytes: vectorBlocks * 2 * 8, stride: 2, layout: vector, loop: (*rig).putLayout, epoch: lockAllEpoch, check: (*rig).strided},
	{name: "put_halo_face", bytes: face * face * (face + 2) * 8, stride: face + 2, layout: haloFace, loop: (*rig).putLayout, epoch: lockAllEpoch, check: (*rig).strided},
	{name: "lock_put_unlock", bytes: 8, loop: (*rig).lockPut, check: (*rig).copied},
	{name: "fence_put", bytes: 8, loop: (*rig).fencePut, both: true, epoch: fenceEpoch, check: (*rig).copied},
	{name: "pscw_put", bytes: 8, loop: (*rig).pscwPut, both: true, check: (*rig).copied},
	{name: "fetch_add_busy_target", bytes: 8, loop: (*rig).fetchAdd, busy: true, epoch: lockAllEpoch, check: (*rig).counted},
	{name: "open_close_4KiB", bytes: 4 << 10, loop: (*rig).openClose, both: true, ownLife: true, noData: true, check: (*rig).intact},
	{name: "open_close_64MiB", bytes: cellWindow, loop: (*rig).openClose, both: true, ownLife: true, noData: true, check: (*rig).intact},
	{name: "life_100_puts", bytes: 1 << 20, loop: lives(100), both: true, ownLife: true, check: (*rig).keptPut},
	{name: "life_100k_puts", bytes: 1 << 20, loop: lives(100_000), both: true, ownLife: true, check: (*rig).keptPut},
}

const largestSum = 256 << 10

func vector(stride int) (*datatype.Type, error) {
	return datatype.Vector(vectorBlocks, 1, stride, datatype.Uint64)
}

func haloFace(stride int) (*datatype.Type, error) {
	return datatype.Subarray([]int{face, face, stride}, []int{face, face, 1}, []int{0, 0, 0}, datatype.RowMajor, datatype.Uint64)
}

// CellNames lists the cells in the order in which they run.
func CellNames() []string {
	names := make([]string, len(cells))
	for i, c := range cells {
		names[i] = c.name
	}
	return names
}

// Cells times the named cells on each flavor of window.
func (s *Session) Cells(flavors []Flavor, names []string) error {
	chosen := slices.DeleteFunc(slices.Clone(cells), func(c cell) bool { return !slices.Contains(names, c.name) })
	s.expect(len(flavors) * len(chosen))
	return s.inPair(func(pair *comm.Comm) error {
		buffer := make([]uint64, cellWindow/8)
		for flavors := range s.together(flavors) {
			if err := s.runCells(pair, flavors, chosen, buffer); err != nil {
				return err
			}
		}
		return nil
	})
}

func (s *Session) runCells(pair *comm.Comm, flavors []Flavor, chosen []cell, buffer []uint64) error {
	rigs := make([]*rig, len(flavors))
	for i, flavor := range flavors {
		r, err := openRig(pair, flavor, buffer)
		if err == nil {
			r.words = 1
			err = r.warmUp(r.trial(cell{loop: (*rig).put}), min(warmUpBatches*s.Batch, longestWarmUp))
		}
		if err != nil {
			return fmt.Errorf("%s window: %w", flavor, err)
		}
		rigs[i] = r
	}
	for _, c := range chosen {
		for _, r := range rigs {
			result, err := s.runCell(r, c)
			if err != nil {
				return fmt.Errorf("%s window, cell %s: %w", r.flavor, c.name, err)
			}
			s.add(result)
		}
	}
	for _, r := range rigs {
		if err := r.close(); err != nil {
			return err
		}
	}
	return nil
}

// A rig is the long-lived window of the cells, with the state of the one that is running.
type rig struct {
	window[uint64]
	rank                 int
	buffer               []uint64
	addends              []float64
	remote, remoteBuffer int // the displacements of the target's memory and buffer

	words, stride int
	layout        *datatype.Type
	done          int       // iterations so far
	scratch       [2]uint64 // what a life puts, and what it gets back
	lostPut       bool
}

func openRig(pair *comm.Comm, flavor Flavor, buffer []uint64) (*rig, error) {
	w, err := openWindow[uint64](pair, flavor, len(buffer))
	if err != nil {
		return nil, err
	}
	r := &rig{window: w, rank: pair.Rank(), buffer: buffer, addends: makeAddends(largestSum / 8), remote: w.starts[target]}
	if flavor != Dynamic {
		return r, nil
	}
	address, err := osc.Attach(w.Window, buffer) // to learn its address
	if err == nil {
		err = osc.Detach(w.Window, buffer)
	}
	if err != nil {
		return nil, err
	}
	addresses, err := gather(pair, address)
	r.remoteBuffer = addresses[target]
	return r, err
}

func (r *rig) trial(c cell) Trial {
	t := Trial{Name: c.name, Single: c.busy, ownWindows: c.ownLife}
	if !c.noData {
		t.ask = r.asker(target)
	}
	if c.both || r.rank == origin {
		t.Loop = func(n int) error {
			err := c.loop(r, n)
			r.done += n
			return err
		}
	}
	if c.busy {
		t.Prepare = func() { compute([]time.Duration{origin: 2 * time.Millisecond, target: 100 * time.Millisecond}[r.rank]) }
	}
	return t
}

func (r *rig) reset(c cell) (err error) {
	r.words, r.stride, r.done, r.lostPut = c.bytes/8, c.stride, 0, false
	clear(r.memory)
	clear(r.buffer)
	if c.gets {
		fillWords(r.memory[:r.words])
	} else {
		fillWords(r.buffer[:r.words])
	}
	if c.layout != nil {
		r.layout, err = c.layout(c.stride)
	}
	return err
}

func (s *Session) runCell(r *rig, c cell) (Result, error) {
	if err := r.reset(c); err != nil {
		return Result{}, err
	}
	samples, err := r.measure(s, c.epoch, r.trial(c))
	if err != nil {
		return Result{}, err
	}
	iterations, err := reduce(r.comm, r.done, atomics.Sum)
	if err == nil {
		err = s.verify(r.comm, iterations > 0 && c.check(r, iterations))
	}
	return Result{Flavor: r.flavor, Name: c.name, Sample: samples[0]}, err
}

func (r *rig) copied(int) bool {
	if r.rank == target {
		return patterned(r.memory[:r.words], 0, r.stride)
	}
	return patterned(r.buffer[:r.words], 0, r.stride)
}

func (r *rig) strided(n int) bool { return r.rank == origin || r.copied(n) }

func (r *rig) counted(n int) bool { return r.rank == origin || r.memory[0] == uint64(n) }

func (r *rig) summed(n int) bool { return r.rank == origin || summed(r.memory[:r.words], n) }

func (r *rig) intact(int) bool { return !r.lostPut && patterned(r.buffer[:r.words], 1, 1) }

func (r *rig) keptPut(n int) bool {
	return r.intact(n) && (r.rank == origin || r.flavor == Allocate || r.buffer[0] == lifeValue)
}
