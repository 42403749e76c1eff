package main

import (
	"fmt"
	"strings"
)

// unrolled repeats text for four vectors, as {i}, with {j} four higher.
func unrolled(text string) (all string) {
	for i := range 4 {
		all += strings.NewReplacer("{i}", fmt.Sprint(i), "{j}", fmt.Sprint(i+4)).Replace(text) + ";"
	}
	return all
}

// sweep runs over x2 bytes at x0 and x1: four whole vectors a turn, then single
// ones under the predicate p1. Only the tail is predicated, because inactive
// lanes make false dependencies on A64FX.
func sweep(four, one string) string {
	return `
		ptrue p0.b
		rdvl x3, #4
		subs x2, x2, x3
		b.lo 2f
		1:;` + four + `
		add x0, x0, x3
		add x1, x1, x3
		subs x2, x2, x3
		b.hs 1b
		2:; adds x2, x2, x3
		b.eq 4f
		mov x4, #0
		whilelo p1.b, x4, x2
		3:;` + one + `
		incb x4
		whilelo p1.b, x4, x2
		b.first 3b
		4:; ret`
}

func copies() {
	const one = "ld1b {z0.b}, p1/z, [x1, x4]; st1b {z0.b}, p1, [x0, x4];"
	four := unrolled("ld1b {z{i}.b}, p0/z, [x1, #{i}, mul vl]") + unrolled("st1b {z{i}.b}, p0, [x0, #{i}, mul vl]")
	define("copy", sweep(four, one))

	// Both sides are prefetched 4 KiB ahead into L2, and 1 KiB ahead into L1. DC ZVA would
	// spare reading the destination, but shows a peer that polls it zeros that nobody wrote.
	define("stream", sweep(`
		prfm pldl2strm, [x1, #4096]
		prfm pstl2strm, [x0, #4096]
		prfm pldl1strm, [x1, #1024]
		prfm pstl1strm, [x0, #1024];`+four, one))

	// Blocks sit in 64-bit lanes, so that any stride fits.
	for _, block := range [][2]string{{"4", "w"}, {"8", "d"}} {
		define("strided/"+block[0], `
			index z1.d, #0, x3
			index z2.d, #0, x4
			cntd x5
			mov x6, #0
			b 2f
			1:; ld1{s} {z0.d}, p0/z, [x1, z2.d]
			st1{s} {z0.d}, p0, [x0, z1.d]
			madd x0, x3, x5, x0
			madd x1, x4, x5, x1
			add x6, x6, x5
			2:; whilelo p0.d, x6, x2
			b.first 1b
			ret`, "{s}", block[1])
	}
}

// reduction defines a kernel from a recipe for {a} = {a} OP {b} under p0.
func reduction(name, lane, recipe string) {
	recipe = strings.NewReplacer("{a}", "z{i}."+lane, "{b}", "z{j}."+lane).Replace(recipe)
	four := unrolled("ld1b {z{i}.b}, p0/z, [x0, #{i}, mul vl]; ld1b {z{j}.b}, p0/z, [x1, #{i}, mul vl]") +
		unrolled(recipe) + unrolled("st1b {z{i}.b}, p0, [x0, #{i}, mul vl]")
	one := "ld1b {z0.b}, p1/z, [x0, x4]; ld1b {z4.b}, p1/z, [x1, x4];" + recipe + "; st1b {z0.b}, p1, [x0, x4];"
	define(name, sweep(four, one), "{i}", "0", "{j}", "4")
}

func reductions() {
	binary := func(mnemonic string) string { return mnemonic + " {a}, p0/m, {a}, {b}" }
	for _, op := range [][2]string{{"and", "and"}, {"or", "orr"}, {"xor", "eor"}} {
		reduction("bit "+op[0]+"/uint8", "b", binary(op[1]))
		for i, lane := range []string{"b", "h", "s", "d"} {
			reduction(fmt.Sprint("logical ", op[0], "/uint", 8<<i), lane, "umin {a}, {a}, #1; umin {b}, {b}, #1;"+binary(op[1]))
		}
	}
	for i, lane := range []string{"b", "h", "s", "d"} {
		ops := [][2]string{
			{"sum/uint", "add"}, {"product/uint", "mul"},
			{"min/int", "smin"}, {"max/int", "smax"}, {"min/uint", "umin"}, {"max/uint", "umax"},
		}
		if i >= 2 {
			ops = append(ops, [][2]string{{"sum/float", "fadd"}, {"product/float", "fmul"}, {"min/float", "fmin"}, {"max/float", "fmax"}}...)
		}
		for _, op := range ops {
			reduction(fmt.Sprint(op[0], 8<<i), lane, binary(op[1]))
		}
	}
}
