package freeze

import (
	"os"
	"runtime"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/shmrma/shmrma/internal/adopt/vma"
	"github.com/shmrma/shmrma/internal/testing/child"
)

func TestTheTextOfTheMapsShowsAReplacedPage(t *testing.T) {
	const anonymous = unix.MAP_SHARED | unix.MAP_ANONYMOUS
	page := uintptr(os.Getpagesize())
	maps, err := vma.Open()
	child.Must(t, err)
	orders.maps = maps.Fd()
	for _, replacement := range []int{anonymous, unix.MAP_PRIVATE | unix.MAP_ANONYMOUS} {
		start, err := unix.MmapPtr(-1, 0, nil, 3*page, int(vma.ReadWrite), anonymous)
		child.Must(t, err)
		found, err := maps.In(vma.Range{Start: uintptr(start), End: uintptr(start) + 3*page})
		child.Must(t, err)
		whole, w := &Swap{Mapping: found[0]}, new(workspace)
		before := listed(w, whole)
		_, err = unix.MmapPtr(-1, 0, unsafe.Add(start, page), page, int(vma.ReadWrite), replacement|unix.MAP_FIXED)
		child.Must(t, err)
		first := &Swap{Mapping: whole.Part(vma.Range{End: whole.Start + page})}
		if after, beside := listed(w, whole), listed(w, first); !before || after || !beside {
			t.Errorf("listed before: %v, after: %v, the page beside it: %v", before, after, beside)
		}
		child.Must(t, unix.MunmapPtr(start, 3*page))
	}
	runtime.KeepAlive(maps)
}
