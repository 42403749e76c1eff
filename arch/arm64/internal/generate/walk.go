package main

import (
	"fmt"
	"strings"
)

// A walk is a way from block to block. The kernels for rows and lists have the bytes of a block in
// x2, the count in x3, and the strides, or the offsets and lengths, in x4 and x5.
type walk struct {
	name     string
	locate   string // points to and from at a block
	to, from string
	next     string // steps past it
}

var (
	rows    = walk{"rows", "", "x0", "x1", "add x0, x0, x4; add x1, x1, x5"}
	scatter = walk{"scatter", "ldr x6, [x4], #8; add x6, x0, x6", "x6", "x1", "add x1, x1, x2"}
	gather  = walk{"gather", "ldr x7, [x4], #8; add x7, x1, x7", "x0", "x7", "add x0, x0, x2"}
	mirror  = walk{"mirror", "ldr x7, [x4], #8; add x6, x0, x7; add x7, x1, x7", "x6", "x7", ""}
)

// each runs work on x3 blocks, at least one, and returns. Work finds its block at {to} and {from},
// and has the labels 1 to 6 and the registers from x8 to itself.
func (w walk) each(work string) string {
	work = strings.NewReplacer("{to}", w.to, "{from}", w.from).Replace(work)
	return "7:;" + w.locate + ";" + work + ";" + w.next + "; subs x3, x3, #1; b.ne 7b; ret;"
}

// only is each if the condition holds between the length of the blocks and bytes, and else goes on.
func (w walk) only(condition string, bytes int, work string) string {
	return only(condition, bytes, w.each(work))
}

func only(condition string, bytes int, code string) string {
	opposite := map[string]string{"==": "ne", "<": "hs", ">=": "lo"}[condition]
	return fmt.Sprintf("cmp x2, #%d; b.%s 8f; %s; 8:;", bytes, opposite, code)
}

// kernel joins the loops for equal blocks of some sizes, and the work on any other block.
func (w walk) kernel(special, general string) string {
	if w == rows {
		return "cbz x3, 10f;" + special + w.each(general) + "10:; ret"
	}
	return "cbz x3, 10f; cbnz x5, 9f;" + special + "9:;" + w.each("cbz x5, 1f; ldr x2, [x5], #8; 1:;"+general) + "10:; ret"
}

// register names the first bytes of a vector register, a power of two up to 16.
func register(bytes, number int) string {
	return fmt.Sprint(map[int]string{1: "b", 2: "h", 4: "s", 8: "d", 16: "q"}[bytes], number)
}
