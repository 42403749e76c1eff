// Package tally counts what this process does, once someone asks: adoptions, freezes and
// refusals for a job's report, and choices of route for a benchmark.
package tally

import (
	"regexp"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// Events is what one process has counted, or several.
type Events struct {
	Adoption Adoption  `json:"adoption"`
	Refusals []Refusal `json:"refusals"`
}

// Adoption counts adopted ranges, and the freezes that adopting, releasing and forking took.
type Adoption struct {
	Ranges        int64         `json:"ranges"`
	Bytes         int64         `json:"bytes"`
	Freezes       int64         `json:"freezes"`
	Frozen        time.Duration `json:"frozen_ns"`
	LongestFreeze time.Duration `json:"longest_freeze_ns"`
}

// A Refusal is one reason why a better means was not used.
type Refusal struct {
	Of     string `json:"of"` // such as "adoption" or "cma"
	Reason string `json:"reason"`
	Count  int64  `json:"count"`
	Remedy string `json:"remedy,omitempty"` // for the report to fill in
}

// Add counts other's events too.
func (e *Events) Add(other Events) {
	a, b := &e.Adoption, other.Adoption
	*a = Adoption{a.Ranges + b.Ranges, a.Bytes + b.Bytes, a.Freezes + b.Freezes, a.Frozen + b.Frozen, max(a.LongestFreeze, b.LongestFreeze)}
	for _, r := range other.Refusals {
		if i := slices.IndexFunc(e.Refusals, func(known Refusal) bool { return known.Of == r.Of && known.Reason == r.Reason }); i >= 0 {
			e.Refusals[i].Count += r.Count
		} else {
			e.Refusals = append(e.Refusals, r)
		}
	}
}

var (
	started atomic.Bool
	mu      sync.Mutex
	counted Events
)

// Start begins counting.
func Start() { started.Store(true) }

// Counted returns the events so far.
func Counted() (e Events) {
	mu.Lock()
	defer mu.Unlock()
	e.Add(counted)
	return e
}

func add(e Events) {
	if started.Load() {
		mu.Lock()
		defer mu.Unlock()
		counted.Add(e)
	}
}

// Adopted counts one adopted range.
func Adopted(bytes int) { add(Events{Adoption: Adoption{Ranges: 1, Bytes: int64(bytes)}}) }

// Frozen counts a freeze that ends now.
func Frozen(since time.Time) {
	took := time.Since(since)
	add(Events{Adoption: Adoption{Freezes: 1, Frozen: took, LongestFreeze: took}})
}

// particulars are the parts of a reason that differ between ranks or attempts.
var particulars = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`0x[0-9a-f]+(?:-0x[0-9a-f]+)?|(PID |pid |process |has |segment of )\d+\b`)
})

// Refused counts a refusal, unless reason is nil. Those that differ only in addresses and sizes count as one kind.
func Refused(of string, reason error) {
	if reason != nil && started.Load() {
		add(Events{Refusals: []Refusal{{Of: of, Reason: particulars().ReplaceAllString(reason.Error(), "${1}*"), Count: 1}}})
	}
}
