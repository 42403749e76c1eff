package adopt

import (
	"maps"
	"math/bits"
	"slices"

	"github.com/shmrma/shmrma/internal/adopt/vma"
)

// A page is the record of one adopted page.
type page struct {
	provenance *provenance // nil if the page is not adopted
	leases     int32       // zero after a release that failed
	covers     int32       // leases whose buffer includes every byte of the page
}

// A provenance is what pages that were adopted together have in common.
type provenance struct {
	serial uint64 // of the lease that adopted them
	policy policy // the program's own, to restore
}

const blockPages = 256

var (
	pageShift  = bits.TrailingZeros(uint(pageSize))
	blockBytes = blockPages * pageSize
)

func roundOut(r vma.Range, unit uintptr) vma.Range {
	return vma.Range{Start: r.Start &^ (unit - 1), End: (r.End + unit - 1) &^ (unit - 1)}
}

type pageBlock struct {
	pages   [blockPages]page
	start   uintptr
	adopted int
}

// A pageTable finds a page's record in constant time, at 16 bytes a page.
type pageTable struct {
	blocks map[uintptr]*pageBlock
	recent *pageBlock
}

func (t *pageTable) block(address uintptr) *pageBlock {
	if start := address &^ (blockBytes - 1); t.recent == nil || t.recent.start != start {
		t.recent = t.blocks[start]
	}
	return t.recent
}

func (b *pageBlock) at(address uintptr) *page { return &b.pages[address>>pageShift%blockPages] }

// find returns nil for a page that is not adopted.
func (t *pageTable) find(address uintptr) *page {
	if b := t.block(address); b != nil && b.at(address).provenance != nil {
		return b.at(address)
	}
	return nil
}

// anyIn tells whether a page of r is adopted.
func (t *pageTable) anyIn(r vma.Range) bool {
	for at := r.Start; at < r.End; at += pageSize {
		if b := t.block(at); b == nil {
			at |= blockBytes - pageSize
		} else if b.at(at).provenance != nil {
			return true
		}
	}
	return false
}

// add records those pages of r that have no record.
func (t *pageTable) add(r vma.Range, from *provenance) {
	if t.blocks == nil {
		t.blocks = make(map[uintptr]*pageBlock)
	}
	for at := r.Start; at < r.End; at += pageSize {
		b := t.block(at)
		if b == nil {
			b = &pageBlock{start: at &^ (blockBytes - 1)}
			t.blocks[b.start] = b
		}
		if p := b.at(at); p.provenance == nil {
			p.provenance = from
			b.adopted++
		}
	}
}

// remove drops the records of r, all of which exist.
func (t *pageTable) remove(r vma.Range) {
	for at := r.Start; at < r.End; at += pageSize {
		b := t.block(at)
		*b.at(at) = page{}
		if b.adopted--; b.adopted == 0 {
			delete(t.blocks, b.start)
			t.recent = nil
		}
	}
}

// A run is consecutive adopted pages of one memory policy.
type run struct {
	vma.Range
	provenance *provenance
}

// runs returns the adopted pages of r that match, ascending. A huge r costs no more than the table's size.
func (t *pageTable) runs(r vma.Range, match func(*page) bool) (runs []run) {
	var starts []uintptr
	if r.Size()/blockBytes > uintptr(len(t.blocks)) {
		starts = slices.Sorted(maps.Keys(t.blocks))
	} else {
		for at := r.Start &^ (blockBytes - 1); at < r.End; at += blockBytes {
			starts = append(starts, at)
		}
	}
	for _, start := range starts {
		b, part := t.block(start), r.Clip(vma.Range{Start: start, End: start + blockBytes})
		for at := part.Start; b != nil && at < part.End; at += pageSize {
			p := b.at(at)
			if p.provenance == nil || !match(p) {
				continue
			}
			if last := len(runs) - 1; last >= 0 && runs[last].End == at &&
				(runs[last].provenance == p.provenance || runs[last].provenance.policy == p.provenance.policy) {
				runs[last].End, runs[last].provenance = at+pageSize, p.provenance
			} else {
				runs = append(runs, run{vma.Range{Start: at, End: at + pageSize}, p.provenance})
			}
		}
	}
	return runs
}
