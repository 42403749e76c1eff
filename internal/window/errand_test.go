package window

import (
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/shmrma/shmrma/comm"
	"github.com/shmrma/shmrma/internal/arena"
	"github.com/shmrma/shmrma/internal/testing/ranks"
)

var guarded [3]uint64

func TestClerkChecksEveryErrand(t *testing.T) {
	ranks.Run(t, 1, func(t *testing.T, world *comm.Comm) {
		w := new(Window)
		if err := w.Open(world, Config{Flavor: Create, Base: unsafe.Pointer(&guarded[1]), Size: 8, Unit: 1}); err != nil {
			t.Fatal(err)
		}
		try := func(id uint64, offset int, value byte, want bool) {
			e := arena.Errand{Window: id, Address: w.self().Address + uint64(offset), Size: 8, Write: true}
			e.Data[0], e.Data[7] = value, value
			if _, ran := runErrand(e); ran != want {
				t.Errorf("errand %d: ran is %v", value, ran)
			}
		}
		try(w.ID, 0, 1, true)
		try(w.ID, -1, 2, false)
		try(w.ID, 1, 3, false)
		try(w.ID+1, 0, 4, false)
		if err := w.Free(); err != nil {
			t.Error(err)
		}
		try(w.ID, 0, 5, false)
		if want := [3]uint64{1: 1<<56 | 1}; guarded != want {
			t.Errorf("the memory holds %#x, want %#x", guarded, want)
		}
	})
}

func TestClerkSurvivesReadOnlyMemory(t *testing.T) {
	ranks.Run(t, 1, func(t *testing.T, world *comm.Comm) {
		page, err := unix.Mmap(-1, 0, 8, unix.PROT_READ, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
		w := new(Window)
		if err == nil {
			err = w.Open(world, Config{Flavor: Create, Base: unsafe.Pointer(&page[0]), Size: 8, Unit: 1})
		}
		if err != nil {
			t.Fatal(err)
		}
		for _, write := range []bool{true, false} {
			if _, ran := runErrand(arena.Errand{Window: w.ID, Address: w.self().Address, Size: 8, Write: write}); ran == write {
				t.Errorf("with Write %v, ran is %v", write, ran)
			}
		}
	})
}
