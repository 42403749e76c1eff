package osc_test

import (
	"encoding/json"
	"flag"
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/shmrma/shmrma/comm"
	"github.com/shmrma/shmrma/osc"
)

// Rank 0 draws the programs, and shrinks one that fails. Every rank runs its own
// calls on the window, and the calls of all on a model.
func TestRandomProgramsMatchTheModel(t *testing.T) {
	onEveryRoute(t, 4, func(t *testing.T, world *comm.Comm, s setup) {
		teams := map[int]*comm.Comm{}
		for n := 1; n <= 4; n++ {
			place := []int{0, 2, 1, 3}[world.Rank()] // so that two ranks already span two hosts
			teams[n] = must(world.Split(min(place/n, 1), place))
			if place >= n {
				teams[n] = nil
			}
		}
		// round returns what went wrong on any rank, and reports false for no program.
		round := func(p *program) (faults string, more bool) {
			check(json.Unmarshal([]byte(gatherText(world, must(json.Marshal(p)))[0]), &p))
			if p == nil {
				return "", false
			}
			if team := teams[p.Ranks]; team != nil && p.Wide {
				faults = runProgram[int64](newJob(team, s, p.Flavor), p)
			} else if team != nil {
				faults = runProgram[int16](newJob(team, s, p.Flavor), p)
			}
			return strings.Join(gatherText(world, []byte(faults)), ""), true
		}
		if world.Rank() != 0 {
			for more := true; more; {
				_, more = round(nil)
			}
			return
		}
		defer round(nil)
		check(flag.Set("rapid.seed", fmt.Sprint(1+slices.IndexFunc(setups, func(other setup) bool { return other.name == s.name }))))
		check(flag.Set("rapid.checks", fmt.Sprint(scaled(120, 40)))) // of which -short keeps a fifth
		check(flag.Set("rapid.nofailfile", "true"))
		rapid.Check(t, func(t *rapid.T) {
			p := programs(s.flavors()).Draw(t, "program")
			if faults, _ := round(&p); faults != "" {
				t.Fatal(faults)
			}
		})
	})
}

func gatherText(world *comm.Comm, own []byte) []string {
	lengths := gather(world, len(own))
	longest := slices.Max(lengths)
	all := gather(world, slices.Concat(own, make([]byte, longest-len(own)))...)
	return tabulate(world.Size(), func(rank int) string { return string(all[rank*longest:][:lengths[rank]]) })
}

// A run is one rank's state in a program.
type run[T integer] struct {
	*array[T]
	model  [][]T    // by rank
	claims []*claim // the accesses of this epoch
	checks []func() // of results, for the end of this epoch
	faults string
}

type claim struct {
	call
	elements []int
	flushed  bool
}

func runProgram[T integer](j job, p *program) (faults string) {
	r := run[T]{array: open[T](j, programLength)}
	r.model = tabulate(j.Size(), func(rank int) []T { return tabulate(programLength, func(i int) T { return T(i%7 - rank) }) })
	copy(r.local, r.model[j.me])
	for i, e := range p.Epochs {
		r.claims, r.checks = nil, nil
		r.within(e.Kind, func() {
			for _, c := range e.Calls {
				r.perform(e.Kind, c)
			}
		})
		for _, verify := range r.checks {
			verify()
		}
		r.compare(fmt.Sprint("the window after epoch ", i), r.local, r.model[j.me])
	}
	r.close()
	return r.faults
}

func (r *run[T]) compare(what string, got, want []T) {
	if r.faults == "" && !slices.Equal(got, want) {
		r.faults = fmt.Sprintf("rank %d, %s:\n got %v\nwant %v\n", r.Rank(), what, got, want)
	}
}

func (r *run[T]) within(kind string, body func()) {
	switch kind {
	case "fence":
		r.fenced(body)
	case "lock all":
		r.passively(body)
	case "group":
		check(r.Post(r.job.everyone()))
		check(r.Start(r.job.everyone()))
		body()
		check(r.Complete())
		check(r.Wait(background))
	default:
		r.job.barrier()
		body()
		r.job.barrier()
	}
}

func (r *run[T]) perform(epoch string, c call) {
	mine := c.Origin == r.Rank()
	switch {
	case c.Kind == "query":
		if mine {
			_, _ = r.query(c.Target) // may change everyone's route
		}
	case c.Kind == "flush":
		if epoch == "lock all" {
			r.complete(c, r.Flush)
		}
	case epoch == "locks":
		if mine {
			check(r.Lock([]osc.LockType{osc.Shared, osc.Exclusive}[c.Position%2], c.Target))
		}
		r.access(c)
		r.complete(c, r.Unlock)
	default:
		r.access(c)
	}
}

func (r *run[T]) complete(c call, flush func(rank int) error) {
	if c.Origin == r.Rank() {
		check(flush(c.Target))
	}
	for _, earlier := range r.claims {
		earlier.flushed = earlier.flushed || earlier.Origin == c.Origin && earlier.Target == c.Target
	}
}

// conflicts reports whether MPI leaves the outcome of the two accesses open.
func (a *claim) conflicts(b *claim) bool {
	atomic := func(c *claim) bool { return c.Kind != "put" && c.Kind != "get" }
	switch {
	case a.Target != b.Target, a.Kind == "get" && b.Kind == "get":
		return false
	case a.Origin == b.Origin && (a.flushed || atomic(a) && atomic(b)):
		return false
	case a.Kind == "accumulate" && b.Kind == "accumulate" && a.Op == b.Op && integerOps[int]()[a.Op].op != osc.Replace:
		return false
	}
	return slices.ContainsFunc(a.elements, func(i int) bool { return slices.Contains(b.elements, i) })
}

// access makes a call on the model and, at its origin, on the window. It leaves out one that is not legal.
func (r *run[T]) access(c call) {
	instance := elementShape[T]()
	if c.Kind == "fetch one" || c.Kind == "swap" {
		c.Layout, c.Count = nil, 1
	}
	for _, w := range c.Layout {
		instance = instance.wrapped(w)
	}
	whole := instance.vector(1, c.Count, c.Count)
	low, high := min(0, slices.Min(whole.offsets)), slices.Max(whole.offsets)
	if high-low >= programLength {
		return
	}
	index := c.Position%(programLength-(high-low)) - low
	claimed := &claim{call: c, elements: tabulate(len(whole.offsets), func(i int) int { return index + whole.offsets[i] })}
	if slices.ContainsFunc(r.claims, func(earlier *claim) bool { return earlier.conflicts(claimed) }) {
		return
	}
	r.claims = append(r.claims, claimed)

	operand := newSample[T](whole.like(c.Local[0]), c.Data)
	result, want := newSample[T](whole.like(c.Local[1]), 5), newSample[T](whole.like(c.Local[1]), 5)
	op, guess := integerOps[T]()[c.Op], r.model[c.Target][claimed.elements[0]]+T(c.Data%2)
	for i, at := range claimed.elements {
		element := &r.model[c.Target][at]
		if c.Kind != "put" && c.Kind != "accumulate" {
			*want.element(i) = *element
		}
		if c.Kind == "put" || c.Kind == "swap" && *element == guess {
			*element = *operand.element(i)
		} else if c.Kind != "get" && c.Kind != "swap" {
			*element = op.combine(*element, *operand.element(i))
		}
	}
	if c.Origin != r.Rank() {
		return
	}

	var request osc.Request
	switch target, disp := r.at(c.Target, index, c.Count, instance.Type), r.disp(c.Target, index); c.Kind {
	case "put":
		request = must(r.Rput(operand.buffer(), target))
	case "get":
		request = must(r.Rget(result.buffer(), target))
	case "accumulate":
		request = must(r.Raccumulate(operand.buffer(), target, op.op))
	case "fetch":
		request = must(r.RgetAccumulate(operand.buffer(), result.buffer(), target, op.op))
	case "fetch one":
		*result.element(0) = must(osc.FetchAndOp(r.Window, *operand.element(0), c.Target, disp, op.op))
	case "swap":
		*result.element(0) = must(osc.CompareAndSwap(r.Window, guess, *operand.element(0), c.Target, disp))
	}
	clear(operand.data) // it may be reused at once
	verify := func() { r.compare(fmt.Sprintf("the result of %+v", c), result.data, want.data) }
	if r.checks = append(r.checks, verify); c.Request {
		check(request.Wait(background))
		verify()
	}
}
