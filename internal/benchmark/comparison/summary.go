package comparison

import (
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/shmrma/shmrma/internal/benchmark/chart"
	"github.com/shmrma/shmrma/internal/benchmark/measure"
)

// summarised has a cell of each kind, among them those where the engine gains least.
var summarised = []struct{ cell, label string }{
	{"put_8B", "Put 8 bytes"},
	{"get_4KiB", "Get 4 KiB"},
	{"put_64MiB", "Put 64 MiB"},
	{"put_halo_face", "Put a face of a 3D grid"},
	{"acc_256KiB", "Accumulate 256 KiB"},
	{"fetch_add", "Fetch and add"},
	{"lock_put_unlock", "Lock, put, unlock"},
	{"fence_put", "Put and fence"},
	{"open_close_4KiB", "Make, free a window"},
}

// summary draws a few cells on create windows. To be fair it takes, in each, the fastest
// library alone and the slowest with the engine inside. Without the latter it takes the Go API.
func (s scope) summary(w io.Writer, t *times) error {
	const flavor = measure.Create
	ours, name := t.runners(insideMPI), "shmrma inside an MPI, program unchanged"
	switch {
	case ours == nil || !slices.Contains(s.subjects, insideMPI):
		ours, name = t.runners(goAPI), "shmrma's Go API"
	case len(ours) > 1:
		name += fmt.Sprintf(" (slowest of %d)", len(ours))
	}
	var rows []chart.Pair
	for _, c := range summarised {
		row := chart.Pair{Name: c.label, Theirs: t.bestPeer(flavor, c.cell)}
		for _, r := range ours {
			row.Ours = max(row.Ours, t.of[key{r, flavor, c.cell}])
		}
		for _, r := range t.runners(peer) {
			if t.of[key{r, flavor, c.cell}] == row.Theirs {
				row.TheirNote = r.library
			}
		}
		if row.Ours > 0 && row.Theirs > 0 && slices.Contains(s.cells, c.cell) {
			rows = append(rows, row)
		}
	}
	if rows == nil {
		return errors.New("the summary needs times on create windows of put_8B, fetch_add or another of its cells")
	}
	conditions := fmt.Sprintf("MPI_Win_create windows in their steady state, route %s. Shorter is faster; each row has its own linear scale.",
		t.routeNames(flavor))
	return chart.Pairs(name, "the fastest MPI library alone", rows).Noting(t.peerNames()+". "+t.caption()+".").
		WriteSVG(w, "Time of one operation on memory that the program owns", conditions)
}
