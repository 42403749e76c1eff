package comm

import (
	"math/bits"
	"unsafe"

	"github.com/shmrma/shmrma/atomics"
	"github.com/shmrma/shmrma/internal/element"
	"github.com/shmrma/shmrma/internal/epoch"
	"github.com/shmrma/shmrma/internal/fault"
	"github.com/shmrma/shmrma/internal/wire"
)

// largestKeptScratch bounds the memory that a communicator holds between collectives.
const largestKeptScratch = 1 << 20

// Barrier returns once all ranks have called it. What a rank wrote to shared
// memory before is visible to the others afterwards. Ranks gather by NUMA node
// and by host, so that few messages cross between those.
func (c *Comm) Barrier() error { return c.collective((*communicator).synchronize) }

// Allgather fills recv with the send of every rank, in rank order. All sends
// have one length, and recv is Size times as long. The two may overlap.
// After an error, recv is unchanged.
func (c *Comm) Allgather(send, recv []byte) error {
	return c.collective(func(s *communicator) error {
		var invalid error
		if want := len(send) * s.group.Size(); len(recv) != want {
			invalid = fault.New(ErrArgument, "Allgather of %d bytes from each of %d ranks needs a result of %d bytes, not %d", len(send), s.group.Size(), want, len(recv))
		}
		return s.allgather(call{Name: allgatherCall, Length: len(send)}, invalid, send, recv)
	})
}

// Bcast copies the data of root to all other ranks, whose data must be as long.
func (c *Comm) Bcast(data []byte, root int) error {
	return c.collective(func(s *communicator) error {
		var invalid error
		if root < 0 || root >= s.group.Size() {
			invalid = fault.New(ErrRank, "root %d, in a communicator of %d", root, s.group.Size())
		}
		if err := s.agree(call{Name: bcastCall, Root: int32(root), Length: len(data)}, invalid); err != nil {
			return err
		}
		return s.broadcast(data, root)
	})
}

// Number is an element that [Allreduce] can combine.
type Number = element.Number

// Allreduce replaces each of values by its combination over all ranks. Every
// rank gets the same bits, and so does every run on the same number of ranks.
// Replace and NoOp are not reductions.
func Allreduce[T Number](c *Comm, values []T, op atomics.Op) error {
	return c.allreduce(wire.SliceBytes(values), element.KindOf[T](), op)
}

func (c *Comm) allreduce(data []byte, kind element.Kind, op element.Op) error {
	return c.collective(func(s *communicator) error {
		var invalid error
		if !element.Allows(op, kind) || op == element.Replace || op == element.NoOp {
			invalid = fault.New(ErrArgument, "Allreduce cannot apply %v to %v", op, kind)
		}
		if err := s.agree(call{Name: allreduceCall, Op: op, Kind: kind, Length: len(data)}, invalid); err != nil {
			return err
		}
		if err := s.reduce(data, kind, op); err != nil {
			return err
		}
		return s.broadcast(data, 0)
	})
}

// planBarrier needs to know where every member runs.
func (s *communicator) planBarrier() {
	places := make([]epoch.Place, s.group.Size())
	for rank, member := range s.group.members {
		places[rank] = epoch.Place{Host: job.peers[member].Host, NUMA: int(job.peers[member].NUMA)}
	}
	s.barrier = epoch.Schedule(s.rank, places)
}

func (s *communicator) synchronize() (err error) {
	v := s.begin(call{Name: barrierCall})
	for _, step := range s.barrier {
		if step.Wait {
			err = s.receive(&v, step.Rank, nil)
		} else {
			err = s.send(&v, step.Rank, nil)
		}
		if err != nil {
			return err
		}
	}
	return v.err()
}

// allgather is Bruck's algorithm: in each step a rank passes all that it has to
// the rank that many places above. Every rank thus hears from every other, at
// first or second hand, so all of them notice if any two calls differ.
func (s *communicator) allgather(own call, invalid error, send, recv []byte) error {
	if invalid != nil {
		own, send, recv = call{Name: invalidCall}, nil, nil
	}
	size, block := s.group.Size(), len(send)
	blocks := s.borrow(size * block) // of this rank, and those below it in turn
	copy(blocks, send)
	v := s.begin(own)
	for have := 1; have < size; have *= 2 {
		length := min(have, size-have) * block
		if err := s.send(&v, (s.rank+have)%size, blocks[:length]); err != nil {
			return err
		}
		if err := s.receive(&v, (s.rank+size-have)%size, blocks[have*block:][:length]); err != nil {
			return err
		}
	}
	if invalid != nil {
		return invalid
	}
	if err := v.err(); err != nil {
		return err
	}
	for i := range size {
		copy(recv[(s.rank+size-i)%size*block:], blocks[i*block:][:block])
	}
	return nil
}

// agree fails on all ranks unless all make the same valid call. It also keeps a
// root from running ahead, and so bounds the messages that wait for a slow rank.
func (s *communicator) agree(own call, invalid error) error {
	return s.allgather(own, invalid, nil, nil)
}

// span describes a place in a binomial tree, whose parent is that
// many places below it and whose children are the smaller powers of two above.
func (s *communicator) span(place int) int {
	if place == 0 {
		return 1 << bits.Len(uint(s.group.Size()-1))
	}
	return place & -place
}

func (s *communicator) broadcast(data []byte, root int) error {
	size, v := s.group.Size(), s.begin(call{})
	place := (s.rank + size - root) % size
	span := s.span(place)
	if place != 0 {
		if err := s.receive(&v, (s.rank+size-span)%size, data); err != nil {
			return err
		}
	}
	for distance := span / 2; distance > 0; distance /= 2 {
		if place+distance >= size {
			continue
		}
		if err := s.send(&v, (s.rank+distance)%size, data); err != nil {
			return err
		}
	}
	return nil
}

// reduce leaves the result on rank 0, and partial results on the others.
func (s *communicator) reduce(data []byte, kind element.Kind, op element.Op) error {
	v, span := s.begin(call{}), s.span(s.rank)
	for distance := 1; distance < span && s.rank+distance < s.group.Size(); distance *= 2 {
		theirs := s.borrow(len(data))
		if err := s.receive(&v, s.rank+distance, theirs); err != nil {
			return err
		}
		element.Reduce(op, kind, unsafe.Pointer(unsafe.SliceData(data)), unsafe.Pointer(unsafe.SliceData(theirs)), len(data)/kind.Size())
	}
	if s.rank == 0 {
		return nil
	}
	return s.send(&v, s.rank-span, data)
}

func (s *communicator) borrow(size int) []byte {
	if len(s.scratch) < size {
		s.scratch = make([]byte, size)
	}
	return s.scratch[:size]
}
