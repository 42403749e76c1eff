package faults

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/shmrma/shmrma/comm"
	"github.com/shmrma/shmrma/internal/node"
	"github.com/shmrma/shmrma/internal/testing/child"
	"github.com/shmrma/shmrma/internal/testing/ranks"
	"github.com/shmrma/shmrma/internal/testing/shared"
	"github.com/shmrma/shmrma/osc"
)

// status returns a field of /proc/self/status, in bytes.
func status(t testing.TB, field string) (bytes int64) {
	_, rest, _ := strings.Cut(read(t, "/proc/self/status"), field+":")
	_, err := fmt.Sscan(rest, &bytes)
	must(t, err)
	return bytes << 10
}

// footprint is what a leak would raise.
type footprint struct{ descriptors, heapBytes int64 }

func measureFootprint(t testing.TB) footprint {
	size, err := node.Running().Heap.Segment().Size()
	must(t, err)
	return footprint{int64(child.Descriptors(t)), size}
}

func TestTooLittleMemoryFailsAllRanks(t *testing.T) {
	const poor = 1
	limit := func(t *testing.T, resource int, bytes int64) func() { return child.Limit(t, resource, uint64(bytes)) }
	for cause, c := range map[string]struct {
		count  int
		starve func(*testing.T) (restore func())
	}{
		"machine's memory": {1 << 50, func(*testing.T) func() { return func() {} }},
		"ulimit -v":        {1 << 27, func(t *testing.T) func() { return limit(t, syscall.RLIMIT_AS, status(t, "VmSize")+512<<20) }},
		"ulimit -f":        {1 << 27, func(t *testing.T) func() { return limit(t, syscall.RLIMIT_FSIZE, 512<<20) }},
	} {
		t.Run(cause, func(t *testing.T) {
			ranks.Run(t, 3, func(t *testing.T, world *comm.Comm) {
				count, restore := 1<<17, func() {}
				if world.Rank() == poor {
					count, restore = c.count, c.starve(t)
				}
				var before footprint
				for attempt := range 20 {
					_, _, err := osc.Allocate[int64](world, count)
					child.WantError(t, err, osc.ErrResources, cause)
					if cause != "ulimit -f" { // rank 0 allocates a contiguous window, and it has no such limit
						_, _, err = osc.AllocateShared[int64](world, count)
						child.WantError(t, err, osc.ErrResources, cause)
					}
					if attempt == 1 {
						before = measureFootprint(t)
					}
				}
				if after := measureFootprint(t); after != before {
					t.Errorf("failures took %+v to %+v", before, after)
				}
				restore()
				w, data := allocate(t, world, 1000)
				exercise(t, w, data)
				must(t, w.Free())
			}, hangTime)
		})
	}
}

// leaveDescriptors uses up all but a few.
func leaveDescriptors(t *testing.T, free int) (restore func()) {
	taken, raise := child.ExhaustDescriptors(t, 128)
	for _, fd := range taken[:free] {
		must(t, syscall.Close(fd))
	}
	return func() {
		for _, fd := range taken[free:] {
			must(t, syscall.Close(fd))
		}
		raise()
	}
}

// Ranks 0 and 3 of six have no connection yet. Their communicator needs none, like a host MPI's.
func TestTooFewDescriptorsFailAllRanks(t *testing.T) {
	ranks.Run(t, 6, func(t *testing.T, world *comm.Comm) {
		pair := relayedPair{world}
		before := child.Descriptors(t)
		for free := 0; ; free++ {
			restore := func() {}
			if world.Rank() == 0 {
				restore = leaveDescriptors(t, free)
			}
			var w *osc.Window
			data, err := make([]int64, 8), error(nil)
			if world.Rank()%3 == 0 {
				w, err = osc.Create(pair, data, osc.WithAdoption(osc.AdoptNever)) // the first adoption keeps a descriptor
				must(t, pair.relay())
			} else {
				must(t, pair.relay())
			}
			restore()
			switch made := sum(t, world, map[bool]int64{true: 1}[w != nil]); {
			case made == 2 && free > 0:
				if w != nil {
					exercise(t, w, data)
					must(t, w.Free())
				}
				const link = 4 // two connections and two segments
				shared.Eventually(t, "the closing of failed connections", func() bool { return child.Descriptors(t) <= before+link })
				must(t, world.Barrier())
				return
			case made != 0:
				t.Fatalf("with %d descriptors, %d ranks have the window; here: %v", free, made, err)
			case err != nil && !strings.Contains(err.Error(), "descriptors") && !strings.Contains(err.Error(), "open files"):
				t.Fatalf("with %d descriptors: %v", free, err)
			}
			if err != nil {
				t.Logf("%d descriptors: %v", free, err)
			}
		}
	}, hangTime)
}

// relayedPair is the communicator of ranks 0 and 3, whose messages the whole world carries.
type relayedPair struct{ world *comm.Comm }

func (p relayedPair) Rank() int { return p.world.Rank() / 3 }
func (p relayedPair) Size() int { return 2 }

func (p relayedPair) Allgather(send, recv []byte) error {
	all, err := p.round(send)
	if err == nil {
		copy(recv[copy(recv, all[:len(send)]):], all[3*len(send):])
	}
	return err
}

// round gathers as many bytes from each rank as rank 0 sends.
func (p relayedPair) round(send []byte) ([]byte, error) {
	size := []byte{byte(len(send)), byte(len(send) >> 8)}
	err := p.world.Bcast(size, 0)
	own := make([]byte, int(size[0])|int(size[1])<<8)
	copy(own, send)
	all := make([]byte, len(own)*p.world.Size())
	return all, errors.Join(err, p.world.Allgather(own, all))
}

// relay takes part in rounds until an empty one.
func (p relayedPair) relay() error {
	for {
		if all, err := p.round(nil); err != nil || len(all) == 0 {
			return err
		}
	}
}

func TestInitWithTooFewDescriptorsFailsAllRanks(t *testing.T) {
	for free := range 16 {
		t.Run(fmt.Sprint(free), func(t *testing.T) {
			result := ranks.Start(t, 3, func(t *testing.T) {
				if os.Getenv("PMI_RANK") == "1" {
					time.Sleep(time.Millisecond) // the Go runtime opens its own two now, or dies
					defer leaveDescriptors(t, free)()
				}
				world, err := comm.Init()
				if err == nil {
					var w *osc.Window
					if w, _, err = osc.Allocate[int64](world, 1); err == nil {
						must(t, w.Free())
						fmt.Println("made 1")
					}
				}
				t.Log(err)
			}, hangTime)
			if made := len(figures(result, "made")); made%3 != 0 || made != 0 && free == 0 {
				t.Errorf("%d ranks made the window", made)
			}
		})
	}
}
