package freeze

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/shmrma/shmrma/internal/adopt/holders"
	"github.com/shmrma/shmrma/internal/testing/child"
	"github.com/shmrma/shmrma/internal/testing/need"
	"github.com/shmrma/shmrma/internal/testing/shared"
)

// perf record takes any SIGCHLD for the end of its workload.
func TestParentHearsNothing(t *testing.T) {
	needTracing(t)
	events := make(chan os.Signal, 1)
	owner := child.Start(t, func(parent child.Conn) {
		signal.Notify(events, unix.SIGCONT)
		memory := newBuffer(t, os.Getpagesize())
		parent.Tell(0)
		parent.Hear()
		for range 20 {
			memory.swap()
		}
		if signal.Stop(events); len(events) > 0 {
			t.Error("the program got SIGCONT")
		}
		parent.Tell(0)
		parent.AwaitHangup()
	})
	owner.Hear()
	signal.Notify(events, unix.SIGCHLD)
	owner.Tell(0)
	owner.Hear()
	if signal.Stop(events); len(events) > 0 {
		t.Error("the parent got SIGCHLD")
	}
	owner.Wait()
}

func TestStraySignalsChangeNothing(t *testing.T) {
	needTracing(t)
	owner := child.Start(t, func(parent child.Conn) {
		memory := newBuffer(t, 1<<20)
		var stop atomic.Bool
		counter, counted := (*uint64)(memory.Pointer()), make(chan uint64)
		runtime.GOMAXPROCS(4)
		go func() {
			var count uint64
			for ; !stop.Load(); count++ {
				atomic.AddUint64(counter, 1)
			}
			counted <- count
		}()
		parent.Tell(0)
		for range shared.Rounds(100) {
			memory.swap()
		}
		stop.Store(true)
		if count := <-counted; *counter != count {
			t.Errorf("counted %d, want %d", *counter, count)
		}
	})
	owner.Hear()
	var ended atomic.Bool
	defer ended.Store(true)
	go func() {
		for !ended.Load() {
			_ = owner.Cmd.Process.Signal(unix.SIGCONT)
			_ = owner.Cmd.Process.Signal(unix.SIGWINCH) // which has a handler
			_ = unix.Nanosleep(&unix.Timespec{Nsec: 20_000}, nil)
		}
	}()
	owner.Wait()
}

// watch registers pages with a userfaultfd that nobody reads, as if its reader were stopped.
func watch(t *testing.T, start, size uintptr, features uint64) {
	const handshake, register, version, missing = 0xc018aa3f, 0xc020aa00, 0xaa, 1
	need.Root(t, "handle the kernel's page faults")
	fd, _, errno := unix.Syscall(unix.SYS_USERFAULTFD, unix.O_CLOEXEC, 0, 0)
	if errno != 0 {
		need.Hardware(t, "no userfaultfd: "+errno.Error())
	}
	closeLater(t, int(fd))
	if _, _, errno = unix.Syscall(unix.SYS_IOCTL, fd, handshake, at(&[3]uint64{version, features})); errno == 0 {
		_, _, errno = unix.Syscall(unix.SYS_IOCTL, fd, register, at(&[4]uintptr{start, size, missing}))
	}
	if errno != 0 {
		t.Fatal(errno)
	}
}

func TestNoFreezeWaitsForEver(t *testing.T) {
	// The helper of a loaded machine may run out of time before it comes to block.
	retry := func(memory *buffer, swap Swap) (err error) {
		for patience = 100 * time.Millisecond; ; patience *= 2 {
			if err = memory.run(swap); err == nil || !strings.Contains(err.Error(), "timed out") {
				return err
			}
		}
	}
	for name, confine := range map[string]func(*testing.T){
		"ptrace":  func(*testing.T) {},
		"SIGSTOP": func(t *testing.T) { forbidTracing(t, unix.SECCOMP_RET_ERRNO|uint32(unix.EPERM)) },
	} {
		t.Run(name, func(t *testing.T) {
			child.Run(t, func() {
				const unmapEvents = 1 << 6
				confine(t)
				memory := newBuffer(t, os.Getpagesize())
				pattern(memory.Bytes())
				watch(t, memory.Start, memory.Size(), unmapEvents)
				must(t, retry(memory, memory.next()))

				swap := memory.next()
				watch(t, swap.Staging, swap.Size(), 0)
				patience = 100 * time.Millisecond
				if err := memory.run(swap); err == nil || !strings.Contains(err.Error(), "timed out") {
					t.Errorf("a page that never arrives gave %v", err)
				}
				must(t, retry(memory, memory.next()))
				wantPattern(t, memory.Bytes())
			})
		})
	}
}

func TestWithoutPtraceOnlyAnAdoptionGivesWayToATransfer(t *testing.T) {
	child.Run(t, func() {
		forbidTracing(t, unix.SECCOMP_RET_ERRNO|uint32(unix.EPERM))
		memory := newBuffer(t, transferSize)
		from, to := pipe(t)
		sender := block(t, unix.SYS_WRITE, to, at(&pattern(memory.Bytes())[0]), uintptr(transferSize))
		sender.asleep()
		child.WantError(t, memory.run(memory.next()), holders.ErrBusy, "blocked in a transfer")
		whole(t, unix.Read, from, make([]byte, transferSize))
		sender.want(transferSize)
		memory.swap()

		block(t, unix.SYS_WRITE, to, memory.Start, uintptr(transferSize)).asleep()
		memory.swap()
		wantPattern(t, memory.Bytes())
	})
}

func TestFilterThatKillsForPtrace(t *testing.T) {
	var name unix.Utsname
	var major, minor int
	must(t, unix.Uname(&name))
	if _, _ = fmt.Sscanf(string(name.Release[:]), "%d.%d", &major, &minor); major*100+minor < 516 {
		need.Hardware(t, "before Linux 5.16, a core dump ends all processes that share the memory")
	}
	child.Run(t, func() {
		child.Limit(t, unix.RLIMIT_CORE, 0)
		forbidTracing(t, unix.SECCOMP_RET_KILL_PROCESS)
		memory := newBuffer(t, os.Getpagesize())
		pattern(memory.Bytes())
		memory.swap()
		memory.swap()
		wantPattern(t, memory.Bytes())
	})
}

func TestPID1WithoutPtraceIsRefused(t *testing.T) {
	need.Root(t, "make a PID namespace")
	child.Run(t, func() {
		forbidTracing(t, unix.SECCOMP_RET_ERRNO|uint32(unix.EPERM))
		memory := newBuffer(t, os.Getpagesize())
		if err := memory.run(memory.next()); err == nil || !strings.Contains(err.Error(), "PID 1") {
			t.Errorf("got %v", err)
		}
	}, func(c *exec.Cmd) { c.SysProcAttr = &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWPID} })
}

// Yama judges CMA by the tracer that a process has named, as an MPI does in MPI_Init.
func TestYamaSettingIsKept(t *testing.T) {
	const setting = "/proc/sys/kernel/yama/ptrace_scope"
	if scope, _ := os.ReadFile(setting); string(scope) == "0\n" && os.Getenv("TEST_OWNS_THE_KERNEL") != "" {
		must(t, os.WriteFile(setting, []byte("1"), 0))
		defer func() { must(t, os.WriteFile(setting, scope, 0)) }()
	} else if string(scope) != "1\n" {
		need.Hardware(t, "kernel.yama.ptrace_scope is not 1")
	}
	child.Run(t, func() {
		child.Unprivileged(t)
		must(t, unix.Prctl(unix.PR_SET_DUMPABLE, 1, 0, 0, 0))
		memory := newBuffer(t, transferSize)
		wantOpen := func(want bool) {
			t.Helper()
			output, err := exec.Command("cat", fmt.Sprintf("/proc/%d/personality", os.Getpid())).CombinedOutput()
			if !errors.As(err, new(*exec.ExitError)) {
				must(t, err)
			}
			if (err == nil) != want {
				t.Fatalf("another process may trace this one: %v, want %v (%s)", err == nil, want, output)
			}
		}
		for _, tracer := range []uintptr{0, unix.PR_SET_PTRACER_ANY} {
			must(t, unix.Prctl(unix.PR_SET_PTRACER, tracer, 0, 0, 0))
			from, to := pipe(t)
			sender := block(t, unix.SYS_WRITE, to, memory.Start, uintptr(transferSize))
			sender.swapAround(memory)
			whole(t, unix.Read, from, make([]byte, transferSize))
			sender.want(transferSize)
			wantOpen(tracer != 0)
		}
		forbidTracing(t, unix.SECCOMP_RET_ERRNO|uint32(unix.EPERM))
		memory.swap()
		wantOpen(true)
	})
}

// A debugger may attach at any time, and strace -p to one thread only. SIGSTOP would end its session.
func TestATracedThreadRefusesTheSwapWithoutASignal(t *testing.T) {
	needTracing(t)
	owner := child.Start(t, func(parent child.Conn) {
		memory := newBuffer(t, os.Getpagesize())
		continued := make(chan os.Signal, 1)
		signal.Notify(continued, unix.SIGCONT)
		go func() {
			runtime.LockOSThread()
			var all unix.Sigset_t // so that it never stops for its tracer
			all.Val[0] = ^uint64(0)
			must(t, unix.PthreadSigmask(unix.SIG_BLOCK, &all, nil))
			parent.Tell(uintptr(unix.Gettid()))
			select {}
		}()
		parent.Hear()
		if err := memory.run(memory.next()); err == nil || !strings.Contains(err.Error(), "traced") {
			t.Errorf("the swap gave %v", err)
		}
		if signal.Stop(continued); len(continued) > 0 {
			t.Error("the program got SIGCONT")
		}
		parent.Tell(0)
		parent.Hear()
	})
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	thread := int(owner.Hear())
	must(t, unix.PtraceSeize(thread))
	owner.Tell(0)
	owner.Hear()
	must(t, unix.PtraceInterrupt(thread))
	_, err := unix.Wait4(thread, nil, unix.WALL, nil)
	must(t, err)
	must(t, unix.PtraceDetach(thread))
	owner.Tell(0)
	owner.Wait()
}
