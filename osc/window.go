package osc

import (
	"context"
	"math/bits"
	"reflect"
	"unsafe"

	"github.com/shmrma/shmrma/datatype"
	"github.com/shmrma/shmrma/internal/element"
	"github.com/shmrma/shmrma/internal/rmaerr"
	"github.com/shmrma/shmrma/internal/window"
)

// ProcNull is a rank at which every operation, lock and flush succeeds and does nothing.
const ProcNull = window.ProcNull

// Comm is what making a window needs of a communicator. A *comm.Comm is one. The
// window does not keep it, so it may be freed first.
type Comm interface {
	Rank() int
	Size() int
	// Allgather fills recv with the send of every rank, in rank order.
	Allgather(send, recv []byte) error
}

// A Window is memory that the ranks of a communicator have opened to each other.
//
// The functions that make one are collective: all ranks call the same one, each with
// its own size and options. If it fails on one rank, it fails on all.
type Window struct {
	engine window.Caller
	doubts doubts
}

// A Flavor says which function made a window.
type Flavor uint32

// The flavors.
const (
	FlavorCreate   = Flavor(window.Create)
	FlavorAllocate = Flavor(window.Allocate)
	FlavorDynamic  = Flavor(window.Dynamic)
	FlavorShared   = Flavor(window.Shared)
)

// String returns "create", "allocate", "dynamic" or "shared".
func (f Flavor) String() string { return window.Flavor(f).String() }

// Create makes a window over memory that the program already has.
//
// A node-mate first reaches it by system calls. When one calls [SharedQuery], or has
// used it enough, its pages are adopted: they become shared memory, at the same
// addresses and with the same contents, until [Window.Free].
func Create[T datatype.Element](c Comm, data []T, options ...Option) (*Window, error) {
	return open(c, window.Config{Flavor: window.Create, Base: baseOf(data), Size: bytesOf(data), Unit: sizeOf[T](), Kind: kindOf[T]()}, options)
}

// Allocate makes a window over count zeroed elements, which it returns. They start
// on a cache line, and must not be used after [Window.Free].
func Allocate[T datatype.Element](c Comm, count int, options ...Option) (*Window, []T, error) {
	return allocate[T](c, window.Allocate, count, options)
}

// AllocateShared is [Allocate] for ranks on one node, to whose memory [SharedQuery]
// never fails. Each rank's elements follow those of the rank before, unless all
// ranks pass [Noncontiguous].
func AllocateShared[T datatype.Element](c Comm, count int, options ...Option) (*Window, []T, error) {
	return allocate[T](c, window.Shared, count, options)
}

// CreateDynamic makes a window with no memory. Ranks add and remove theirs at any
// time, with [Attach] and [Detach]. A displacement is an address that Attach has
// returned on the target, plus bytes.
func CreateDynamic(c Comm, options ...Option) (*Window, error) {
	return open(c, window.Config{Flavor: window.Dynamic}, options)
}

func allocate[T datatype.Element](c Comm, flavor window.Flavor, count int, options []Option) (*Window, []T, error) {
	config := window.Config{Flavor: flavor, Unit: sizeOf[T](), Kind: kindOf[T]()}
	config.Size, config.Invalid = bytesFor[T](count)
	w, err := open(c, config, options)
	if err != nil {
		return nil, nil, err
	}
	return w, unsafe.Slice((*T)(w.engine.Base), count), nil
}

func open(c Comm, config window.Config, options []Option) (*Window, error) {
	if c == nil || c.Size() < 1 {
		return nil, rmaerr.New(ErrArgument, "a window needs a communicator that this process belongs to")
	}
	config.Notifications = defaultNotifications
	for _, option := range options {
		if option.apply != nil {
			option.apply(&config)
		}
	}
	both := new(struct {
		handle Window
		engine window.Window
	})
	w := &both.handle
	w.engine, both.engine.Handle = both.engine.With(context.Background()), w
	if err := w.engine.Open(c, config); err != nil {
		return nil, err
	}
	w.doubts = w.findDoubts()
	return w, nil
}

// Free ends the window. It is collective, completes this rank's operations and gives
// back its locks. On return no other rank can reach this rank's memory, and slices
// from [Allocate] and [SharedQuery] must no longer be used. The window is freed even
// if the error reports a failed operation or a lost rank. Calls that other goroutines
// are making on it end with [ErrFreed]. To clean up after an error, defer [Window.Close].
func (w *Window) Free() error { return w.engine.Free() }

// Close gives the window up without waiting for the other ranks, and is the call to defer:
//
//	defer win.Close()
//	...
//	return win.Free()
//
// After Free or Close it does nothing. Otherwise it ends this rank's blocked calls, and the
// other ranks' waits, locks and flushes fail with a [*PeerError] that names this rank.
// Fences that this rank has finished still succeed, and communicators keep working. Its
// unflushed operations may or may not take effect. Slices are invalid as after Free. The
// memory returns once all ranks have freed or closed the window, or ended.
// The error is always nil.
func (w *Window) Close() error {
	w.engine.Close()
	return nil
}

// Rank returns the caller's rank in the window.
func (w *Window) Rank() int { return w.engine.Rank }

// Size returns the number of ranks.
func (w *Window) Size() int { return len(w.engine.Targets) }

// Flavor says which function made the window.
func (w *Window) Flavor() Flavor { return Flavor(w.engine.Flavor) }

// An ID names a window on all its ranks, whatever other windows each has made. It is
// random and never zero, and may be sent to a peer like any number.
type ID uint64

// ID returns the window's ID.
func (w *Window) ID() ID { return ID(w.engine.ID) }

// Lookup returns this process's window with the given ID, or [ErrFreed].
func Lookup(id ID) (*Window, error) {
	engine, err := window.Lookup(uint64(id))
	if err != nil {
		return nil, err
	}
	return engine.Handle.(*Window), nil
}

func kindOf[T any]() element.Kind { return element.KindOfType(reflect.TypeFor[T]()) }

func sizeOf[T any]() int { return int(unsafe.Sizeof(*new(T))) }

func baseOf[T any](data []T) unsafe.Pointer { return unsafe.Pointer(unsafe.SliceData(data)) }

func bytesOf[T any](data []T) int { return len(data) * sizeOf[T]() }

func bytesFor[T any](count int) (int, error) {
	carry, size := bits.Mul(uint(count), uint(sizeOf[T]()))
	if carry != 0 || int(size) < 0 {
		return 0, rmaerr.New(ErrArgument, "%d elements of %d bytes", count, sizeOf[T]())
	}
	return int(size), nil
}
