package kernel

import "unsafe"

// A List is blocks at any offsets. Short blocks of mixed lengths go fastest as a longer list of
// equal ones, which takes no branch.
type List struct {
	Offsets []int
	Lengths []int // of each block in bytes, or nil if all have Block
	Block   int   // the greatest length
}

// Packed names the side of a transfer on which a list's blocks follow each other without gaps.
type Packed uint8

// The sides.
const (
	Neither Packed = iota
	Source
	Destination
)

var listKernels = [...]Func{Neither: Find("mirror"), Source: Find("scatter"), Destination: Find("gather")}

// Scatter copies packed blocks at src to the listed ones at dst. Here and below, no source may overlap a destination.
func Scatter(dst, src unsafe.Pointer, l *List) { l.copy(dst, src, Source) }

// Gather packs the listed blocks at src into dst.
func Gather(dst, src unsafe.Pointer, l *List) { l.copy(dst, src, Destination) }

// Mirror copies the listed blocks at src to the same offsets from dst.
func Mirror(dst, src unsafe.Pointer, l *List) { l.copy(dst, src, Neither) }

func (l *List) copy(dst, src unsafe.Pointer, packed Packed) {
	if k := listKernels[packed]; k.Takes(l.Block) {
		k.RunList(dst, src, l, packed)
		return
	}
	l.Each(packed, func(to, from, bytes int) {
		copy(unsafe.Slice((*byte)(unsafe.Add(dst, to)), bytes), unsafe.Slice((*byte)(unsafe.Add(src, from)), bytes))
	})
}

// Each calls move with the offsets and the length of every block that is not empty.
func (l *List) Each(packed Packed, move func(to, from, bytes int)) {
	done := 0
	for i, offset := range l.Offsets {
		to, from, bytes := offset, offset, l.Block
		if l.Lengths != nil {
			bytes = l.Lengths[i]
		}
		switch packed {
		case Source:
			from = done
		case Destination:
			to = done
		}
		if bytes > 0 {
			move(to, from, bytes)
		}
		done += bytes
	}
}

// RunList calls a kernel for lists that Takes l's blocks, and whose packed side is the one given.
func (k Func) RunList(dst, src unsafe.Pointer, l *List, packed Packed) {
	if count := len(l.Offsets); count*weight(l.Block) <= Chunk {
		callList(k, dst, src, l.Block, count, unsafe.SliceData(l.Offsets), unsafe.SliceData(l.Lengths))
		return
	}
	most, done := Chunk/weight(l.Block), 0
	for first := 0; first < len(l.Offsets); first += most {
		part, bytes := l.part(first, min(first+most, len(l.Offsets)))
		switch {
		case bytes == 0:
		case packed == Source:
			k.RunList(dst, unsafe.Add(src, done), &part, packed)
		case packed == Destination:
			k.RunList(unsafe.Add(dst, done), src, &part, packed)
		default:
			k.RunList(dst, src, &part, packed)
		}
		done += bytes
	}
}

// part returns some of the blocks, and their bytes in all.
func (l *List) part(first, end int) (part List, bytes int) {
	part = List{Offsets: l.Offsets[first:end], Block: l.Block}
	if l.Lengths == nil {
		return part, (end - first) * l.Block
	}
	part.Lengths = l.Lengths[first:end]
	for _, length := range part.Lengths {
		bytes += length
	}
	return part, bytes
}
