package adopt

import (
	"encoding/binary"
	"errors"
	"runtime"
	"runtime/debug"
	"sync/atomic"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/shmrma/shmrma/cma"
	"github.com/shmrma/shmrma/internal/testing/child"
	"github.com/shmrma/shmrma/internal/testing/shared"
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
			for range shared.Rounds(20) {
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
	for range shared.Rounds(100) {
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
		for range shared.Rounds(100) {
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
