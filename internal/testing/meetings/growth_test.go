package meetings

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"runtime"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/shmrma/shmrma/comm"
	"github.com/shmrma/shmrma/internal/node"
	"github.com/shmrma/shmrma/internal/testing/child"
	"github.com/shmrma/shmrma/internal/wait"
	"github.com/shmrma/shmrma/osc"
)

var (
	consumers = flag.Int("consumers", 200, "processes that one producer serves in turn")
	visits    = flag.Int("visits", 500, "meetings of one producer with one process")
)

// The points at which a consumer may be killed. Their number is prime to those of flavors and of endings.
const (
	never = iota
	afterDial
	inSecondRound // of making the window
	inThirdRound
	holdingLock
	afterClose
	afterFree
	points
)

const elements = 20_000 // too many for a block that keeps its pages

func init() {
	roles["consume"] = func(name string, numbers []int) error {
		for turn := range numbers[0] {
			if err := consume(name, numbers[1]+turn, numbers[2]); err != nil {
				return err
			}
		}
		pause("done")
		return nil
	}
}

// open makes the window of a turn, with the flavors in rotation.
func open(c osc.Comm, turn int, private []int) (*osc.WindowOf[int], error) {
	switch turn % 3 {
	case 0:
		return osc.AllocateOf[int](c, elements)
	case 1:
		return osc.AllocateSharedOf[int](c, elements)
	}
	win, err := osc.CreateOf(c, private)
	if err == nil {
		_, _ = win.SharedQuery(1 - c.Rank()) // has the pages adopted, where that is possible
	}
	return win, err
}

// watched reports each round of making a window.
type watched struct {
	*comm.Comm
	reach func(point int)
	round int
}

func (w *watched) Allgather(send, recv []byte) error {
	if w.round++; w.round == 2 || w.round == 3 {
		w.reach(inSecondRound + w.round - 2)
	}
	return w.Comm.Allgather(send, recv)
}

// consume returns the producer's last element, negated, in its first.
func consume(name string, turn, killedAt int) error {
	reach := func(point int) {
		if point == killedAt {
			_ = syscall.Kill(os.Getpid(), syscall.SIGKILL)
			select {}
		}
	}
	c, err := dial(name)
	if err != nil {
		return err
	}
	reach(afterDial)
	win, err := open(&watched{Comm: c, reach: reach}, turn, make([]int, elements))
	if err != nil {
		return err
	}
	reach(inThirdRound) // if there was none
	last := make([]int, 1)
	if err := errors.Join(c.Barrier(), win.Lock(osc.Exclusive, 0), win.Get(last, 0, elements-1), win.Flush(0)); err != nil {
		return err
	}
	reach(holdingLock)
	if killedAt == afterClose {
		_ = win.Close()
		reach(afterClose)
	}
	err = errors.Join(win.Put([]int{-last[0]}, 0, 0), win.Unlock(0), c.Barrier(), win.Free())
	reach(afterFree)
	return errors.Join(err, c.Free())
}

func produce(c *comm.Comm, turn int, private []int) (err error) {
	defer func() { err = errors.Join(err, c.Free()) }()
	win, err := open(c, turn, private)
	if err != nil {
		return err
	}
	defer func() {
		if err == nil || turn%2 == 0 {
			err = errors.Join(err, win.Free())
		}
		err = errors.Join(err, win.Close())
	}()
	data := win.Local()
	data[elements-1] = turn + 1
	if err := errors.Join(c.Barrier(), win.Lock(osc.Shared, 1), win.Put(data[:100], 1, 0), win.Unlock(1), c.Barrier()); err != nil {
		return err
	}
	if data[0] != -turn-1 {
		return fmt.Errorf("consumer %d answered %d", turn, data[0])
	}
	return nil
}

// usage is what a producer holds.
type usage struct {
	goroutines, descriptors, mappings int
	keptShut, clients                 uint32
	spin                              time.Duration
	heapLength, sharedBytes, goBytes  int64
}

func measure(t *testing.T) (u usage) {
	for range 4 { // for pools and finalizers
		runtime.GC()
	}
	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)
	maps, err := os.ReadFile("/proc/self/maps")
	must(t, err)
	n := node.Running()
	var heap syscall.Stat_t
	must(t, syscall.Fstat(n.Heap.Segment().Fd(), &heap))
	self, err := n.Self.Connect()
	must(t, err)
	return usage{
		goroutines: runtime.NumGoroutine(), descriptors: child.Descriptors(t), mappings: strings.Count(string(maps), "memfd:"),
		keptShut: atomic.LoadUint32(&self.Client.Arena.KeepShut), clients: atomic.LoadUint32(&self.Client.Arena.Admitted),
		spin: wait.Spin(), heapLength: heap.Size, sharedBytes: heap.Blocks * 512, goBytes: int64(memory.HeapAlloc),
	}
}

// exceeds allows for what is made on first use or kept for the next, and for the few consumers that
// are still being forgotten when another comes. Each of those takes an entry of the arena and some blocks.
func (u usage) exceeds(base usage) bool {
	const few, overlap = 4, 16
	return u.goroutines > base.goroutines+few || u.descriptors > base.descriptors+few || u.mappings > base.mappings+few ||
		u.keptShut > base.keptShut || u.spin < base.spin || u.clients > base.clients+overlap || u.heapLength > base.heapLength+2<<20 ||
		u.sharedBytes > base.sharedBytes+overlap*int64(32<<10+2*os.Getpagesize()) || u.goBytes > base.goBytes+192<<10
}

// wantNoGrowth serves a few turns, and requires that all the others leave no more behind.
func wantNoGrowth(t *testing.T, turns int, serve func(turn int)) {
	const warmUp = 3 * points
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(2)) // the runtime fills caches for each P
	for turn := range warmUp {
		serve(turn)
	}
	// A base that is too high, as consumers are yet to be forgotten, hides no more than those.
	time.Sleep(100 * time.Millisecond)
	base, began := measure(t), time.Now()
	for turn := warmUp; turn < turns; turn++ {
		serve(turn)
	}
	took := time.Since(began)
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(20 * time.Millisecond) {
		now := measure(t)
		if now.exceeds(base) && time.Now().Before(deadline) {
			continue
		}
		t.Logf("after %d turns: %+v\nafter %d, in %v: %+v", warmUp, base, turns, took, now)
		if now.exceeds(base) {
			t.Error("the producer has grown")
		}
		return
	}
}

func scaled(turns int) int {
	if testing.Short() {
		return 5 * points
	}
	return turns
}

func TestConsumersComeAndGo(t *testing.T) {
	l, name := listen(t)
	private := make([]int, elements)
	wantNoGrowth(t, scaled(*consumers), func(turn int) {
		killedAt := turn % points
		p := start(t, nil, "consume", name, 1, turn, killedAt)
		defer p.kill()
		switch err := produce(accept(t, l), turn, private); killedAt {
		case never:
			must(t, err)
			p.finish()
		case afterFree:
			must(t, err)
		default:
			wantLost(t, err, p, name, "")
		}
	})
	runtime.KeepAlive(private)
}

func TestAConsumerComesAgain(t *testing.T) {
	l, name := listen(t)
	private, turns := make([]int, elements), scaled(*visits)
	p := launch(t, nil, "consume", name, turns, 0, never)
	wantNoGrowth(t, turns, func(turn int) { must(t, produce(accept(t, l), turn, private)) })
	p.finish()
	runtime.KeepAlive(private)
}
