package main

import (
	"fmt"
	"strings"
)

// A reduction has two recipes for {a} = {a} OP {b}, which may overwrite {b}. SVE's works under p0.
// NEON's has the lanes {l}, and may overwrite v4, x11 and x12.
type reduction struct {
	name      string
	size      int
	sve, neon string

	// borrowers are the sizes of the wider kinds that combine lane by lane in the same way.
	borrowers []int
}

func binaryOp(name string, size int, mnemonic string) reduction {
	return reduction{name: name, size: size, sve: mnemonic + " {a}, p0/m, {a}, {b}", neon: mnemonic + " {a}.{l}, {a}.{l}, {b}.{l}"}
}

func reductions() (all []reduction) {
	for _, op := range [][2]string{{"and", "and"}, {"or", "orr"}, {"xor", "eor"}} {
		bitwise := binaryOp("bit "+op[0]+"/uint8", 1, op[1])
		bitwise.borrowers = []int{2, 4, 8}
		all = append(all, bitwise)
		for size := 1; size <= 8; size *= 2 {
			all = append(all, reduction{
				name: fmt.Sprint("logical ", op[0], "/uint", 8*size), size: size,
				sve: "umin {a}, {a}, #1; umin {b}, {b}, #1;" + bitwise.sve,
				neon: "cmtst {a}.{l}, {a}.{l}, {a}.{l}; cmtst {b}.{l}, {b}.{l}, {b}.{l};" +
					strings.ReplaceAll(bitwise.neon, "{l}", "16b") + "; neg {a}.{l}, {a}.{l}",
			})
		}
	}
	for size := 1; size <= 8; size *= 2 {
		ops := [][2]string{
			{"sum/uint", "add"}, {"product/uint", "mul"},
			{"min/int", "smin"}, {"max/int", "smax"}, {"min/uint", "umin"}, {"max/uint", "umax"},
		}
		if size >= 4 {
			ops = append(ops, [][2]string{{"sum/float", "fadd"}, {"product/float", "fmul"}, {"min/float", "fmin"}, {"max/float", "fmax"}}...)
		}
		for _, op := range ops {
			r := binaryOp(fmt.Sprint(op[0], 8*size), size, op[1])
			if recipe, lacking := composed64[op[1]]; lacking && size == 8 {
				r.neon = recipe
			}
			if op[1] == "fadd" {
				r.borrowers = []int{2 * size}
			}
			all = append(all, r)
		}
	}
	return all
}

// composed64 has the operations on 64-bit lanes for which NEON has no instruction.
var composed64 = map[string]string{
	"smin": "cmgt v4.2d, {a}.2d, {b}.2d; bit {a}.16b, {b}.16b, v4.16b",
	"smax": "cmgt v4.2d, {b}.2d, {a}.2d; bit {a}.16b, {b}.16b, v4.16b",
	"umin": "cmhi v4.2d, {a}.2d, {b}.2d; bit {a}.16b, {b}.16b, v4.16b",
	"umax": "cmhi v4.2d, {b}.2d, {a}.2d; bit {a}.16b, {b}.16b, v4.16b",
	"mul": `mov x11, {a}.d[0]; mov x12, {b}.d[0]; mul x11, x11, x12; mov {a}.d[0], x11
		mov x11, {a}.d[1]; mov x12, {b}.d[1]; mul x11, x11, x12; mov {a}.d[1], x11`,
}
