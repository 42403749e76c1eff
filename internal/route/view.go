package route

import (
	"math/bits"
	"slices"
	"sort"
	"sync/atomic"
	"unsafe"

	"github.com/shmrma/shmrma/arch"
)

// A Span is memory of the owner's that this process has mapped: an attachment, or
// a run of a region's adopted parts. It holds while the word at Current, which the
// owner raises before it detaches the region, equals Generation.
type Span struct {
	Size       uint64
	Base       uintptr // the local address of Start
	Start      uint64  // in the owner's address space
	Current    *uint64
	Generation uint64
}

// View is all that this process has mapped of a target. The fast paths in Go and in C
// read it with no lock and no store. They try Front, and then search the list.
//
// A static window's Front is the mapped bytes at its start, which are usually all.
// A dynamic window's repeats the Span last added. The list ascends by start and by
// end, so the last Span that starts at or below an address reaches furthest from it.
//
// Ordering: a static Front needs no lock. Base is written once, and Size only grows,
// by a release, so a reader that acquires a Size may use Base. Sequence is a sequence
// lock around all else. A reader that races with the writer reads nonsense, but stays
// in bounds: it acquires Count before Spans, which is stored first, and a list is
// replaced only by a longer one and never freed. Current is set before a release of
// Size or Count makes it reachable, and every value that it has had stays mapped.
type View struct {
	Front    Span
	Sequence uint64
	Count    uint64
	Spans    *Span

	lists [][]Span // the last is the one at Spans
}

// Static returns the local address of size bytes, at least one, offset bytes into a static window's Front.
func (v *View) Static(offset, size uint64) (local uintptr, ok bool) {
	if limit := atomic.LoadUint64(&v.Front.Size); offset < limit && size-1 < limit-offset {
		return v.Front.Base + uintptr(offset), true
	}
	return 0, false
}

// Dynamic is Search for a dynamic window's Front alone, and is inlined.
func (v *View) Dynamic(address, size uint64) (local uintptr, ok bool) {
	sequence := atomic.LoadUint64(&v.Sequence)
	limit, offset := atomic.LoadUint64(&v.Front.Size), address-atomic.LoadUint64(&v.Front.Start)
	return atomic.LoadUintptr(&v.Front.Base) + uintptr(offset), offset < limit && size-1 < limit-offset &&
		atomic.LoadUint64(&v.Front.Generation) == atomic.LoadUint64(v.Front.Current) &&
		sequence&^1 == atomic.LoadUint64(&v.Sequence)
}

// Search returns the local address of size bytes, at least one, at the owner's address, if one listed Span holds them.
func (v *View) Search(address, size uint64) (local uintptr, ok bool) {
	sequence, count := atomic.LoadUint64(&v.Sequence), atomic.LoadUint64(&v.Count)
	if count == 0 {
		return 0, false
	}
	spans, at := atomic.LoadPointer(v.spans()), uint64(0)
	span := func(i uint64) *Span { return (*Span)(unsafe.Add(spans, uintptr(i)*unsafe.Sizeof(Span{}))) }
	for count > 1 {
		half := count / 2
		// No branch, which scattered operations would mispredict.
		_, above := bits.Sub64(address, atomic.LoadUint64(&span(at+half).Start), 0)
		at, count = at+half&(above-1), count-half
	}
	s := span(at)
	limit, offset := atomic.LoadUint64(&s.Size), address-atomic.LoadUint64(&s.Start)
	return atomic.LoadUintptr(&s.Base) + uintptr(offset), offset < limit && size-1 < limit-offset &&
		atomic.LoadUint64(&s.Generation) == atomic.LoadUint64(s.Current) &&
		sequence&^1 == atomic.LoadUint64(&v.Sequence)
}

func (v *View) spans() *unsafe.Pointer { return (*unsafe.Pointer)(unsafe.Pointer(&v.Spans)) }

// The rest has one caller at a time.

func (s *Span) end() uint64 { return s.Start + s.Size }
func (s *Span) stale() bool { return s.Generation != atomic.LoadUint64(s.Current) }

// extendFront makes s, which starts where a static window does, its Front if it can.
func (v *View) extendFront(s Span) bool {
	if v.Front.Size == 0 {
		v.Front.Base = s.Base
	}
	if v.Front.Base != s.Base {
		return false
	}
	atomic.StoreUint64(&v.Front.Size, max(v.Front.Size, s.Size))
	return true
}

// add lists s, in place of the Spans that it covers and the stale ones that it meets.
//
//go:norace
func (v *View) add(s Span, toFront bool) {
	atomic.AddUint64(&v.Sequence, 1)
	arch.Fence() // the stores below are plain
	list := v.listWithRoom()
	from := sort.Search(len(list), func(i int) bool { return list[i].end() > s.Start })
	to := sort.Search(len(list), func(i int) bool { return list[i].Start >= s.end() })
	var met []Span
	covered := false
	for _, old := range list[from:to] {
		if !old.stale() && (old.Start < s.Start || old.end() > s.end()) {
			met = append(met, old)
			covered = covered || old.Start <= s.Start && old.end() >= s.end()
		}
	}
	if !covered {
		met = slices.Insert(met, sort.Search(len(met), func(i int) bool { return met[i].Start > s.Start }), s)
	}
	atomic.StoreUint64(&v.Count, uint64(len(splice(list, from, to, met))))
	if toFront {
		f := &v.Front
		f.Base, f.Start, f.Current, f.Generation = s.Base, s.Start, s.Current, s.Generation
		atomic.StoreUint64(&f.Size, s.Size)
	}
	atomic.AddUint64(&v.Sequence, 1)
}

// listWithRoom returns the list with room for one more. A full one sheds its stale Spans first.
//
//go:norace
func (v *View) listWithRoom() []Span {
	var list []Span
	if last := len(v.lists) - 1; last >= 0 {
		list = v.lists[last][:v.Count]
	}
	if len(list) < cap(list) {
		return list
	}
	live := 0
	for _, s := range list {
		if !s.stale() {
			list[live] = s
			live++
		}
	}
	if 2*live >= cap(list) {
		list = append(make([]Span, 0, max(4, 2*cap(list))), list...)
		v.lists = append(v.lists, list)
		atomic.StorePointer(v.spans(), unsafe.Pointer(unsafe.SliceData(list)))
	}
	return list[:live]
}

// splice is slices.Replace in whole words, and leaves no nil pointer behind.
//
//go:norace
func splice(list []Span, from, to int, with []Span) []Span {
	tail := list[to:]
	list = list[:from+len(with)+len(tail)]
	if moved := list[from+len(with):]; from+len(with) > to {
		for i := len(tail) - 1; i >= 0; i-- {
			moved[i] = tail[i]
		}
	} else if from+len(with) < to {
		for i := range tail { //nolint:staticcheck // copy may tear a pointer, and the race detector sees it
			moved[i] = tail[i]
		}
	}
	for i := range with {
		list[from+i] = with[i]
	}
	return list
}
