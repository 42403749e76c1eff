package adopt

import (
	"errors"
	"fmt"

	"golang.org/x/sys/unix"

	"github.com/shmrma/shmrma/internal/adopt/vma"
)

// Another process may still be reading a page that we have released, by CMA. A
// hole takes a whole page out of the segment and leaves it to that reader, but a
// hole in part of a transparent huge page is filled with zeros where it is. So
// holes are whole blocks, and released pages stay until their block has no adopted one.

// blockSize bounds the pages of a segment whose stat shows this block size.
func blockSize(ofFile uintptr) uintptr { return max(ofFile, min(hugeSize, chunkData)) }

// freeBlocks returns the blocks under r, which has no adopted page, but for an end block that has one.
func (s *Space) freeBlocks(r vma.Range) vma.Range {
	blocks := roundOut(r, s.block)
	if s.pages.anyIn(vma.Range{Start: blocks.Start, End: r.Start}) {
		blocks.Start += s.block
	}
	if s.pages.anyIn(vma.Range{Start: r.End, End: blocks.End}) {
		blocks.End -= s.block
	}
	blocks.End = max(blocks.Start, blocks.End)
	return blocks
}

// discard frees what it can of the segment's memory for r, which has no adopted page.
func (s *Space) discard(r vma.Range) error {
	blocks := s.freeBlocks(r)
	return s.segment.Discard(int64(blocks.Start), int64(blocks.Size()))
}

// reset prepares the segment for the private pages of r, of which a swap skips the
// untouched ones. It may hold an earlier buffer's bytes, or a late store by a peer.
func (s *Space) reset(r vma.Range) error {
	if err := s.discard(r); err != nil {
		return err
	}
	free := s.freeBlocks(r)
	if err := s.overwrite(r.Clip(vma.Range{End: free.Start})); err != nil {
		return err
	}
	return s.overwrite(r.Clip(vma.Range{Start: free.End, End: r.End}))
}

// overwrite replaces the segment's data in r with what this process has there, and leaves the holes.
func (s *Space) overwrite(r vma.Range) error {
	for r.Size() > 0 {
		data, err := unix.Seek(s.segment.Fd(), int64(r.Start), unix.SEEK_DATA)
		if errors.Is(err, unix.ENXIO) || err == nil && uintptr(data) >= r.End {
			break
		}
		if err != nil {
			return fmt.Errorf("find the data of %v: %w", r, err)
		}
		// The search for a hole would run on through the neighbours.
		page := vma.Range{Start: uintptr(data), End: uintptr(data) + pageSize}
		if _, _, errno := unix.Syscall6(unix.SYS_PWRITE64, uintptr(s.segment.Fd()), page.Start, pageSize, page.Start, 0, 0); errno != 0 {
			return fmt.Errorf("copy %v: %w", page, errno)
		}
		r.Start = page.End
	}
	return nil
}
