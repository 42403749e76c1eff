package comparison

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/shmrma/shmrma/internal/benchmark/report"
)

// results are all that a comparison with one library has found so far.
type results struct {
	scope
	contest
	facts       report.Facts
	places      []*place
	runners     []runner // the library alone is first
	warnings    []string
	notes       io.Writer // gets the warnings as they arise
	interrupted bool
}

func (r *results) addWarning(text string) {
	r.warnings = append(r.warnings, text)
	fmt.Fprintln(r.notes, "warning:", text)
}

// noteFailure ends the comparison only if its figures would mislead.
func (r *results) noteFailure(k key, err error) error {
	if errors.Is(err, errServed) || errors.Is(err, errLaunch) {
		return err
	}
	if k.cell == "" {
		r.addWarning(fmt.Sprintf("%s failed after its last cell on %s windows: %v", k.title(), k.flavor, err))
	}
	return nil
}

func (r runner) title() string {
	return map[subject]string{peer: r.library + " alone", goAPI: "the Go API", insideMPI: "the engine in " + r.library}[r.subject]
}

// verdict fails if shmrma has, or if the library has given nothing to compare it with.
func (r *results) verdict() error {
	var failed []string
	compared := false
	for _, k := range r.order {
		o := r.outcomes[k]
		if k.subject != peer && o.failure != nil && !slices.Contains(failed, k.title()) {
			failed = append(failed, k.title())
		}
		compared = compared || r.speedUp(k) > 0
	}
	switch {
	case failed != nil:
		return fmt.Errorf("%s failed on some cells", strings.Join(failed, " and "))
	case !compared:
		return fmt.Errorf("%s failed on every cell", r.runners[0].title())
	}
	return nil
}

// rowSettled tells whether every runner is done with k's flavor and cell.
func (r *results) rowSettled(k key) bool {
	return !slices.ContainsFunc(r.runners, func(who runner) bool {
		o := r.outcomes[key{who, k.flavor, k.cell}]
		return len(o.samples) < r.rounds && o.failure == nil
	})
}

func (r *results) alone(k key) outcome { return r.outcomes[key{r.runners[0], k.flavor, k.cell}] }

// speedUp is zero for the library itself, and where a time is missing.
func (r *results) speedUp(k key) float64 {
	if k.subject == peer || len(r.outcomes[k].samples) == 0 {
		return 0
	}
	return r.alone(k).median() / r.outcomes[k].median()
}

// withinNoise tells whether the rounds of a subject overlap with the library's. Both must have some.
func (r *results) withinNoise(k key) bool {
	ours, theirs := r.outcomes[k].samples, r.alone(k).samples
	return slices.Min(ours) <= slices.Max(theirs) && slices.Min(theirs) <= slices.Max(ours)
}

func (r *results) writeSVG(w io.Writer) error {
	var caveats []string
	if r.busy {
		caveats = append(caveats, "the node was busy")
	}
	if r.interrupted {
		caveats = append(caveats, "interrupted")
	}
	t := r.times(append(slices.Clone(r.facts), report.Fact{Key: "caveats", Value: strings.Join(caveats, "; ")}))
	if !slices.ContainsFunc(r.order, func(k key) bool { return r.speedUp(k) > 0 }) {
		return errors.New("there is nothing to plot")
	}
	return r.plot(w, t)
}
