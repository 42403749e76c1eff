package heap

import (
	"bytes"
	"slices"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"
	"pgregory.net/rapid"

	"github.com/shmrma/shmrma/arch"
	"github.com/shmrma/shmrma/internal/rmaerr"
	"github.com/shmrma/shmrma/internal/testing/child"
	"github.com/shmrma/shmrma/shm"
)

func newHeap(t *testing.T) *Heap {
	h, err := New(-1)
	child.Must(t, err)
	t.Cleanup(func() { h.Segment().Close() })
	return h
}

func alloc(t rapid.TB, h *Heap, size int) Block {
	block, err := h.AllocData(size)
	if err != nil {
		t.Fatal(err)
	}
	return block
}

func fill(memory []byte, value byte) { copy(memory, bytes.Repeat([]byte{value}, len(memory))) }

func holdsOnly(memory []byte, value byte) bool {
	return bytes.Count(memory, []byte{value}) == len(memory)
}

func TestBlocksAreZeroedAlignedAndDisjoint(t *testing.T) {
	h := newHeap(t)
	sizes := rapid.OneOf(rapid.IntRange(0, 1000), rapid.IntRange(LargestKept-2, LargestKept+2), rapid.IntRange(0, 2*LargestKept))
	rapid.Check(t, func(t *rapid.T) {
		var live []Block
		mark := func(b Block) byte { return byte(b.Offset%251) + 1 }
		free := func(i int) {
			if !holdsOnly(live[i].Bytes(), mark(live[i])) {
				t.Fatalf("%+v was overwritten", live[i])
			}
			h.Free(live[i])
			live = slices.Delete(live, i, i+1)
		}
		t.Repeat(map[string]func(*rapid.T){
			"alloc": func(t *rapid.T) {
				size := sizes.Draw(t, "size")
				b := alloc(t, h, size)
				if b.Size != size || uintptr(b.Pointer)%arch.LineSize != 0 || !holdsOnly(b.Bytes(), 0) {
					t.Fatalf("%+v is misaligned or dirty, or not of %d bytes", b, size)
				}
				if m, offset := Locate(uintptr(b.Pointer), size); m.Segment() != h.Segment() || offset != b.Offset {
					t.Fatalf("%+v is found at %d of %v", b, offset, m.Segment())
				}
				fill(b.Bytes(), mark(b))
				live = append(live, b)
			},
			"free": func(t *rapid.T) {
				if len(live) == 0 {
					t.Skip()
				}
				free(rapid.IntRange(0, len(live)-1).Draw(t, "block"))
			},
		})
		for len(live) > 0 {
			free(0)
		}
	})
}

func TestPeerReachesAnyRangeByItsOffset(t *testing.T) {
	const tile, reach = 4 << 20, 4096
	peer := child.Start(t, func(owner child.Conn) {
		segments, err := shm.Receive(owner.UnixConn)
		child.Must(t, err)
		m := NewHeapMapper(segments[0])
		for size := owner.Hear(); size > 0; size = owner.Hear() {
			p, err := m.Map(uint64(owner.Hear()), int(size))
			child.Must(t, err)
			memory := unsafe.Slice((*byte)(p), size)
			memory[size-1] = memory[0] + 1
			owner.Tell(0)
		}
	})
	h := newHeap(t)
	child.Must(t, shm.Send(peer.UnixConn, h.Segment()))
	// The heap grows after the peer has mapped it, and ranges cross tiles.
	for _, r := range []struct{ block, from, size int }{
		{100, 0, 100},
		{4 * tile, tile - reach, 2 * reach},
		{4 * tile, tile - 1, TileSpace - tile},
		{4 * tile, tile - 1, tile},
		{4 * tile, 1, 4*tile - 1},
	} {
		b := alloc(t, h, r.block)
		memory := b.Bytes()[r.from:][:r.size]
		memory[0] = 41
		peer.Tell(uintptr(r.size))
		peer.Tell(uintptr(b.Offset) + uintptr(r.from))
		if peer.Hear(); memory[r.size-1] != 42 {
			t.Errorf("%+v: the peer wrote %d", r, memory[r.size-1])
		}
	}
	peer.Tell(0)
	peer.Wait()
}

func TestLocateKnowsOnlyWhatIsMapped(t *testing.T) {
	h := newHeap(t)
	b, private := alloc(t, h, 100), make([]byte, 100)
	if m, _ := Locate(uintptr(unsafe.Pointer(&private[0])), len(private)); m != nil {
		t.Error("private memory has an offset")
	}
	if m, _ := Locate(uintptr(b.Pointer), 1<<40); m != nil {
		t.Error("a range that leaves the heap has an offset")
	}
}

func TestReuseCostsNoDescriptorsOffsetsOrPages(t *testing.T) {
	h := newHeap(t)
	descriptors := child.Descriptors(t)
	first := alloc(t, h, 4<<20)
	h.Free(first)
	for range 5 {
		b := alloc(t, h, 3<<20)
		if b.Offset != first.Offset {
			t.Fatalf("a block at %d, while the one at %d is free", b.Offset, first.Offset)
		}
		fill(b.Bytes(), 1)
		h.Free(b)
	}
	var info unix.Stat_t
	child.Must(t, unix.Fstat(h.Segment().Fd(), &info))
	if now := child.Descriptors(t); info.Blocks != 0 || now != descriptors {
		t.Errorf("%d blocks of storage and %d more descriptors are left", info.Blocks, now-descriptors)
	}
}

func TestRefusalLeavesTheHeapUsable(t *testing.T) {
	child.Run(t, func() {
		h := newHeap(t)
		_, err := h.Alloc(1 << 60)
		child.WantError(t, err, rmaerr.ErrResources, "this machine's memory")
		_, err = h.Alloc(-1)
		child.WantError(t, err, rmaerr.ErrArgument, "-1 bytes")
		restore := child.Limit(t, unix.RLIMIT_FSIZE, growthStep)
		_, err = h.AllocData(2 * growthStep)
		restore()
		child.WantError(t, err, rmaerr.ErrResources, "RLIMIT_FSIZE")
		fill(alloc(t, h, 2*growthStep).Bytes(), 1)
	})
}
