package route

import (
	"errors"
	"os"
	"runtime"
	"strings"
	"time"

	"github.com/shmrma/shmrma/internal/fragile"
	"github.com/shmrma/shmrma/internal/rmaerr"
)

// runFragile runs a transfer on memory that may fault: this process's outside one attachment, or
// an XPMEM mapping, whose owner may die or unmap it. The fast paths could not make that an error.
func (t *Target) runFragile(x *Transfer, local uintptr, address uint64) error {
	return t.survive(local, address, func(m *memory) error { return m.run(x) })
}

// survive turns a fault in work into an error.
func (t *Target) survive(local uintptr, address uint64, work func(*memory) error) (err error) {
	defer fragile.End(fragile.Begin())
	defer func() {
		if cause := recover(); cause != nil {
			err = t.explainFault(cause, local == uintptr(address))
		}
	}()
	m := t.mapped(local, address)
	m.fragile = true
	return work(&m)
}

func (t *Target) explainFault(cause any, own bool) error {
	// The runtime reports an address in the first page as a nil pointer, without the address.
	if failure, ok := cause.(runtime.Error); !ok || !strings.Contains(failure.Error(), "invalid memory address") {
		panic(cause)
	}
	// A dying process loses its memory before its sockets.
	for deadline := time.Now().Add(500 * time.Millisecond); !own && t.Peer.Err() == nil && time.Now().Before(deadline); {
		time.Sleep(time.Millisecond)
	}
	if err := t.Peer.Err(); errors.Is(err, rmaerr.ErrPeerLost) {
		return err
	}
	return t.errUnusable()
}

func (t *Target) errUnusable() error {
	return rmaerr.New(rmaerr.ErrRange, "rank %d has not mapped that memory, or protects it", t.Peer.Rank)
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
