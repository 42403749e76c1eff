package heap

import (
	"slices"
	"testing"

	"golang.org/x/sys/unix"
	"pgregory.net/rapid"

	"github.com/shmrma/shmrma/internal/rmaerr"
	"github.com/shmrma/shmrma/internal/testing/child"
)

func TestOffsetsAreDisjointAndAllComeBack(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		free := allOffsets()
		var taken []span
		t.Repeat(map[string]func(*rapid.T){
			"take": func(t *rapid.T) {
				size, alignment := rapid.Uint64Range(1, 40).Draw(t, "size"), uint64(1)<<rapid.IntRange(0, 4).Draw(t, "shift")
				s := free.take(size, alignment)
				if s.size() != size || s.start%alignment != 0 || slices.ContainsFunc(taken, func(o span) bool { return o.start < s.end && s.start < o.end }) {
					t.Fatalf("took %v beside %v", s, taken)
				}
				taken = append(taken, s)
			},
			"give back": func(t *rapid.T) {
				if len(taken) == 0 {
					t.Skip()
				}
				i := rapid.IntRange(0, len(taken)-1).Draw(t, "span")
				free.giveBack(taken[i])
				taken = slices.Delete(taken, i, i+1)
			},
		})
		for _, s := range taken {
			free.giveBack(s)
		}
		if !slices.Equal(free, allOffsets()) {
			t.Fatalf("%v are free", free)
		}
	})
}

func TestLargeBlocksTakeFewDescriptors(t *testing.T) {
	child.Run(t, func() {
		const limit = 64
		h := newHeap(t)
		before := child.Descriptors(t)
		child.Limit(t, unix.RLIMIT_NOFILE, limit)
		for range 2 * limit {
			alloc(t, h, smallestDedicated).Bytes()[smallestDedicated-1] = 1
		}
		if more := child.Descriptors(t) - before; more != limit/16 {
			t.Errorf("%d descriptors were taken", more)
		}
	})
}

func TestBlocksMayTogetherExceedTheFileLimit(t *testing.T) {
	child.Run(t, func() {
		h := newHeap(t)
		child.Limit(t, unix.RLIMIT_FSIZE, 8<<20)
		for range 5 {
			alloc(t, h, 7<<20).Bytes()[7<<20-1] = 1
		}
	})
}

func TestALargeBlockLeavesRoomForTheRuntime(t *testing.T) {
	child.Run(t, func() {
		const left = 1 << 30
		h := newHeap(t)
		child.Limit(t, unix.RLIMIT_AS, spaceInUse()+left)
		_, err := h.AllocData(left - runtimeRoom/2)
		child.WantError(t, err, rmaerr.ErrResources, "ulimit -v")
		alloc(t, h, left/2)
	})
}
