package report

import (
	"bytes"
	"cmp"
	"encoding/json"
	"regexp"
	"strings"

	"github.com/shmrma/shmrma/internal/benchmark/measure"
)

// readJSON reads what a page shows of the format JSON.
func readJSON(text string) (*Report, error) {
	var document struct {
		Machine struct{ Ranks string }
		Ranks   []measure.Place
		Results []struct {
			Flavor                 measure.Flavor
			Cell, Operation, Route string
			Reason                 string `json:"route_reason"`
			Ranks, From, To        int
			Nanoseconds            float64
			Min                    float64 `json:"min_nanoseconds"`
			Max                    float64 `json:"max_nanoseconds"`
			Rate                   float64 `json:"operations_per_second"`
		}
	}
	if err := json.Unmarshal([]byte(text), &document); err != nil {
		return nil, err
	}
	r := &Report{Machine: Facts{{"ranks", document.Machine.Ranks}}, Places: document.Ranks}
	for _, d := range document.Results {
		result := measure.Result{Flavor: d.Flavor, Name: cmp.Or(d.Cell, d.Operation), Ranks: d.Ranks, From: d.From, To: d.To, Rate: d.Rate}
		result.Route, result.Nanoseconds, result.Min, result.Max = d.Route, d.Nanoseconds, d.Min, d.Max
		result.Reason = d.Reason
		r.Results = append(r.Results, result)
	}
	return r, nil
}

// compactJSON gives each rank and each result of a valid document one line.
func compactJSON(text string) string {
	var compact bytes.Buffer
	_ = json.Compact(&compact, []byte(text))
	return objectInList.ReplaceAllString(compact.String(), "$1\n$2")
}

// Within a string, the quote would have a backslash before it.
var objectInList = regexp.MustCompile(`([\[,])(\{"\w+":)`)

// checks are one heading of doctor's, and the lines below it.
type checks struct {
	Heading string
	Lines   []check
}

type check struct{ Name, Verdict, Text string }

// Doctor aligns its columns with two spaces or more.
var checkLine = regexp.MustCompile(`^  (?:(\S.*?)?  +)?(?:(works|no)  +)?(.*)`)

func readChecks(text string) (all []checks) {
	for line := range strings.SplitSeq(text, "\n") {
		if match := checkLine.FindStringSubmatch(line); match != nil && all != nil {
			last := &all[len(all)-1]
			last.Lines = append(last.Lines, check{match[1], match[2], match[3]})
		} else if line != "" {
			all = append(all, checks{Heading: line})
		}
	}
	return all
}
