package serve

import (
	"bytes"
	"errors"
	"math"
	"net"
	"os"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/shmrma/shmrma/internal/element"
	"github.com/shmrma/shmrma/internal/layout"
	"github.com/shmrma/shmrma/internal/node"
	"github.com/shmrma/shmrma/internal/region"
	"github.com/shmrma/shmrma/internal/rmaerr"
	"github.com/shmrma/shmrma/internal/settings"
	"github.com/shmrma/shmrma/internal/testing/child"
	"github.com/shmrma/shmrma/internal/transfer"
	"github.com/shmrma/shmrma/internal/wait"
	"github.com/shmrma/shmrma/internal/wire"
)

// servedPage is a page between guard pages, of which a Window has two parts attached.
type servedPage struct {
	Window
	memory []byte
}

const attachedPart, attachedGap = 64, 32 // bytes 0 to 63, and 96 to 159

func newServedPage(t testing.TB) *servedPage {
	n, err := node.Start(0)
	child.Must(t, err)
	link, err := n.Self.Connect()
	child.Must(t, err)
	table, err := n.Heap.Alloc(int(unsafe.Sizeof(region.Table{})))
	child.Must(t, err)
	page := os.Getpagesize()
	mapping, err := unix.Mmap(-1, 0, 3*page, unix.PROT_NONE, unix.MAP_PRIVATE|unix.MAP_ANON)
	child.Must(t, err)
	s := &servedPage{memory: mapping[page : 2*page]}
	s.Node, s.Client, s.Watch = n, &link.Client, new(wait.Watch)
	s.Regions = region.NewRegistry(n, (*region.Table)(table.Pointer), settings.AdoptNever)
	child.Must(t, errors.Join(
		unix.Mprotect(s.memory, unix.PROT_READ|unix.PROT_WRITE),
		s.Regions.Attach(unsafe.Pointer(&s.memory[0]), attachedPart),
		s.Regions.Attach(unsafe.Pointer(&s.memory[attachedPart+attachedGap]), attachedPart)))
	return s
}

// transferFrame is a Transfer as a peer may send it, with offsets from the page's start.
type transferFrame struct {
	transfer.Action
	count, size uint64
	runs        []layout.Run
	operand     int // bytes of ones
}

const unattachedByte = 0xee

// serve sends a frame and a Flush, and checks that it has neither changed nor revealed what it may not.
func (s *servedPage) serve(t *testing.T, f transferFrame) error {
	before := bytes.Repeat([]byte{unattachedByte}, len(s.memory))
	clear(before[:attachedPart])
	clear(before[attachedPart+attachedGap:][:attachedPart])
	copy(s.memory, before)
	near, far := net.Pipe()
	ended := make(chan error, 1)
	go func() {
		ended <- wire.Serve(far, func(request *wire.Request) error {
			if request.Kind == wire.Flush {
				return s.Flush(nil, request)
			}
			return s.Transfer(nil, request)
		})
		far.Close()
	}()
	client := wire.NewClient(near, func(error) error { return <-ended })
	defer near.Close()

	runs := append([]layout.Run(nil), f.runs...)
	for i := range runs {
		runs[i].Offset += int(uintptr(unsafe.Pointer(&s.memory[0])))
	}
	h := wire.Header{Kind: wire.Transfer, Flags: f.Flags(), Args: [3]uint64{transfer.ArgRuns: f.count, transfer.ArgSize: f.size}}
	call := &wire.Call{Into: make([]byte, f.ResultSize(int(min(f.size, transfer.LongestBatch))))}
	_ = client.Start(call, h, wire.SliceBytes(runs), bytes.Repeat([]byte{1}, f.operand)) // a failure fails the Flush too
	err := client.Do(new(wire.Call), wire.Header{Kind: wire.Flush}, nil)

	if bytes.IndexByte(call.Into, unattachedByte) >= 0 && f.Mode == transfer.Get {
		t.Errorf("%+v read unattached memory", f)
	}
	for i, was := range before {
		if s.memory[i] != was && (was == unattachedByte || err != nil) {
			t.Fatalf("%+v changed byte %d, and gave %v", f, i, err)
		}
	}
	return err
}

func frameOf(a transfer.Action, runs ...layout.Run) transferFrame {
	size := 0
	for _, run := range runs {
		size += run.Block * run.Count
	}
	return transferFrame{a, uint64(len(runs)), uint64(size), runs, a.OperandSize(min(max(size, 0), transfer.LongestBatch))}
}

var transferFrames = func() map[error][]transferFrame {
	block := func(offset, size int) layout.Run { return layout.Run{Offset: offset, Block: size, Count: 1} }
	put, get, kind := transfer.Action{Mode: transfer.Put}, transfer.Action{Mode: transfer.Get}, element.KindOf[int64]()
	sum, fetch, compare := transfer.Action{Mode: transfer.Accumulate, Op: element.Sum, Kind: kind}, transfer.Action{Mode: transfer.Fetch, Op: element.Sum, Kind: kind}, transfer.Action{Mode: transfer.Compare, Kind: kind}
	one := []layout.Run{block(0, 8)}
	return map[error][]transferFrame{
		nil: {
			frameOf(put, block(0, 64)), frameOf(get, block(159, 1)), frameOf(compare, block(96, 8)),
			frameOf(sum, block(3, 16), block(96, 8)), frameOf(fetch, layout.Run{Offset: 96, Block: 8, Count: 2, Stride: -96}),
		},
		rmaerr.ErrRange: {
			frameOf(put, block(-1, 8)), frameOf(put, block(57, 8)), frameOf(get, block(0, 160)), frameOf(compare, block(160, 8)),
			frameOf(put, block(0, 8), block(64, 1)), frameOf(sum, layout.Run{Block: 8, Count: 3, Stride: 40}),
			frameOf(get, block(math.MinInt, 8)),
		},
		rmaerr.ErrProtocol: {
			frameOf(put), frameOf(put, block(0, 0)), frameOf(put, block(8, -8), block(0, 16)), frameOf(get, block(0, transfer.LongestBatch+1)),
			frameOf(put, layout.Run{Block: 8, Count: 3, Stride: math.MinInt}), frameOf(put, layout.Run{Block: 1 << 32, Count: 1 << 32}, one[0]),
			frameOf(sum, block(0, 7)), frameOf(compare, block(0, 16)), frameOf(transfer.Action{Mode: transfer.Compare + 1}, one...),
			frameOf(transfer.Action{Mode: transfer.Accumulate, Op: 200, Kind: kind}, one...), frameOf(transfer.Action{Mode: transfer.Fetch, Op: element.Sum, Kind: 200}, one...),
			{put, 1, 8, one, 7}, {put, 1, 8, one, 9}, {put, 1, 64, one, 64}, {get, 2, 8, one, 0}, {get, math.MaxUint64, 8, one, 0},
		},
	}
}()

func TestTheTargetChecksEveryTransferItself(t *testing.T) {
	s := newServedPage(t)
	for want, frames := range transferFrames {
		for _, f := range frames {
			if err := s.serve(t, f); !errors.Is(err, want) {
				t.Errorf("%+v gave %v, want %v", f, err, want)
			}
		}
	}
}

func FuzzTransfer(f *testing.F) {
	s := newServedPage(f)
	for _, frames := range transferFrames {
		for _, x := range frames {
			f.Add(uint8(x.Mode), uint8(x.Op), uint8(x.Kind), x.count, x.size, wire.SliceBytes(x.runs), uint16(x.operand))
		}
	}
	f.Fuzz(func(t *testing.T, mode, op, kind uint8, count, size uint64, packed []byte, operand uint16) {
		runs := make([]layout.Run, min(len(packed)/int(unsafe.Sizeof(layout.Run{})), 1<<12))
		copy(wire.SliceBytes(runs), packed)
		err := s.serve(t, transferFrame{transfer.Action{Mode: transfer.Mode(mode), Op: element.Op(op), Kind: element.Kind(kind)}, count, size, runs, int(operand)})
		if err != nil && !errors.Is(err, rmaerr.ErrRange) && !errors.Is(err, rmaerr.ErrProtocol) {
			t.Errorf("got %v", err)
		}
	})
}
