package main

import (
	"errors"
	"iter"

	"github.com/shmrma/shmrma/osc"
)

// An entry sums up the readings of one station.
type entry struct {
	Station uint32 // 0 while the slot is free
	Rain    struct {
		Days           int64
		Total, Wettest float64
	}
}

var (
	errFull    = errors.New("the table is full")
	errStation = errors.New("stations are numbered from 1")
)

// A table is spread over all ranks, with open addressing. Entries are never removed,
// so the first free slot ends a search.
type table struct {
	*osc.WindowOf[entry]
	station        *osc.Field[uint32]
	days           *osc.Field[int64]
	total, wettest *osc.Field[float64]
}

// newTable is collective, and all ranks give the same number of slots.
func newTable(c osc.Comm, slots int) (*table, error) {
	win, err := osc.AllocateOf[entry](c, slots)
	if err != nil {
		return nil, err
	}
	t := &table{WindowOf: win}
	var errs [4]error
	t.station, errs[0] = osc.FieldOf(win, func(e *entry) *uint32 { return &e.Station })
	t.days, errs[1] = osc.FieldOf(win, func(e *entry) *int64 { return &e.Rain.Days })
	t.total, errs[2] = osc.FieldOf(win, func(e *entry) *float64 { return &e.Rain.Total })
	t.wettest, errs[3] = osc.FieldOf(win, func(e *entry) *float64 { return &e.Rain.Wettest })
	if err := errors.Join(errs[:]...); err != nil {
		return nil, errors.Join(err, win.Close())
	}
	return t, nil
}

// probes yields the rank and index of every slot, starting where the station hashes to.
func (t *table) probes(station uint32) iter.Seq2[int, int] {
	return func(yield func(rank, index int) bool) {
		each, home := len(t.Local()), int(station*2654435761>>8)
		for i := range each * t.Size() {
			if slot := (home + i) % (each * t.Size()); !yield(slot/each, slot%each) {
				return
			}
		}
	}
}

// record adds a reading. It takes no lock, and any number of ranks may record at once.
func (t *table) record(station uint32, rain float64) error {
	if station == 0 {
		return errStation
	}
	for rank, index := range t.probes(station) {
		owner, err := t.station.CompareAndSwap(0, station, rank, index)
		if err != nil {
			return err
		}
		if owner == 0 || owner == station {
			return errors.Join(
				t.days.Accumulate([]int64{1}, rank, index, osc.Sum),
				t.total.Accumulate([]float64{rain}, rank, index, osc.Sum),
				t.wettest.Accumulate([]float64{rain}, rank, index, osc.Max))
		}
	}
	return errFull
}

// find reads whole entries, which is not atomic: no rank may record meanwhile.
func (t *table) find(station uint32) (e entry, found bool, err error) {
	slot := make([]entry, 1)
	for rank, index := range t.probes(station) {
		if err := errors.Join(t.Get(slot, rank, index), t.Flush(rank)); err != nil || slot[0].Station == 0 {
			return entry{}, false, err
		}
		if slot[0].Station == station {
			return slot[0], true, nil
		}
	}
	return entry{}, false, nil
}
