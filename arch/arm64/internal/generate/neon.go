package main

import (
	"fmt"
	"slices"
	"strings"
)

// ends points x8 and x9 past the block.
const ends = "add x8, {to}, x2; add x9, {from}, x2;"

// move copies a power of two of bytes up to 32, at an offset from two registers.
func move(bytes int, to, from string, offset int) string {
	load, store, value := "ldr", "str", register(bytes, 0)
	switch {
	case bytes == 32:
		load, store, value = "ldp", "stp", "q0, q1"
	case offset < 0:
		load, store = "ldur", "stur"
	}
	return fmt.Sprintf("%[1]s %[3]s, [%[5]s, #%[6]d]; %[2]s %[3]s, [%[4]s, #%[6]d];", load, store, value, to, from, offset)
}

// bothEnds copies a block of up to twice so many bytes, as two pieces that may overlap.
func bothEnds(bytes int) string {
	return move(bytes, "{to}", "{from}", 0) + move(bytes, "x8", "x9", -bytes)
}

// anyBlock copies a block of any length. Past 64 bytes, all but its ends are aligned at the destination.
func anyBlock() string {
	text := ends + "cmp x2, #64; b.hi 2f;"
	for bytes := 32; bytes >= 1; bytes /= 2 {
		text += fmt.Sprintf("cmp x2, #%d; b.lo 1f; %s b 6f; 1:;", bytes, bothEnds(bytes))
	}
	return text + "b 6f; 2:;" + move(16, "{to}", "{from}", 0) + `
		and x12, {to}, #15
		sub x10, {to}, x12
		sub x11, {from}, x12
		add x12, x2, x12
		subs x12, x12, #80
		b.ls 4f
		3:; ldp q0, q1, [x11, #16]
		ldp q2, q3, [x11, #48]
		stp q0, q1, [x10, #16]
		stp q2, q3, [x10, #48]
		add x10, x10, #64
		add x11, x11, #64
		subs x12, x12, #64
		b.hi 3b
		4:;` + move(32, "x8", "x9", -64) + move(32, "x8", "x9", -32) + "6:"
}

// shortBlocks are the loops for equal blocks of less than limit bytes, which are not empty.
func (w walk) shortBlocks(limit int) (text string) {
	text = "cbz x2, 10f;"
	for bytes := 1; bytes < limit; bytes *= 2 {
		text += w.only("==", bytes, move(bytes, "{to}", "{from}", 0))
		if bytes > 1 {
			text += w.only("<", 2*bytes, ends+bothEnds(bytes))
		}
	}
	return text
}

func neonCopies() {
	define("copy", anyBlock()+"; ret", "{to}", "x0", "{from}", "x1")
	for _, w := range []walk{rows, scatter, gather, mirror} {
		define(w.name, w.kernel(w.shortBlocks(64), anyBlock()))
	}
}

// piece combines a power of two of bytes up to 32, with NEON.
func (r reduction) piece(bytes int, to, from string) string {
	recipe := func(a, b int) string {
		lanes := map[int]string{1: "16b", 2: "8h", 4: "4s", 8: "2d"}[r.size]
		return strings.NewReplacer("{a}", fmt.Sprint("v", a), "{b}", fmt.Sprint("v", b), "{l}", lanes).Replace(r.neon) + ";"
	}
	if bytes == 32 {
		return fmt.Sprintf("ldp q0, q1, [%[1]s]; ldp q2, q3, [%[2]s]; %[3]s stp q0, q1, [%[1]s];", to, from, recipe(0, 2)+recipe(1, 3))
	}
	return fmt.Sprintf("ldr %[3]s, [%[1]s]; ldr %[4]s, [%[2]s]; %[5]s str %[3]s, [%[1]s];", to, from, register(bytes, 0), register(bytes, 2), recipe(0, 2))
}

// pieces combines a block of any length in pieces of shrinking size.
func (r reduction) pieces() string {
	step := func(bytes int) string {
		return r.piece(bytes, "x8", "x9") + fmt.Sprintf("add x8, x8, #%[1]d; add x9, x9, #%[1]d;", bytes)
	}
	text := "mov x8, {to}; mov x9, {from}; lsr x10, x2, #5; cbz x10, 2f; 1:;" + step(32) + "subs x10, x10, #1; b.ne 1b; tst x2, #31; b.eq 6f; 2:;"
	for bit := 4; bit >= 0 && 1<<bit >= r.size; bit-- {
		text += fmt.Sprintf("tbz x2, #%d, 1f; %s 1:;", bit, step(1<<bit))
	}
	return text + "6:"
}

// singles are the loops for blocks of one element.
func (r reduction) singles(w walk) (text string) {
	for _, bytes := range slices.Concat([]int{r.size}, r.borrowers) {
		text += w.only("==", bytes, r.piece(bytes, "{to}", "{from}"))
	}
	return text
}

func neonReductions() {
	for _, r := range reductions() {
		define(r.name, r.pieces()+"; ret", "{to}", "x0", "{from}", "x1")
		for _, w := range []walk{rows, scatter} {
			define(w.name+" "+r.name, w.kernel(r.singles(w), r.pieces()))
		}
	}
}
