package jobreport

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/dustin/go-humanize"
)

// mostReasons keeps each list of reasons short. The JSON form has them all.
const mostReasons = 3

// Text returns the lines for standard error.
func (j *Job) Text() string {
	var text strings.Builder
	for _, line := range slices.Concat(j.headLines(), j.windowLines(), j.routeLines(), j.adoptionLines(), j.adviceLines()) {
		text.WriteString("shmrma: " + strings.Map(printable, line) + "\n")
	}
	return text.String()
}

// printable keeps a path in a reason from starting a line of its own.
func printable(c rune) rune {
	if unicode.IsControl(c) {
		return '?'
	}
	return c
}

func (j *Job) headLines() []string {
	ranks := count(j.Ranks, "rank")
	if j.Spawned {
		ranks = count(j.Ranks, "spawned rank")
	}
	if j.Reporting < j.Ranks {
		ranks = fmt.Sprintf("%d of %s", j.Reporting, ranks)
	}
	lines := []string{fmt.Sprintf("report on %s: %s on %s, %s", j.Program, ranks, count(j.Nodes, "node"), duration(j.Elapsed))}
	for _, b := range j.Bypassed {
		lines = append(lines, fmt.Sprintf("%s left everything to the host MPI: %s", count(b.Ranks, "rank"), b.Reason))
	}
	return lines
}

func (j *Job) windowLines() []string {
	if len(j.Windows) == 0 {
		if len(j.Bypassed) > 0 {
			return nil
		}
		return []string{"no window was made, so the engine had nothing to do"}
	}
	var served, left int64
	var calls, reasons []string
	for _, w := range j.Windows {
		if w.Served {
			served += w.Count
			calls = append(calls, humanize.Comma(w.Count)+" "+strings.TrimPrefix(w.Call, "MPI_Win_"))
		} else {
			left += w.Count
			reasons = append(reasons, fmt.Sprintf("  %s left (%s): %s", humanize.Comma(w.Count), strings.TrimPrefix(w.Call, "MPI_Win_"), w.Explanation))
		}
	}
	line := "windows: " + humanize.Comma(served) + " served"
	if served > 0 {
		line += " (" + strings.Join(calls, ", ") + ")"
	}
	return append([]string{line + ", " + humanize.Comma(left) + " left to the host MPI"}, shorten(reasons)...)
}

func (j *Job) routeLines() []string {
	if len(j.Routes) == 0 {
		if slices.ContainsFunc(j.Windows, func(w Windows) bool { return w.Served }) {
			return []string{"no put, get or atomic operation was made on the served windows"}
		}
		return nil
	}
	direct, all := j.total(mapped), j.total(mapped, copied, hosted)
	const row = "  %-7s %15s %10s %15s %11s"
	lines := []string{
		fmt.Sprintf("%s of the operations and %s of the bytes went straight to shared memory",
			percent(float64(direct.Operations)/float64(all.Operations)),
			percent(float64(direct.Bytes)/float64(max(all.Bytes, 1)))),
		fmt.Sprintf(row, "route", "operations", "bytes", "time (sampled)", "of the run"),
	}
	for _, t := range j.Routes {
		lines = append(lines, fmt.Sprintf(row, t.Route, humanize.Comma(t.Operations), humanize.IBytes(uint64(t.Bytes)), duration(t.Time), percent(j.share(t.Time))))
	}
	return lines
}

func (j *Job) adoptionLines() (lines []string) {
	if a := j.Adoption; a.Ranges > 0 || a.Freezes > 0 {
		lines = append(lines, fmt.Sprintf("adopted %s in %s; frozen %s, for %s in all and at most %s", humanize.IBytes(uint64(a.Bytes)),
			count(a.Ranges, "range"), count(a.Freezes, "time"), duration(a.Frozen), duration(a.LongestFreeze)))
	}
	var refusals []string
	for _, r := range j.Refusals {
		refusals = append(refusals, fmt.Sprintf("%s refused %s: %s; remedy: %s",
			r.Of, count(r.Count, "time"), strings.TrimPrefix(r.Reason, r.Of+" refused: "), r.Remedy))
	}
	return append(lines, shorten(refusals)...)
}

func (j *Job) adviceLines() (lines []string) {
	for _, advice := range j.Advice {
		lines = append(lines, "advice: "+advice)
	}
	return lines
}

func shorten(reasons []string) []string {
	if len(reasons) <= mostReasons+1 {
		return reasons
	}
	return append(reasons[:mostReasons], fmt.Sprintf("  and %d rarer ones, which SHMRMA_REPORT_JSON lists", len(reasons)-mostReasons))
}

func count[N int | int64](n N, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return humanize.Comma(int64(n)) + " " + noun
}

// percent rounds neither to none nor to all.
func percent(share float64) string {
	switch {
	case share > 0 && share < 0.001:
		return "<0.1%"
	case share > 0.999 && share < 1:
		return ">99.9%"
	}
	return fmt.Sprintf("%.1f%%", 100*share)
}

// duration keeps three digits, in ASCII.
func duration(d time.Duration) string {
	unit := time.Duration(math.Pow10(len(fmt.Sprint(int64(d))) - 3))
	return strings.Replace(d.Round(cmp.Or(unit, 1)).String(), "µ", "u", 1)
}
