package comm

import (
	"cmp"

	"github.com/shmrma/shmrma/internal/rmaerr"
	"github.com/shmrma/shmrma/internal/wire"
)

// Broadcast returns the values of root on every rank. The others need not know how many
// there are: the result is the start of their own values if those are long enough, and
// otherwise a new slice.
//
// T is any type without pointers. The ranks' types must agree in the names, order and
// types of their fields.
func Broadcast[T any](c *Comm, values []T, root int) ([]T, error) {
	err := c.collective(func(s *communicator) error {
		counts, err := agreeOnCounts(s, call{Name: broadcastCall, Root: int32(root)}, s.checkRoot(root), values)
		if err != nil {
			return err
		}
		values = withLength(values, counts[root])
		return s.broadcast(wire.SliceBytes(values), root)
	})
	if err != nil {
		return nil, err
	}
	return values, nil
}

// Allgather returns the values of every rank, by rank. Their lengths may differ.
// T is as for [Broadcast].
//
// If into is nil, the result is new. Otherwise it is into, which has a slice for each rank:
// one that is long enough is cut to length and filled, and any other is replaced.
// They must not overlap each other, but may overlap values.
func Allgather[T any](c *Comm, values []T, into [][]T) ([][]T, error) {
	err := c.collective(func(s *communicator) error {
		counts, err := agreeOnCounts(s, call{Name: typedAllgatherCall}, checkParts(s, into), values)
		if err != nil {
			return err
		}
		into = makeParts(into, counts)
		copy(into[s.rank], values)
		return s.allgatherParts(func(rank int) []byte { return wire.SliceBytes(into[rank]) })
	})
	if err != nil {
		return nil, err
	}
	return into, nil
}

// Gather is like [Allgather], but only root gets the result. On other ranks it ignores into, and returns nil.
func Gather[T any](c *Comm, values []T, into [][]T, root int) ([][]T, error) {
	err := c.collective(func(s *communicator) error {
		if s.rank != root {
			into = nil
		}
		s.linkWithRoot(root)
		counts, err := agreeOnCounts(s, call{Name: gatherCall, Root: int32(root)}, cmp.Or(s.checkRoot(root), checkParts(s, into)), values)
		if err != nil {
			return err
		}
		s.sequence++
		if s.rank != root {
			return s.transfer(leg{root, wire.SliceBytes(values)}, leg{})
		}
		into = makeParts(into, counts)
		copy(into[root], values)
		for distance := 1; distance < len(into) && err == nil; distance++ {
			from := s.above(distance)
			err = s.transfer(leg{}, leg{from, wire.SliceBytes(into[from])})
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return into, nil
}

// linkWithRoot links the ranks that may wait for each other in a Gather, so that a failure is passed on between them.
func (s *communicator) linkWithRoot(root int) {
	for rank := range s.group.Size() {
		if rank != s.rank && (rank == root || s.rank == root) {
			s.link(rank) // so that Free drops what a failed Gather has left there
			s.partners[rank].Store(true)
		}
	}
}

// agreeOnCounts is agree for a call on elements of T. It returns the number of values of each rank.
func agreeOnCounts[T any](s *communicator, own call, invalid error, values []T) ([]int, error) {
	shape, refusal := shapeOf[T]()
	own.Length = int(shape)
	if s.counts == nil {
		s.counts = make([]int, s.group.Size())
	}
	return s.counts, s.allgather(own, cmp.Or(refusal, invalid), s.number(uint64(len(values))), wire.SliceBytes(s.counts))
}

func checkParts[T any](s *communicator, into [][]T) error {
	if into != nil && len(into) != s.group.Size() {
		return rmaerr.New(ErrArgument, "gathering from %d ranks into %d slices", s.group.Size(), len(into))
	}
	return nil
}

func makeParts[T any](parts [][]T, counts []int) [][]T {
	if parts == nil {
		parts = make([][]T, len(counts))
	}
	for rank, count := range counts {
		parts[rank] = withLength(parts[rank], count)
	}
	return parts
}

// withLength never uses spare capacity, which may be the start of another part.
func withLength[T any](values []T, length int) []T {
	if len(values) < length {
		return make([]T, length)
	}
	return values[:length]
}

// allgatherParts fills the part of each other rank. Short ones travel together, padded to one length.
func (s *communicator) allgatherParts(part func(rank int) []byte) error {
	longest := 0
	for rank := range s.group.Size() {
		longest = max(longest, len(part(rank)))
	}
	if longest > shortBytes {
		return s.circulate(part, 0, s.transfer)
	}
	all, err := s.collect(call{}, nil, part(s.rank), longest)
	if err != nil {
		return err
	}
	for rank := range s.group.Size() {
		copy(part(rank), s.blockOf(all, rank))
	}
	return nil
}

// circulate passes parts around the ring of ranks. Each starts with the part of the rank that is
// behind it by first, and then passes on what it has just received, until it has had all the others.
func (s *communicator) circulate(part func(rank int) []byte, first int, move func(out, in leg) error) error {
	for behind := first; behind < first+s.group.Size()-1; behind++ {
		s.sequence++
		if err := move(leg{s.above(1), part(s.below(behind))}, leg{s.below(1), part(s.below(behind + 1))}); err != nil {
			return err
		}
	}
	return nil
}
