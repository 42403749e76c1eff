package cma_test

import (
	"bytes"
	"os"
	"slices"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/shmrma/shmrma/cma"
	"github.com/shmrma/shmrma/internal/testing/child"
	"github.com/shmrma/shmrma/shm"
)

const (
	secret = "0123456789abcdef"
	size   = 1 << 20
)

var (
	page = os.Getpagesize()
	must = child.Must
)

func address(b []byte) uintptr { return uintptr(unsafe.Pointer(&b[0])) }

func reserve(t *testing.T, n int) []byte {
	mem, err := unix.Mmap(-1, 0, n, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS|unix.MAP_NORESERVE)
	must(t, err)
	t.Cleanup(func() { must(t, unix.Munmap(mem)) })
	return mem
}

func pattern(n int) []byte {
	b := make([]byte, n)
	for i := range b {
		b[i] = byte(i % 251)
	}
	return b
}

// owner is a process with n bytes of memory, followed by a read-only page that
// starts with the secret, an inaccessible page, and the token.
type owner struct {
	*child.Process
	memory          cma.Process
	base, end, mark uintptr
}

func startOwner(t *testing.T, n int, prepare func(mem []byte)) owner {
	p := child.Start(t, func(parent child.Conn) {
		mem := reserve(t, n+3*page)
		prepare(mem[:n])
		copy(mem[n:], secret)
		copy(mem[n+2*page:], secret)
		must(t, unix.Mprotect(mem[n:n+page], unix.PROT_READ))
		must(t, unix.Mprotect(mem[n+page:n+2*page], unix.PROT_NONE))
		parent.Tell(address(mem))
		parent.AwaitHangup()
	})
	o := owner{Process: p, base: p.Hear()}
	o.end, o.mark = o.base+uintptr(n), o.base+uintptr(n+2*page)
	var err error
	o.memory, err = cma.Probe(p.Cmd.Process.Pid, o.mark, []byte(secret))
	must(t, err)
	return o
}

func patterned(mem []byte) { copy(mem, pattern(len(mem))) }

func TestManySpansLeaveTheGapsAlone(t *testing.T) {
	o := startOwner(t, size, patterned)
	want := pattern(size)
	spans := make([]cma.Span, 1500) // Empty ones fill more than a whole call.
	var gathered []byte
	for i := range 5000 {
		offset, length := size-100*(i+1), i%7
		spans = append(spans, cma.Span{Address: o.base + uintptr(offset), Length: length})
		gathered = append(gathered, want[offset:offset+length]...)
		clear(want[offset : offset+length])
	}
	unchanged := slices.Clone(spans)
	got := make([]byte, len(gathered))
	must(t, o.memory.Gather(got, spans))
	if !bytes.Equal(got, gathered) || !slices.Equal(spans, unchanged) {
		t.Error("Gather read the wrong bytes or changed its spans")
	}
	must(t, o.memory.Scatter(make([]byte, len(gathered)), spans))
	got = make([]byte, size)
	must(t, o.memory.Read(got, o.base))
	if !bytes.Equal(got, want) {
		t.Error("Scatter wrote the wrong bytes")
	}
}

// One call moves less than 2 GiB. To need little memory, the source is mostly
// untouched and the destination is the same pages over and over, but for its tail.
func TestPast2GiB(t *testing.T) {
	if testing.Short() {
		t.Skip("copies 2 GiB")
	}
	const tile, body = 1 << 20, 2<<30 - 1<<20
	const tail = 2 * tile
	o := startOwner(t, body+tail, func(mem []byte) { patterned(mem[body:]) })
	local := reserve(t, body+tail)
	segment, err := shm.Create("tile", tile)
	must(t, err)
	defer segment.Close()
	for at := 0; at < body; at += tile {
		_, err := unix.MmapPtr(segment.Fd(), 0, unsafe.Pointer(&local[at]), tile, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED|unix.MAP_FIXED|unix.MAP_POPULATE)
		must(t, err)
	}
	const first = body + tail - 100 // The kernel stops inside this span, and another follows.
	must(t, o.memory.Gather(local, []cma.Span{{Address: o.base, Length: first}, {Address: o.base + first, Length: 100}}))
	if !bytes.Equal(local[body:], pattern(tail)) {
		t.Error("the bytes around 2 GiB are wrong")
	}
}

func TestPartialTransferIsAnError(t *testing.T) {
	o := startOwner(t, size, patterned)
	child.WantError(t, o.memory.Write(make([]byte, 16), o.end-8), cma.ErrFault, "0x")
	child.WantError(t, o.memory.Read(make([]byte, 2*page), o.end), cma.ErrFault, "0x")
	child.WantError(t, o.memory.Gather(make([]byte, 2), []cma.Span{{Address: o.base, Length: 1}, {Length: 1}}), cma.ErrFault, "0x0 ")
	must(t, o.memory.Read(nil, 0))
}

func TestBadSpansWriteNothing(t *testing.T) {
	o := startOwner(t, size, patterned)
	for cause, second := range map[string]int{"length -1": -1, "length 5": 5, "hold 7 bytes": 3} {
		spans := []cma.Span{{Address: o.base, Length: 4}, {Address: o.base + 4, Length: second}}
		child.WantError(t, o.memory.Scatter(make([]byte, 8), spans), cma.ErrFault, cause)
	}
	got := make([]byte, 8)
	must(t, o.memory.Read(got, o.base))
	if !bytes.Equal(got, pattern(8)) {
		t.Errorf("memory is now % x", got)
	}
}

func TestProbeOfTheWrongProcess(t *testing.T) {
	o := startOwner(t, size, patterned)
	pid, another := o.Cmd.Process.Pid, []byte("fedcba9876543210")
	probe := func(pid int, at uintptr, token []byte) error {
		_, err := cma.Probe(pid, at, token)
		return err
	}
	child.WantError(t, probe(pid, o.mark, another), cma.ErrGone, "does not hold the token")
	must(t, probe(pid, o.mark, []byte(secret))) // It was not overwritten.
	child.WantError(t, probe(pid, o.mark-uintptr(page), another), cma.ErrGone, "does not hold the token")
	child.WantError(t, probe(0, o.mark, another), cma.ErrGone, "PID namespace")
	child.WantError(t, probe(pid, o.mark, nil), cma.ErrFault, "empty")
	child.WantError(t, probe(pid, o.end, []byte(secret)), cma.ErrFault, "cannot copy")
	o.Kill()
	child.WantError(t, o.memory.Read(another, o.base), cma.ErrGone, "PID")
}

func TestDenied(t *testing.T) {
	must(t, unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0))
	defer func() { must(t, unix.Prctl(unix.PR_SET_DUMPABLE, 1, 0, 0, 0)) }()
	p := child.Start(t, func(parent child.Conn) {
		child.Unprivileged(t)
		_, err := cma.Probe(os.Getppid(), parent.Hear(), []byte(secret))
		child.WantError(t, err, cma.ErrDenied, "ptrace_scope")
	})
	mem := reserve(t, page)
	copy(mem, secret)
	p.Tell(address(mem))
	p.Wait()
}

func TestNoAllocation(t *testing.T) {
	o := startOwner(t, size, patterned)
	allocations := testing.AllocsPerRun(20, func() {
		var local [8]byte
		must(t, o.memory.Write(local[:], o.base))
		must(t, o.memory.Gather(local[:], []cma.Span{{Address: o.base, Length: 4}, {Address: o.base + 8, Length: 4}}))
	})
	if allocations != 0 {
		t.Errorf("%v allocations", allocations)
	}
}
