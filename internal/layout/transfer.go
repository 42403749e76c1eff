package layout

import (
	"unsafe"

	"github.com/shmrma/shmrma/arch"
)

// A direction says which side of a transfer is packed. A side that is not
// follows the cursor.
type direction uint8

const (
	packing   direction = iota // the destination
	unpacking                  // the source
	mirroring                  // neither
)

// sides returns a value for the destination and one for the source, given what
// it is for a side that follows the cursor and for one that is packed.
func (d direction) sides(following, packed int) (dst, src int) {
	dst, src = following, following
	if d == packing {
		dst = packed
	}
	if d == unpacking {
		src = packed
	}
	return dst, src
}

// transfer copies the cursor's next n bytes, or as many as are left.
func (c *Cursor) transfer(dst, src unsafe.Pointer, n int, d direction) {
	for done := 0; ; {
		if c.current.Count == 0 && c.kept > 0 {
			done = c.transferBlocks(dst, src, done, n, d)
		}
		r, ok := c.Next(n - done)
		if !ok {
			return
		}
		to, from := d.sides(r.Offset, done)
		if r.Count == 1 {
			arch.Copy(unsafe.Add(dst, to), unsafe.Add(src, from), r.Block)
		} else {
			dstStride, srcStride := d.sides(r.Stride, r.Block)
			arch.CopyStrided(unsafe.Add(dst, to), dstStride, unsafe.Add(src, from), srcStride, r.Block, r.Count)
		}
		done += r.size()
	}
}

// transferBlocks is the fast path for irregular lists and arrays of structs,
// where a call to Next would cost more than its few bytes. It goes on through
// the innermost loop while the parts are single blocks that fit, and returns
// how many of the n bytes are then done.
func (c *Cursor) transferBlocks(dst, src unsafe.Pointer, done, n int, d direction) int {
	f := &c.frames[c.depth%keptFrames]
	parts, start := f.body.parts, done
	for f.next < len(parts) || f.nextPass() {
		part := &parts[f.next]
		if !part.isBlock() || part.Block > n-done {
			break
		}
		f.next++
		to, from := d.sides(f.origin+part.Offset, done)
		done += part.Block
		switch p, q := unsafe.Add(dst, to), unsafe.Add(src, from); part.Block {
		case 8:
			*(*[8]byte)(p) = *(*[8]byte)(q)
		case 4:
			*(*[4]byte)(p) = *(*[4]byte)(q)
		default:
			arch.Copy(p, q, part.Block)
		}
	}
	c.loaded += done - start
	return done
}
