package adopt

import (
	"bytes"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"syscall"
	"testing"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/shmrma/shmrma/internal/adopt/holders"
	"github.com/shmrma/shmrma/internal/testing/child"
	"github.com/shmrma/shmrma/internal/testing/need"
)

func needPageTest(t testing.TB) {
	if err := holders.TryPageTest(); err != nil {
		need.Hardware(t, "this kernel cannot migrate pages: "+err.Error())
	}
}

// whenIdle repeats a step while the pages are busy, as the engine does.
func whenIdle(t testing.TB, step func() error) {
	t.Helper()
	err := step()
	for deadline := time.Now().Add(time.Minute); errors.Is(err, ErrBusy) && time.Now().Before(deadline); err = step() {
		time.Sleep(time.Millisecond)
	}
	must(t, err)
}

func adoptWhenIdle(t testing.TB, s *Space, b []byte) (l *Lease) {
	t.Helper()
	whenIdle(t, func() (err error) { l, err = s.Adopt(address(b), uintptr(len(b))); return err })
	return l
}

func wantLastingRefusal(t testing.TB, err error, causes ...string) {
	t.Helper()
	for _, cause := range causes {
		child.WantError(t, err, ErrRefused, cause)
	}
	if errors.Is(err, ErrBusy) {
		t.Fatalf("the refusal counts as passing: %v", err)
	}
}

func openFilled(t testing.TB, size, flags int) int {
	path := filepath.Join(t.TempDir(), "data")
	must(t, os.WriteFile(path, fill(make([]byte, size)), 0o600))
	fd, err := unix.Open(path, unix.O_RDONLY|flags, 0)
	if errors.Is(err, unix.EINVAL) {
		need.Hardware(t, "O_DIRECT takes a disk under "+os.TempDir())
	}
	must(t, err)
	return fd
}

// holdPage takes a reference to b's first page, as a driver does, and can look at its bytes once.
func holdPage(t testing.TB, b []byte) (letGo func() []byte) {
	var pipe [2]int
	must(t, unix.Pipe(pipe[:]))
	_, err := unix.Vmsplice(pipe[1], []unix.Iovec{{Base: &b[0], Len: uint64(onePage)}}, 0)
	must(t, err)
	return func() []byte {
		seen := make([]byte, onePage)
		_, err := unix.Read(pipe[0], seen)
		must(t, errors.Join(err, unix.Close(pipe[0]), unix.Close(pipe[1])))
		return seen
	}
}

func TestDirectReadInFlightLosesNothing(t *testing.T) {
	for name, open := range map[string]func(testing.TB) asyncReader{
		"AIO":      linuxAIO,
		"io_uring": func(t testing.TB) asyncReader { return newUring(t).reader(opRead) },
	} {
		t.Run(name, func(t *testing.T) {
			child.Run(t, func() {
				needPageTest(t)
				const size, rounds = 16 << 20, 4
				s, b, read, file := newSpace(t), anonymous(t, size), open(t), openFilled(t, size, unix.O_DIRECT)
				want := fill(make([]byte, size))
				for round := range rounds {
					window := b[size-16*onePage:]
					var lease *Lease
					for _, step := range []func(){
						func() { lease = adoptWhenIdle(t, s, window) },
						func() { whenIdle(t, lease.Release) },
					} {
						clear(b)
						wait := read(file, b)
						step()
						if n := wait(); n != size || !bytes.Equal(b, want) {
							t.Fatalf("round %d: a read of %d bytes did not deliver the file", round, n)
						}
					}
				}
			})
		})
	}
}

// The superuser's registered buffers do not count in VmPin.
func TestRegisteredBufferKeepsItsPages(t *testing.T) {
	for _, how := range []string{"small pages", "huge page", "during the adoption"} {
		t.Run(how, func(t *testing.T) {
			child.Run(t, func() {
				needPageTest(t)
				const size = 64 << 10
				s, room, file := newSpace(t), anonymous(t, chunkData), openFilled(t, size, 0)
				if how == "huge page" {
					advise(rangeOf(room), unix.MADV_HUGEPAGE)
				}
				b := room[size : 2*size]
				var ring *uring
				var unregister func()
				register := func(int) {
					ring = newUring(t)
					unregister, gateOf(s).before = ring.register(b), nil
				}
				if gateOf(s).before = register; how != "during the adoption" {
					register(0)
				}
				refusal := try(s, b)
				if n := ring.reader(opReadFixed)(file, b)(); n != size {
					t.Fatalf("read %d bytes", n)
				}
				wantFilled(t, b)
				child.WantError(t, refusal, ErrBusy, "io_uring")
				unregister()
				whenIdle(t, adoptWhenIdle(t, s, b).Release)
				wantFilled(t, b)
			})
		})
	}
}

func TestOnlyHeldPagesAreRefused(t *testing.T) {
	for name, become := range map[string]func(testing.TB){
		"as started":   func(testing.TB) {},
		"not dumpable": child.Unprivileged,
		"ordinary": func(t testing.TB) {
			child.Unprivileged(t)
			must(t, unix.Prctl(unix.PR_SET_DUMPABLE, 1, 0, 0, 0))
		},
	} {
		t.Run(name, func(t *testing.T) {
			child.Run(t, func() {
				needPageTest(t)
				become(t)
				s, room := newSpace(t), fill(anonymous(t, 4*onePage))
				b, last := room[onePage:3*onePage], room[2*onePage:]
				newUring(t).register(room[:onePage])
				letGo := holdPage(t, last)
				child.WantError(t, try(s, b), ErrBusy, "io_uring")
				letGo()
				lease := adoptWhenIdle(t, s, b)
				wantPages(t, room, "pssp")

				letGo = holdPage(t, last)
				child.WantError(t, lease.Release(), ErrBusy, "pinned")
				// The kernel passes over a page that is mapped twice, and reports no failure.
				peer := view(t, s.Segment(), rangeOf(b))
				peer[onePage] = last[0]
				child.WantError(t, lease.Release(), ErrBusy, "pinned")
				wantPages(t, last, "sp")
				letGo()
				advise(rangeOf(peer), unix.MADV_DONTNEED)
				whenIdle(t, lease.Release)
				wantPages(t, room, "pppp")
				wantFilled(t, room)
				if !policyAt(address(b)).isDefault() {
					t.Error("the test has left its memory policy behind")
				}
			})
		})
	}
}

// Reclaim and a fork both leave an adopted page out of its owner's page table.
func TestHeldPageOutsideThePageTableIsSeen(t *testing.T) {
	child.Run(t, func() {
		needPageTest(t)
		linuxAIO(t)
		s, b := newSpace(t), fill(anonymous(t, onePage))
		lease := adoptWhenIdle(t, s, b)
		letGo := holdPage(t, b)
		advise(rangeOf(b), unix.MADV_DONTNEED)
		child.WantError(t, lease.Release(), ErrBusy, "pinned")
		letGo()
		whenIdle(t, lease.Release)
		wantFilled(t, b)
	})
}

// A host MPI's receiver reads by CMA, and is not frozen.
func TestPageTestHidesNoPageFromAReader(t *testing.T) {
	if testing.Short() {
		t.Skip("swaps many times beside a reader that keeps the pages busy")
	}
	const size = 64 << 10
	owner := child.Start(t, func(parent child.Conn) {
		needPageTest(t)
		linuxAIO(t)
		s, b := newSpace(t), fill(anonymous(t, size))
		parent.Tell(address(b))
		parent.Hear()
		for range 20 {
			whenIdle(t, adoptWhenIdle(t, s, b).Release)
		}
		parent.Tell(0)
		parent.AwaitHangup()
	})
	needPageTest(t)
	from, got := []unix.RemoteIovec{{Base: owner.Hear(), Len: size}}, make([]byte, size)
	stop := keepDoing(t, func() {
		start := time.Now()
		n, err := unix.ProcessVMReadv(owner.Cmd.Process.Pid, []unix.Iovec{{Base: &got[0], Len: size}}, from, 0)
		if n != size || !bytes.Equal(got, fill(make([]byte, size))) {
			t.Errorf("read %d wrong bytes: %v", n, err)
		}
		time.Sleep(3 * time.Since(start)) // However slow the machine, the pages are mostly free.
	})
	owner.Tell(0)
	owner.Hear()
	stop()
	owner.Wait()
}

// withDevices runs body with a /dev of its own, where open makes /dev/zero under any name.
func withDevices(t *testing.T, body func(open func(path string) int)) {
	need.Root(t, "make devices")
	child.Run(t, func() {
		must(t, unix.Mount("none", "/dev", "tmpfs", 0, ""))
		body(func(path string) int {
			must(t, os.MkdirAll(filepath.Dir(path), 0o700))
			must(t, unix.Mknod(path, unix.S_IFCHR|0o600, int(unix.Mkdev(1, 5))))
			fd, err := unix.Open(path, unix.O_RDWR, 0)
			must(t, err)
			return fd
		})
	}, func(c *exec.Cmd) { c.SysProcAttr = &syscall.SysProcAttr{Unshareflags: unix.CLONE_NEWNS} })
}

func TestDeviceThatMayHoldAnyPageRefuses(t *testing.T) {
	withDevices(t, func(open func(string) int) {
		s, b := newSpace(t), fill(anonymous(t, onePage))
		for path, what := range map[string]string{
			"/dev/nvidia0": "GPU", "/dev/kfd": "GPU", "/dev/dri/renderD128": "GPU",
			"/dev/cxi0": "Slingshot", "/dev/tofu0": "Tofu", "/dev/nullify": "unknown device",
		} {
			fd, letGo := open(path), holdPage(t, b)
			refusal := try(s, b)
			b[0]++
			if seen := letGo(); seen[0] != b[0] {
				t.Fatalf("%s sees %d, not %d", path, seen[0], b[0])
			}
			wantLastingRefusal(t, refusal, path, what, "MPI_Alloc_mem", "SHMRMA_SAFE_DEVICES")
			must(t, unix.Close(fd))
		}
		if gateOf(s).swaps != 0 {
			t.Error("the process was frozen in vain")
		}

		lease, fd := adopt(t, s, b), 0
		gateOf(s).before = func(int) { fd, gateOf(s).before = open("/dev/nvidia1"), nil }
		child.WantError(t, lease.Release(), ErrStillShared, "/dev/nvidia1")
		must(t, unix.Close(fd))
		release(t, lease)
	})
}

func TestHarmlessAndSafeDevicesDoNotRefuse(t *testing.T) {
	withDevices(t, func(open func(string) int) {
		needPageTest(t)
		s, err := NewSpace(new(testGate), "/dev/nvidia*", "/dev/sensor")
		must(t, err)
		b := fill(anonymous(t, onePage))
		for _, path := range []string{
			"/dev/null", "/dev/tty1", "/dev/pts/7", "/dev/nvidia0", "/dev/nvidiactl", "/dev/sensor",
			"/dev/knem", "/dev/xpmem", "/dev/infiniband/uverbs0",
		} {
			open(path)
			whenIdle(t, adoptWhenIdle(t, s, b).Release)
		}
		holdPage(t, b)
		child.WantError(t, try(s, b), ErrBusy, "pinned")
		open("/dev/sensor2")
		wantLastingRefusal(t, try(s, b), "/dev/sensor2")
	})
}

// Container runtimes filter mbind.
func TestWithoutAPageTest(t *testing.T) {
	child.Run(t, func() {
		filter := []unix.SockFilter{
			{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS},
			{Code: unix.BPF_JMP | unix.BPF_JEQ, K: unix.SYS_MBIND, Jf: 1},
			{Code: unix.BPF_RET, K: unix.SECCOMP_RET_ERRNO | uint32(unix.EPERM)},
			{Code: unix.BPF_RET, K: unix.SECCOMP_RET_ALLOW},
		}
		runtime.LockOSThread()
		must(t, unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0))
		program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
		if _, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, unix.SECCOMP_FILTER_FLAG_TSYNC, uintptr(unsafe.Pointer(&program))); errno != 0 {
			t.Fatal(errno)
		}
		s, b := newSpace(t), fill(anonymous(t, onePage))
		release(t, adopt(t, s, b))
		linuxAIO(t)
		wantLastingRefusal(t, try(s, b), "AIO", "mbind: operation not permitted")
	})
}

// libfabric's monitor is such a thread. A swap would wait for it while it is frozen.
func TestPagesWatchedForUnmappingAreRefused(t *testing.T) {
	child.Run(t, func() {
		const userModeOnly, api, register, unregister, unmapEvents, missing = 1, 0xc018aa3f, 0xc020aa00, 0x8010aa01, 1 << 6, 1
		fd, _, errno := unix.Syscall(unix.SYS_USERFAULTFD, userModeOnly, 0, 0)
		if errno != 0 {
			need.Hardware(t, "this kernel has no userfaultfd: "+errno.Error())
		}
		ask := func(request uintptr, argument [4]uintptr) {
			if _, _, errno := unix.Syscall(unix.SYS_IOCTL, fd, request, uintptr(unsafe.Pointer(&argument))); errno != 0 {
				t.Fatal(errno)
			}
		}
		s, room := newSpace(t), fill(anonymous(t, 4*onePage))
		b, watched := room[:3*onePage], [4]uintptr{address(room) + pageSize, pageSize, missing}
		release(t, adopt(t, s, b))
		ask(api, [4]uintptr{0xaa, unmapEvents})
		go func() {
			for event := make([]byte, 32); ; {
				_, _ = unix.Read(int(fd), event)
			}
		}()

		gateOf(s).before = func(int) { ask(register, watched); gateOf(s).before = nil }
		wantLastingRefusal(t, try(s, b), "userfaultfd")
		wantLastingRefusal(t, try(s, b), "userfaultfd", "FI_MR_CACHE_MONITOR")
		release(t, adopt(t, s, room[3*onePage:]))
		ask(unregister, watched)

		lease := adopt(t, s, b)
		ask(register, watched)
		child.WantError(t, lease.Release(), ErrStillShared, "userfaultfd")
		ask(unregister, watched)
		release(t, lease)
		wantFilled(t, room)
	})
}
