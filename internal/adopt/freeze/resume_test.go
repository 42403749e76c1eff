package freeze

import (
	"os"
	"os/signal"
	"runtime"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/shmrma/shmrma/internal/testing/shared"
)

// transferSize is several times what a pipe holds.
var transferSize = max(1<<20, 64*os.Getpagesize())

// vectorOf cuts b into uneven parts, one of them empty.
func vectorOf(b []byte) []unix.Iovec {
	var vector []unix.Iovec
	for _, size := range []int{7, 0, 100_001, 3, len(b) / 2, len(b) - len(b)/2 - 100_011} {
		vector, b = append(vector, unix.Iovec{Base: &b[0], Len: uint64(size)}), b[size:]
	}
	return vector
}

func messageOf(b []byte) uintptr {
	vector := vectorOf(b)
	return at(&unix.Msghdr{Iov: &vector[0], Iovlen: uint64(len(vector))})
}

func withTimeout(t *testing.T, fd uintptr, option int, timeout time.Duration) uintptr {
	must(t, unix.SetsockoptTimeval(int(fd), unix.SOL_SOCKET, option, new(unix.NsecToTimeval(int64(timeout)))))
	return fd
}

func TestSendsGetTheirWholeCount(t *testing.T) {
	needTracing(t)
	write := func(t *testing.T, to uintptr, b []byte) *blocked {
		return block(t, unix.SYS_WRITE, to, at(&b[0]), uintptr(transferSize))
	}
	for name, c := range map[string]struct {
		connect func(*testing.T) (from, to uintptr)
		start   func(t *testing.T, to uintptr, b []byte) *blocked
	}{
		"write to a pipe":   {pipe, write},
		"write to a socket": {socketPair, write},
		"write with a timeout": {socketPair, func(t *testing.T, to uintptr, b []byte) *blocked {
			return write(t, withTimeout(t, to, unix.SO_SNDTIMEO, time.Hour), b)
		}},
		"writev": {pipe, func(t *testing.T, to uintptr, b []byte) *blocked {
			vector := vectorOf(b)
			return block(t, unix.SYS_WRITEV, to, at(&vector[0]), uintptr(len(vector)))
		}},
		"send": {socketPair, func(t *testing.T, to uintptr, b []byte) *blocked {
			return block(t, unix.SYS_SENDTO, to, at(&b[0]), uintptr(transferSize))
		}},
		"sendmsg": {socketPair, func(t *testing.T, to uintptr, b []byte) *blocked {
			return block(t, unix.SYS_SENDMSG, to, messageOf(b))
		}},
		"sendfile": {socketPair, func(t *testing.T, to uintptr, b []byte) *blocked {
			file, err := unix.MemfdCreate("sent", unix.MFD_CLOEXEC)
			must(t, err)
			whole(t, unix.Write, closeLater(t, file), b)
			return block(t, unix.SYS_SENDFILE, to, uintptr(file), at(new(int64)), uintptr(transferSize))
		}},
	} {
		t.Run(name, func(t *testing.T) {
			memory, got := newBuffer(t, transferSize), make([]byte, transferSize)
			from, to := c.connect(t)
			sender := c.start(t, to, pattern(memory.Bytes()))
			sender.swapAround(memory)
			whole(t, unix.Read, from, got[:transferSize/3])
			sender.swapAround(memory)
			whole(t, unix.Read, from, got[transferSize/3:])
			sender.want(transferSize)
			wantPattern(t, got)
		})
	}
}

func TestSpliceMovesWhatItsPipeHolds(t *testing.T) {
	needTracing(t)
	const held = 512 << 10
	source, sink := pipe(t)
	_, err := unix.FcntlInt(sink, unix.F_SETPIPE_SZ, held)
	must(t, err)
	whole(t, unix.Write, sink, pattern(make([]byte, held)))
	from, to := socketPair(t)
	sender, got := block(t, unix.SYS_SPLICE, source, 0, to, 0, 2*held), make([]byte, held)
	sender.swapAround(newBuffer(t, os.Getpagesize()))
	whole(t, unix.Read, from, got)
	sender.want(held)
	wantPattern(t, got)
}

func TestReceivesWaitForAll(t *testing.T) {
	needTracing(t)
	for name, start := range map[string]func(t *testing.T, from uintptr, b []byte) *blocked{
		"recv": func(t *testing.T, from uintptr, b []byte) *blocked {
			return block(t, unix.SYS_RECVFROM, from, at(&b[0]), uintptr(transferSize), unix.MSG_WAITALL)
		},
		"recvmsg with a timeout": func(t *testing.T, from uintptr, b []byte) *blocked {
			return block(t, unix.SYS_RECVMSG, withTimeout(t, from, unix.SO_RCVTIMEO, time.Hour), messageOf(b), unix.MSG_WAITALL)
		},
	} {
		t.Run(name, func(t *testing.T) {
			memory, data := newBuffer(t, transferSize), pattern(make([]byte, transferSize))
			from, to := socketPair(t)
			receiver := start(t, from, memory.Bytes())
			for _, size := range []int{5, 200_000, transferSize - 200_005} {
				receiver.swapAround(memory)
				whole(t, unix.Write, to, data[:size])
				data = data[size:]
			}
			receiver.want(transferSize)
			wantPattern(t, memory.Bytes())
		})
	}
}

func TestResumedTransferEndsAsItWouldHave(t *testing.T) {
	needTracing(t)
	signal.Notify(make(chan os.Signal, 1), unix.SIGUSR1)
	defer signal.Reset(unix.SIGUSR1)
	memory := newBuffer(t, os.Getpagesize())
	// More than there are continuations, so each must be given back.
	for range shared.Rounds(70) {
		from, to := socketPair(t)
		whole(t, unix.Write, to, make([]byte, 30))
		receiver := block(t, unix.SYS_RECVFROM, from, memory.Start, 100, unix.MSG_WAITALL)
		receiver.swapAround(memory)
		must(t, unix.Shutdown(int(to), unix.SHUT_WR))
		receiver.want(30)
	}
	waiter := waits["epoll_pwait"](t, time.Hour)
	waiter.swapAround(memory)
	must(t, unix.Tgkill(os.Getpid(), waiter.tid, unix.SIGUSR1))
	waiter.want(-int(unix.EINTR))
}

// A wait is a call that Linux would end with EINTR after a stop.
type wait struct {
	*blocked
	wake            func()
	woken, timedOut int
}

func timespec(timeout time.Duration) uintptr {
	if timeout < 0 {
		return 0
	}
	return at(new(unix.NsecToTimespec(int64(timeout))))
}

var waits = map[string]func(t *testing.T, timeout time.Duration) wait{
	"epoll_pwait": func(t *testing.T, timeout time.Duration) wait {
		from, to := pipe(t)
		poller, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
		must(t, err)
		must(t, unix.EpollCtl(poller, unix.EPOLL_CTL_ADD, int(from), &unix.EpollEvent{Events: unix.EPOLLIN}))
		b := block(t, unix.SYS_EPOLL_PWAIT, closeLater(t, poller), at(new(unix.EpollEvent)), 1, uintptr(timeout.Milliseconds()))
		return wait{b, func() { whole(t, unix.Write, to, []byte{0}) }, 1, 0}
	},
	"sigtimedwait": func(t *testing.T, timeout time.Duration) wait {
		b := block(t, unix.SYS_RT_SIGTIMEDWAIT, at(new(uint64(1<<(unix.SIGUSR2-1)))), 0, timespec(timeout), 8)
		return wait{b, func() { must(t, unix.Tgkill(os.Getpid(), b.tid, unix.SIGUSR2)) }, int(unix.SIGUSR2), -int(unix.EAGAIN)}
	},
	"semtimedop": func(t *testing.T, timeout time.Duration) wait {
		id, _, errno := unix.Syscall(unix.SYS_SEMGET, unix.IPC_PRIVATE, 1, 0o600)
		if errno != 0 {
			t.Fatal(errno)
		}
		t.Cleanup(func() { _, _, _ = unix.Syscall(unix.SYS_SEMCTL, id, 0, unix.IPC_RMID) })
		b := block(t, unix.SYS_SEMTIMEDOP, id, at(&[3]int16{1: -1}), 1, timespec(timeout))
		return wait{b, func() { _, _, _ = unix.Syscall(unix.SYS_SEMOP, id, at(&[3]int16{1: 1}), 1) }, 0, -int(unix.EAGAIN)}
	},
	"read of a socket": func(t *testing.T, timeout time.Duration) wait {
		from, to := socketPair(t)
		b := block(t, unix.SYS_READ, withTimeout(t, from, unix.SO_RCVTIMEO, max(timeout, 0)), at(new([8]byte)), 8)
		return wait{b, func() { whole(t, unix.Write, to, []byte{0}) }, 1, -int(unix.EAGAIN)}
	},
}

func TestWaitsAreNotInterrupted(t *testing.T) {
	needTracing(t)
	for name, start := range waits {
		t.Run(name, func(t *testing.T) {
			memory := newBuffer(t, os.Getpagesize())
			for _, timeout := range []time.Duration{-time.Millisecond, time.Hour} {
				w := start(t, timeout)
				w.swapAround(memory)
				w.wake()
				w.want(w.woken)
			}
			// However often it is stopped, its time runs out, and not early.
			const timeout = 50 * time.Millisecond
			began := time.Now()
			w := start(t, timeout)
			for w.asleep() {
				if memory.swap(); time.Since(began) > time.Minute {
					t.Fatal("the timeout is put off for ever")
				}
			}
			// On arm64 a thread that has just woken is not resumed.
			if got := <-w.result; got != w.timedOut && (runtime.GOARCH != "arm64" || got != -int(unix.EINTR)) {
				t.Errorf("the call returned %d, want %d", got, w.timedOut)
			}
			if time.Since(began) < timeout/2 { // A socket's is counted in ticks.
				t.Errorf("returned after %v", time.Since(began))
			}
		})
	}
}
