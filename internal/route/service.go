package route

import (
	"errors"
	"math"
	"sync"
	"syscall"
	"unsafe"

	"github.com/shmrma/shmrma/internal/element"
	"github.com/shmrma/shmrma/internal/layout"
	"github.com/shmrma/shmrma/internal/node"
	"github.com/shmrma/shmrma/internal/region"
	"github.com/shmrma/shmrma/internal/rmaerr"
	"github.com/shmrma/shmrma/internal/wire"
)

// Service is the owner's end of the socket and tcp routes, for one window. It
// trusts no number in a request. Its methods are handlers for the agent.
type Service struct {
	Self    *Target
	Regions *region.Registry

	mu       sync.Mutex
	failures map[*node.Peer]error // the first since that peer's last flush
}

// Transfer runs one batch of a transfer.
func (s *Service) Transfer(from *node.Peer, request *wire.Request) error {
	a := Action{Mode(request.Flags[0]), element.Op(request.Flags[1]), element.Kind(request.Flags[2])}
	b := batches.Get().(*batch)
	defer batches.Put(b)
	if err := b.decode(request); err != nil {
		return err
	}
	if !a.valid(b.size) || request.Len() != a.operandSize(b.size) {
		return rmaerr.New(rmaerr.ErrProtocol, "a transfer with action %v has %d bytes of data for %d bytes", a, request.Len(), b.size)
	}
	unattached := s.Regions.Verify(b.runs)
	if unattached != nil && !s.Self.Window.Lenient {
		s.refuse(from, request, unattached)
		return nil
	}
	var result []byte
	var broken error // the connection
	refusal := s.Self.survive(0, 0, func(m *memory) error {
		if run := b.runs[0]; unattached == nil && a.Mode < Accumulate && run.Block == b.size && !raceDetector {
			// Straight between the socket and the window.
			block := unsafe.Slice((*byte)(m.local(run.Offset)), b.size)
			if a.Mode == Get {
				touch(block) // now, because half a reply cannot be taken back
				result = block
			} else if broken = request.Read(block); errors.Is(broken, syscall.EFAULT) {
				broken = nil // the kernel keeps what it could not deliver
				return s.Self.errUnusable()
			}
			return nil
		}
		operand := b.stage(forOperand, request.Len())
		if result, broken = b.stage(forResult, a.resultSize(b.size)), request.Read(operand); broken != nil {
			return nil
		}
		return m.apply(a, b, operand, result)
	})
	switch {
	case broken != nil:
		return broken
	case refusal != nil:
		s.refuse(from, request, refusal)
	default:
		request.Reply().Data([3]uint64{}, result)
	}
	return nil
}

func (a Action) valid(size int) bool {
	switch a.Mode {
	case Put, Get:
		return true
	case Compare:
		return element.Allows(element.Replace, a.Kind) && size == a.Kind.Size()
	}
	return a.Mode < modes && element.Allows(a.Op, a.Kind) && size%a.Kind.Size() == 0
}

// decode reads a frame's runs, and checks that no arithmetic on them can overflow.
func (b *batch) decode(request *wire.Request) error {
	count, size := request.Args[argRuns], request.Args[argSize]
	if count == 0 || count > batchRuns+spareRuns || size > blockBytes {
		return rmaerr.New(rmaerr.ErrProtocol, "%d runs of %d bytes; the limits are %d and %d", count, size, batchRuns+spareRuns, blockBytes)
	}
	b.runs = append(b.runs[:0], make([]layout.Run, count)...)
	if err := request.Read(wire.SliceBytes(b.runs)); err != nil {
		return err
	}
	b.size = 0
	for i, run := range b.runs {
		if run.Count == 1 {
			run.Stride, b.runs[i].Stride = 0, 0
		}
		if run.Block < 1 || run.Block > blockBytes || run.Count < 1 || run.Count > blockBytes ||
			run.Stride < -math.MaxInt/2/run.Count || run.Stride > math.MaxInt/2/run.Count {
			return rmaerr.New(rmaerr.ErrProtocol, "a run of %+v", run)
		}
		b.size += run.Block * run.Count
	}
	if b.size != int(size) {
		return rmaerr.New(rmaerr.ErrProtocol, "runs of %d bytes in a frame of %d", b.size, size)
	}
	return nil
}

func (s *Service) refuse(from *node.Peer, request *wire.Request, err error) {
	request.Reply().Status(err)
	if request.Args[argBlocking] != 0 {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.failures == nil {
		s.failures = map[*node.Peer]error{}
	}
	if s.failures[from] == nil {
		s.failures[from] = err
	}
}

// Failed reports whether a transfer from the peer has failed since its last flush.
func (s *Service) Failed(from *node.Peer) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.failures[from] != nil
}

// Verify answers whether the runs are attached.
func (s *Service) Verify(_ *node.Peer, request *wire.Request) error {
	b := batches.Get().(*batch)
	defer batches.Put(b)
	err := b.decode(request)
	if err == nil {
		request.Reply().Status(s.Regions.Verify(b.runs))
	}
	return err
}

// Flush answers with the first failure since the last one. Requests are served in
// order, so all earlier ones are done.
func (s *Service) Flush(from *node.Peer, request *wire.Request) error {
	s.mu.Lock()
	err := s.failures[from]
	delete(s.failures, from)
	s.mu.Unlock()
	request.Reply().Status(err)
	return nil
}
