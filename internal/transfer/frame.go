package transfer

import (
	"math"

	"github.com/shmrma/shmrma/internal/element"
	"github.com/shmrma/shmrma/internal/layout"
	"github.com/shmrma/shmrma/internal/rmaerr"
	"github.com/shmrma/shmrma/internal/wire"
)

// A Transfer frame has the Action in its Flags, and these Args. Its payload is the
// runs, then the operand. A Verify frame has the runs alone.
const (
	ArgRuns     = iota // how many
	ArgSize            // bytes in them
	ArgBlocking        // 1 if an error needs no second report at the next Flush
)

// Header returns that of a Transfer or Verify frame, without an Action.
func (b *Batch) Header(kind wire.Kind, window uint64) wire.Header {
	return wire.Header{Kind: kind, Object: window, Args: [3]uint64{ArgRuns: uint64(len(b.Runs)), ArgSize: uint64(b.Size)}}
}

// Flags returns the action as a frame has it.
func (a Action) Flags() [3]uint8 { return [3]uint8{uint8(a.Mode), uint8(a.Op), uint8(a.Kind)} }

// ActionOf undoes Flags. The result need not be Valid.
func ActionOf(flags [3]uint8) Action {
	return Action{Mode(flags[0]), element.Op(flags[1]), element.Kind(flags[2])}
}

// Decode reads a frame's runs, and checks that no arithmetic on them can overflow.
func (b *Batch) Decode(request *wire.Request) error {
	count, size := request.Args[ArgRuns], request.Args[ArgSize]
	if count == 0 || count > batchRuns+extraRuns || size > LongestBatch {
		return rmaerr.New(rmaerr.ErrProtocol, "%d runs of %d bytes; the limits are %d and %d", count, size, batchRuns+extraRuns, LongestBatch)
	}
	b.Runs = append(b.Runs[:0], make([]layout.Run, count)...)
	if err := request.Read(wire.SliceBytes(b.Runs)); err != nil {
		return err
	}
	b.Size = 0
	for i, run := range b.Runs {
		if run.Count == 1 {
			run.Stride, b.Runs[i].Stride = 0, 0
		}
		if run.Block < 1 || run.Block > LongestBatch || run.Count < 1 || run.Count > LongestBatch ||
			run.Stride < -math.MaxInt/2/run.Count || run.Stride > math.MaxInt/2/run.Count {
			return rmaerr.New(rmaerr.ErrProtocol, "a run of %+v", run)
		}
		b.Size += run.Block * run.Count
	}
	if b.Size != int(size) {
		return rmaerr.New(rmaerr.ErrProtocol, "runs of %d bytes in a frame of %d", b.Size, size)
	}
	return nil
}
