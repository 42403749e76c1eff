package main

import (
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// contiguous copies the first 64 and the last 128 bytes at any alignment, and
// what lies between by whole lines of the destination.
func contiguous(name string, stream bool) {
	move := func(vectors int, store func(...operand.Op)) {
		for i := range vectors {
			asm.VMOVDQU(at(src, 32*i), vector(i, 32))
		}
		for i := range vectors {
			store(vector(i, 32), at(dst, 32*i))
		}
	}
	unaligned := func(ops ...operand.Op) { asm.VMOVDQU(ops[0], ops[1]) }
	aligned := unaligned
	if stream {
		aligned = func(ops ...operand.Op) { asm.VMOVNTDQ(ops[0], ops[1]) }
	}

	begin(name)
	asm.CMPQ(length, operand.U32(128))
	asm.JB(operand.LabelRef("short"))
	asm.MOVQ(dst, reg.RAX)
	asm.NEGQ(reg.RAX)
	asm.ANDQ(operand.U8(63), reg.RAX)
	asm.JZ(operand.LabelRef("aligned"))
	move(2, unaligned)
	asm.ADDQ(reg.RAX, dst)
	asm.ADDQ(reg.RAX, src)
	asm.SUBQ(reg.RAX, length)
	asm.Label("aligned")
	repeat("lines", 128, func() { move(4, aligned) })
	asm.JZ(operand.LabelRef("done"))
	asm.LEAQ(at(dst, -128).Idx(length, 1), dst)
	asm.LEAQ(at(src, -128).Idx(length, 1), src)
	move(4, unaligned)
	asm.Label("done")
	if stream {
		asm.SFENCE()
	}
	asm.VZEROUPPER()
	asm.RET()

	asm.Label("short")
	asm.SUBQ(operand.U8(1), length)
	asm.JB(operand.LabelRef("done"))
	asm.MOVB(at(src, 0).Idx(length, 1), reg.AL)
	asm.MOVB(reg.AL, at(dst, 0).Idx(length, 1))
	asm.JMP(operand.LabelRef("short"))
}

// strided moves four blocks a turn. It does not prefetch: the loads are
// independent, so the core already has all the misses in flight that it can.
func strided(block string, move func(from, to operand.Op), value reg.Register) {
	dstStride, srcStride, dstTriple, srcTriple := reg.RCX, reg.R8, reg.R9, reg.R10
	one := func(from, to operand.Mem) {
		move(from, value)
		move(value, to)
	}
	from, to := at(src, 0), at(dst, 0)

	begin("strided/" + block)
	asm.LEAQ(at(dstStride, 0).Idx(dstStride, 2), dstTriple)
	asm.LEAQ(at(srcStride, 0).Idx(srcStride, 2), srcTriple)
	asm.SUBQ(operand.U8(4), length)
	asm.JB(operand.LabelRef("rest"))
	loop("four")
	one(from, to)
	one(from.Idx(srcStride, 1), to.Idx(dstStride, 1))
	one(from.Idx(srcStride, 2), to.Idx(dstStride, 2))
	one(from.Idx(srcTriple, 1), to.Idx(dstTriple, 1))
	asm.LEAQ(from.Idx(srcStride, 4), src)
	asm.LEAQ(to.Idx(dstStride, 4), dst)
	asm.SUBQ(operand.U8(4), length)
	asm.JAE(operand.LabelRef("four"))
	asm.Label("rest")
	asm.ADDQ(operand.U8(4), length)
	asm.JZ(operand.LabelRef("done"))
	asm.Label("one")
	one(from, to)
	asm.ADDQ(srcStride, src)
	asm.ADDQ(dstStride, dst)
	asm.DECQ(length)
	asm.JNZ(operand.LabelRef("one"))
	asm.Label("done")
	asm.RET()
}
