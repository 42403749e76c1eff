package procself

import (
	"os"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"
)

func TestStatus(t *testing.T) {
	status, err := Status()
	if err != nil {
		t.Fatal(err)
	}
	if got := status.Number("Tgid"); got != os.Getpid() {
		t.Errorf("Tgid is %d, want %d", got, os.Getpid())
	}
	if got := status.Values("Uid"); len(got) != 4 {
		t.Errorf("Uid has the values %q, want four", got)
	}
	if values, n := status.Values("gid"), status.Number("gid"); len(values) != 0 || n != 0 {
		t.Errorf("the end of a name gave %q and %d", values, n)
	}
}

func TestPagemapTellsATouchedPageFromItsNeighbour(t *testing.T) {
	memory, err := unix.Mmap(-1, 0, 2*os.Getpagesize(), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED|unix.MAP_ANONYMOUS)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = unix.Munmap(memory) }()
	if err := unix.Madvise(memory, unix.MADV_NOHUGEPAGE); err != nil {
		t.Log(err) // The kernel has no huge pages, which is as good.
	}
	last := len(memory) - 1
	memory[last] = 1
	pagemap, err := OpenPagemap()
	if err != nil {
		t.Fatal(err)
	}
	defer pagemap.Close()
	for at, want := range map[int]bool{0: false, last: true} {
		entry, err := pagemap.Entry(uintptr(unsafe.Pointer(&memory[at])))
		if got := entry&PagePresent != 0; got != want || err != nil {
			t.Errorf("byte %d: entry %#x, %v", at, entry, err)
		}
	}
}
