package vma

import (
	"os"
	"path/filepath"
	"slices"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/shmrma/shmrma/internal/testing/child"
)

func TestQueryAndTextAgree(t *testing.T) {
	page := uintptr(os.Getpagesize())
	file, err := os.Create(filepath.Join(t.TempDir(), "two  words"))
	child.Must(t, err)
	defer file.Close()
	var info unix.Stat_t
	child.Must(t, unix.Fstat(int(file.Fd()), &info))
	memory, err := unix.MmapPtr(-1, 0, nil, 6*page, int(ReadWrite), unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	child.Must(t, err)
	_, err = unix.MmapPtr(int(file.Fd()), int64(page), memory, 2*page, unix.PROT_READ, unix.MAP_SHARED|unix.MAP_FIXED)
	child.Must(t, err)
	maps, err := Open()
	child.Must(t, err)
	child.Must(t, unix.MunmapPtr(unsafe.Add(memory, 2*page), page))

	pages := func(from, to uintptr) Range { return Range{uintptr(memory) + from*page, uintptr(memory) + to*page} }
	for name, list := range map[string]func(Range) ([]Mapping, error){"query": maps.In, "text": maps.parse} {
		got, err := list(pages(1, 5))
		child.Must(t, err)
		if len(got) != 2 {
			t.Fatalf("%s: got %+v", name, got)
		}
		// Some file systems show stat another device. An anonymous mapping's offset means nothing.
		want := []Mapping{
			{pages(1, 2), unix.PROT_READ | Shared, uint64(2 * page), got[0].Device, info.Ino, file.Name()},
			{Range: pages(3, 5), Access: ReadWrite, Offset: got[1].Offset},
		}
		if !slices.Equal(got, want) || got[0].Device == 0 {
			t.Errorf("%s: got %#v, want %#v", name, got, want)
		}
		if got, err := list(pages(2, 3)); len(got) != 0 || err != nil {
			t.Errorf("%s: a hole gives %v, %v", name, got, err)
		}
	}
}
