package main

import "fmt"

// exclusives are the fallback without LSE; other updates loop on them. The
// wider sizes come from sync/atomic, which has both forms.
func exclusives() {
	for i, size := range []string{"b", "h"} {
		define(fmt.Sprint("cas/", 1<<i), `
			1:; ldaxr{s} w3, [x0]
			cmp w3, w1, uxt{s}
			b.ne 2f
			stlxr{s} w4, w2, [x0]
			cbnz w4, 1b
			2:; mov w0, w3
			ret`, "{s}", size)
	}
}

func atomics() {
	for i, size := range []string{"b", "h", "", ""} {
		register := "wwwx"[i : i+1]
		if size != "" {
			define(fmt.Sprint("cas/", 1<<i), "casal{s} w1, w2, [x0]; mov w0, w1; ret", "{s}", size)
		}
		for _, op := range [][2]string{
			{"sum/uint", "ldadd"}, {"replace/uint", "swp"},
			{"min/int", "ldsmin"}, {"max/int", "ldsmax"}, {"min/uint", "ldumin"}, {"max/uint", "ldumax"},
			{"bit and/uint", "mvn x1, x1; ldclr"}, {"bit or/uint", "ldset"}, {"bit xor/uint", "ldeor"},
		} {
			define(fmt.Sprint("atomic ", op[0], 8<<i), op[1]+"al{s} {r}1, {r}0, [x0]; ret", "{s}", size, "{r}", register)
		}
	}
}
