package main

import (
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// How a copy writes its lines.
type stores int

const (
	cached stores = iota
	nonTemporal
	prefetched
)

// contiguous copies the first 64 and the last 128 bytes at any alignment, and
// what lies between by whole lines of the destination.
func contiguous(name string, how stores) {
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
	if how == nonTemporal {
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
	if how == prefetched {
		prefetching(128, func() {
			asm.PREFETCHT0(at(src, prefetchDistance))
			asm.PREFETCHT0(at(src, prefetchDistance+64))
			move(4, aligned)
		})
	}
	repeat("lines", 128, func() { move(4, aligned) })
	asm.JZ(operand.LabelRef("done"))
	asm.LEAQ(at(dst, -128).Idx(length, 1), dst)
	asm.LEAQ(at(src, -128).Idx(length, 1), src)
	move(4, unaligned)
	asm.Label("done")
	if how == nonTemporal {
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

// masked copies by whole lines of the destination. A masked access neither touches
// nor faults on the bytes that it leaves out.
func masked() {
	pattern, skew, bits := reg.R8, reg.RCX, reg.RAX
	move := func(lines int, mask reg.Register) {
		for i := range lines {
			asm.VMOVDQU8_Z(at(src, 64*i), mask, vector(i, 64))
		}
		for i := range lines {
			asm.VMOVDQU8(vector(i, 64), mask, at(dst, 64*i))
		}
	}
	begin("masked")
	asm.MOVQ(reg.RCX, pattern)
	asm.MOVQ(dst, skew)
	asm.ANDQ(operand.U8(63), skew)
	asm.SUBQ(skew, dst)
	asm.SUBQ(skew, src)
	asm.ADDQ(skew, length)
	asm.SHLXQ(skew, pattern, bits)
	asm.KMOVQ(bits, reg.K1)
	move(1, reg.K1)
	advance(64)
	asm.SUBQ(operand.U8(64), length)
	asm.ROLQ(reg.CL, pattern)
	asm.KMOVQ(pattern, reg.K1)
	repeat("four", 256, func() { move(4, reg.K1) })
	repeat("one", 64, func() { move(1, reg.K1) })
	asm.JZ(operand.LabelRef("done"))
	asm.BZHIQ(length, pattern, bits)
	asm.KMOVQ(bits, reg.K1)
	move(1, reg.K1)
	asm.Label("done")
	asm.VZEROUPPER()
	asm.RET()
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
