package main

import (
	"slices"

	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// blocks emits the kernels for rows and lists. Single elements get a loop of their own, and
// all other blocks share one. AVX-512 adds only long rows of the operations that memory bounds.
func (r reduction) blocks() {
	if width == 64 {
		if r.direct != "" {
			name := "rows " + r.name
			begin(name)
			asm.CMPQ(length, operand.U8(64))
			jump("JCC", "long")
			jumpTo("AVX2", name)
			asm.Label("long")
			rows.enter()
			r.anyBlocks(rows)
		}
		return
	}
	for _, w := range []walk{rows, scatter} {
		begin(w.name + " " + r.name)
		w.enter()
		for _, bytes := range r.elementSizes() {
			asm.CMPQ(length, operand.U8(bytes))
			jump("JNE", sized("not", bytes))
			r.loadPattern()
			if one := func(to, from operand.Mem) { r.piece(bytes, to, from) }; r.isSum() {
				w.unrolled(sized("only", bytes), bytes, one)
			} else {
				w.each(sized("only", bytes), one)
			}
			asm.Label(sized("not", bytes))
		}
		r.anyBlocks(w)
	}
}

// elementSizes are the sizes of the kinds that use the kernel.
func (r reduction) elementSizes() []int { return append([]int{r.size}, r.borrowers...) }

// anyBlocks ends a kernel with a loop that takes each block in pieces of shrinking size.
func (r reduction) anyBlocks(w walk) {
	if w != rows {
		asm.Label("ragged")
	}
	r.loadPattern()
	loop("block")
	if w != rows {
		asm.TESTQ(lengths, lengths)
		jump("JEQ", "equal")
		nextLength()
		asm.Label("equal")
	}
	to, from := w.locate()
	sizes := append(r.elementSizes(), 16, 32, width)
	slices.Sort(sizes)
	end, previous := reg.RAX, 0 // of the next piece
	asm.XORL(reg.EAX, reg.EAX)
	for _, bytes := range slices.Backward(slices.Compact(sizes)) {
		again, skip := sized("piece", bytes), sized("after", bytes)
		asm.ADDQ(operand.I8(bytes-previous), end)
		asm.CMPQ(end, length)
		jump("JHI", skip)
		asm.Label(again)
		r.piece(bytes, to.Offset(-bytes).Idx(end, 1), from.Offset(-bytes).Idx(end, 1))
		asm.ADDQ(operand.U8(bytes), end)
		if previous != 2*bytes {
			asm.CMPQ(end, length)
			jump("JLS", again)
		}
		if previous == 0 {
			asm.TESTQ(operand.U32(width-1), length)
			jump("JEQ", "next")
		}
		asm.Label(skip)
		previous = bytes
	}
	asm.Label("next")
	w.next("block")
	asm.Label("done")
	leave()
}
