package measure

import (
	"fmt"
	"slices"

	"github.com/shmrma/shmrma/comm"
	"github.com/shmrma/shmrma/osc"
)

// A pattern is something that all ranks do at once. Each iteration adds one to a counter.
type pattern struct {
	name      string
	contended bool // all count on rank 0, instead of each on the next rank
	epoch     epoch
	loop      func(c *counter, n int) error
}

var patterns = []pattern{
	{"fence", false, fenceEpoch, (*counter).fence},
	{"lock", false, noEpoch, (*counter).lock},
	{"lock_contended", true, noEpoch, (*counter).lock},
	{"fetch_add", false, lockAllEpoch, (*counter).fetchAdd},
	{"fetch_add_contended", true, lockAllEpoch, (*counter).fetchAdd},
}

// PatternNames lists what Scale can time.
func PatternNames() []string {
	names := make([]string, len(patterns))
	for i, p := range patterns {
		names[i] = p.name
	}
	return names
}

// Scale times the named patterns on the first ranks of the world, for each count of them.
func (s *Session) Scale(flavors []Flavor, names []string, counts []int) error {
	s.expect(len(flavors) * len(names) * len(counts))
	for _, flavor := range flavors {
		for _, name := range names {
			p := patterns[slices.Index(PatternNames(), name)]
			for _, count := range counts {
				err := s.among(s.World.Rank() < count, func(c *comm.Comm) error { return s.runPattern(c, flavor, p) })
				if err != nil {
					return fmt.Errorf("%s window, %s on %d ranks: %w", flavor, name, count, err)
				}
			}
		}
	}
	return nil
}

func (s *Session) runPattern(c *comm.Comm, flavor Flavor, p pattern) error {
	w, err := openSettled[int64](c, flavor, 1)
	if err != nil {
		return err
	}
	k := &counter{Window: w.Window, value: []int64{0}}
	if !p.contended {
		k.rank = (c.Rank() + 1) % c.Size()
	}
	k.disp = w.starts[k.rank]
	done := 0
	samples, err := w.measure(s, p.epoch, Trial{
		Name: fmt.Sprintf("%s/ranks=%d", p.name, c.Size()),
		Loop: func(n int) error { done += n; return p.loop(k, n) },
		ask:  w.asker(k.rank),
	})
	if err != nil {
		return err
	}
	want := done
	if p.contended && c.Rank() == 0 {
		want *= c.Size()
	} else if p.contended {
		want = 0
	}
	if err := s.verify(c, done > 0 && w.memory[0] == int64(want)); err != nil {
		return err
	}
	s.add(Result{Flavor: flavor, Name: p.name, Ranks: c.Size(), Sample: samples[0]}.withRate(samples[0], c.Size()))
	return w.close()
}

// A counter is a word of another rank.
type counter struct {
	*osc.Window
	rank, disp int
	value      []int64
}

func (c *counter) fence(n int) error {
	for range n {
		c.value[0]++
		if err := osc.Put(c.Window, c.value, c.rank, c.disp); err != nil {
			return err
		}
		if err := c.Fence(); err != nil {
			return err
		}
	}
	return nil
}

// lock reads and writes back, so that only the lock keeps the count right.
func (c *counter) lock(n int) error {
	for range n {
		if err := c.Lock(osc.Exclusive, c.rank); err != nil {
			return err
		}
		if err := osc.Get(c.Window, c.value, c.rank, c.disp); err != nil {
			return err
		}
		if err := c.Flush(c.rank); err != nil {
			return err
		}
		c.value[0]++
		if err := osc.Put(c.Window, c.value, c.rank, c.disp); err != nil {
			return err
		}
		if err := c.Unlock(c.rank); err != nil {
			return err
		}
	}
	return nil
}

func (c *counter) fetchAdd(n int) error { return fetchAdds(c.Window, c.rank, c.disp, n) }
