// Generate writes the amd64 kernels with avo. They follow the System V calling
// convention, so they name their registers and use only the caller-saved ones.
package main

import (
	"log"
	"regexp"
	"strings"

	"github.com/mmcloughlin/avo/attr"
	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/ir"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/printer"
	"github.com/mmcloughlin/avo/reg"

	"github.com/shmrma/shmrma/arch/internal/listing"
)

var (
	asm     = build.NewContext()
	kernels listing.Listing

	// width is the bytes in a vector of the set that is being written.
	width int

	dst, src, length = reg.RDI, reg.RSI, reg.RDX
)

func main() {
	kernels.Set("Base", "no extension", func() {
		width = 16
		compareAndSwap()
		begin("copy")
		asOneRow("Base")
		blocks()
	})
	kernels.Set("AVX2", "AVX2", func() {
		width = 32
		contiguous("copy", cached)
		contiguous("stream", nonTemporal)
		blocks()
		reductions()
	})
	kernels.Set("AVX512", "AVX-512 F, BW, DQ and VL, and BMI2", func() {
		width = 64
		blocks()
		reductions()
	})
	kernels.Set("Skylake", "AVX2 and PREFETCHW", func() {
		width = 32
		contiguous("stream", prefetched)
	})
	kernels.Set("Zen5", "AVX-512 F", func() {
		width = 64
		contiguous("copy", cachedOrByString)
	})

	file, err := asm.Result()
	check(err)
	text, err := printer.NewGoAsm(printer.Config{}).Print(file)
	check(err)
	_, functions, _ := strings.Cut(string(text), "\n") // without avo's header
	// Go's assembler may never finish if a jump lands on a PCALIGN.
	functions = regexp.MustCompile(`((?:\n+\w+:)+)(\n\tPCALIGN.*)`).ReplaceAllString(functions, "$2$1")
	check(kernels.Write("amd64", functions))
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func begin(name string) {
	asm.Function(kernels.Add(name))
	asm.Attributes(attr.NOSPLIT | attr.NOFRAME)
	asm.Instruction(&ir.Instruction{Opcode: "PCALIGN", Operands: []operand.Op{operand.U8(64)}})
}

// jumpTo leaves the rest to another kernel.
func jumpTo(set, name string) { jump("JMP", "·"+listing.Symbol(set, name)+"(SB)") }

// leave returns from a kernel.
func leave() {
	if width > 16 {
		asm.VZEROUPPER()
	}
	asm.RET()
}

// loop starts a hot loop on a fetch boundary.
func loop(label string) {
	asm.Instruction(&ir.Instruction{Opcode: "PCALIGN", Operands: []operand.Op{operand.U8(32)}})
	asm.Label(label)
}

func at(base reg.Register, offset int) operand.Mem { return operand.Mem{Base: base, Disp: offset} }

func advance(bytes int) {
	asm.ADDQ(operand.U32(bytes), dst)
	asm.ADDQ(operand.U32(bytes), src)
}

// repeat emits: while length >= bytes { body; advance; length -= bytes }.
func repeat(label string, bytes int, body func()) {
	asm.SUBQ(operand.U32(bytes), length)
	asm.JB(operand.LabelRef(label + "_done"))
	loop(label)
	body()
	advance(bytes)
	asm.SUBQ(operand.U32(bytes), length)
	asm.JAE(operand.LabelRef(label))
	asm.Label(label + "_done")
	asm.ADDQ(operand.U32(bytes), length)
}

// prefetchDistance is about as many lines as a core can have in flight.
const prefetchDistance = 1024

// prefetching is repeat with the destination's lines claimed ahead, which the hardware
// does not do across a page. It leaves the end to a plain loop, and so takes no line
// from outside the range.
func prefetching(label string, bytes int, body func()) {
	asm.SUBQ(operand.U32(prefetchDistance), length)
	asm.JB(operand.LabelRef(label + "_near"))
	repeat(label, bytes, func() {
		for line := 0; line < bytes; line += 64 {
			// PREFETCHW offset(DI), which Go's assembler lacks.
			emit("BYTE", operand.U8(0x0f))
			emit("WORD", operand.U16(0x8f0d))
			emit("LONG", operand.U32(prefetchDistance+line))
		}
		body()
	})
	asm.Label(label + "_near")
	asm.ADDQ(operand.U32(prefetchDistance), length)
}

func compareAndSwap() {
	for _, size := range []struct {
		name       string
		cas, widen func(a, b operand.Op)
		next, old  reg.Register
	}{{"1", asm.CMPXCHGB, asm.MOVBLZX, reg.DL, reg.AL}, {"2", asm.CMPXCHGW, asm.MOVWLZX, reg.DX, reg.AX}} {
		begin("cas/" + size.name)
		asm.MOVL(reg.ESI, reg.EAX)
		asm.Instruction(&ir.Instruction{Opcode: "LOCK"})
		size.cas(size.next, at(dst, 0))
		size.widen(size.old, reg.EAX)
		asm.RET()
	}
}
