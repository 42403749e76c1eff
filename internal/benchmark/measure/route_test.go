package measure

import (
	"testing"

	"github.com/shmrma/shmrma/internal/testing/ranks"
)

// Each trial spreads its puts over a mapped window and a copied one, and can ask only the mapped one.
// That is how a window answers whose first page alone is adopted.
func TestSamplesNameTheRoutesThatTheirBatchesTook(t *testing.T) {
	inTwoRanks(t, func(t *testing.T, s *Session) {
		mapped, err := openWindow[uint64](s.World, Allocate, 1)
		must(t, err)
		copied, err := openWindow[uint64](s.World, Create, 1)
		must(t, err)
		must(t, mapped.LockAll())
		must(t, copied.LockAll())
		const calibration = 3 // batches, if none is too short
		for _, test := range []struct {
			what   string
			copies func(batch int) bool
			want   string
		}{
			{"mapped", func(int) bool { return false }, "shm"},
			{"copied", func(int) bool { return true }, "socket"},
			{"adopted on the way", func(batch int) bool { return batch < calibration+7 }, "shm"},
			{"given up on the way", func(batch int) bool { return batch >= calibration+7 }, "socket"},
			{"never steady", func(batch int) bool { return batch%2 == 0 }, "socket+shm"},
		} {
			batch, trial := 0, Trial{ask: mapped.asker(target)}
			if s.World.Rank() == origin {
				trial.Loop = func(n int) error {
					w := map[bool]window[uint64]{false: mapped, true: copied}[test.copies(batch)]
					batch++
					return putAndFlush(w.Window, []uint64{1}, 0, n)
				}
			}
			samples, err := Median(s.World, 0, []Trial{trial})
			must(t, err)
			if got := samples[0]; got.Route != test.want || len(got.Batches) != batches {
				t.Errorf("%s: got %+v, want the route %s", test.what, got, test.want)
			}
		}

		half := Trial{ask: mapped.asker(target)}
		if s.World.Rank() == origin {
			half.Loop = func(n int) error {
				must(t, putAndFlush(mapped.Window, []uint64{1}, 0, n/2))
				return putAndFlush(copied.Window, []uint64{1}, 0, n/2)
			}
		}
		batch, err := half.Run(s.World, 4)
		must(t, err)
		if got := batch.routes.String(); got != "socket+shm" {
			t.Errorf("a batch on both routes passes as %q", got)
		}
	}, ranks.Env("SHMRMA_ROUTES=shm,socket", "SHMRMA_ADOPT=never"))
}

func TestARateOnAnotherRouteShows(t *testing.T) {
	latency, bandwidth := Sample{Route: "shm"}, Sample{Route: "cma"}
	if got := (Result{Sample: latency}).withRate(bandwidth, 8).Route; got != "cma+shm" {
		t.Errorf("got %q", got)
	}
}
