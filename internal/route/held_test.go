package route

import (
	"testing"
	"time"

	"github.com/shmrma/shmrma/internal/heap"
	"github.com/shmrma/shmrma/internal/testing/child"
	"github.com/shmrma/shmrma/shm"
)

func TestADetachedRegionStaysMappedForOperationsUnderWay(t *testing.T) {
	const size = 64 << 20 // more than a Mapper keeps idle
	segment, err := shm.Create("held", size)
	child.Must(t, err)
	defer segment.Close()
	mapper, start := heap.NewMapper(segment), time.Now()
	for name, c := range map[string]struct {
		linger bool
		then   func(*held)
	}{
		"strict": {false, func(*held) {}},
		"later":  {true, func(h *held) { h.sweep(size, true, start.Add(2*lingerTime)) }},
		"freed":  {true, (*held).release},
	} {
		h := held{mappings: map[regionKey]heldMapping{}}
		var address uintptr
		current := uint64(2)
		for generation := range current { // attached and detached twice
			mapping, err := mapper.Hold(0, size)
			child.Must(t, err)
			h.mappings[regionKey{current: &current, generation: generation}] = heldMapping{mapping, operations}
			address = uintptr(mapping.At(0))
		}
		isMapped := func() bool {
			mapping, _ := heap.Locate(address, size)
			return mapping != nil
		}
		h.sweep(size, c.linger, start)
		h.sweep(size, c.linger, start.Add(lingerTime/2))
		if isMapped() != c.linger {
			t.Errorf("%s: soon after the detach, mapped is %v", name, isMapped())
		}
		if c.then(&h); isMapped() {
			t.Errorf("%s: the mapping stays", name)
		}
	}
}
