package holders

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/shmrma/shmrma/internal/testing/child"
	"github.com/shmrma/shmrma/internal/testing/need"
)

func TestOrdinaryDescriptorsNeedNoPageTest(t *testing.T) {
	child.Run(t, func() {
		opened := func(_ int, err error) { child.Must(t, err) }
		opened(unix.Open("/dev/null", unix.O_RDWR, 0))
		opened(unix.Open("/dev/urandom", unix.O_RDONLY, 0))
		opened(unix.Open("/dev", unix.O_RDONLY, 0))
		opened(unix.Open("/proc/self/stat", unix.O_RDONLY, 0))
		opened(unix.Socket(unix.AF_INET, unix.SOCK_STREAM, 0))
		opened(unix.Eventfd(0, 0))
		opened(unix.MemfdCreate("/dev/nvidia0", 0))
		opened(0, unix.Pipe2(make([]int, 2), unix.O_DIRECT))
		_, err := unix.Mmap(-1, 0, 1, unix.PROT_READ, unix.MAP_SHARED|unix.MAP_ANONYMOUS)
		child.Must(t, err)
		before := child.Descriptors(t)
		for _, noQuery := range []bool{false, true} {
			in := New(nil)
			if in.noQuery = noQuery; in.Veto() {
				t.Errorf("vetoed: %v", in.Reason())
			}
		}
		if now := child.Descriptors(t); now != before {
			t.Errorf("%d descriptors, from %d", now, before)
		}
	})
}

// An AIO context has no descriptor. Before Linux 6.11 it must be found in text, here of many buffers' length.
func TestHolderIsFoundAmongMappings(t *testing.T) {
	child.Run(t, func() {
		var context uintptr
		if _, _, errno := unix.Syscall(unix.SYS_IO_SETUP, 1, uintptr(unsafe.Pointer(&context)), 0); errno != 0 {
			need.Hardware(t, "this kernel has no AIO: "+errno.Error())
		}
		for range 500 {
			_, err := unix.Mmap(-1, 0, 1, unix.PROT_READ, unix.MAP_SHARED|unix.MAP_ANONYMOUS)
			child.Must(t, err)
		}
		for _, noQuery := range []bool{false, true} {
			in := New(nil)
			if in.noQuery = noQuery; !in.Veto() || !strings.Contains(in.Reason().Error(), "AIO") {
				t.Errorf("noQuery %v: the reason is %v", noQuery, in.Reason())
			}
		}
	})
}

func TestHolderIsFoundAtTheLastDescriptor(t *testing.T) {
	child.Run(t, func() {
		const last = 511
		fd, err := unix.Open(t.TempDir()+"/data", unix.O_CREAT|unix.O_DIRECT, 0o600)
		if err != nil {
			need.Hardware(t, "O_DIRECT takes a disk: "+err.Error())
		}
		child.Must(t, unix.Dup3(fd, last, 0))
		child.Must(t, unix.Close(fd))
		if in := New(nil); !in.Veto() || !strings.Contains(in.Reason().Error(), "O_DIRECT") {
			t.Errorf("the reason is %v", in.Reason())
		}
	})
}

func TestLinesOfEveryLength(t *testing.T) {
	var want []string
	for length := 0; length < len(lineReader{}.text); length += 97 {
		want = append(want, strings.Repeat(string(rune('a'+length%26)), length))
	}
	path, r := t.TempDir()+"/lines", new(lineReader)
	child.Must(t, os.WriteFile(path, []byte(strings.Join(want, "\n")+"\n"), 0o600))
	if errno := r.open(path + "\x00"); errno != 0 {
		t.Fatal(errno)
	}
	for i, line := range want {
		if got := r.next(); got == nil || string(got) != line {
			t.Fatalf("line %d has %d bytes, want %d", i, len(got), len(line))
		}
	}
	if r.next() != nil || r.close() != 0 {
		t.Error("the file does not end cleanly")
	}
}

func BenchmarkVeto(b *testing.B) {
	for _, count := range []int{20, 10_000} {
		b.Run(fmt.Sprint(count, " sockets"), func(b *testing.B) {
			for range count {
				fd, err := unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM, 0)
				child.Must(b, err)
				defer unix.Close(fd)
			}
			for in := New(nil); b.Loop(); {
				if in.Veto() {
					b.Fatal(in.Reason())
				}
			}
		})
	}
}
