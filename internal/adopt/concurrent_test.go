package adopt

import (
	"encoding/binary"
	"errors"
	"os"
	"runtime"
	"runtime/debug"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/shmrma/shmrma/cma"
	"github.com/shmrma/shmrma/internal/testing/child"
)

func wordAt(b []byte) *uint64 { return (*uint64)(unsafe.Pointer(&b[0])) }

// writers returns steps that write to 24 bytes of b in every way there is. Each notices a lost write.
func writers(t *testing.T, b []byte) []func() {
	var pipe [2]int
	must(t, unix.Pipe2(pipe[:], unix.O_CLOEXEC))
	t.Cleanup(func() { unix.Close(pipe[0]); unix.Close(pipe[1]) })
	clear(b[:24])
	var added, stored, piped uint64
	expect := func(how string, got uint64, want *uint64) {
		if got != *want {
			t.Errorf("%s: found %d, want %d", how, got, *want)
		}
		*want = got + 1
	}
	return []func(){
		func() { expect("atomic add", atomic.AddUint64(wordAt(b), 1)-1, &added) },
		func() {
			expect("plain store", *wordAt(b[8:]), &stored)
			*wordAt(b[8:]) = stored
		},
		func() {
			expect("read(2)", *wordAt(b[16:]), &piped)
			_, writeErr := unix.Write(pipe[1], binary.NativeEndian.AppendUint64(nil, piped))
			if _, err := unix.Read(pipe[0], b[16:24]); errors.Join(writeErr, err) != nil {
				t.Error(writeErr, err)
			}
		},
	}
}

// spareProcessors lets the kernel, and not Go's slower scheduler, interleave the goroutines.
func spareProcessors(t *testing.T) {
	previous := runtime.GOMAXPROCS(12)
	t.Cleanup(func() { runtime.GOMAXPROCS(previous) })
}

var (
	variables [1024]uint64
	garbage   atomic.Pointer[[]*[]byte]
)

func TestNoWriteIsLostUnderHeavyGC(t *testing.T) {
	for name, memory := range map[string][]byte{
		"Go heap":          pin(t, make([]byte, 256)),
		"package variable": unsafe.Slice((*byte)(unsafe.Pointer(&variables)), 256),
	} {
		t.Run(name, func(t *testing.T) {
			spareProcessors(t)
			defer debug.SetGCPercent(debug.SetGCPercent(1))
			buffer, beside := memory[61:200], memory[200:]
			stop := keepDoing(t, append(append(writers(t, buffer[3:]), writers(t, beside)...), func() {
				neighbours := make([]*[]byte, 64) // of the buffer's size class, so some share its page
				for i := range neighbours {
					neighbours[i] = new(fill(make([]byte, 256)))
				}
				if old := garbage.Swap(&neighbours); old != nil && (*(*old)[0])[255] != 5 {
					t.Error("a neighbour on the heap was damaged")
				}
			})...)
			defer stop()
			s := newSpace(t)
			for range 20 {
				release(t, adopt(t, s, buffer))
			}
		})
	}
}

func TestThreadsComeAndGo(t *testing.T) {
	spareProcessors(t)
	s, b := newSpace(t), anonymous(t, onePage)
	var count uint64
	stop := keepDoing(t, func() {
		done := make(chan bool)
		go func() {
			runtime.LockOSThread() // The thread ends with the goroutine.
			for range 1000 {
				atomic.AddUint64(wordAt(b), 1)
			}
			close(done)
		}()
		<-done
		count += 1000
	})
	for range 100 {
		release(t, adopt(t, s, b))
	}
	if stop(); *wordAt(b) != count {
		t.Errorf("counted %d, want %d", *wordAt(b), count)
	}
}

// A host MPI's receiver reads a pending send by CMA, and knows of no gate.
func TestOutsideReaderAlwaysSeesTheData(t *testing.T) {
	const size = 256 << 10
	owner := child.Start(t, func(reader child.Conn) {
		s, b := newSpace(t), fill(anonymous(t, size))
		reader.Tell(address(b))
		reader.Hear()
		for range 100 {
			release(t, adopt(t, s, b))
		}
		reader.Tell(0)
		reader.AwaitHangup()
	})
	base, got := owner.Hear(), make([]byte, 8)
	memory, err := cma.Probe(owner.Cmd.Process.Pid, base, fill(got))
	must(t, err)
	stop := keepDoing(t, func() {
		if err := memory.Read(got, base+251*1000); err != nil || got[0] != 1 {
			t.Errorf("read % x (%v)", got, err)
		}
	})
	owner.Tell(0)
	owner.Hear()
	stop()
	owner.Wait()
}

// cycleUntilHangup adopts and releases a buffer that is being written, and tells each time that it has done both.
func cycleUntilHangup(t *testing.T) func(child.Conn) {
	return func(parent child.Conn) {
		spareProcessors(t)
		s, b := newSpace(t), fill(anonymous(t, 2<<20))
		stop := keepDoing(t, writers(t, b)[0])
		for hangup := error(nil); hangup == nil; _, hangup = parent.Write(make([]byte, 8)) {
			// Under this much interference a swap may give up, but not lose data.
			if lease, err := s.Adopt(address(b), uintptr(len(b))); err == nil {
				for lease.Release() != nil {
					runtime.Gosched()
				}
			}
		}
		stop()
		wantFilled(t, b[251:])
		wantEmpty(t, s)
	}
}

// catchHelper returns a descriptor for a helper of the owner, which cannot come to mean another process.
func catchHelper(t *testing.T, owner *child.Process) int {
	parentOf := func(pid string) string {
		text, _ := os.ReadFile("/proc/" + pid + "/status")
		return strings.Join(status(text).field("PPid"), "")
	}
	for {
		text, err := os.ReadFile("/proc/loadavg")
		must(t, err)
		latest := strings.Fields(string(text))[4]
		pid, _ := strconv.Atoi(latest)
		fd, err := unix.PidfdOpen(pid, 0)
		if errors.Is(err, unix.ENOSYS) {
			t.Skip("needs pidfd_open, of Linux 5.3")
		}
		if err == nil {
			if parentOf(latest) == strconv.Itoa(owner.Cmd.Process.Pid) {
				t.Cleanup(func() { unix.Close(fd) })
				return fd
			}
			unix.Close(fd)
		}
		nap(50)
	}
}

// nap is finer than time.Sleep.
func nap(microseconds int) {
	_ = unix.Nanosleep(new(unix.NsecToTimespec(int64(microseconds)*1000)), nil)
}

func TestKilledHelperLosesNothing(t *testing.T) {
	owner := child.Start(t, cycleUntilHangup(t))
	stop := keepDoing(t, func() { _, _ = owner.Read(make([]byte, 8)) })
	for i := range 100 {
		helper := catchHelper(t, owner)
		nap(i * 7)
		_ = unix.PidfdSendSignal(helper, unix.SIGKILL, nil, 0) // It may have ended.
		nap(2000)
	}
	stop()
	owner.Wait()
}

func TestStrangersSIGCONTLosesNothing(t *testing.T) {
	owner := child.Start(t, cycleUntilHangup(t))
	stop := keepDoing(t, func() { _, _ = owner.Read(make([]byte, 8)) })
	for i := range 100 {
		catchHelper(t, owner)
		nap(i * 7)
		must(t, owner.Cmd.Process.Signal(unix.SIGCONT))
		nap(2000)
	}
	stop()
	owner.Wait()
}

func TestHelperDiesWithItsParent(t *testing.T) {
	owner := child.Start(t, cycleUntilHangup(t))
	stop := keepDoing(t, func() { _, _ = owner.Read(make([]byte, 8)) })
	defer stop()
	// A helper that is stopped in mid-freeze could not end of its own accord.
	ended := func(helper int, wait time.Duration) bool {
		for deadline := time.Now().Add(wait); time.Now().Before(deadline); time.Sleep(time.Millisecond) {
			if n, _ := unix.Poll([]unix.PollFd{{Fd: int32(helper), Events: unix.POLLIN}}, 0); n > 0 {
				return true
			}
		}
		return false
	}
	for {
		helper := catchHelper(t, owner)
		_ = unix.PidfdSendSignal(helper, unix.SIGSTOP, nil, 0)
		if ended(helper, 50*time.Millisecond) {
			continue
		}
		if text, _ := os.ReadFile("/proc/" + strconv.Itoa(owner.Cmd.Process.Pid) + "/status"); !strings.Contains(string(text), "(stopped)") {
			_ = unix.PidfdSendSignal(helper, unix.SIGCONT, nil, 0) // caught before the freeze began
			continue
		}
		must(t, owner.Cmd.Process.Kill())
		if !ended(helper, time.Minute) {
			_ = unix.PidfdSendSignal(helper, unix.SIGKILL, nil, 0)
			t.Error("the helper outlived its parent")
		}
		return
	}
}
