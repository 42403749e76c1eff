package adopt

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/shmrma/shmrma/internal/procself"
	"github.com/shmrma/shmrma/internal/testing/child"
	"github.com/shmrma/shmrma/internal/testing/shared"
)

// startCycling starts a process that adopts and releases a busy buffer until it is hung up on.
func startCycling(t *testing.T, traceable bool) *child.Process {
	owner := child.Start(t, func(parent child.Conn) {
		if !traceable {
			child.Unprivileged(t)
		}
		spareProcessors(t)
		s, b := newSpace(t), fill(anonymous(t, 2<<20))
		stopWriting := keepDoing(t, writers(t, b)[0])
		stopCycling := keepDoing(t, func() {
			// Under this much interference a swap may give up, but not lose data.
			if lease, err := s.Adopt(address(b), uintptr(len(b))); err == nil {
				for lease.Release() != nil {
					runtime.Gosched()
				}
			}
		})
		parent.Tell(0)
		parent.AwaitHangup()
		stopCycling()
		stopWriting()
		wantFilled(t, b[251:])
		wantEmpty(t, s)
	})
	owner.Hear()
	return owner
}

func procFile(pid int, name string) string {
	text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/%s", pid, name))
	return string(text)
}

func state(pid int) string {
	return strings.Join(procself.Record(procFile(pid, "status")).Values("State"), "")
}

// A helper is signalled through a descriptor, which cannot come to mean another process.
type helper struct{ pid, fd int }

// signal does not mind that the helper may have ended.
func (h helper) signal(s unix.Signal) { _ = unix.PidfdSendSignal(h.fd, s, nil, 0) }

func (h helper) ended() bool {
	n, _ := unix.Poll([]unix.PollFd{{Fd: int32(h.fd), Events: unix.POLLIN}}, 0)
	return n > 0
}

// suspend returns when the helper has stopped or ended.
func (h helper) suspend() {
	for h.signal(unix.SIGSTOP); !h.ended() && state(h.pid) != "T(stopped)"; {
		nap(20)
	}
}

// catchHelper looks for a helper of the owner among the machine's latest processes.
func catchHelper(t *testing.T, owner *child.Process) helper {
	for ; ; nap(50) {
		text, err := os.ReadFile("/proc/loadavg")
		must(t, err)
		pid, _ := strconv.Atoi(strings.Fields(string(text))[4])
		fd, err := unix.PidfdOpen(pid, 0)
		if errors.Is(err, unix.ENOSYS) {
			t.Skip("needs pidfd_open, of Linux 5.3")
		}
		if err != nil {
			if strings.HasPrefix(state(owner.Cmd.Process.Pid), "Z") {
				t.Fatal("the owner has died")
			}
			continue
		}
		parent := strings.Join(procself.Record(procFile(pid, "status")).Values("PPid"), "")
		if h := (helper{pid, fd}); parent == strconv.Itoa(owner.Cmd.Process.Pid) && !h.ended() {
			t.Cleanup(func() { unix.Close(fd) })
			return h
		}
		unix.Close(fd)
	}
}

// nap is finer than time.Sleep.
func nap(microseconds int) {
	_ = unix.Nanosleep(new(unix.NsecToTimespec(int64(microseconds)*1000)), nil)
}

// eachWay runs a test with an owner that is frozen by ptrace, and one that is frozen by SIGSTOP.
func eachWay(t *testing.T, test func(t *testing.T, owner *child.Process)) {
	for name, traceable := range map[string]bool{"ptrace": true, "SIGSTOP": false} {
		t.Run(name, func(t *testing.T) {
			runtime.LockOSThread() // for a test that traces
			defer runtime.UnlockOSThread()
			test(t, startCycling(t, traceable))
		})
	}
}

// disturb acts on many helpers, each a little later in its life.
func disturb(t *testing.T, act func(h helper, resumeOwner func())) {
	eachWay(t, func(t *testing.T, owner *child.Process) {
		rounds := shared.Rounds(60)
		for i := range rounds {
			h := catchHelper(t, owner)
			nap(i * 700 / rounds)
			act(h, func() {
				must(t, owner.Cmd.Process.Signal(unix.SIGCONT))
				nap(500)
			})
		}
		owner.Wait()
	})
}

func TestKilledHelperLosesNothing(t *testing.T) {
	disturb(t, func(h helper, _ func()) { h.signal(unix.SIGKILL) })
}

func TestSuspendedJobLosesNothing(t *testing.T) {
	disturb(t, func(h helper, resumeOwner func()) {
		if h.suspend(); !h.ended() {
			resumeOwner()
			h.signal(unix.SIGCONT)
		}
	})
}

func TestSIGCONTDuringTheCopyLosesNothing(t *testing.T) {
	disturb(t, func(h helper, resumeOwner func()) {
		// Unlike a signal, ptrace holds the helper without its knowing.
		if unix.PtraceSeize(h.pid) != nil {
			return
		}
		_ = unix.PtraceInterrupt(h.pid)
		for err := error(unix.EINTR); errors.Is(err, unix.EINTR); {
			_, err = unix.Wait4(h.pid, nil, unix.WALL, nil)
		}
		call, _, _ := strings.Cut(procFile(h.pid, "syscall"), " ")
		if call == strconv.Itoa(unix.SYS_PWRITE64) || call == strconv.Itoa(unix.SYS_PREAD64) {
			resumeOwner()
		}
		_ = unix.PtraceDetach(h.pid)
	})
}

func TestHelperDiesWithItsParent(t *testing.T) { eachWay(t, killInMidFreeze) }

func killInMidFreeze(t *testing.T, owner *child.Process) {
	h := catchHelper(t, owner)
	// Suspended in mid-freeze, it could not end of its own accord.
	for h.suspend(); h.ended() || !strings.Contains(state(owner.Cmd.Process.Pid), "stop"); h.suspend() {
		h.signal(unix.SIGCONT)
		h = catchHelper(t, owner)
		nap(100)
	}
	defer h.signal(unix.SIGKILL)
	must(t, owner.Cmd.Process.Kill())
	for deadline := time.Now().Add(time.Minute); !h.ended(); nap(1000) {
		if time.Now().After(deadline) {
			t.Fatal("the helper outlived its parent")
		}
	}
}
