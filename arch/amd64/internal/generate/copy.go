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
	cachedOrByString
)

// stringCutoff is the size at which source and destination no longer fit Zen 5's first cache.
// From there its REP MOVSB takes up to a third less time than a loop.
const stringCutoff = 28 << 10

// contiguous copies the first 64 and the last 128 bytes at any alignment, and
// what lies between by whole lines of the destination.
func contiguous(name string, how stores) {
	unaligned := vectorMove()
	aligned := unaligned
	if how == nonTemporal {
		aligned = "VMOVNTDQ"
	}
	vectors := func(bytes int, store string) {
		for i := range bytes / width {
			emit(unaligned, at(src, width*i), vector(i, width))
		}
		for i := range bytes / width {
			emit(store, vector(i, width), at(dst, width*i))
		}
	}

	begin(name)
	asm.CMPQ(length, operand.U32(128))
	asm.JB(operand.LabelRef("short"))
	if how == cachedOrByString {
		asm.CMPQ(length, operand.U32(stringCutoff))
		asm.JAE(operand.LabelRef("string"))
	}
	asm.MOVQ(dst, reg.RAX)
	asm.NEGQ(reg.RAX)
	asm.ANDQ(operand.U8(63), reg.RAX)
	asm.JZ(operand.LabelRef("aligned"))
	vectors(64, unaligned)
	asm.ADDQ(reg.RAX, dst)
	asm.ADDQ(reg.RAX, src)
	asm.SUBQ(reg.RAX, length)
	asm.Label("aligned")
	if how == prefetched {
		prefetching("far", 128, func() {
			asm.PREFETCHT0(at(src, prefetchDistance))
			asm.PREFETCHT0(at(src, prefetchDistance+64))
			vectors(128, aligned)
		})
	}
	repeat("lines", 128, func() { vectors(128, aligned) })
	asm.JZ(operand.LabelRef("done"))
	asm.LEAQ(at(dst, -128).Idx(length, 1), dst)
	asm.LEAQ(at(src, -128).Idx(length, 1), src)
	vectors(128, unaligned)
	asm.Label("done")
	if how == nonTemporal {
		asm.SFENCE()
	}
	asm.VZEROUPPER()
	asm.RET()

	if how == cachedOrByString {
		asm.Label("string")
		asm.MOVQ(length, reg.RCX)
		emit("REP")
		emit("MOVSB")
		asm.RET()
	}
	asm.Label("short")
	asOneRow("AVX2")
}

// asOneRow leaves a dense copy to a set's kernel for rows.
func asOneRow(set string) {
	asm.MOVL(operand.U32(1), reg.ECX)
	jumpTo(set, "rows")
}
