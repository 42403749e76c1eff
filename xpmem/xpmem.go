// Package xpmem maps the memory of other processes through the XPMEM kernel
// module, without cgo or libxpmem.
//
// One process calls [Expose] and sends the [ID] to a peer by any means. The
// peer calls [Open], then [Process.Attach] for each range that it wants to read
// and write as its own memory. A mapping follows the owner's addresses: when the
// owner maps new pages there, the peer sees the new ones.
//
// The module sets these rules:
//
//   - The owner keeps the memory in place while peers use it. Go memory needs a
//     [runtime.Pinner]; once it is collected, peers silently reach whatever replaces it.
//   - Touching memory that the owner has unmapped, or whose owner has exited, raises
//     SIGBUS. [runtime/debug.SetPanicOnFault] turns that into a panic.
//   - Shared futexes and cross-memory attach do not work on attached bytes.
//   - Closing any descriptor of /dev/xpmem ends XPMEM for the whole process, so
//     this package opens one and keeps it. It can share a process with an MPI that uses XPMEM.
package xpmem

import (
	"errors"
	"fmt"
	"math"
	"sync"

	"golang.org/x/sys/unix"
)

var (
	// ErrUnavailable means that this process cannot use XPMEM at all.
	ErrUnavailable = errors.New("xpmem: unavailable")
	// ErrGone means that no running process has exposed the ID.
	ErrGone = errors.New("xpmem: no such process")
	// ErrDenied means that the peer belongs to another user.
	ErrDenied = errors.New("xpmem: permission denied")
	// ErrRange means that a range is empty or outside the address space.
	ErrRange = errors.New("xpmem: bad range")
	// ErrClosed means that the Process has been closed.
	ErrClosed = errors.New("xpmem: process is closed")
)

// An ID names an exposed address space on one machine, while its owner runs.
// Valid IDs are positive.
type ID int64

var exposed struct {
	sync.Mutex
	id ID
}

// Expose lets every process of the same user read and write all the memory of
// this one until it exits, whatever the system's ptrace policy. Later calls
// return the same ID.
func Expose() (ID, error) {
	exposed.Lock()
	defer exposed.Unlock()
	if exposed.id != 0 {
		return exposed.id, nil
	}
	d, err := openDevice()
	if err != nil {
		return 0, err
	}
	id, err := d.exposeAll()
	if err != nil {
		return 0, fmt.Errorf("%w: exposing the address space: %w", ErrUnavailable, err)
	}
	exposed.id = id
	return id, nil
}

// A Process is a peer's exposed address space. It is safe for concurrent use.
type Process struct {
	id    ID
	cache cache
}

// Open gains access to the process that exposed id.
func Open(id ID) (*Process, error) {
	d, err := openDevice()
	if err != nil {
		return nil, err
	}
	if id <= 0 {
		return nil, fmt.Errorf("%w: %d is not an ID from Expose", ErrGone, id)
	}
	p, err := d.get(id)
	if err != nil {
		return nil, classify(err, fmt.Sprintf("opening ID %#x", id))
	}
	return &Process{id: id, cache: cache{peer: p}}, nil
}

// Attach maps size bytes at the peer's address, which needs no alignment.
// It does not check that the peer has memory there.
//
// Ranges on the same pages share a mapping, and the 128 mappings released last are
// kept, so attaching a range again usually makes no system call.
func (p *Process) Attach(address uintptr, size int) (*Attachment, error) {
	// Inlined, so an Attachment that is used briefly stays on the caller's stack.
	return p.attach(&Attachment{address: address, size: size})
}

func (p *Process) attach(a *Attachment) (*Attachment, error) {
	if a.size <= 0 || a.address > math.MaxInt64-uintptr(a.size) {
		return nil, fmt.Errorf("%w: %d bytes at %#x", ErrRange, a.size, a.address)
	}
	m, err := p.cache.acquire(pagesOf(a.address, a.size))
	if err != nil {
		return nil, classify(err, fmt.Sprintf("attaching %d bytes at %#x of ID %#x", a.size, a.address, p.id))
	}
	a.mapping = m
	return a, nil
}

// Close gives up access to the peer. Attachments that are in use stay valid
// until they are released.
func (p *Process) Close() error {
	if err := p.cache.close(); err != nil {
		return classify(err, fmt.Sprintf("closing ID %#x", p.id))
	}
	return nil
}

// An Attachment is a range of a peer's memory, mapped into this process.
type Attachment struct {
	address uintptr
	size    int
	mapping *mapping
}

// Bytes returns the size bytes at the peer's address. They are valid until
// Release. Like slicing, it panics outside the range that was attached.
func (a *Attachment) Bytes(address uintptr, size int) []byte {
	if a.mapping == nil {
		panic("xpmem: Bytes of a released Attachment")
	}
	attached := a.mapping.bytes[a.address-a.mapping.start:][:a.size:a.size]
	return attached[address-a.address:][:size:size]
}

// Release ends the use of the attachment. Further calls do nothing.
func (a *Attachment) Release() {
	if m := a.mapping; m != nil {
		a.mapping = nil
		m.cache.release(m)
	}
}

// classify gives an error of the driver its sentinel.
func classify(err error, action string) error {
	switch {
	case errors.Is(err, ErrClosed):
		return fmt.Errorf("%w: %s", ErrClosed, action)
	case errors.Is(err, errNotRegistered):
		return fmt.Errorf("%w: %s: %w", ErrUnavailable, action, err)
	case errors.Is(err, unix.ENOENT):
		return fmt.Errorf("%w: %s", ErrGone, action)
	case errors.Is(err, unix.EACCES):
		return fmt.Errorf("%w: %s, which belongs to another user", ErrDenied, action)
	case errors.Is(err, unix.EINVAL):
		return fmt.Errorf("%w: %s", ErrRange, action)
	}
	return fmt.Errorf("xpmem: %s: %w", action, err)
}
