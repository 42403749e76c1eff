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

func sveCopies() {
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

	for _, w := range []walk{rows, scatter, gather, mirror} {
		special := w.shortBlocks(32)
		if w == rows {
			special = only("==", 4, gathered("w")) + only("==", 8, gathered("d")) + special
		}
		define(w.name, w.kernel(special, predicated("ld1b {z0.b}, p1/z, [{from}, x8]; st1b {z0.b}, p1, [{to}, x8]")))
	}
}

// gathered copies rows whose blocks sit in 64-bit lanes, so that any stride fits.
func gathered(size string) string {
	return `
		index z1.d, #0, x4
		index z2.d, #0, x5
		cntd x7
		mov x6, #0
		whilelo p0.d, x6, x3
		1:; ld1` + size + ` {z0.d}, p0/z, [x1, z2.d]
		st1` + size + ` {z0.d}, p0, [x0, z1.d]
		madd x0, x4, x7, x0
		madd x1, x5, x7, x1
		add x6, x6, x7
		whilelo p0.d, x6, x3
		b.first 1b
		ret`
}

// predicated runs over one block, at the offset x8 and under p1. Up to a vector, its length decides no branch.
func predicated(work string) string {
	return "mov x8, #0; whilelo p1.b, x8, x2; 1:;" + work + "; incb x8; whilelo p1.b, x8, x2; b.first 1b"
}

func sveReductions() {
	for _, r := range reductions() {
		lane := register(r.size, 0)[:1]
		recipe := strings.NewReplacer("{a}", "z{i}."+lane, "{b}", "z{j}."+lane).Replace(r.sve)
		four := unrolled("ld1b {z{i}.b}, p0/z, [x0, #{i}, mul vl]; ld1b {z{j}.b}, p0/z, [x1, #{i}, mul vl]") +
			unrolled(recipe) + unrolled("st1b {z{i}.b}, p0, [x0, #{i}, mul vl]")
		one := func(to, from string) string {
			return "ld1b {z0.b}, p1/z, [" + to + "]; ld1b {z4.b}, p1/z, [" + from + "];" + recipe + "; st1b {z0.b}, p1, [" + to + "];"
		}
		define(r.name, sweep(four, one("x0, x4", "x1, x4")), "{i}", "0", "{j}", "4")
		for _, w := range []walk{rows, scatter} {
			define(w.name+" "+r.name, "ptrue p0.b;"+w.kernel(r.singles(w), predicated(one("{to}, x8", "{from}, x8"))), "{i}", "0", "{j}", "4")
		}
	}
}
