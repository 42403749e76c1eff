// Package serve is the owner's end of a window. It runs what origins cannot do through a mapping: the transfers
// that come by socket, tcp or the queue, adoptions, and the locks and signals of ranks on other nodes.
package serve

import (
	"errors"
	"os"
	"sync"
	"syscall"
	"unsafe"

	"github.com/shmrma/shmrma/internal/arena"
	"github.com/shmrma/shmrma/internal/fragile"
	"github.com/shmrma/shmrma/internal/node"
	"github.com/shmrma/shmrma/internal/region"
	"github.com/shmrma/shmrma/internal/rmaerr"
	"github.com/shmrma/shmrma/internal/syncblock"
	"github.com/shmrma/shmrma/internal/transfer"
	"github.com/shmrma/shmrma/internal/wait"
	"github.com/shmrma/shmrma/internal/wire"
)

// Window serves this rank's part of one window. It trusts no number in a request.
type Window struct {
	Node    *node.Node
	Members []*node.Peer
	Regions *region.Registry
	Control *syncblock.Control
	Lines   uint64        // in Control
	Client  *arena.Client // of this process's own arena
	Watch   *wait.Watch
	Lenient bool            // operations may reach memory that is not attached
	Left    <-chan struct{} // closed once this rank has finished with the others' memory

	admission
	queued sync.Map // by *node.Peer, the *context.CancelFunc of its lock request that waits here

	mu       sync.Mutex
	failures map[*node.Peer]error // the first since that peer's last flush
}

// Transfer runs one batch of a transfer.
func (w *Window) Transfer(from *node.Peer, request *wire.Request) error {
	a, b := transfer.ActionOf(request.Flags), transfer.NewBatch()
	defer b.Release()
	if err := b.Decode(request); err != nil {
		return err
	}
	if !a.Valid(b.Size) || request.Len() != a.OperandSize(b.Size) {
		return rmaerr.New(rmaerr.ErrProtocol, "a transfer with action %v has %d bytes of data for %d bytes", a, request.Len(), b.Size)
	}
	switch unattached, run := w.Regions.Verify(b.Runs), b.Runs[0]; {
	case unattached != nil && !w.Lenient:
		w.refuse(from, request, unattached)
		return nil
	case unattached == nil && a.Mode < transfer.Accumulate && run.Block == b.Size && !transfer.RaceDetector:
		return w.copyDirectly(from, request, a.Mode, unsafe.Slice((*byte)(transfer.Pointer(uintptr(run.Offset))), b.Size))
	}
	return w.applyBuffered(from, request, a, b)
}

// copyDirectly moves one block between the socket and the window.
func (w *Window) copyDirectly(from *node.Peer, request *wire.Request, mode transfer.Mode, block []byte) (err error) {
	var result []byte
	faulted := fragile.Try(func() {
		if mode == transfer.Put {
			err = request.Read(block)
			return
		}
		touch(block) // now, because half a reply cannot be taken back
		result = block
	})
	// After EFAULT the connection is sound: the kernel keeps what it could not deliver.
	if faulted || errors.Is(err, syscall.EFAULT) {
		w.refuse(from, request, transfer.FaultError(w.Node.Self.Rank))
		return nil
	}
	if err == nil {
		request.Reply().Data([3]uint64{}, result)
	}
	return err
}

// applyBuffered reads the whole operand before it touches the window.
func (w *Window) applyBuffered(from *node.Peer, request *wire.Request, a transfer.Action, b *transfer.Batch) error {
	operand, result := b.Buffers(a)
	if err := request.Read(operand); err != nil {
		return err
	}
	own := transfer.Memory{Client: w.Client, Watch: w.Watch, Fragile: true}
	var refusal error
	if fragile.Try(func() { refusal = own.Apply(a, b, operand, result) }) {
		refusal = transfer.FaultError(w.Node.Self.Rank)
	}
	if refusal != nil {
		w.refuse(from, request, refusal)
	} else {
		request.Reply().Data([3]uint64{}, result)
	}
	return nil
}

// touch reads a byte of each page. Its result only keeps the loads from being optimised away.
//
//go:noinline
//go:norace
func touch(block []byte) (sum byte) {
	for i, page := 0, os.Getpagesize(); i < len(block); i += page {
		sum += block[i]
	}
	return sum + block[len(block)-1]
}

func (w *Window) refuse(from *node.Peer, request *wire.Request, err error) {
	request.Reply().Status(err)
	if request.Args[transfer.ArgBlocking] != 0 {
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.failures == nil {
		w.failures = map[*node.Peer]error{}
	}
	if w.failures[from] == nil {
		w.failures[from] = err
	}
}

// failed reports whether a transfer from the peer has failed since its last flush.
func (w *Window) failed(from *node.Peer) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.failures[from] != nil
}

// verify answers whether the runs are attached.
func (w *Window) verify(request *wire.Request) error {
	b := transfer.NewBatch()
	defer b.Release()
	err := b.Decode(request)
	if err == nil {
		request.Reply().Status(w.Regions.Verify(b.Runs))
	}
	return err
}

// Flush answers with the first failure since the last one. Requests are served in
// order, so all earlier ones are done.
func (w *Window) Flush(from *node.Peer, request *wire.Request) error {
	w.mu.Lock()
	err := w.failures[from]
	delete(w.failures, from)
	w.mu.Unlock()
	request.Reply().Status(err)
	return nil
}
