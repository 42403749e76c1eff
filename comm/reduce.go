package comm

import (
	"cmp"
	"unsafe"

	"github.com/shmrma/shmrma/atomics"
	"github.com/shmrma/shmrma/datatype"
	"github.com/shmrma/shmrma/internal/element"
	"github.com/shmrma/shmrma/internal/layout"
	"github.com/shmrma/shmrma/internal/rmaerr"
	"github.com/shmrma/shmrma/internal/wire"
)

// Number is the set of integer, floating-point and complex types, as in [atomics.Number].
// [Allreduce] combines these, and also bools and pairs.
type Number = element.Number

// Allreduce replaces each of values by its combination over all ranks. Every rank gets
// the same bits, and so does every run with the same length and number of ranks.
// MaxLoc and MinLoc take a [datatype.Pair]. Replace and NoOp are not reductions.
func Allreduce[T datatype.Element](c *Comm, values []T, op atomics.Op) error {
	return c.collective(func(s *communicator) error { return s.allreduce(wire.SliceBytes(values), reductionOf[T](op)) })
}

// Reduce is like [Allreduce], but changes only the values of root.
// The two may round a floating-point result differently.
func Reduce[T datatype.Element](c *Comm, values []T, op atomics.Op, root int) error {
	return c.collective(func(s *communicator) error {
		data, r := wire.SliceBytes(values), reductionOf[T](op)
		own := call{Name: reduceCall, Op: op, Kind: r.kind, Root: int32(root), Length: len(data)}
		if err := s.agree(own, cmp.Or(r.check("Reduce"), s.checkRoot(root))); err != nil {
			return err
		}
		return s.reduce(data, r, root)
	})
}

// A reduction is an operation on elements that lie as Go lays them out.
type reduction struct {
	op   element.Op
	kind element.Kind
	size int // of an element, with a pair's padding
}

func reductionOf[T datatype.Element](op element.Op) reduction {
	t := (*layout.Type)(datatype.Of[T]())
	return reduction{op, t.Kind(), t.Extent()}
}

func (r reduction) check(name string) error {
	if !element.Allows(r.op, r.kind) || r.op == element.Replace || r.op == element.NoOp {
		return rmaerr.New(ErrArgument, "%s cannot apply %v to %v", name, r.op, r.kind)
	}
	return nil
}

func (r reduction) apply(into, operands []byte) {
	element.ReducePadded(r.op, r.kind, unsafe.Pointer(unsafe.SliceData(into)), unsafe.Pointer(unsafe.SliceData(operands)), len(into)/r.size)
}

func (s *communicator) allreduce(data []byte, r reduction) error {
	own, invalid := call{Name: allreduceCall, Op: r.op, Kind: r.kind, Length: len(data)}, r.check("Allreduce")
	size := s.group.Size()
	if len(data)*size <= 2*shortBytes {
		return s.allreduceShort(own, invalid, data, r)
	}
	if err := s.agree(own, invalid); err != nil || size == 1 {
		return err
	}
	if len(data) < size*shortBytes {
		if err := s.reduce(data, r, 0); err != nil {
			return err
		}
		return s.broadcast(data, 0)
	}
	rounds := cut(data, size*segmentBytes)
	for i := range rounds.count {
		if err := s.allreduceByShares(rounds.at(i), r); err != nil {
			return err
		}
	}
	return nil
}

// allreduceShort takes a single phase: every rank gets all operands, and combines them as reduce would.
func (s *communicator) allreduceShort(own call, invalid error, data []byte, r reduction) error {
	all, err := s.collect(own, invalid, data, len(data))
	if err != nil {
		return err
	}
	for distance := 1; distance < all.count; distance *= 2 {
		for rank := 0; rank+distance < all.count; rank += 2 * distance {
			r.apply(s.blockOf(all, rank), s.blockOf(all, rank+distance))
		}
	}
	copy(data, s.blockOf(all, 0))
	return nil
}

// allreduceByShares sends each of as many shares as there are ranks around the ring, first
// to be combined and then to be copied. So all ranks work, and only one computes each result.
func (s *communicator) allreduceByShares(data []byte, r reduction) error {
	size := s.group.Size()
	shares := cut(data, (len(data)/r.size+size-1)/size*r.size)
	if err := s.circulate(shares.at, 1, func(out, in leg) error { return s.relay(out, in, r.apply) }); err != nil {
		return err
	}
	// A share is still in the cache, so a second copy costs less than CMA would.
	return s.circulate(shares.at, 0, func(out, in leg) error { return s.relay(out, in, replace) })
}

func replace(into, operands []byte) { copy(into, operands) }

// reduce passes one segment after another up a binomial tree. It changes only the data of root.
func (s *communicator) reduce(data []byte, r reduction, root int) error {
	place, segments := s.below(root), cut(data, segmentBytes)
	span := s.span(place)
	for i := range segments.count {
		s.sequence++
		partial := segments.at(i)
		for distance := 1; distance < span && place+distance < s.group.Size(); distance *= 2 {
			if distance == 1 && place != 0 {
				kept := s.borrow(2 * len(partial))[len(partial):] // relay may borrow the first half
				partial = kept[:copy(kept, partial)]
			}
			if err := s.relay(leg{}, leg{s.above(distance), partial}, r.apply); err != nil {
				return err
			}
		}
		if place != 0 {
			if err := s.relay(leg{s.below(span), partial}, leg{}, r.apply); err != nil {
				return err
			}
		}
	}
	return nil
}
