package xpmem

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"sync/atomic"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/shmrma/shmrma/internal/testing/need"
)

const (
	roleVariable = "XPMEM_TEST_ROLE"
	largestPage  = 64 << 10
	heapSize     = 50*largestPage + 4321
	sparseSize   = 3 * idleLimit * largestPage
	increments   = 20000
)

func TestMain(m *testing.M) {
	switch os.Getenv(roleVariable) {
	case "owner":
		serve()
	case "signalled":
		exposeAmidSignals()
	case "closer":
		must(Expose())
		must(os.Open(devicePath)).Close()
		fallthrough
	case "opener":
		var id ID
		must(fmt.Scan(&id))
		_, err := Open(id)
		fmt.Println(err)
	default:
		os.Exit(m.Run())
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func exposeAmidSignals() {
	// The driver looks for a signal at each mapping, and shared ones do not merge.
	for range 2000 {
		must(unix.Mmap(-1, 0, 1, unix.PROT_READ, unix.MAP_SHARED|unix.MAP_ANONYMOUS))
	}
	runtime.LockOSThread()
	thread := unix.Gettid()
	var sent atomic.Int64
	go func() {
		for unix.Tgkill(os.Getpid(), thread, unix.SIGURG) == nil {
			sent.Add(1)
			_ = unix.Nanosleep(&unix.Timespec{Nsec: 20_000}, nil) // only a pause
		}
	}()
	for sent.Load() == 0 {
		runtime.Gosched()
	}
	must(Expose())
}

func pattern(i int) byte { return byte(i % 251) }

// offer is where an owner's memory lies.
type offer struct {
	ID      ID
	Heap    uintptr // heapSize bytes of Go memory, filled with the pattern
	Sparse  uintptr // sparseSize bytes of untouched pages
	Counter uintptr // a package variable
}

var counter atomic.Int64

// serve exposes this process, and obeys commands until its input ends.
func serve() {
	heap := make([]byte, heapSize)
	for i := range heap {
		heap[i] = pattern(i)
	}
	var pinner runtime.Pinner
	pinner.Pin(&heap[0])
	defer pinner.Unpin()
	const protection, flags = unix.PROT_READ | unix.PROT_WRITE, unix.MAP_PRIVATE | unix.MAP_ANONYMOUS | unix.MAP_NORESERVE
	sparse := must(unix.MmapPtr(-1, 0, nil, sparseSize, protection, flags))
	_ = unix.Madvise(unsafe.Slice((*byte)(sparse), sparseSize), unix.MADV_NOHUGEPAGE) // fails if the kernel has none
	fmt.Printf("%s\n", must(json.Marshal(offer{
		must(Expose()), uintptr(unsafe.Pointer(&heap[0])), uintptr(sparse), uintptr(unsafe.Pointer(&counter)),
	})))
	for input := bufio.NewScanner(os.Stdin); input.Scan(); {
		var command string
		var address uintptr
		must(fmt.Sscan(input.Text(), &command, &address))
		p := unsafe.Add(nil, address)
		switch command {
		case "read":
		case "add":
			for range increments {
				atomic.AddInt64((*int64)(p), 1)
			}
		case "replace":
			must(unix.MmapPtr(-1, 0, p, pageSize, protection, flags|unix.MAP_FIXED))
			*(*byte)(p) = 'n'
		case "resident":
			var state byte
			if _, _, errno := unix.Syscall(unix.SYS_MINCORE, address, 1, uintptr(unsafe.Pointer(&state))); errno != 0 {
				panic(errno)
			}
			fmt.Println(state & 1)
			continue
		case "unmap":
			fmt.Println(must(0, unix.MunmapPtr(p, pageSize)))
			continue
		}
		fmt.Println(*(*byte)(p))
	}
}

// An owner is another process, which has exposed its memory and been opened.
type owner struct {
	offer
	*Process
	t        *testing.T
	child    *exec.Cmd
	commands io.WriteCloser
	replies  *bufio.Reader
}

func needDevice(t testing.TB) {
	t.Helper()
	if _, err := os.Stat(devicePath); err != nil {
		need.Hardware(t, "needs the XPMEM module: "+err.Error())
	}
}

func child(role string) *exec.Cmd {
	command := exec.Command(must(os.Executable()))
	command.Env = append(os.Environ(), roleVariable+"="+role)
	command.Stderr = os.Stderr
	return command
}

func startOwner(t *testing.T) *owner {
	t.Helper()
	needDevice(t)
	o := &owner{t: t, child: child("owner")}
	o.commands, o.replies = must(o.child.StdinPipe()), bufio.NewReader(must(o.child.StdoutPipe()))
	if err := o.child.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(o.stop)
	if err := json.Unmarshal(must(o.replies.ReadBytes('\n')), &o.offer); err != nil {
		t.Fatal(err)
	}
	o.Process = must(Open(o.ID))
	t.Cleanup(func() { o.Close() })
	return o
}

func (o *owner) stop() {
	o.commands.Close()
	_ = o.child.Wait()
}

// ask has the owner run a command, and returns its answer: for most, the byte that it then sees at address.
func (o *owner) ask(command string, address uintptr) (value byte) {
	fmt.Fprintln(o.commands, command, address)
	must(fmt.Fscanln(o.replies, &value))
	return value
}

// view attaches a range until the test ends.
func (o *owner) view(address uintptr, size int) []byte {
	o.t.Helper()
	a, err := o.Attach(address, size)
	if err != nil {
		o.t.Fatal(err)
	}
	o.t.Cleanup(a.Release)
	return a.Bytes(address, size)
}
