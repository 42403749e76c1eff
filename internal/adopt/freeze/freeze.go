// Package freeze exchanges the pages under a range of addresses while no thread
// of this process runs, so that no write falls between the copy and the remap.
//
// A process cannot stop all but one of its threads, so a helper process does the
// work. It shares our memory and descriptors, as after vfork:
//
//  1. The calling thread clones the helper and sleeps until it exits.
//  2. The helper stops the other threads: by ptrace, or where that is forbidden by SIGSTOP.
//     A stopped thread is outside any system call, so the kernel writes nothing either.
//  3. It copies, then replaces the mapping in one system call. Wherever it may
//     die, the addresses hold the right data.
//  4. Its end lets the threads go on. It dies with its parent, and when it takes too long.
//
// Stopping and waking go through the scheduler's locks, which order every
// thread's accesses before and after the copy on any architecture.
package freeze

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"sync"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/shmrma/shmrma/internal/adopt/vma"
)

// ErrChanged reports that a mapping is no longer as its Swap describes it.
var ErrChanged = errors.New("the memory was unmapped or remapped meanwhile")

// ErrVetoed reports that a Swap's Guard has objected.
var ErrVetoed = errors.New("the swap was vetoed")

// A Guard has the last word on a swap, once the threads stand still and before
// anything is copied. Veto runs in the helper, under its rules, so its receiver must be a pointer.
type Guard interface{ Veto() bool }

// A Method says which way a swap goes. A page's offset in the segment is its address.
type Method uint8

const (
	// Share copies private pages into the segment and maps that over them. Of
	// anonymous memory it skips untouched pages, so the segment must be zero there.
	Share Method = iota
	// Unshare copies the segment's data into Staging, which must be zero, and moves that over it.
	Unshare
	// Borrow is Unshare for a while: peers go on using the segment, and Baseline keeps a second copy.
	Borrow
	// Return ends a Borrow. It writes the bytes that differ from Baseline through
	// Staging, a mapping of the segment, and maps the segment again.
	Return
	// ShareHuge is Share for hugetlb memory. It copies through Staging, a mapping of the segment.
	ShareHuge
	// Move copies any pages to Staging, and moves that over them.
	Move
	// Refill puts private hugetlb pages in place without mremap; see Refilling.
	Refill
)

// A Swap is one exchange.
type Swap struct {
	vma.Mapping
	Method            Method
	Guard             Guard // may be nil
	Staging, Baseline uintptr
	KeepStaging       bool // leave an empty mapping at Staging (MREMAP_DONTUNMAP)
	Segment           int  // the descriptor, if not the one given to Run
	Refilling         *Refilling
	DropZeros         bool // an Unshare frees the pages that hold only zeros
}

// attempts bounds how often a helper may be killed, or overruled by a stranger's SIGCONT.
const attempts = 5

// orders is what the helper reads. It may lie in the very pages being swapped.
var orders struct {
	sync.Mutex
	swaps                []Swap
	tasks, maps, pagemap int // descriptors; pagemap may be -1
	pid, caller          uintptr
	pageSize             uintptr
	way                  way
	patience             time.Duration
	goCalls              uintptr
	work                 *workspace
}

// workspace is all that the helper writes. It is a shared mapping, which is never swapped.
type workspace struct {
	done   int // swaps completed
	begun  int // remaps begun; one more than done if it was killed at that point
	failed step
	errno  syscall.Errno

	action  struct{ handler, flags, restorer, mask uintptr }
	signals uint64
	time    unix.Timespec
	info    unix.Stat_t
	query   vma.Query
	entries [512]uint64 // of the page map
	names   [2048]byte  // of the task directory
	text    [4096]byte  // of a file in /proc
	path    [32]byte
	stack   [64 << 10]byte // with room for a signal frame

	named    uint32 // the helper may trace us
	deadline int64
	watchdog watchdog

	awaited, stopped uint64 // threads
	event            childEvent
	registers        unix.PtraceRegs
	registersAt      span
	call             systemCall
	notes            callNotes
	file             unix.Statx_t
	option           [2]int64
	optionSize       uint32
	continuations    [64]continuation
}

// A step is where the helper failed.
type step uint8

const (
	none step = iota
	killed
	resumed
	traced
	timedOut
	untraceable
	unauthorised // to trace
	transferring
	timing
	changed
	vetoed
	stopping
	copying
	remapping
)

var reasons = [...]string{
	killed:    "the helper process was killed or suspended",
	resumed:   "another process keeps sending SIGCONT",
	traced:    "a thread is being traced",
	timedOut:  "timed out: a thread did not stop, or the pages wait for a stopped one (userfaultfd, FUSE?)",
	timing:    "cannot set a timer (ulimit -i?)",
	stopping:  "cannot stop the threads",
	copying:   "cannot copy the pages",
	remapping: "cannot remap the pages (vm.max_map_count?)",
}

// Run makes the swaps, in order and in one freeze, and returns how many it
// completed. The others have left their addresses as they were.
// /proc must be of the process's own PID namespace.
func Run(segment int, maps *vma.Maps, swaps ...Swap) (done int, err error) {
	orders.Lock()
	defer orders.Unlock()
	if err := prepareOrders(); err != nil {
		return 0, err
	}
	defer unix.Close(orders.tasks)
	for i := range swaps {
		swaps[i].Segment = cmp.Or(swaps[i].Segment, segment)
	}
	orders.swaps, orders.maps = swaps, maps.Fd()

	w := orders.work
	w.done, orders.patience = 0, patience
	for attempt := range attempts {
		// A failed attempt may have left data where an untouched page now is.
		if err := w.attempt(attempt == 0); err != nil {
			return w.done, err
		}
		if (w.failed == killed || w.failed == timedOut) && w.begun > w.done && replaced(maps, swaps[w.done]) {
			w.done++
		}
		if w.done == len(swaps) {
			return w.done, nil
		}
		if w.failed == timedOut && orders.patience == patience {
			orders.patience *= secondChance
		} else if w.failed != killed && w.failed != resumed {
			break
		}
	}
	if w.failed == changed {
		return w.done, ErrChanged
	}
	if w.failed == vetoed {
		return w.done, ErrVetoed
	}
	if w.errno != 0 {
		return w.done, fmt.Errorf("%s: %w", reasons[w.failed], w.errno)
	}
	return w.done, errors.New(reasons[w.failed])
}

// prepareOrders leaves orders.tasks open.
func prepareOrders() (err error) {
	if orders.work == nil {
		p, err := unix.MmapPtr(-1, 0, nil, unsafe.Sizeof(workspace{}), int(vma.ReadWrite), unix.MAP_SHARED|unix.MAP_ANONYMOUS)
		if err != nil {
			return fmt.Errorf("map the helper's stack: %w", err)
		}
		orders.work, orders.pageSize = (*workspace)(p), uintptr(os.Getpagesize())
	}
	if orders.tasks, err = unix.Open("/proc/self/task", unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0); err != nil {
		return fmt.Errorf("open /proc/self/task: %w", err)
	}
	orders.pid = uintptr(os.Getpid())
	return nil
}

func replaced(maps *vma.Maps, swap Swap) bool {
	now, _ := maps.In(swap.Range)
	return len(now) > 0 && (now[0].Access != swap.Access || now[0].Inode != swap.Inode)
}

func (w *workspace) attempt(skipUntouched bool) error {
	orders.pagemap = -1
	if skipUntouched && orders.swaps[0].Method == Share {
		// A process that is not dumpable may not read it, and copies every page.
		if fd, err := unix.Open("/proc/thread-self/pagemap", unix.O_RDONLY|unix.O_CLOEXEC, 0); err == nil {
			defer unix.Close(fd)
			orders.pagemap = fd
		}
	}
	return w.runHelpers()
}

// clone starts a process that runs helperMain on stack and exits. It returns
// the PID, or the negated error number.
func clone(flags, stack uintptr) int

// quitAddress returns a signal handler that ends the helper.
func quitAddress() uintptr

// storeMasked atomically sets the bits of the word at address that mask selects.
// sync/atomic would enter the race detector, whose locks a stopped thread may hold.
func storeMasked(address uintptr, bits, mask uint64)
