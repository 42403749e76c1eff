package faults

import (
	"errors"
	"flag"
	"fmt"
	"runtime/debug"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/shmrma/shmrma/comm"
	"github.com/shmrma/shmrma/internal/testing/child"
	"github.com/shmrma/shmrma/internal/testing/ranks"
	"github.com/shmrma/shmrma/internal/testing/shared"
	"github.com/shmrma/shmrma/osc"
)

var scale = flag.Int("scale", 1, "multiplies the ranks, windows and attachments of the TestMany tests")

// A meter reports what the phases of a job cost. It judges nothing.
type meter struct {
	*testing.T
	world *comm.Comm
}

// proportionalSet counts each shared page once across the job.
func (m meter) proportionalSet() (bytes int64) {
	_, rest, _ := strings.Cut(read(m, "/proc/self/smaps_rollup"), "Pss:")
	_, err := fmt.Sscan(rest, &bytes)
	must(m, err)
	return bytes << 10
}

func (m meter) phase(name string, work func()) {
	must(m, m.world.Barrier())
	wall, cpu := time.Now(), clock(unix.CLOCK_PROCESS_CPUTIME_ID)
	work()
	cpu = time.Duration(sum(m, m.world, int64(clock(unix.CLOCK_PROCESS_CPUTIME_ID)-cpu)))
	elapsed := time.Since(wall)
	debug.FreeOSMemory()
	memory, n := sum(m, m.world, m.proportionalSet()), int64(m.world.Size())
	if descriptors := child.Descriptors(m); m.world.Rank() == 0 {
		fmt.Printf("cost of %s: %v wall, %v CPU in all; then %.1f MiB a rank, %d descriptors\n",
			name, elapsed.Round(time.Millisecond), cpu.Round(10*time.Microsecond), float64(memory/n)/(1<<20), descriptors)
	}
}

func measure(t *testing.T, n int, body func(meter)) {
	ranks.Run(t, n, func(t *testing.T, world *comm.Comm) { body(meter{t, world}) },
		ranks.Flags(fmt.Sprint("-scale=", *scale)), ranks.Timeout(time.Duration(*scale)*2*time.Minute))
}

func TestManyRanks(t *testing.T) {
	measure(t, 48**scale, func(m meter) {
		var w *osc.Window
		var data []int64
		n, rounds := m.world.Size(), shared.Rounds(1000)
		m.phase("a window", func() { w, data = allocate(m, m.world, 3) })
		m.phase(fmt.Sprint(rounds, " fences"), func() {
			for round := range int64(rounds) {
				must(m, w.Fence())
				if data[(round+1)%2] != round {
					m.Fatalf("after fence %d the data is %v", round, data)
				}
				must(m, osc.Put(w, []int64{round + 1}, (w.Rank()+1)%n, int(round%2)))
			}
			must(m, w.Fence(osc.NoSucceed))
		})
		m.phase(fmt.Sprint(rounds, " turns of each rank at one lock"), func() {
			value := []int64{0}
			for range rounds {
				must(m, errors.Join(w.Lock(osc.Exclusive, 0), osc.Get(w, value, 0, 2), w.Flush(0)))
				value[0]++
				must(m, errors.Join(osc.Put(w, value, 0, 2), w.Unlock(0)))
			}
		})
		if w.Rank() == 0 && data[2] != int64(n*rounds) {
			m.Errorf("the lock guarded %d of %d updates", data[2], n*rounds)
		}
		must(m, w.Free())
	})
}

func TestManyWindowsNeedNoMoreDescriptors(t *testing.T) {
	measure(t, 4, func(m meter) {
		must(m, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Cur: 1024, Max: 1024}))
		windows, memory := make([]*osc.Window, 1000**scale), make([][]int64, 1000**scale)
		data := make([]int64, 1)
		first := create(m, m.world, data, osc.WithAdoption(osc.AdoptAlways))
		exercise(m, first, data) // connects all ranks
		m.phase("one window", func() {})
		before := child.Descriptors(m)
		m.phase(fmt.Sprint("making and using ", len(windows), " windows"), func() {
			for i := range windows {
				if i%2 == 0 {
					windows[i], memory[i] = allocate(m, m.world, 8)
				} else {
					memory[i] = make([]int64, 8)
					windows[i] = create(m, m.world, memory[i])
				}
				w, next := windows[i], (m.world.Rank()+1)%4
				if i%20 == 1 {
					_, err := osc.SharedQuery[int64](w, next)
					must(m, err)
				}
				must(m, errors.Join(w.Fence(), osc.Put(w, []int64{int64(i)}, next, 7), w.Fence()))
			}
		})
		if after := child.Descriptors(m); after != before {
			m.Errorf("%d descriptors with one window, and %d with many", before, after)
		}
		m.phase("freeing them", func() {
			for i, w := range windows {
				if memory[i][7] != int64(i) {
					m.Fatalf("window %d holds %v", i, memory[i])
				}
				must(m, w.Free())
			}
		})
		must(m, first.Free())
	})
}

func TestManyAttachments(t *testing.T) {
	measure(t, 2, func(m meter) {
		w, err := osc.CreateDynamic(m.world, osc.WithAdoption(osc.AdoptNever))
		must(m, err)
		count, other := 10_000**scale, 1-m.world.Rank()
		memory, addresses := slices.Repeat([]int64{untouched}, 2*count), make([]int64, 2*count)
		m.phase("no attachment", func() {})
		m.phase(fmt.Sprint(count, " attachments"), func() {
			for i := range count {
				address, err := osc.Attach(w, memory[2*i:][:1])
				must(m, err)
				addresses[m.world.Rank()*count+i] = int64(address)
			}
		})
		must(m, comm.Allreduce(m.world, addresses, osc.Sum))
		m.phase("a put to each", func() {
			must(m, w.Fence())
			for i, address := range addresses[other*count:][:count] {
				must(m, osc.Put(w, []int64{int64(i)}, other, int(address)))
			}
			must(m, w.Fence())
		})
		m.phase("detaching them", func() {
			for i := range count {
				if memory[2*i] != int64(i) || memory[2*i+1] != untouched {
					m.Fatalf("attachment %d and its neighbour hold %x", i, memory[2*i:][:2])
				}
				must(m, osc.Detach(w, memory[2*i:][:1]))
			}
		})
		must(m, w.Free())
	})
}

// The bound is on CPU time, and only tells sleeping from spinning.
func TestIdleWaitsSleep(t *testing.T) {
	const pause = 2 * time.Second
	t.Parallel()
	ranks.Run(t, 5, func(t *testing.T, world *comm.Comm) {
		fenced, _ := allocate(t, world, 1)
		w, _ := allocate(t, world, 1)
		if w.Rank() == 0 {
			must(t, w.Lock(osc.Exclusive, 0))
		}
		must(t, world.Barrier())
		wall, cpu := time.Now(), clock(unix.CLOCK_PROCESS_CPUTIME_ID)
		var err error
		switch w.Rank() {
		case 0:
			time.Sleep(pause)
			err = errors.Join(w.Unlock(0), w.LockAll(), w.Notify(2, 0), w.UnlockAll(), w.Post([]int{3}))
		case 1:
			err = errors.Join(w.Lock(osc.Shared, 0), w.Unlock(0))
		case 2:
			err = w.WaitNotify(t.Context(), 0, 1)
		case 3:
			err = errors.Join(w.Start([]int{0}), w.Complete())
		}
		must(t, errors.Join(err, fenced.Fence()))
		cpu = clock(unix.CLOCK_PROCESS_CPUTIME_ID) - cpu
		t.Logf("%s used %.2f%% of a core", []string{"Sleep", "Lock", "WaitNotify", "Start", "Fence"}[w.Rank()], 100*cpu.Seconds()/time.Since(wall).Seconds())
		if cpu > pause/10 {
			t.Errorf("waiting for %v took %v of CPU time", pause, cpu)
		}
		must(t, errors.Join(w.Free(), fenced.Free()))
	}, hangTime)
}
