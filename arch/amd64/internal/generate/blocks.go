package main

import (
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

func vectorMove() string { return map[int]string{16: "MOVOU", 32: "VMOVDQU", 64: "VMOVDQU64"}[width] }

// move copies a power of two of bytes, at most a vector.
func move(bytes int, to, from operand.Mem) {
	var value reg.Register
	var opcode string
	switch bytes {
	case 1:
		asm.MOVBLZX(from, reg.EAX)
		asm.MOVB(reg.AL, to)
		return
	case 2:
		asm.MOVWLZX(from, reg.EAX)
		asm.MOVW(reg.AX, to)
		return
	case 4:
		opcode, value = "MOVL", reg.EAX
	case 8:
		opcode, value = "MOVQ", reg.RAX
	default:
		opcode, value = vectorMove(), vector(0, bytes)
	}
	emit(opcode, from, value)
	emit(opcode, value, to)
}

// last returns the bytes that end a block.
func last(block operand.Mem, bytes int) operand.Mem { return block.Offset(-bytes).Idx(length, 1) }

// bothEnds copies a block of up to twice so many bytes, as two pieces that may overlap.
func bothEnds(bytes int) body {
	return func(to, from operand.Mem) {
		move(bytes, to, from)
		move(bytes, last(to, bytes), last(from, bytes))
	}
}

// longBlock copies more than two vectors. All but the first and the last are aligned at the destination.
func longBlock(label string) body {
	return func(to, from operand.Mem) {
		end := reg.RAX // of the next vector
		move(width, to, from)
		asm.MOVQ(to.Base, end)
		asm.ANDQ(operand.U8(width-1), end)
		asm.NEGQ(end)
		asm.ADDQ(operand.U32(2*width), end)
		asm.Label(label)
		move(width, to.Offset(-width).Idx(end, 1), from.Offset(-width).Idx(end, 1))
		asm.ADDQ(operand.U8(width), end)
		asm.CMPQ(end, length)
		jump("JCS", label)
		move(width, last(to, width), last(from, width))
	}
}

// blocks emits the copies of rows and lists. Equal blocks get a loop for their size, chosen once.
// Gather and scatter instructions would be slower than these loads and stores.
func blocks() {
	for _, w := range []walk{rows, scatter, gather, mirror} {
		begin(w.name)
		w.enter()
		if w == rows && width == 64 {
			tryWholeLines()
		}
		asm.CMPQ(length, operand.U8(8))
		jump("JCS", "narrow")
		for bytes := 8; bytes <= width; bytes *= 2 {
			chooseSize(bytes)
		}
		jump("JEQ", sized("ends", width))
		w.each("long", longBlock("vectors"))
		asm.Label("narrow")
		asm.CMPQ(length, operand.U8(2))
		jump("JCS", "byte")
		chooseSize(2)
		chooseSize(4)
		asm.Label("byte")
		asm.TESTQ(length, length)
		jump("JEQ", "done")
		for bytes := 1; bytes <= width; bytes *= 2 {
			exactly := func(to, from operand.Mem) { move(bytes, to, from) }
			if bytes <= 16 {
				asm.Label(sized("exactly", bytes))
				w.unrolled(sized("only", bytes), bytes, exactly)
			} else {
				w.each(sized("exactly", bytes), exactly)
			}
			if bytes > 1 {
				w.each(sized("ends", bytes), bothEnds(bytes))
			}
		}
		if w != rows {
			w.ragged()
		}
		asm.Label("done")
		leave()
	}
}

// chooseSize branches off the lengths from bytes to below twice that. It expects the flags of a
// comparison of length with bytes, and leaves those for the next size.
func chooseSize(bytes int) {
	jump("JEQ", sized("exactly", bytes))
	asm.CMPQ(length, operand.U32(2*bytes))
	jump("JCS", sized("ends", bytes))
}

// ragged copies blocks that each have their length. With AVX-512 a short one takes no branch.
func (w walk) ragged() {
	loop("ragged")
	nextLength()
	to, from := w.locate()
	class := func(label string, work body) {
		asm.Label(label)
		work(to, from)
		w.next("ragged")
		leave()
	}
	above := func(bytes int, label string) {
		asm.CMPQ(length, operand.U32(bytes))
		jump("JHI", label)
	}
	shortest := 16
	if width == 64 {
		shortest = 32
		above(32, "above32")
		class("masked", func(to, from operand.Mem) {
			asm.MOVL(operand.I32(-1), reg.EAX)
			asm.BZHIL(reg.EDX, reg.EAX, reg.EAX)
			asm.KMOVD(reg.EAX, reg.K1)
			asm.VMOVDQU8_Z(from, reg.K1, vector(0, 32))
			asm.VMOVDQU8(vector(0, 32), reg.K1, to)
		})
	} else {
		above(16, "above16")
		for bytes := 8; bytes >= 1; bytes /= 2 {
			asm.CMPQ(length, operand.U8(bytes))
			jump("JCS", sized("below", bytes))
			class(sized("from", bytes), bothEnds(bytes))
			asm.Label(sized("below", bytes))
		}
		class("empty", func(_, _ operand.Mem) {})
	}
	for bytes := shortest; bytes <= width; bytes *= 2 {
		asm.Label(sized("above", bytes))
		above(2*bytes, sized("above", 2*bytes))
		class(sized("from", bytes), bothEnds(bytes))
	}
	class(sized("above", 2*width), longBlock("ragged_vectors"))
}

// tryWholeLines serves rows that look the same in every line, with several blocks to a line, by
// one masked move a line. A masked access neither touches nor faults on the bytes that it leaves out.
func tryWholeLines() {
	pattern, skew, bits := reg.R10, reg.RCX, reg.RAX
	asm.CMPQ(dstStride, srcStride)
	jump("JNE", "by_block")
	asm.LEAQ(at(dstStride, -1), bits)
	asm.CMPQ(bits, operand.U8(32))
	jump("JCC", "by_block")
	asm.TESTQ(dstStride, bits)
	jump("JNE", "by_block")
	asm.LEAQ(at(length, -1), bits)
	asm.CMPQ(bits, dstStride)
	jump("JCC", "by_block")
	asm.CMPQ(count, operand.U8(64)) // enough to repay the setting up, and to fill a line
	jump("JCS", "by_block")

	asm.MOVQ(operand.I32(-1), pattern)
	asm.BZHIQ(length, pattern, pattern)
	asm.DECQ(count)
	asm.IMULQ(dstStride, count)
	asm.ADDQ(count, length) // the span
	asm.Label("double")
	asm.SHLXQ(dstStride, pattern, bits)
	asm.ORQ(bits, pattern)
	asm.ADDQ(dstStride, dstStride)
	asm.CMPQ(dstStride, operand.U8(64))
	jump("JCS", "double")

	lines := func(n int) {
		for i := range n {
			asm.VMOVDQU8_Z(at(src, 64*i), reg.K1, vector(i, 64))
		}
		for i := range n {
			asm.VMOVDQU8(vector(i, 64), reg.K1, at(dst, 64*i))
		}
	}
	asm.MOVQ(dst, skew)
	asm.ANDQ(operand.U8(63), skew)
	asm.SUBQ(skew, dst)
	asm.SUBQ(skew, src)
	asm.ADDQ(skew, length)
	asm.SHLXQ(skew, pattern, bits)
	asm.KMOVQ(bits, reg.K1)
	lines(1)
	advance(64)
	asm.SUBQ(operand.U8(64), length)
	asm.ROLQ(reg.CL, pattern)
	asm.KMOVQ(pattern, reg.K1)
	repeat("four_lines", 256, func() { lines(4) })
	repeat("line", 64, func() { lines(1) })
	jump("JEQ", "done")
	asm.BZHIQ(length, pattern, bits)
	asm.KMOVQ(bits, reg.K1)
	lines(1)
	leave()
	asm.Label("by_block")
}
