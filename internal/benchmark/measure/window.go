package measure

import (
	"errors"
	"time"

	"github.com/shmrma/shmrma/comm"
	"github.com/shmrma/shmrma/datatype"
	"github.com/shmrma/shmrma/osc"
)

// A Flavor is a way of making a window.
type Flavor string

// The flavors, named as in MPI.
const (
	Allocate Flavor = "allocate"
	Create   Flavor = "create"
	Dynamic  Flavor = "dynamic"
	AllocMem Flavor = "allocmem" // a create window over memory from AllocMem
)

// Flavors lists the flavors of most benchmarks, and ShapeFlavors those of the shapes.
var (
	Flavors      = []Flavor{Allocate, Create, Dynamic}
	ShapeFlavors = []Flavor{Allocate, Create, Dynamic, AllocMem}
)

// open makes a window whose displacements count bytes. An allocate window has
// fresh memory as large as own; address is zero unless the window is dynamic.
func open[T datatype.Element](c *comm.Comm, flavor Flavor, own []T) (w *osc.Window, memory []T, address int, err error) {
	switch flavor {
	case Allocate:
		w, memory, err = osc.Allocate[T](c, len(own), byteUnit)
		return w, memory, 0, err
	case Create, AllocMem:
		w, err = osc.Create(c, own, byteUnit)
		return w, own, 0, err
	}
	if w, err = osc.CreateDynamic(c); err == nil {
		address, err = osc.Attach(w, own)
	}
	return w, own, address, err
}

var byteUnit = osc.WithUnit(1)

func closeWindow[T datatype.Element](w *osc.Window, flavor Flavor, memory []T) error {
	if flavor == Dynamic {
		if err := osc.Detach(w, memory); err != nil {
			return err
		}
	}
	return w.Free()
}

// A window lasts for several measurements.
type window[T datatype.Element] struct {
	*osc.Window
	comm   *comm.Comm
	flavor Flavor
	memory []T
	starts []int // the displacement of each rank's memory
}

func openWindow[T datatype.Element](c *comm.Comm, flavor Flavor, count int) (w window[T], err error) {
	w = window[T]{comm: c, flavor: flavor}
	var address int
	if w.Window, w.memory, address, err = open(c, flavor, make([]T, count)); err != nil {
		return w, err
	}
	w.starts, err = gather(c, address)
	return w, err
}

// openSettled returns a window that is already on the route where long use would take it.
func openSettled[T datatype.Element](c *comm.Comm, flavor Flavor, count int) (window[T], error) {
	w, err := openWindow[T](c, flavor, count)
	if err != nil {
		return w, err
	}
	next := (c.Rank() + 1) % c.Size()
	if flavor == Dynamic {
		_, err = osc.SharedQueryAt[T](w.Window, next, w.starts[next])
	} else {
		_, err = osc.SharedQuery[T](w.Window, next)
	}
	if err != nil && !errors.Is(err, osc.ErrNotShared) {
		return w, err
	}
	return w, c.Barrier()
}

func (w window[T]) close() error {
	if err := w.comm.Barrier(); err != nil { // nobody may detach what another still uses
		return err
	}
	return closeWindow(w.Window, w.flavor, w.memory)
}

// asker returns the query for the route to a rank's memory, or nil on that rank itself.
func (w window[T]) asker(rank int) func() (osc.Route, error) {
	if rank == w.comm.Rank() && w.comm.Size() > 1 {
		return nil
	}
	return func() (osc.Route, error) { return w.RouteAt(rank, w.starts[rank]) }
}

// An epoch encloses all batches of a measurement.
type epoch int

const (
	noEpoch epoch = iota
	lockAllEpoch
	fenceEpoch
)

// inside runs body in the epoch. Stores before it, and operations in it, are visible to all when it returns.
func (w window[T]) inside(e epoch, body func() error) error {
	begin, end := func() error { return nil }, func() error { return nil }
	switch e {
	case lockAllEpoch:
		begin, end = func() error { return w.LockAll() }, w.UnlockAll
	case fenceEpoch:
		begin, end = func() error { return w.Fence() }, func() error { return w.Fence(osc.NoSucceed) }
	}
	return steps(w.comm.Barrier, begin, body, end, w.comm.Barrier)
}

func (w window[T]) measure(s *Session, e epoch, trials ...Trial) (samples []Sample, err error) {
	err = w.inside(e, func() (err error) {
		samples, err = s.measure(w.comm, trials...)
		return err
	})
	return samples, err
}

// warmUp runs a trial for a while, so that what follows meets the window's steady state.
func (w window[T]) warmUp(traffic Trial, length time.Duration) error {
	return w.inside(lockAllEpoch, func() error {
		for length > 0 {
			batch, err := traffic.Run(w.comm, 1000)
			if err != nil {
				return err
			}
			length -= batch.Elapsed
		}
		return nil
	})
}
