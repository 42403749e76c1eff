// Package freeze exchanges the pages under a range of addresses while no thread
// of this process runs, so that no write falls between the copy and the remap.
//
// A process cannot stop all but one of its threads, so a helper process does the
// work. It shares our memory and descriptors, as after vfork:
//
//  1. The calling thread clones the helper and sleeps until it exits. That sleep
//     ignores SIGSTOP, so the stop never completes and no shell reports it.
//  2. The helper stops the other threads, and waits until /proc shows them stopped.
//     A stopped thread is outside any system call, so the kernel writes nothing either.
//  3. It copies, then replaces the mapping in one system call. Wherever it may
//     die, the addresses hold the right data.
//  4. It sends SIGCONT. So does its death, and it dies with its parent.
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

// patience is how long threads may take to stop. One in uninterruptible sleep holds up the rest.
const patience = 5 * time.Second

// attempts bounds how often a helper may be killed, or overruled by a stranger's SIGCONT.
const attempts = 5

// orders is what the helper reads. It may lie in the very pages being swapped.
var orders struct {
	sync.Mutex
	swaps                []Swap
	tasks, maps, pagemap int // descriptors; pagemap may be -1
	pid, caller          uintptr
	pageSize             uintptr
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
	stat    [1024]byte
	path    [32]byte
	stack   [64 << 10]byte // with room for a signal frame
}

// A step is where the helper failed.
type step uint8

const (
	none step = iota
	killed
	resumed
	traced
	timedOut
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
	timedOut:  "a thread did not stop in time",
	stopping:  "cannot stop the threads",
	copying:   "cannot copy the pages",
	remapping: "cannot remap the pages (vm.max_map_count?)",
}

// Run makes the swaps, in order and in one freeze, and returns how many it
// completed. The others have left their addresses as they were. The process must
// not be PID 1, which ignores SIGSTOP, and /proc must be of its own PID namespace.
func Run(segment int, maps *vma.Maps, swaps ...Swap) (done int, err error) {
	orders.Lock()
	defer orders.Unlock()
	if orders.work == nil {
		p, err := unix.MmapPtr(-1, 0, nil, unsafe.Sizeof(workspace{}), int(vma.ReadWrite), unix.MAP_SHARED|unix.MAP_ANONYMOUS)
		if err != nil {
			return 0, fmt.Errorf("map the helper's stack: %w", err)
		}
		orders.work, orders.pageSize = (*workspace)(p), uintptr(os.Getpagesize())
	}
	if orders.tasks, err = unix.Open("/proc/self/task", unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0); err != nil {
		return 0, fmt.Errorf("open /proc/self/task: %w", err)
	}
	defer unix.Close(orders.tasks)
	for i := range swaps {
		swaps[i].Segment = cmp.Or(swaps[i].Segment, segment)
	}
	orders.swaps, orders.maps, orders.pid = swaps, maps.Fd(), uintptr(os.Getpid())

	w := orders.work
	w.done = 0
	for attempt := range attempts {
		// A failed attempt may have left data where an untouched page now is.
		if err := runHelper(attempt == 0); err != nil {
			return w.done, err
		}
		if w.failed == killed && w.begun > w.done && replaced(maps, swaps[w.done]) {
			w.done++
		}
		if w.done == len(swaps) {
			return w.done, nil
		}
		if w.failed != killed && w.failed != resumed {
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

func replaced(maps *vma.Maps, swap Swap) bool {
	now, _ := maps.In(swap.Range)
	return len(now) > 0 && (now[0].Access != swap.Access || now[0].Inode != swap.Inode)
}

func runHelper(skipUntouched bool) error {
	w := orders.work
	w.failed, w.errno, w.begun = killed, 0, 0
	orders.pagemap = -1
	if skipUntouched && orders.swaps[0].Method == Share {
		// A process that is not dumpable may not read it, and copies every page.
		if fd, err := unix.Open("/proc/self/pagemap", unix.O_RDONLY|unix.O_CLOEXEC, 0); err == nil {
			defer unix.Close(fd)
			orders.pagemap = fd
		}
	}
	// Callees may use a few words above their entry stack pointer.
	pid, errno := spawn(uintptr(unsafe.Pointer(&w.stack[len(w.stack)-256])) &^ 15)
	if errno != 0 {
		return fmt.Errorf("cannot start the helper process (ulimit -u, seccomp?): %w", errno)
	}
	// Its last SIGCONT must not fall into the next freeze. ECHILD means that the host reaped it.
	for {
		if _, err := unix.Wait4(pid, nil, unix.WALL, nil); !errors.Is(err, unix.EINTR) {
			return nil
		}
	}
}

// spawn returns when the helper has ended. The helper inherits a full signal
// mask, so none of our handlers runs in it; with no preemption, we stay on one thread.
//
//go:nosplit
//go:norace
func spawn(stack uintptr) (pid int, errno syscall.Errno) {
	all, previous := ^uint64(0), uint64(0)
	_, _, _ = syscall.RawSyscall6(unix.SYS_RT_SIGPROCMASK, unix.SIG_SETMASK, uintptr(unsafe.Pointer(&all)), uintptr(unsafe.Pointer(&previous)), 8, 0, 0)
	orders.caller, _ = call(unix.SYS_GETTID, 0, 0, 0, 0)
	pid = clone(unix.CLONE_VM|unix.CLONE_VFORK|unix.CLONE_FILES|uintptr(unix.SIGCONT), stack)
	_, _, _ = syscall.RawSyscall6(unix.SYS_RT_SIGPROCMASK, unix.SIG_SETMASK, uintptr(unsafe.Pointer(&previous)), 0, 8, 0, 0)
	if pid < 0 {
		return 0, syscall.Errno(-pid)
	}
	return pid, 0
}

// clone starts a process that runs helperMain on stack and exits. It returns
// the PID, or the negated error number.
func clone(flags, stack uintptr) int

// quitAddress returns a signal handler that ends the helper.
func quitAddress() uintptr

// storeMasked atomically sets the bits of the word at address that mask selects.
// sync/atomic would enter the race detector, whose locks a stopped thread may hold.
func storeMasked(address uintptr, bits, mask uint64)
