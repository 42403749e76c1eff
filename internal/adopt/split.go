package adopt

import (
	"golang.org/x/sys/unix"

	"github.com/shmrma/shmrma/internal/adopt/vma"
)

// realloc grows a large block by mremap, in a call that cannot be interposed. A
// mapping of the segment would grow over other buffers' pages, or past the end.
// But mremap refuses to grow more than one mapping, and realloc then copies.

// splitEvery is a number of pages below the size from which malloc maps a block by itself.
const splitEvery = 16

// split makes the lease's first page a mapping of its own, by a hint that means
// nothing to shared memory. Of leases of a single page it takes only some, since
// mappings with the same hint join up again.
func (l *Lease) split() {
	pages := l.pages()
	if pages.Size() <= pageSize && pages.Start/pageSize%splitEvery != 0 {
		return
	}
	if l.holds(l.space.pages.find(pages.Start)) {
		advise(vma.Range{Start: pages.Start, End: pages.Start + pageSize}, unix.MADV_RANDOM)
	}
}

// joinSplit undoes split in a list of mappings, so that one swap takes both sides.
func (s *Space) joinSplit(mappings []vma.Mapping) (joined []vma.Mapping) {
	for _, m := range mappings {
		if n := len(joined); n > 0 {
			if last := &joined[n-1]; last.End == m.Start && s.owns(*last) && s.owns(m) &&
				last.Inode == m.Inode && last.Access == m.Access && isLocked(last.Range) == isLocked(m.Range) {
				last.End = m.End
				continue
			}
		}
		joined = append(joined, m)
	}
	return joined
}
