package comm

import (
	"cmp"
	"math/bits"

	"github.com/shmrma/shmrma/internal/rmaerr"
	"github.com/shmrma/shmrma/internal/syncblock"
)

const (
	// largestKeptScratch bounds the memory that a communicator holds between collectives.
	largestKeptScratch = 1 << 20
	// Up to shortBytes for each rank, a collective saves steps rather than copies.
	shortBytes = 4 << 10
)

// Barrier returns once all ranks have called it. What a rank wrote to shared
// memory before is visible to the others afterwards. Ranks gather by NUMA node
// and by host, so that few messages cross between those.
func (c *Comm) Barrier() error { return c.collective((*communicator).synchronize) }

// Allgather fills recv with the send of every rank, in rank order. All sends
// have one length, and recv is Size times as long. The two may overlap.
// After an error, recv is unchanged. The function [Allgather] takes any
// type and lengths, and is faster for long data.
func (c *Comm) Allgather(send, recv []byte) error {
	return c.collective(func(s *communicator) error {
		var invalid error
		if want := len(send) * s.group.Size(); len(recv) != want {
			invalid = rmaerr.New(ErrArgument, "Allgather of %d bytes from each of %d ranks needs a result of %d bytes, not %d", len(send), s.group.Size(), want, len(recv))
		}
		return s.allgather(call{Name: allgatherCall, Length: len(send)}, invalid, send, recv)
	})
}

// Bcast copies the data of root to all other ranks, whose data must be as long.
// [Broadcast] takes any type and length.
func (c *Comm) Bcast(data []byte, root int) error {
	return c.collective(func(s *communicator) error {
		if err := s.agree(call{Name: bcastCall, Root: int32(root), Length: len(data)}, s.checkRoot(root)); err != nil {
			return err
		}
		return s.broadcast(data, root)
	})
}

func (s *communicator) checkRoot(root int) error {
	if root < 0 || root >= s.group.Size() {
		return rmaerr.New(ErrRank, "root %d, in a communicator of %d", root, s.group.Size())
	}
	return nil
}

// planBarrier needs to know where every member runs.
func (s *communicator) planBarrier() {
	places := make([]syncblock.Place, s.group.Size())
	for rank := range places {
		places[rank] = syncblock.Place{Host: s.peer(rank).Host, NUMA: int(s.peer(rank).NUMA)}
	}
	s.barrier = syncblock.Schedule(s.rank, places)
	for _, step := range s.barrier {
		s.partners[step.Rank].Store(true)
	}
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

func (s *communicator) allgather(own call, invalid error, send, recv []byte) error {
	all, err := s.collect(own, invalid, send, len(send))
	if err != nil || len(send) == 0 {
		return err
	}
	for rank := range all.count {
		copy(recv[rank*all.size:], s.blockOf(all, rank))
	}
	return nil
}

// collect returns the send of every rank, padded to block bytes, in borrowed memory.
//
// It is Bruck's algorithm: in each step a rank passes all that it has to
// the rank that many places above. Every rank thus hears from every other, at
// first or second hand, so all of them notice if any two calls differ.
func (s *communicator) collect(own call, invalid error, send []byte, block int) (pieces, error) {
	if invalid != nil {
		own, send, block = call{Name: invalidCall}, nil, 0
	}
	size := s.group.Size()
	blocks := s.borrow(size * block) // of this rank, and those below it in turn
	clear(blocks[copy(blocks, send):block])
	v := s.begin(own)
	for have := 1; have < size; have *= 2 {
		length := min(have, size-have) * block
		if err := s.send(&v, s.above(have), blocks[:length]); err != nil {
			return pieces{}, err
		}
		if err := s.receive(&v, s.below(have), blocks[have*block:][:length]); err != nil {
			return pieces{}, err
		}
	}
	return pieces{blocks, block, size}, cmp.Or(invalid, v.err())
}

// blockOf returns a rank's block in the result of collect.
func (s *communicator) blockOf(all pieces, rank int) []byte { return all.at(s.below(rank)) }

// above and below count around the ring of ranks, by at most one turn.
func (s *communicator) above(distance int) int { return (s.rank + distance) % s.group.Size() }
func (s *communicator) below(distance int) int { return s.above(s.group.Size() - distance) }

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

func (s *communicator) broadcast(data []byte, root int) (err error) {
	s.sequence++
	place := s.below(root)
	span := s.span(place)
	if place != 0 {
		err = s.transfer(leg{}, leg{s.below(span), data})
	}
	for distance := span / 2; distance > 0 && err == nil; distance /= 2 {
		if place+distance < s.group.Size() {
			err = s.transfer(leg{s.above(distance), data}, leg{})
		}
	}
	return err
}

func (s *communicator) borrow(size int) []byte {
	if len(s.scratch) < size {
		s.scratch = make([]byte, size)
	}
	return s.scratch[:size]
}
