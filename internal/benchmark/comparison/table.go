package comparison

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/shmrma/shmrma/internal/benchmark/chart"
)

// A table has a row for each flavor and cell. Its widths are fixed, so that rows can appear one by one.
type table struct {
	*writer
	printed  int      // of the keys in order
	failures []string // the footnotes
}

// columns lists the library alone, then the engine inside it, then the Go API.
func (t *table) columns() []runner {
	ours := slices.Clone(t.runners[1:])
	slices.Reverse(ours)
	return append([]runner{t.runners[0]}, ours...)
}

func (t *table) printRow(flavor, cell string, fields func(runner) [4]string, remark string) {
	width := len(slices.MaxFunc(t.cells, func(a, b string) int { return len(a) - len(b) }))
	row := fmt.Sprintf("%-8s  %-*s", flavor, max(width, len("cell")), cell)
	for _, who := range t.columns() {
		f := fields(who)
		if row += fmt.Sprintf("  %10s %6s", f[0], f[1]); who.subject != peer {
			row += fmt.Sprintf(" %8s  %-7s", f[2], f[3])
		}
	}
	fmt.Fprintln(t.out, strings.TrimRight(row+"  "+remark, " "))
}

func (t *table) printHead() {
	fmt.Fprintf(t.out, "# shmrma against %s\n%s", t.runners[0].library, t.facts.Comment())
	t.printWarnings()
	fmt.Fprint(t.out, "# spread: between the rounds; speed-up: over the MPI alone, with ~ if their rounds overlap\n\n")
	t.printRow("flavor", "cell", func(who runner) [4]string {
		return [4]string{map[subject]string{peer: "MPI alone", insideMPI: "on engine", goAPI: "Go API"}[who.subject], "spread", "speed-up", "route"}
	}, "")
}

// printSettled keeps the order of the rows, for which the library's keys stand.
func (t *table) printSettled(key) {
	for ; t.printed < len(t.order) && t.rowSettled(t.order[t.printed]); t.printed++ {
		t.printCell(t.order[t.printed])
	}
}

func (t *table) printCell(k key) {
	if _, tried := t.outcomes[k]; k.subject != peer || !tried {
		return
	}
	remark := ""
	if !t.rowSettled(k) {
		round := 1
		for _, who := range t.runners {
			round = max(round, len(t.outcomes[key{who, k.flavor, k.cell}].samples))
		}
		remark = fmt.Sprintf("(stopped in round %d)", round)
	}
	t.printWarnings()
	known := len(t.failures)
	t.printRow(string(k.flavor), k.cell, func(who runner) [4]string { return t.fields(key{who, k.flavor, k.cell}) }, remark)
	for i := known; i < len(t.failures); i++ {
		fmt.Fprintf(t.out, "# [%d] %s\n", i+1, t.failures[i])
	}
}

// fields gives a time, its spread, the speed-up and the route.
func (t *table) fields(k key) [4]string {
	o, fields := t.outcomes[k], [4]string{"-", "-", "-", "-"}
	if len(o.samples) > 0 {
		fields[0], fields[3] = chart.Time(o.median()), cmp.Or(o.route, "-")
	}
	if len(o.samples) > 1 {
		fields[1] = fmt.Sprintf("%.0f%%", 100*(slices.Max(o.samples)-slices.Min(o.samples))/o.median())
	}
	if speedUp := t.speedUp(k); speedUp > 0 {
		if fields[2] = chart.Factor(speedUp); t.withinNoise(k) {
			fields[2] = "~" + fields[2]
		}
	}
	if o.failure != nil {
		note := fmt.Sprintf("%s, %s: %v", k.title(), k.flavor, o.failure)
		if !slices.Contains(t.failures, note) {
			t.failures = append(t.failures, note)
		}
		if fields[1] = fmt.Sprintf("[%d]", slices.Index(t.failures, note)+1); len(o.samples) == 0 {
			fields[0] = "failed"
		}
	}
	return fields
}

func (t *table) printRest() error {
	for _, k := range t.order[t.printed:] {
		t.printCell(k)
	}
	return t.printEnding()
}
