package xpmem

import (
	"errors"
	"fmt"
	"math"
	"os"
	"os/exec"
	"runtime/debug"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"unsafe"

	"github.com/shmrma/shmrma/internal/testing/need"
)

func TestAbsentDeviceGivesTheReason(t *testing.T) {
	if _, err := os.Stat(devicePath); err == nil {
		t.Skip("this machine has XPMEM")
	}
	_, exposeErr := Expose()
	_, openErr := Open(1)
	for _, err := range []error{exposeErr, openErr} {
		if !errors.Is(err, ErrUnavailable) || !strings.Contains(err.Error(), devicePath) {
			t.Errorf("got %v, want ErrUnavailable with the device's name", err)
		}
	}
}

func TestExposeReturnsOneID(t *testing.T) {
	needDevice(t)
	if first, second := must(Expose()), must(Expose()); first <= 0 || first != second {
		t.Errorf("got IDs %#x and %#x", first, second)
	}
}

func TestSignalsDoNotFailTheFirstOpen(t *testing.T) {
	needDevice(t)
	for range 5 {
		if err := child("signalled").Run(); err != nil {
			t.Fatal(err)
		}
	}
}

func TestReadAndWriteAtAnyAlignment(t *testing.T) {
	o := startOwner(t)
	page, edge := os.Getpagesize(), int(pageSize-o.Heap%pageSize)
	for _, r := range [][2]int{{0, 1}, {3, 13}, {edge - 1, 1}, {edge - 1, 2}, {edge, page}, {1, heapSize - 1}} {
		offset, size := r[0], r[1]
		bytes := o.view(o.Heap+uintptr(offset), size)
		if len(bytes) != size || cap(bytes) != size {
			t.Fatalf("%d bytes have length %d and capacity %d", size, len(bytes), cap(bytes))
		}
		for i, got := range bytes {
			if got != pattern(offset+i) {
				t.Fatalf("%d bytes at +%d: byte %d is %d, want %d", size, offset, i, got, pattern(offset+i))
			}
		}
		last := offset + size - 1
		bytes[size-1] = 255
		if got := o.ask("read", o.Heap+uintptr(last)); got != 255 {
			t.Errorf("the owner sees %d at +%d, want 255", got, last)
		}
		bytes[size-1] = pattern(last)
	}
}

func TestAtomicsOfBothProcessesMeet(t *testing.T) {
	o := startOwner(t)
	const goroutines = 3
	var group sync.WaitGroup
	for range goroutines {
		group.Go(func() {
			for range increments {
				a := must(o.Attach(o.Counter, 8))
				atomic.AddInt64((*int64)(unsafe.Pointer(&a.Bytes(o.Counter, 8)[0])), 1)
				a.Release()
			}
		})
	}
	o.ask("add", o.Counter)
	group.Wait()
	if got := *(*int64)(unsafe.Pointer(&o.view(o.Counter, 8)[0])); got != (goroutines+1)*increments {
		t.Errorf("the counter is %d, want %d", got, (goroutines+1)*increments)
	}
}

func TestFirstTouchesFromManyThreads(t *testing.T) {
	o := startOwner(t)
	bytes := o.view(o.Sparse, sparseSize)
	const goroutines = 4
	var group sync.WaitGroup
	for range goroutines {
		group.Go(func() {
			for i := 0; i < sparseSize; i += largestPage {
				atomic.AddInt32((*int32)(unsafe.Pointer(&bytes[i])), 1)
			}
		})
	}
	group.Wait()
	for offset := uintptr(0); offset < sparseSize; offset += largestPage {
		if got := o.ask("read", o.Sparse+offset); got != goroutines {
			t.Fatalf("the owner sees %d at +%d, want %d", got, offset, goroutines)
		}
	}
}

func TestCachedMappingFollowsTheOwner(t *testing.T) {
	o := startOwner(t)
	a := must(o.Attach(o.Sparse, 1))
	a.Bytes(o.Sparse, 1)[0] = 'o'
	a.Release()
	o.ask("replace", o.Sparse)
	if got := o.view(o.Sparse, 1)[0]; got != 'n' {
		t.Errorf("read %q from the replaced page, want 'n'", got)
	}
}

func TestNeighbouringPagesAreLeftAlone(t *testing.T) {
	o := startOwner(t)
	middle := o.Sparse + 8*pageSize
	o.view(middle+1, 1)[0] = 1
	for address, want := range map[uintptr]byte{middle - pageSize: 0, middle: 1, middle + pageSize: 0} {
		if got := o.ask("resident", address); got != want {
			t.Errorf("page %+d: resident is %d, want %d", int(address-middle)/int(pageSize), got, want)
		}
	}
}

// attachedRegions counts the process's shared mappings that have no name, as the driver's have none.
func attachedRegions() (count int) {
	for line := range strings.Lines(string(must(os.ReadFile("/proc/self/maps")))) {
		if fields := strings.Fields(line); fields[1] == "rw-s" && len(fields) == 5 {
			count++
		}
	}
	return count
}

func TestKernelMappingsStayBounded(t *testing.T) {
	o := startOwner(t)
	before := attachedRegions()
	held := must(o.Attach(o.Heap+7, 1))
	for offset := uintptr(0); offset < sparseSize; offset += largestPage {
		a := must(o.Attach(o.Sparse+offset, 1))
		a.Bytes(o.Sparse+offset, 1)[0] = 1
		a.Release()
	}
	if got := attachedRegions() - before; got != idleLimit+1 {
		t.Errorf("%d mappings, want %d", got, idleLimit+1)
	}
	if got := o.ask("read", o.Sparse); got != 1 {
		t.Errorf("a write through an evicted mapping left %d", got)
	}
	if err := o.Close(); err != nil {
		t.Fatal(err)
	}
	if got := held.Bytes(o.Heap+7, 1)[0]; got != pattern(7) {
		t.Errorf("the held attachment reads %d after Close, want %d", got, pattern(7))
	}
	held.Release()
	if got := attachedRegions() - before; got != 0 {
		t.Errorf("%d mappings remain", got)
	}
}

func faults(b []byte) (faulted bool) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() { _, faulted = recover().(interface{ Addr() uintptr }) }()
	b[0]++
	return false
}

func TestLostMemoryFaults(t *testing.T) {
	o := startOwner(t)
	heap, sparse := o.view(o.Heap, 1), o.view(o.Sparse, 1)
	if faults(heap) || faults(sparse) {
		t.Fatal("live memory faults")
	}
	o.ask("unmap", o.Sparse)
	if !faults(sparse) {
		t.Error("unmapped memory is still reachable")
	}
	o.stop()
	if !faults(heap) {
		t.Error("the memory of an exited process is still reachable")
	}
	if _, err := o.Attach(o.Sparse+4*pageSize, 1); !errors.Is(err, ErrGone) {
		t.Errorf("Attach: got %v, want ErrGone", err)
	}
	for _, id := range []ID{o.ID, 0, -1} {
		if _, err := Open(id); !errors.Is(err, ErrGone) {
			t.Errorf("Open(%#x): got %v, want ErrGone", id, err)
		}
	}
}

func TestBeyondTheAddressSpace(t *testing.T) {
	o := startOwner(t)
	if _, err := o.Attach(math.MaxInt64/2, 8); !errors.Is(err, ErrRange) {
		t.Errorf("got %v, want ErrRange", err)
	}
}

// wantRefusal has a child open the owner, and checks the error that it prints.
func wantRefusal(t *testing.T, o *owner, opener *exec.Cmd, sentinel error, reason string) {
	t.Helper()
	opener.Stdin = strings.NewReader(fmt.Sprintln(o.ID))
	if got := string(must(opener.Output())); !strings.HasPrefix(got, sentinel.Error()) || !strings.Contains(got, reason) {
		t.Errorf("got %q, want %q and %q", got, sentinel, reason)
	}
}

func TestAnotherUserIsDenied(t *testing.T) {
	o := startOwner(t)
	need.Root(t, "become another user")
	opener := child("opener")
	opener.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: 65534, Gid: 65534}}
	wantRefusal(t, o, opener, ErrDenied, "another user")
}

func TestClosedDescriptorIsNamed(t *testing.T) {
	wantRefusal(t, startOwner(t), child("closer"), ErrUnavailable, "closed a descriptor")
}

func TestStartingAChildKeepsAccess(t *testing.T) {
	o := startOwner(t)
	startOwner(t).stop()
	if got := o.view(o.Heap+9, 1)[0]; got != pattern(9) {
		t.Errorf("read %d, want %d", got, pattern(9))
	}
}

func TestProcessAttachesItself(t *testing.T) {
	needDevice(t)
	self := must(Open(must(Expose())))
	defer self.Close()
	address := uintptr(unsafe.Pointer(&counter))
	a := must(self.Attach(address, 8))
	defer a.Release()
	a.Bytes(address, 8)[0] = 42
	if got := counter.Swap(0); got != 42 {
		t.Errorf("the variable is %d, want 42", got)
	}
}
