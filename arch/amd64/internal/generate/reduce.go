package main

import (
	"fmt"
	"strings"

	"github.com/mmcloughlin/avo/ir"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

func vector(index, bytes int) reg.Register {
	spec := reg.S128
	switch bytes {
	case 32:
		spec = reg.S256
	case 64:
		spec = reg.S512
	}
	return reg.Vector.Lookup(reg.Index(index), spec)
}

func emit(opcode string, operands ...operand.Op) {
	asm.Instruction(&ir.Instruction{Opcode: opcode, Operands: operands})
}

// A step's recipe sets a = a OP b. It may overwrite b, t and u. The constant c
// holds the reduction's pattern in every 64 bits.
type step struct{ a, b, t, u, c operand.Op }

type reduction struct {
	name    string
	size    int
	pattern uint64
	direct  string // the one instruction that does it all, if there is one
	recipe  func(step)

	// borrowers are the sizes of the wider kinds that combine lane by lane in the same way.
	borrowers []int
}

// reductions emits every kernel for the present width. The widths share
// all but the 64-bit integer operations, which AVX2 has to compose.
func reductions() {
	evex := width == 64
	and, or, xor := "VPAND", "VPOR", "VPXOR"
	if evex {
		and, or, xor = "VPANDQ", "VPORQ", "VPXORQ"
	}
	all := []reduction{
		{name: "bit and/uint8", size: 1, direct: and, borrowers: []int{2, 4, 8}},
		{name: "bit or/uint8", size: 1, direct: or, borrowers: []int{2, 4, 8}},
		{name: "bit xor/uint8", size: 1, direct: xor, borrowers: []int{2, 4, 8}},
		{name: "product/uint8", size: 1, pattern: 0x00ff00ff00ff00ff, recipe: func(s step) {
			emit("VPMULLW", s.b, s.a, s.t) // the even bytes
			emit("VPSRLW", operand.U8(8), s.a, s.a)
			emit("VPSRLW", operand.U8(8), s.b, s.b)
			emit("VPMULLW", s.b, s.a, s.a) // the odd bytes
			emit("VPSLLW", operand.U8(8), s.a, s.a)
			emit(and, s.c, s.t, s.t)
			emit(or, s.t, s.a, s.a)
		}},
		{name: "product/uint16", size: 2, direct: "VPMULLW"},
		{name: "product/uint32", size: 4, direct: "VPMULLD"},
	}
	if evex {
		all = append(all, reduction{name: "product/uint64", size: 8, direct: "VPMULLQ"})
	} else {
		all = append(all, composed64()...)
	}

	for i, lane := range []string{"B", "W", "D", "Q"} {
		size := 1 << i
		native := size < 8 || evex
		signed := fmt.Sprint("int", 8*size)
		unsigned := "u" + signed
		all = append(all, reduction{name: "sum/" + unsigned, size: size, direct: "VPADD" + lane})
		if native {
			all = append(all,
				reduction{name: "min/" + signed, size: size, direct: "VPMINS" + lane},
				reduction{name: "max/" + signed, size: size, direct: "VPMAXS" + lane},
				reduction{name: "min/" + unsigned, size: size, direct: "VPMINU" + lane},
				reduction{name: "max/" + unsigned, size: size, direct: "VPMAXU" + lane})
		}
		truth := func(s step, v operand.Op) { // v = 1 if v != 0
			if native {
				emit("VPMINU"+lane, s.c, v, v)
				return
			}
			emit(xor, s.t, s.t, s.t)
			emit("VPCMPEQQ", s.t, v, v)
			emit("VPANDN", s.c, v, v)
		}
		ones := ^uint64(0) / (^uint64(0) >> (64 - 8*size))
		for _, op := range [][2]string{{"and", and}, {"or", or}, {"xor", xor}} {
			all = append(all, reduction{name: "logical " + op[0] + "/" + unsigned, size: size, pattern: ones, recipe: func(s step) {
				truth(s, s.a)
				truth(s, s.b)
				emit(op[1], s.b, s.a, s.a)
			}})
		}
	}

	for i, lane := range []string{"PS", "PD"} {
		size := 4 << i
		float := fmt.Sprint("float", 8*size)
		// VMIN returns one fixed operand for a NaN or two zeros. The OR of both
		// orders keeps the NaN, and prefers -0.
		minimum := func(s step) {
			emit("VMIN"+lane, s.b, s.a, s.t)
			emit("VMIN"+lane, s.a, s.b, s.a)
			emit(or, s.t, s.a, s.a)
		}
		all = append(all,
			reduction{name: "sum/" + float, size: size, direct: "VADD" + lane, borrowers: []int{2 * size}},
			reduction{name: "product/" + float, size: size, direct: "VMUL" + lane},
			reduction{name: "min/" + float, size: size, recipe: minimum},
			reduction{name: "max/" + float, size: size, pattern: 1<<63 | 1<<(8*size-1), recipe: func(s step) {
				emit(xor, s.c, s.a, s.a) // -min(-a, -b)
				emit(xor, s.c, s.b, s.b)
				minimum(s)
				emit(xor, s.c, s.a, s.a)
			}})
	}
	for _, r := range all {
		r.dense()
		r.blocks()
	}
}

func composed64() []reduction {
	// Flipping the sign bits makes the signed comparison an unsigned one.
	extreme := func(name string, flip uint64, greatest bool) reduction {
		return reduction{name: name, size: 8, pattern: flip, recipe: func(s step) {
			a, b := s.a, s.b
			if flip != 0 {
				emit("VPXOR", s.c, a, s.t)
				emit("VPXOR", s.c, b, s.u)
				a, b = s.t, s.u
			}
			if greatest {
				a, b = b, a
			}
			emit("VPCMPGTQ", b, a, s.t)
			emit("VBLENDVPD", s.t, s.b, s.a, s.a)
		}}
	}
	return []reduction{
		extreme("min/int64", 0, false), extreme("max/int64", 0, true),
		extreme("min/uint64", 1<<63, false), extreme("max/uint64", 1<<63, true),
		{name: "product/uint64", size: 8, recipe: func(s step) {
			emit("VPSRLQ", operand.U8(32), s.a, s.t)
			emit("VPSRLQ", operand.U8(32), s.b, s.u)
			emit("VPMULUDQ", s.b, s.t, s.t)
			emit("VPMULUDQ", s.a, s.u, s.u)
			emit("VPADDQ", s.u, s.t, s.t)
			emit("VPSLLQ", operand.U8(32), s.t, s.t)
			emit("VPMULUDQ", s.b, s.a, s.a)
			emit("VPADDQ", s.t, s.a, s.a)
		}},
	}
}

func (r reduction) loadPattern() {
	if r.pattern != 0 {
		asm.MOVQ(operand.U64(r.pattern), reg.RAX)
		asm.VMOVQ(reg.RAX, vector(4, 16))
		asm.VPBROADCASTQ(vector(4, 16), vector(4, width))
	}
}

// dense emits the kernel: pieces of growing size until dst is aligned,
// four vectors a turn, then pieces of shrinking size. No byte outside the
// ranges is read or written.
func (r reduction) dense() {
	begin(r.name)
	r.loadPattern()
	optional := func(label string, bits reg.Register, bytes int) {
		label = fmt.Sprint(label, bytes)
		asm.TESTQ(operand.U32(bytes), bits)
		asm.JZ(operand.LabelRef(label))
		for offset := 0; offset < bytes; offset += width {
			r.piece(min(bytes, width), at(dst, offset), at(src, offset))
		}
		advance(bytes)
		asm.Label(label)
	}

	asm.CMPQ(length, operand.U32(4*width))
	asm.JB(operand.LabelRef("tail"))
	asm.MOVQ(dst, reg.RAX)
	asm.NEGQ(reg.RAX)
	asm.ANDQ(operand.U8(width-r.size), reg.RAX)
	asm.JZ(operand.LabelRef("aligned"))
	asm.SUBQ(reg.RAX, length)
	for bytes := r.size; bytes < width; bytes *= 2 {
		optional("head", reg.RAX, bytes)
	}
	asm.Label("aligned")
	switch {
	case r.isSum() && width == 32:
		r.halfAligned()
	case r.isSum():
		r.wordAligned()
	}
	r.turns("vectors", func() {
		for i := range 4 {
			r.piece(width, at(dst, i*width), at(src, i*width))
		}
	})
	asm.JZ(operand.LabelRef("done"))
	asm.Label("tail")
	for bytes := 2 * width; bytes >= r.size; bytes /= 2 {
		optional("tail", length, bytes)
	}
	asm.Label("done")
	asm.VZEROUPPER()
	asm.RET()
}

// isSum picks the operation that programs use most, which is worth more code.
func (r reduction) isSum() bool { return strings.HasPrefix(r.name, "sum/") }

// turns repeats the work on four vectors.
func (r reduction) turns(label string, four func()) {
	if width == 64 && r.direct != "" {
		// Another core has usually written the destination last. Short vectors gain too little.
		asm.CMPQ(length, operand.U32(16<<10))
		asm.JB(operand.LabelRef(label + "_short"))
		prefetching(label+"_far", 4*width, four)
		asm.Label(label + "_short")
	}
	repeat(label, 4*width, four)
}

// wordAligned is AVX-512's halfAligned, for a source that is any number of 8-byte words off.
func (r reduction) wordAligned() {
	skew, choice := reg.RCX, vector(3, 64)
	asm.MOVQ(src, skew)
	asm.ANDQ(operand.U8(63), skew)
	jump("JEQ", "whole")
	asm.TESTQ(operand.U32(7), skew)
	jump("JNE", "whole")
	asm.CMPQ(length, operand.U32(2048))
	jump("JCS", "whole")
	asm.MOVQ(operand.U64(0x0101010101010101), reg.RAX)
	asm.IMULQ(skew, reg.RAX)
	asm.SHRQ(operand.U8(3), reg.RAX)
	asm.MOVQ(operand.U64(0x0706050403020100), reg.R8)
	asm.ADDQ(reg.R8, reg.RAX)
	asm.VMOVQ(reg.RAX, vector(3, 16))
	emit("VPMOVZXBQ", vector(3, 16), choice)

	// The loads start within this first vector, and run up to one ahead.
	r.piece(64, at(dst, 0), at(src, 0))
	advance(64)
	asm.SUBQ(operand.U32(128), length)
	asm.SUBQ(skew, src)
	emit("VMOVDQA64", at(src, 0), vector(1, 64))
	r.turns("words", func() {
		for i := range 4 {
			previous, next := vector(1+i%2, 64), vector(2-i%2, 64)
			emit("VMOVDQA64", at(src, 64+64*i), next)
			emit("VPERMT2Q", next, choice, previous)
			emit(r.direct, at(dst, 64*i), previous, previous)
			emit("VMOVDQU64", previous, at(dst, 64*i))
		}
	})
	asm.ADDQ(skew, src)
	asm.ADDQ(operand.U8(64), length)
	asm.Label("whole")
}

// halfAligned serves a source 16 bytes off alignment, as malloc often leaves it.
// Every other load would span two lines, so it joins the halves of aligned ones.
func (r reduction) halfAligned() {
	asm.LEAQ(at(src, 16), reg.RAX)
	asm.TESTQ(operand.U32(31), reg.RAX)
	asm.JNZ(operand.LabelRef("whole"))
	asm.VBROADCASTI128(at(src, 0), vector(1, 32))
	asm.SUBQ(operand.U8(16), length) // the loads run that far ahead
	repeat("halves", 128, func() {
		for i := range 4 {
			sum, previous, next := vector(0, 32), vector(1+i%2, 32), vector(2-i%2, 32)
			asm.VMOVDQA(at(src, 16+32*i), next)
			asm.VPERM2I128(operand.U8(0x21), next, previous, sum)
			emit(r.direct, at(dst, 32*i), sum, sum)
			asm.VMOVDQU(sum, at(dst, 32*i))
		}
	})
	asm.ADDQ(operand.U8(16), length)
	asm.Label("whole")
}

func (r reduction) piece(bytes int, to, from operand.Mem) {
	s := step{vector(0, bytes), vector(1, bytes), vector(2, bytes), vector(3, bytes), vector(4, bytes)}
	load := map[int]string{1: "VPBROADCASTB", 2: "VPBROADCASTW", 4: "VMOVD", 8: "VMOVQ", 16: "VMOVDQU", 32: "VMOVDQU", 64: "VMOVDQU64"}[bytes]
	emit(load, from, s.b)
	if r.direct != "" && bytes >= 16 {
		emit(r.direct, to, s.b, s.a) // every one of them commutes
	} else {
		emit(load, to, s.a)
		if r.direct != "" {
			emit(r.direct, s.b, s.a, s.a)
		} else {
			r.recipe(s)
		}
	}
	if bytes <= 2 {
		emit(map[int]string{1: "VPEXTRB", 2: "VPEXTRW"}[bytes], operand.U8(0), s.a, to)
	} else {
		emit(load, s.a, to)
	}
}
