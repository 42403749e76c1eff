package adopt

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/shmrma/shmrma/internal/adopt/vma"
	"github.com/shmrma/shmrma/internal/testing/child"
	"github.com/shmrma/shmrma/internal/testing/need"
)

func TestUnsuitablePagesAreRefused(t *testing.T) {
	for reason, spoil := range map[string]func(t *testing.T, b []byte){
		"read-only":         func(t *testing.T, b []byte) { must(t, unix.Mprotect(b, unix.PROT_READ)) },
		"not both readable": func(t *testing.T, b []byte) { must(t, unix.Mprotect(b, unix.PROT_NONE)) },
		"not mapped":        func(_ *testing.T, b []byte) { unmap(rangeOf(b)) },
		"shared mapping":    func(t *testing.T, b []byte) { remap(t, b, unix.MAP_SHARED|unix.MAP_ANONYMOUS, -1) },
		"mapped data": func(t *testing.T, b []byte) {
			file, err := os.Create(filepath.Join(t.TempDir(), "mapped data"))
			must(t, err)
			defer file.Close()
			remap(t, b, unix.MAP_SHARED, int(file.Fd()))
		},
		"SYSV": func(t *testing.T, b []byte) {
			const replace = 0o40000
			id, err := unix.SysvShmGet(unix.IPC_PRIVATE, len(b), 0o600)
			must(t, err)
			_, err = unix.SysvShmAttach(id, address(b), replace)
			_, _ = unix.SysvShmCtl(id, unix.IPC_RMID, nil)
			must(t, err)
		},
	} {
		t.Run(reason, func(t *testing.T) {
			s, b := newSpace(t), fill(anonymous(t, 2*onePage))
			spoil(t, b[onePage:])
			child.WantError(t, try(s, b), ErrRefused, reason)
			if gateOf(s).swaps != 0 {
				t.Error("the good page was swapped before the refusal")
			}
			wantFilled(t, b[:onePage])
		})
	}
}

func TestWildRangesAreRefused(t *testing.T) {
	s, b := newSpace(t), anonymous(t, onePage)
	for _, r := range [][2]uintptr{{0, 8}, {address(b), 1 << 60}, {address(b), ^uintptr(0)}, {^uintptr(0), 2}} {
		_, err := s.Adopt(r[0], r[1])
		child.WantError(t, err, ErrRefused, "0x")
	}
}

func TestPrivateMappingOfADeviceIsRefused(t *testing.T) {
	for name, want := range map[string]string{"/dev/urandom": "device memory", "anon_inode:[perf_event]": "device memory", "/dev/zero": "", "/gone (deleted)": ""} {
		if got := newSpace(t).objection(vma.Mapping{Access: vma.ReadWrite, Inode: 1, Name: name}); got != want {
			t.Errorf("%s: got %q, want %q", name, got, want)
		}
	}
}

func TestFileSizeLimitIsRefused(t *testing.T) {
	child.Run(t, func() {
		defer child.Limit(t, unix.RLIMIT_FSIZE, 1<<30)()
		child.WantError(t, try(newSpace(t), anonymous(t, onePage)), ErrRefused, "RLIMIT_FSIZE")
	})
}

func TestPIDNamespaces(t *testing.T) {
	need.Root(t, "make a PID namespace")
	t.Run("PID 1", func(t *testing.T) {
		child.Run(t, func() {
			must(t, unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""))
			must(t, unix.Mount("proc", "/proc", "proc", 0, ""))
			b := fill(anonymous(t, onePage))
			release(t, adopt(t, newSpace(t), b))
			wantFilled(t, b)
		}, func(c *exec.Cmd) {
			c.SysProcAttr = &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWPID | unix.CLONE_NEWNS}
		})
	})
	t.Run("foreign proc", func(t *testing.T) {
		child.Run(t, func() {
			child.WantError(t, try(newSpace(t), anonymous(t, onePage)), ErrRefused, "another PID namespace")
		}, func(c *exec.Cmd) {
			c.Path, c.Args = need.Program(t, "sh"), append([]string{"sh", "-c", `"$@"; exit $?`, "init"}, c.Args...)
			c.SysProcAttr = &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWPID}
		})
	})
}

func TestTracedProcessIsRefused(t *testing.T) {
	child.Run(t, func() {
		child.WantError(t, try(newSpace(t), anonymous(t, onePage)), ErrRefused, "traced by PID")
	}, func(c *exec.Cmd) {
		c.Path, c.Args = need.Program(t, "strace"), append([]string{"strace", "-f", "-e", "trace=none"}, c.Args...)
	})
}

// pinPages registers b with an io_uring.
func pinPages(t *testing.T, b []byte) (unpin func()) {
	needPageTest(t)
	return newUring(t).register(b)
}

func TestPinnedPagesAreNotSwapped(t *testing.T) {
	child.Run(t, func() {
		child.Unprivileged(t)
		s, b := newSpace(t), fill(anonymous(t, onePage))
		unpin := pinPages(t, b)
		child.WantError(t, try(s, b), ErrRefused, "pinned")
		unpin()
		lease := adoptWhenIdle(t, s, b)
		unpin = pinPages(t, b)
		child.WantError(t, lease.Release(), ErrStillShared, "pinned")
		wantPages(t, b, "s")
		unpin()
		whenIdle(t, lease.Release)
		wantFilled(t, b)
		wantEmpty(t, s)
	})
}

func TestFailureHalfWayIsUndone(t *testing.T) {
	s, b := newSpace(t), fill(anonymous(t, 2*chunkData+onePage))
	gateOf(s).before = func(swap int) {
		if swap == 3 {
			unmap(rangeOf(b[2*chunkData:]))
		}
	}
	child.WantError(t, try(s, b), ErrRefused, "unmapped or remapped meanwhile")
	wantFilled(t, b[:2*chunkData])
	wantEmpty(t, s)
}

func TestOutOfDescriptorsHalfWay(t *testing.T) {
	child.Run(t, func() {
		s, b := newSpace(t), fill(anonymous(t, 2*chunkData))
		var restore func()
		failAt := func(n int) {
			n += gateOf(s).swaps
			gateOf(s).before = func(swap int) {
				if swap == n {
					restore = child.Limit(t, unix.RLIMIT_NOFILE, 0)
				}
			}
		}
		failAt(2)
		child.WantError(t, try(s, b), ErrStillShared, "too many open files")
		restore()
		wantFilled(t, b)

		lease := adopt(t, s, b)
		failAt(2)
		child.WantError(t, lease.Release(), ErrStillShared, "too many open files")
		restore()
		wantFilled(t, b)
		release(t, lease)
		wantFilled(t, b)
		wantEmpty(t, s)
	})
}

func TestOutOfMappings(t *testing.T) {
	text, err := os.ReadFile("/proc/sys/vm/max_map_count")
	must(t, err)
	limit, err := strconv.Atoi(strings.TrimSpace(string(text)))
	must(t, err)
	if testing.Short() || limit > 1<<20 {
		t.Skip("uses up every mapping")
	}
	child.Run(t, func() {
		s, b := newSpace(t), fill(anonymous(t, 9*onePage))
		release(t, adopt(t, s, b))
		held := adopt(t, s, b[:3*onePage])
		middle := adopt(t, s, b[onePage:2*onePage])
		outer := []*Lease{adopt(t, s, b[:onePage]), adopt(t, s, b[2*onePage:3*onePage])}
		release(t, held)
		ballast := anonymous(t, (limit+2)*onePage)
		// The runtime must not need a mapping below, for its heap or for a thread.
		runtime.KeepAlive(make([]byte, 64<<20))
		runtime.GC()
		debug.SetGCPercent(-1)
		var asleep sync.WaitGroup
		for range 8 + runtime.GOMAXPROCS(2) {
			asleep.Go(func() { nap(100_000) })
		}
		asleep.Wait()
		for at := 0; unix.Mprotect(ballast[at:][:onePage], unix.PROT_NONE) == nil; {
			at += 2 * onePage
		}
		refusal, stuck := try(s, b[5*onePage:6*onePage]), middle.Release()
		must(t, unix.Mprotect(ballast, int(vma.ReadWrite)))
		child.WantError(t, refusal, ErrRefused, "max_map_count")
		child.WantError(t, stuck, ErrStillShared, "max_map_count")
		wantFilled(t, b)
		for _, lease := range append(outer, middle) {
			release(t, lease)
		}
		wantFilled(t, b)
		wantEmpty(t, s)
	})
}
