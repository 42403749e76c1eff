package faults

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/shmrma/shmrma/atomics"
	"github.com/shmrma/shmrma/comm"
	"github.com/shmrma/shmrma/internal/testing/child"
	"github.com/shmrma/shmrma/internal/testing/ranks"
	"github.com/shmrma/shmrma/internal/window"
	"github.com/shmrma/shmrma/osc"
)

var (
	must = child.Must
	// hangTime is generous: it only catches a hang.
	hangTime = ranks.Timeout(time.Minute)
	// overTCP makes each rank a host of its own, without the cost of namespaces.
	overTCP = ranks.Env("SHMRMA_ROUTES=tcp", "SHMRMA_INTERFACE=lo")
)

func create(t testing.TB, c osc.Comm, data []int64, options ...osc.Option) *osc.Window {
	t.Helper()
	w, err := osc.Create(c, data, options...)
	must(t, err)
	return w
}

func allocate(t testing.TB, c osc.Comm, count int) (*osc.Window, []int64) {
	t.Helper()
	w, data, err := osc.Allocate[int64](c, count)
	must(t, err)
	return w, data
}

// engineOf opens a window's insides, to reach states that last only nanoseconds in a program.
func engineOf(t testing.TB, w *osc.Window) *window.Window {
	engine, err := window.Lookup(uint64(w.ID()))
	must(t, err)
	return engine
}

func ones(count int) []int64 { return slices.Repeat([]int64{1}, count) }

// inTurn stops at the first error, as a program would.
func inTurn(steps ...func() error) error {
	for _, step := range steps {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

// exercise has every rank add to every element of every rank, under each kind of epoch.
func exercise(t testing.TB, w *osc.Window, data []int64) {
	t.Helper()
	before, everyone := slices.Clone(data), make([]int, w.Size())
	for rank := range everyone {
		everyone[rank] = rank
	}
	addEverywhere := func() {
		for rank := range everyone {
			must(t, osc.Accumulate(w, ones(len(data)), rank, 0, osc.Sum))
		}
	}
	must(t, w.Fence())
	addEverywhere()
	must(t, w.Fence(osc.NoSucceed))
	must(t, errors.Join(w.Post(everyone), w.Start(everyone)))
	addEverywhere()
	must(t, errors.Join(w.Complete(), w.Wait(t.Context()), w.Fence(osc.NoSucceed)))
	for rank := range everyone {
		values := make([]int64, len(data))
		must(t, errors.Join(w.Lock(osc.Exclusive, rank), osc.Get(w, values, rank, 0), w.Flush(rank)))
		for i := range values {
			values[i]++
		}
		must(t, errors.Join(osc.Put(w, values, rank, 0), w.Unlock(rank)))
	}
	must(t, w.Fence(osc.NoSucceed))
	for i := range data {
		if want := before[i] + 3*int64(w.Size()); data[i] != want {
			t.Fatalf("element %d is %d, want %d", i, data[i], want)
		}
	}
}

func wantLost(t testing.TB, err error, rank int) {
	t.Helper()
	if lost, ok := errors.AsType[*osc.PeerError](err); !ok || lost.Rank != rank || !strings.Contains(err.Error(), fmt.Sprint("rank ", rank)) {
		t.Fatalf("got %v, want the loss of rank %d", err, rank)
	}
}

func wantRoute(t testing.TB, w *osc.Window, rank int, name, reason string) {
	t.Helper()
	route, err := w.Route(rank)
	if err != nil || route.Name != name || !strings.Contains(route.Reason, reason) {
		t.Errorf("the route to rank %d is %+v, %v; want %s because of %q", rank, route, err, name, reason)
	}
}

func sum(t testing.TB, c *comm.Comm, value int64) int64 {
	t.Helper()
	values := []int64{value}
	must(t, comm.Allreduce(c, values, atomics.Sum))
	return values[0]
}

// clock reads a clock of the kernel. The monotonic one is the same for all ranks.
func clock(id int32) time.Duration {
	var now unix.Timespec
	_ = unix.ClockGettime(id, &now) // the tests ask only for clocks that exist
	return time.Duration(now.Nano())
}

func read(t testing.TB, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	must(t, err)
	return string(text)
}

// figures returns the numbers that the ranks have printed after a label.
func figures(result ranks.Result, label string) (values []int64) {
	for line := range strings.Lines(strings.Join(result.Output, "")) {
		var value int64
		if _, err := fmt.Sscanf(line, label+" %d", &value); err == nil {
			values = append(values, value)
		}
	}
	return values
}

// tcpSockets counts this process's TCP sockets.
func tcpSockets(t testing.TB) (count int) {
	tables := read(t, "/proc/self/net/tcp")
	if six, err := os.ReadFile("/proc/self/net/tcp6"); err == nil {
		tables += string(six)
	}
	descriptors, err := filepath.Glob("/proc/self/fd/*")
	must(t, err)
	for _, descriptor := range descriptors {
		name, _ := os.Readlink(descriptor)
		if inode, ok := strings.CutPrefix(name, "socket:["); ok && strings.Contains(tables, " "+strings.TrimSuffix(inode, "]")+" ") {
			count++
		}
	}
	return count
}
