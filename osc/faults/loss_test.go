package faults

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"syscall"
	"testing"
	"time"

	"github.com/shmrma/shmrma/cma"
	"github.com/shmrma/shmrma/comm"
	"github.com/shmrma/shmrma/internal/arena"
	"github.com/shmrma/shmrma/internal/syncblock"
	"github.com/shmrma/shmrma/internal/testing/ranks"
	"github.com/shmrma/shmrma/internal/testing/shared"
	"github.com/shmrma/shmrma/internal/wait"
	"github.com/shmrma/shmrma/internal/wire"
	"github.com/shmrma/shmrma/osc"
)

// Rank 0 is stopped inside its last call, and resumed only when its partners have exited.
func TestARankThatHasFinishedMayExit(t *testing.T) {
	endings := map[string]func(*osc.Window) error{"fence": func(w *osc.Window) error { return w.Fence() }, "free": (*osc.Window).Free}
	for name, end := range endings {
		for layout, option := range map[string]ranks.Option{"one_host": ranks.Env(), "tcp": overTCP} {
			t.Run(name+"_"+layout, func(t *testing.T) {
				ranks.Run(t, 2, func(t *testing.T, world *comm.Comm) {
					data := []int64{int64(os.Getpid())}
					w := create(t, world, data, osc.WithAdoption(osc.AdoptNever))
					sleeper := []int64{0}
					must(t, errors.Join(w.Fence(), osc.Get(w, sleeper, 0, 0), w.Fence()))
					if engine := engineOf(t, w); world.Rank() == 1 {
						arrival := engine.Steps[len(engine.Steps)-1].Counter
						shared.Eventually(t, "rank 0's signal", func() bool { return arrival.Load() > 2 })
						suspendUntilExit(t, int(sleeper[0]))
					}
					must(t, end(w))
				}, option, hangTime)
			})
		}
	}
}

// suspendUntilExit stops a process, and has it resumed after this one has ended.
func suspendUntilExit(t *testing.T, pid int) {
	resumer := exec.Command("sh", "-c", fmt.Sprint("read _; kill -CONT ", pid))
	resumer.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	input, err := resumer.StdinPipe()
	must(t, errors.Join(err, resumer.Start(), syscall.Kill(pid, syscall.SIGSTOP)))
	t.Cleanup(func() { runtime.KeepAlive(input) })
}

func TestRanksExitInAnyOrder(t *testing.T) {
	for job := range shared.Rounds(20) {
		t.Run(fmt.Sprint(job), func(t *testing.T) {
			option := []ranks.Option{ranks.Env(), ranks.Env("SHMRMA_ROUTES=socket"), overTCP}[job%3]
			ranks.Run(t, 3+job%5, func(t *testing.T, world *comm.Comm) {
				data := make([]int64, 1000)
				w := create(t, world, data)
				must(t, errors.Join(w.Fence(), osc.Put(w, ones(len(data)), (w.Rank()+1)%w.Size(), 0), w.Fence()))
				if data[len(data)-1] != 1 {
					t.Fatal("the put has not arrived")
				}
				if job%2 == 0 {
					must(t, w.Free())
				}
				syscall.Exit(0) // sooner than the test would
			}, option, hangTime)
		})
	}
}

func TestALossReachesRanksThatWaitInACollective(t *testing.T) {
	ranks.Run(t, 4, func(t *testing.T, world *comm.Comm) {
		w, _ := allocate(t, world, 1)
		switch world.Rank() {
		case 0: // waits first for a rank that will never come
			wantLost(t, world.Barrier(), 2)
		case 2:
			ranks.Die()
		default:
			wantLost(t, w.Fence(), 2)
		}
		wantLost(t, w.Free(), 2)
	}, ranks.Killed(2), hangTime)
}

// gatherer is a communicator with its own Allgather.
type gatherer struct {
	*comm.Comm
	allgather func(send, recv []byte) error
}

func (g gatherer) Allgather(send, recv []byte) error { return g.allgather(send, recv) }

// The last round of Open fails on rank 1 alone, before rank 0 has even seen the first.
func TestAWindowThatOneRankLacksFailsOnTheOthers(t *testing.T) {
	ranks.Run(t, 2, func(t *testing.T, world *comm.Comm) {
		first, _ := allocate(t, world, 1) // connects the ranks, so that the next takes two rounds
		round, broken := 0, errors.New("the communicator broke")
		w, _, err := osc.Allocate[int64](gatherer{world, func(send, recv []byte) error {
			switch round++; {
			case round == 1 && world.Rank() == 0:
				return errors.Join(world.Allgather(send, recv), first.Fence())
			case round == 1:
				return world.Allgather(send, recv)
			case world.Rank() == 1:
				return broken
			}
			copy(recv[copy(recv, send):], send)
			return nil
		}}, 1)
		if world.Rank() == 0 {
			must(t, err)
			wantLost(t, w.Fence(), 1)
			wantLost(t, w.Free(), 1)
		} else if !errors.Is(err, broken) {
			t.Fatalf("got %v", err)
		} else {
			must(t, first.Fence()) // its signal follows the news on one connection
		}
		must(t, first.Free())
	}, overTCP, hangTime)
}

func TestTheAgentOutlivesAStripeOfTheRankThatItServes(t *testing.T) {
	ranks.Run(t, 2, func(t *testing.T, world *comm.Comm) {
		w := create(t, world, make([]int64, 8))
		if world.Rank() == 1 {
			must(t, errors.Join(w.Lock(osc.Shared, 0), engineOf(t, w).Targets[0].Client.Lock(^arena.StripeSet(0), wait.Watch{})))
			must(t, osc.Accumulate(w, ones(8), 0, 0, osc.Sum))
			dieIn(t, 20*time.Millisecond)
			t.Fatal(w.Flush(0))
		}
		wantLost(t, w.Fence(), 1)
		wantLost(t, w.Free(), 1)
	}, ranks.Env("SHMRMA_ROUTES=socket"), ranks.Killed(1), hangTime)
}

// The error comes from rank 1's agent, which queues rank 0 behind the victim.
func TestARemoteLockNamesItsDeadHolder(t *testing.T) {
	ranks.Run(t, 3, func(t *testing.T, world *comm.Comm) {
		w, _ := allocate(t, world, 1)
		if world.Rank() == 2 {
			must(t, w.Lock(osc.Exclusive, 1))
		}
		must(t, world.Barrier())
		switch world.Rank() {
		case 0:
			wantLost(t, w.Lock(osc.Exclusive, 1), 2)
		case 2:
			dieIn(t, 50*time.Millisecond)
			time.Sleep(time.Hour)
		}
		wantLost(t, w.Free(), 2)
	}, overTCP, ranks.Killed(2), hangTime)
}

// A dying process loses its memory, which an operation by CMA sees, before its sockets. Here rank 2 lingers in that state.
func TestARankThatADeathSendsToFreeIsNotBlamed(t *testing.T) {
	ranks.Run(t, 3, func(t *testing.T, world *comm.Comm) {
		w, _ := allocate(t, world, 1)
		must(t, w.Fence())
		switch world.Rank() {
		case 0:
			wantLost(t, w.Fence(), 2)
		case 1:
			_ = engineOf(t, w).Targets[2].Peer.Died(cma.ErrGone)
		case 2:
			_ = w.WaitNotify(t.Context(), 0, 1) // until the window is broken
			ranks.Die()
		}
		wantLost(t, w.Free(), 2)
	}, ranks.Killed(2), hangTime)
}

// Rank 0 learns of rank 2's exit while it waits, in the same fence, for rank 1.
func TestAFenceThatTheLostRankHasPassedSucceeds(t *testing.T) {
	ranks.Run(t, 3, func(t *testing.T, world *comm.Comm) {
		w, _ := allocate(t, world, 1)
		pid := os.Getpid()
		must(t, world.Bcast(wire.Bytes(&pid), 1))
		must(t, w.Fence())
		if engine := engineOf(t, w); world.Rank() == 0 {
			signal := engine.Targets[2].Control.Counter(1, syncblock.Arrived)
			shared.Eventually(t, "rank 1's signal to rank 2", func() bool { return signal.Load() == 2 })
			stop(t, pid)
			go func() {
				for engine.WaitErr(0) == nil {
					time.Sleep(time.Millisecond)
				}
				time.Sleep(200 * time.Millisecond) // for the fence to look
				_ = syscall.Kill(pid, syscall.SIGCONT)
			}()
		}
		must(t, w.Fence())
	}, hangTime)
}
