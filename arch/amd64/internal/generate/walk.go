package main

import (
	"fmt"

	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// The further arguments of the kernels for rows and for lists.
var (
	count                = reg.RCX
	dstStride, srcStride = reg.R8, reg.R9
	offsets, lengths     = reg.R8, reg.R9
)

// A walk is a way from block to block. Its loops use R10 and R11, and leave RAX to their bodies.
type walk struct {
	name                 string
	dstListed, srcListed bool
}

var (
	rows    = walk{name: "rows"}
	scatter = walk{name: "scatter", dstListed: true}
	gather  = walk{name: "gather", srcListed: true}
	mirror  = walk{name: "mirror", dstListed: true, srcListed: true}
)

// A body works on one block. Its operands have no index, unless the loop is unrolled.
type body func(to, from operand.Mem)

func jump(opcode, label string) { emit(opcode, operand.LabelRef(label)) }

// enter returns if there is no block, and goes to "ragged" if they have their own lengths.
func (w walk) enter() {
	asm.TESTQ(count, count)
	jump("JEQ", "done")
	if w != rows {
		asm.TESTQ(lengths, lengths)
		jump("JNE", "ragged")
	}
}

// each runs work on count blocks, at least one, and returns.
func (w walk) each(label string, work body) {
	loop(label)
	work(w.locate())
	w.next(label)
	leave()
}

func (w walk) locate() (to, from operand.Mem) {
	side := func(listed bool, base, sum reg.Register) operand.Mem {
		if !listed {
			return at(base, 0)
		}
		asm.MOVQ(at(offsets, 0), sum)
		asm.ADDQ(base, sum)
		return at(sum, 0)
	}
	return side(w.dstListed, dst, reg.R10), side(w.srcListed, src, reg.R11)
}

// next steps past a block, and goes to label if there is another.
func (w walk) next(label string) {
	switch w {
	case rows:
		asm.ADDQ(dstStride, dst)
		asm.ADDQ(srcStride, src)
	case scatter:
		asm.ADDQ(length, src)
	case gather:
		asm.ADDQ(length, dst)
	}
	if w != rows {
		asm.ADDQ(operand.U8(8), offsets)
	}
	asm.DECQ(count)
	jump("JNE", label)
}

// nextLength takes a ragged list's next length.
func nextLength() {
	asm.MOVQ(at(lengths, 0), length)
	asm.ADDQ(operand.U8(8), lengths)
}

// unrolled is each for blocks of just so many bytes, four a turn. It does not prefetch:
// the loads are independent, so the core already has all the misses in flight that it can.
func (w walk) unrolled(label string, bytes int, work body) {
	if w == rows {
		asm.LEAQ(at(dstStride, 0).Idx(dstStride, 2), reg.R10)
		asm.LEAQ(at(srcStride, 0).Idx(srcStride, 2), reg.R11)
	}
	asm.SUBQ(operand.U8(4), count)
	jump("JCS", label+"_rest")
	loop(label + "_four")
	for i := range 4 {
		if w != rows {
			asm.MOVQ(at(offsets, 8*i), reg.R10)
		}
		side := func(listed bool, base, stride, triple reg.Register) operand.Mem {
			switch first := at(base, 0); {
			case listed:
				return first.Idx(reg.R10, 1)
			case w != rows || i == 0:
				return at(base, i*bytes)
			case i == 3:
				return first.Idx(triple, 1)
			default:
				return first.Idx(stride, uint8(i))
			}
		}
		work(side(w.dstListed, dst, dstStride, reg.R10), side(w.srcListed, src, srcStride, reg.R11))
	}
	switch w {
	case rows:
		asm.LEAQ(at(dst, 0).Idx(dstStride, 4), dst)
		asm.LEAQ(at(src, 0).Idx(srcStride, 4), src)
	case scatter:
		asm.ADDQ(operand.U32(4*bytes), src)
	case gather:
		asm.ADDQ(operand.U32(4*bytes), dst)
	}
	if w != rows {
		asm.ADDQ(operand.U8(32), offsets)
	}
	asm.SUBQ(operand.U8(4), count)
	jump("JCC", label+"_four")
	asm.Label(label + "_rest")
	asm.ADDQ(operand.U8(4), count)
	jump("JEQ", "done")
	w.each(label, work)
}

// sized makes a label for the code that serves one size.
func sized(label string, bytes int) string { return fmt.Sprint(label, bytes) }
