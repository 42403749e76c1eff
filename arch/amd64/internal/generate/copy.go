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
	vectors := func(n int, store func(...operand.Op)) {
		for i := range n {
			asm.VMOVDQU(at(src, 32*i), vector(i, 32))
		}
		for i := range n {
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
	vectors(2, unaligned)
	asm.ADDQ(reg.RAX, dst)
	asm.ADDQ(reg.RAX, src)
	asm.SUBQ(reg.RAX, length)
	asm.Label("aligned")
	if how == prefetched {
		prefetching(128, func() {
			asm.PREFETCHT0(at(src, prefetchDistance))
			asm.PREFETCHT0(at(src, prefetchDistance+64))
			vectors(4, aligned)
		})
	}
	repeat("lines", 128, func() { vectors(4, aligned) })
	asm.JZ(operand.LabelRef("done"))
	asm.LEAQ(at(dst, -128).Idx(length, 1), dst)
	asm.LEAQ(at(src, -128).Idx(length, 1), src)
	vectors(4, unaligned)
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
