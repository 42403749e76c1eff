package freeze

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"runtime"
	"strings"
	"testing"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/shmrma/shmrma/internal/adopt/vma"
	"github.com/shmrma/shmrma/internal/testing/child"
	"github.com/shmrma/shmrma/internal/testing/need"
)

var must = child.Must

// A buffer is memory that a test swaps back and forth.
type buffer struct {
	vma.Range
	t       *testing.T
	maps    *vma.Maps
	segment int
}

func anonymous(t *testing.T, size int) vma.Range {
	p, err := unix.MmapPtr(-1, 0, nil, uintptr(size), int(vma.ReadWrite), unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	must(t, err)
	return vma.Range{Start: uintptr(p), End: uintptr(p) + uintptr(size)}
}

func newBuffer(t *testing.T, size int) *buffer {
	maps, err := vma.Open()
	must(t, err)
	b := &buffer{Range: anonymous(t, size), t: t, maps: maps}
	b.segment, err = unix.MemfdCreate("test", unix.MFD_CLOEXEC)
	must(t, err)
	must(t, unix.Ftruncate(b.segment, int64(b.End)))
	t.Cleanup(func() {
		unix.Close(b.segment)
		must(t, unix.MunmapPtr(b.Pointer(), b.Size()))
	})
	return b
}

// next is the swap that shares the buffer if it is private, and the reverse.
func (b *buffer) next() Swap {
	mappings, err := b.maps.In(b.Range)
	must(b.t, err)
	if mappings[0].Access&vma.Shared == 0 {
		return Swap{Mapping: mappings[0], Method: Share}
	}
	return Swap{Mapping: mappings[0], Method: Unshare, Staging: anonymous(b.t, int(b.Size())).Start}
}

func (b *buffer) run(swap Swap) error {
	_, err := Run(b.segment, b.maps, swap)
	return err
}

func (b *buffer) swap() {
	b.t.Helper()
	must(b.t, b.run(b.next()))
}

func pattern(b []byte) []byte {
	for i := range min(len(b), 251) {
		b[i] = byte(i + 1)
	}
	for done := 251; done < len(b); done *= 2 {
		copy(b[done:], b[:done])
	}
	return b
}

func wantPattern(t *testing.T, b []byte) {
	t.Helper()
	if !bytes.Equal(b, pattern(make([]byte, len(b)))) {
		t.Fatal("the data has changed")
	}
}

// escaped keeps what at has seen on the heap, where it does not move.
var escaped []unsafe.Pointer

func at[T any](p *T) uintptr {
	escaped = append(escaped, unsafe.Pointer(p))
	return uintptr(unsafe.Pointer(p))
}

// A blocked thread makes one system call, with every signal but SIGUSR1 blocked.
type blocked struct {
	t      *testing.T
	tid    int
	number uintptr
	result chan int // or the negated error number
}

func block(t *testing.T, number uintptr, args ...uintptr) *blocked {
	b, started := &blocked{t: t, number: number, result: make(chan int, 1)}, make(chan bool)
	args = append(args, make([]uintptr, 6)...)
	go func() {
		runtime.LockOSThread() // The thread ends with the goroutine.
		var mask unix.Sigset_t
		mask.Val[0] = ^uint64(1 << (unix.SIGUSR1 - 1))
		_ = unix.PthreadSigmask(unix.SIG_SETMASK, &mask, nil)
		b.tid = unix.Gettid()
		close(started)
		n, _, errno := unix.Syscall6(number, args[0], args[1], args[2], args[3], args[4], args[5])
		if errno != 0 {
			n = -uintptr(errno)
		}
		b.result <- int(n)
	}()
	<-started
	return b
}

// asleep waits until the thread sleeps in its call, or has returned from it.
func (b *blocked) asleep() bool {
	for ; len(b.result) == 0; time.Sleep(100 * time.Microsecond) {
		call, _ := os.ReadFile(fmt.Sprintf("/proc/self/task/%d/syscall", b.tid))
		stat, _ := os.ReadFile(fmt.Sprintf("/proc/self/task/%d/stat", b.tid))
		if strings.HasPrefix(string(call), fmt.Sprint(b.number, " ")) && bytes.Contains(stat, []byte(") S ")) {
			return true
		}
	}
	return false
}

// swapAround shares and unshares the buffer while the thread sleeps.
func (b *blocked) swapAround(memory *buffer) {
	b.t.Helper()
	for range 2 {
		if b.asleep() {
			memory.swap()
		}
	}
	if !b.asleep() {
		b.t.Fatalf("the call returned %d too early", <-b.result)
	}
}

func (b *blocked) want(result int) {
	b.t.Helper()
	if got := <-b.result; got != result {
		b.t.Fatalf("the call returned %d, want %d", got, result)
	}
}

func closeLater(t *testing.T, fd int) uintptr {
	t.Cleanup(func() { unix.Close(fd) })
	return uintptr(fd)
}

func pipe(t *testing.T) (from, to uintptr) {
	var ends [2]int
	must(t, unix.Pipe2(ends[:], unix.O_CLOEXEC))
	return closeLater(t, ends[0]), closeLater(t, ends[1])
}

func socketPair(t *testing.T) (from, to uintptr) {
	ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	must(t, err)
	must(t, unix.SetsockoptInt(ends[1], unix.SOL_SOCKET, unix.SO_SNDBUF, 32<<10))
	return closeLater(t, ends[0]), closeLater(t, ends[1])
}

// whole is a read or write of all of b.
func whole(t *testing.T, move func(int, []byte) (int, error), fd uintptr, b []byte) {
	for len(b) > 0 {
		n, err := move(int(fd), b)
		if !errors.Is(err, unix.EINTR) {
			must(t, err)
			b = b[n:]
		}
	}
}

// forbidTracing answers ptrace with a seccomp action, in the whole process and for good.
func forbidTracing(t *testing.T, action uint32) {
	filter := []unix.SockFilter{
		{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS},
		{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: unix.SYS_PTRACE, Jf: 1},
		{Code: unix.BPF_RET | unix.BPF_K, K: action},
		{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ALLOW},
	}
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	must(t, unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0))
	program := &unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	if _, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, unix.SECCOMP_FILTER_FLAG_TSYNC, at(program)); errno != 0 {
		t.Fatal(errno)
	}
}

// needTracing skips a test where Yama lets no helper trace us.
func needTracing(t *testing.T) {
	if scope, _ := os.ReadFile("/proc/sys/kernel/yama/ptrace_scope"); string(scope) == "3\n" || string(scope) == "2\n" && os.Geteuid() != 0 {
		need.Missing(t, "kernel.yama.ptrace_scope forbids ptrace")
	}
}
