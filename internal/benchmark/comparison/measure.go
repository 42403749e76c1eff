package comparison

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/shmrma/shmrma/internal/benchmark/measure"
	"github.com/shmrma/shmrma/internal/benchmark/report"
)

// A scope is what to compare.
type scope struct {
	flavors  []measure.Flavor
	cells    []string
	subjects []subject
}

func (s scope) cellsOf(flavor measure.Flavor) []string {
	return slices.DeleteFunc(slices.Clone(s.cells), func(cell string) bool { return !measure.Exists(flavor, cell) })
}

// A block is the cells that one launch times, in the order in which they run.
type block struct {
	suite  suite
	flavor measure.Flavor
	cells  []string
}

func (s scope) blocks(flavor measure.Flavor) (blocks []block) {
	chosen := s.cellsOf(flavor)
	for _, suite := range suites {
		for _, lives := range []bool{false, true} {
			cells := slices.DeleteFunc(slices.Clone(suite.cells), func(cell string) bool {
				return makesWindows(cell) != lives || !slices.Contains(chosen, cell)
			})
			if len(cells) > 0 {
				blocks = append(blocks, block{suite, flavor, cells})
			}
		}
	}
	return blocks
}

// An outcome is all that is known of one runner on one cell.
type outcome struct {
	samples []float64 // nanoseconds, one for each round
	route   string
	failure error // why there will be no more
}

func (o outcome) median() float64 {
	if len(o.samples) == 0 {
		return 0
	}
	sorted := slices.Sorted(slices.Values(o.samples))
	return (sorted[len(sorted)/2] + sorted[(len(sorted)-1)/2]) / 2
}

// mostFailures bounds the time that a runner may spend on hangs in one flavor.
const mostFailures = 3

// A contest times contestants in turns, so that a drift in the machine's speed hits all alike.
type contest struct {
	rounds         int
	progress, warn func(text string)
	sampled        func(key)              // after each sample and each failure
	failed         func(key, error) error // may end the contest

	order    []key
	outcomes map[key]outcome
	failures map[key]int // by runner and flavor, with no cell
	busy     bool
}

// noteDelay warns once if other processes have taken the ranks' cores. That costs a library whose
// target must answer whole time slices, and the engine little.
func (c *contest) noteDelay(percent int) {
	const tolerated = 15
	if percent > tolerated && !c.busy {
		c.busy = true
		c.warn(fmt.Sprintf("the node is busy: a rank waited for its CPU %d%% of the time. Do not trust these times; speed-ups may be far too high", percent))
	}
}

func (c *contest) run(ctx context.Context, b block, contestants []contestant) error {
	if c.outcomes == nil {
		c.outcomes, c.failures = map[key]outcome{}, map[key]int{}
	}
	for _, who := range contestants {
		for _, cell := range b.cells {
			c.order = append(c.order, key{who.runner, b.flavor, cell})
		}
	}
	for round := 1; round <= c.rounds; round++ {
		for _, who := range contestants {
			if err := c.turn(ctx, b, who, round); err != nil {
				return err
			}
		}
	}
	return nil
}

// turn gives each cell a sample or a failure. After a cell has failed, it launches again for the rest.
func (c *contest) turn(ctx context.Context, b block, who contestant, round int) error {
	keyOf := func(cell string) key { return key{who.runner, b.flavor, cell} }
	b.cells = slices.DeleteFunc(slices.Clone(b.cells), func(cell string) bool { return c.outcomes[keyOf(cell)].failure != nil })
	for len(b.cells) > 0 {
		if c.failures[keyOf("")] >= mostFailures {
			c.giveUp(who, b, fmt.Errorf("not tried, after %d failures on this flavor", mostFailures))
			return nil
		}
		c.progress(fmt.Sprintf("round %d of %d: %v, %s, from %s", round, c.rounds, who.runner, b.flavor, b.cells[0]))
		warm, err := who.time(ctx, b, c.noteDelay, func(cell string, nanoseconds float64, route string) {
			if at := slices.Index(b.cells, cell); at >= 0 {
				b.cells = slices.Concat(b.cells[:at], b.cells[at+1:])
				o := c.outcomes[keyOf(cell)]
				c.outcomes[keyOf(cell)] = outcome{samples: append(o.samples, nanoseconds), route: measure.JoinRoutes(o.route, route)}
				c.sampled(keyOf(cell))
			}
		})
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if err == nil && len(b.cells) == 0 {
			return nil
		}
		err = cmp.Or(err, errors.New("the program ended without a time"))
		lost, rest := b, []string(nil)
		if warm && len(b.cells) > 0 {
			lost.cells, rest = b.cells[:1], b.cells[1:]
		}
		if err := c.failed(keyOf(strings.Join(lost.cells, " ")), err); err != nil {
			return err
		}
		if len(lost.cells) > 0 {
			c.failures[keyOf("")]++
		}
		c.giveUp(who, lost, err)
		b.cells = rest
	}
	return nil
}

func (c *contest) giveUp(who contestant, b block, reason error) {
	for _, cell := range b.cells {
		k := key{who.runner, b.flavor, cell}
		o := c.outcomes[k]
		o.failure = reason
		c.outcomes[k] = o
		c.sampled(k)
	}
}

// times returns the medians, and adds the routes to the facts.
func (c *contest) times(facts report.Facts) *times {
	t := &times{machine: slices.Clone(facts)}
	routes := map[measure.Flavor]string{}
	for _, k := range c.order {
		if o := c.outcomes[k]; len(o.samples) > 0 {
			t.add(k, o.median())
			routes[k.flavor] = measure.JoinRoutes(routes[k.flavor], o.route)
		}
	}
	var entries []string
	for _, flavor := range measure.ShapeFlavors {
		if routes[flavor] != "" {
			entries = append(entries, string(flavor)+" "+strings.ReplaceAll(routes[flavor], "+", ", "))
		}
	}
	if entries != nil {
		t.machine = append(t.machine, report.Fact{Key: "routes", Value: strings.Join(entries, "; ")})
	}
	return t
}
