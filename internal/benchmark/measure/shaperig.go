package measure

import (
	"errors"
	"fmt"
	"slices"

	"github.com/shmrma/shmrma/comm"
	"github.com/shmrma/shmrma/osc"
)

const (
	shapeWords = 8 << 20
	shapeParts = 16 // attachments of a dynamic window
	mostWords  = 8192
)

// A shapeRig is the long-lived window of the shapes, with the state of the one that is running.
type shapeRig struct {
	window[float64]
	own, spare, buffer  []float64
	remote, remoteSpare int // the displacements of the target's memory and spare

	footprint
	done  int // steps so far
	wrong bool
}

// Shapes times the named shapes on each flavor of window.
func (s *Session) Shapes(flavors []Flavor, names []string) error {
	chosen := slices.DeleteFunc(slices.Clone(shapes), func(c shape) bool { return !slices.Contains(names, c.name) })
	total := 0
	for _, c := range chosen {
		for _, flavor := range flavors {
			if Exists(flavor, c.name) {
				total++
			}
		}
	}
	s.expect(total)
	return s.inPair(func(pair *comm.Comm) error {
		for flavors := range s.together(flavors) {
			if err := s.runShapes(pair, flavors, chosen); err != nil {
				return err
			}
		}
		return nil
	})
}

func (s *Session) runShapes(pair *comm.Comm, flavors []Flavor, chosen []shape) error {
	rigs, spare := make([]*shapeRig, len(flavors)), make([]float64, shapeWords)
	for i, flavor := range flavors {
		r, err := openShapeRig(pair, flavor, spare)
		if err == nil {
			err = r.warmUp(r.trial(shape{step: (*shapeRig).randomSum}), min(2*warmUpBatches*s.Batch, 2*longestWarmUp))
		}
		if err != nil {
			return fmt.Errorf("%s window: %w", flavor, err)
		}
		rigs[i] = r
	}
	for _, c := range chosen {
		for _, r := range rigs {
			if !Exists(r.flavor, c.name) {
				continue
			}
			result, err := s.runShape(r, c)
			if err != nil {
				return fmt.Errorf("%s window, cell %s: %w", r.flavor, c.name, err)
			}
			s.add(result)
		}
	}
	for _, r := range rigs {
		if err := r.free(); err != nil {
			return fmt.Errorf("%s window: %w", r.flavor, err)
		}
	}
	return nil
}

func (r *shapeRig) free() error {
	err := closeParts(r.comm, r.Window, r.memory, shapeParts)
	if r.flavor == AllocMem {
		err = errors.Join(err, osc.FreeMem(r.own), osc.FreeMem(r.spare))
	}
	return err
}

// openShapeRig takes spare memory for short-lived windows, unless the flavor needs its own kind.
func openShapeRig(pair *comm.Comm, flavor Flavor, spare []float64) (r *shapeRig, err error) {
	r = &shapeRig{window: window[float64]{comm: pair, flavor: flavor}, spare: spare, buffer: makeAddends(mostWords)}
	if flavor == AllocMem {
		if r.own, err = osc.AllocMem[float64](shapeWords); err == nil {
			r.spare, err = osc.AllocMem[float64](shapeWords)
		}
		if err != nil {
			return nil, err
		}
	} else {
		r.own = make([]float64, shapeWords)
	}
	clear(r.spare) // touches it
	if flavor != Allocate {
		clear(r.own)
	}
	if r.Window, r.memory, err = openInParts(pair, flavor, r.own, shapeParts); err != nil {
		return nil, err
	}
	starts, badStart := r.displacements(r.memory)
	spares, badSpare := r.displacements(r.spare)
	if err := errors.Join(badStart, badSpare); err != nil {
		return nil, err
	}
	r.starts, r.remote, r.remoteSpare = starts, starts[target], spares[target]
	return r, nil
}

// displacements returns where a window over memory would start, on each rank.
func (r *shapeRig) displacements(memory []float64) ([]int, error) {
	if r.flavor != Dynamic {
		return make([]int, r.comm.Size()), nil
	}
	address, err := osc.Attach(r.Window, memory[:1])
	if err = errors.Join(err, osc.Detach(r.Window, memory[:1])); err != nil {
		return nil, err
	}
	return gather(r.comm, address)
}

func openInParts(c *comm.Comm, flavor Flavor, own []float64, parts int) (*osc.Window, []float64, error) {
	if flavor != Dynamic {
		w, memory, _, err := open(c, flavor, own)
		return w, memory, err
	}
	w, err := osc.CreateDynamic(c)
	if err != nil {
		return nil, nil, err
	}
	for part := range slices.Chunk(own, len(own)/parts) {
		if _, err := osc.Attach(w, part); err != nil {
			return nil, nil, err
		}
	}
	return w, own, c.Barrier()
}

func closeParts(c *comm.Comm, w *osc.Window, memory []float64, parts int) (err error) {
	if w.Flavor() == osc.FlavorDynamic {
		err = c.Barrier()
		for part := range slices.Chunk(memory, len(memory)/parts) {
			err = errors.Join(err, osc.Detach(w, part))
		}
	}
	return errors.Join(err, w.Free())
}

func (r *shapeRig) trial(c shape) Trial {
	steps := c.both || r.comm.Rank() == origin
	return Trial{Name: c.name, ask: r.asker(target), ownWindows: c.both, Loop: func(n int) error {
		end := r.done + n
		for ; steps && r.done < end; r.done++ {
			if err := c.step(r); err != nil {
				return err
			}
		}
		r.done = end
		return nil
	}}
}

func (s *Session) runShape(r *shapeRig, c shape) (result Result, err error) {
	if r.footprint, err = c.layout(); err != nil {
		return result, err
	}
	r.done, r.wrong = 0, false
	clear(r.memory)
	clear(r.buffer)
	source := r.buffer
	if c.effect == loads {
		source = r.memory
	}
	for i := range source {
		source[i] = addend(i)
	}
	samples, err := r.measure(s, c.epoch, r.trial(c))
	if err == nil {
		err = s.verify(r.comm, !r.wrong && r.shows(c.effect))
	}
	if err != nil {
		return result, err
	}
	return Result{Flavor: r.flavor, Name: c.name, Sample: samples[0]}, nil
}

// shows reports whether this rank's memory is as the steps must have left it.
func (r *shapeRig) shows(e effect) bool {
	if e == checksItself || (e == loads) != (r.comm.Rank() == origin) {
		return true
	}
	times, rest := 1.0, 0.0
	switch e {
	case adds:
		times = float64(r.done)
	case scatters:
		rest = float64(r.done)
	}
	for i, word := range r.offsets {
		if e == loads && r.buffer[i] != addend(word) || e != loads && r.memory[word] != times*addend(i) {
			return false
		}
		rest += r.memory[word]
	}
	for _, value := range r.memory {
		rest -= value
	}
	return e == loads || rest == 0 // the gaps are untouched
}
