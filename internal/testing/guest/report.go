package guest

import (
	"bufio"
	"fmt"
	"io"
	"strings"
)

// Counts are numbers of tests, subtests and examples.
type Counts struct{ Passed, Failed, Skipped int }

func (c Counts) String() string {
	return fmt.Sprintf("%d passed, %d failed, %d skipped", c.Passed, c.Failed, c.Skipped)
}

// A Result is the outcome of one package.
type Result struct {
	Package string
	Counts
	OK bool // the binary exited with status 0, and no test failed
}

// A Report has a result for each package that started.
type Report []Result

// Total adds up the packages.
func (r Report) Total() (total Counts) {
	for _, result := range r {
		total.Passed += result.Passed
		total.Failed += result.Failed
		total.Skipped += result.Skipped
	}
	return total
}

func (r Report) String() string {
	var text strings.Builder
	for _, result := range r {
		verdict := "FAIL"
		if result.OK {
			verdict = "ok"
		}
		fmt.Fprintf(&text, "%-5s %s: %v\n", verdict, result.Package, result.Counts)
	}
	fmt.Fprintf(&text, "total %v", r.Total())
	return text.String()
}

func (r Report) verdict() error {
	var failed []string
	for _, result := range r {
		if !result.OK {
			failed = append(failed, result.Package)
		}
	}
	if len(failed) > 0 {
		return fmt.Errorf("%w: %s", ErrFailed, strings.Join(failed, ", "))
	}
	if r.Total().Passed == 0 {
		return fmt.Errorf("%w: no test passed, and %d were skipped", ErrFailed, r.Total().Skipped)
	}
	return nil
}

// frame starts the lines of the testing package and of init.sh, and so tells
// them from whatever the tests and their child processes print.
const frame = "\x16"

// readConsole follows a guest until it has run every package, and copies its output to log.
func readConsole(console io.Reader, log io.Writer) (Report, error) {
	var report Report
	current := &Result{}
	lines := bufio.NewReader(console)
	for {
		line, err := lines.ReadString('\n')
		text, framed, _ := strings.Cut(strings.TrimRight(line, "\r\n"), frame)
		if line != "" && !strings.HasPrefix(framed, "=== NAME") {
			fmt.Fprintln(log, text+framed)
		}
		if _, cause, ok := strings.Cut(text, "Kernel panic - not syncing: "); ok {
			return report, fmt.Errorf("%w: kernel panic: %s", ErrStopped, cause)
		}
		if err != nil {
			return report, ErrStopped
		}
		words := append(strings.Fields(framed), "", "", "", "")
		switch words[0] + " " + words[1] {
		case "--- PASS:":
			current.Passed++
		case "--- FAIL:":
			current.Failed++
		case "--- SKIP:":
			current.Skipped++
		case "=== GUEST":
			switch words[2] {
			case "start":
				report = append(report, Result{Package: words[3]})
				current = &report[len(report)-1]
			case "exit":
				current.OK = words[3] == "0" && current.Failed == 0
			case "done":
				return report, report.verdict()
			}
		}
	}
}
