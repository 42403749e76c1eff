// Package launch starts the ranks of a job on this machine and sees them to their end.
package launch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/shmrma/shmrma/internal/pmi"
)

// MaxRanks is the most ranks that one job may start.
const MaxRanks = 4096

// DefaultGrace is how long the other ranks may go on after one has failed.
const DefaultGrace = 5 * time.Second

// interruptGrace is how long ranks have after a first interrupt, even if a second follows at once,
// as from timeout(1), which signals both its child and its group.
const interruptGrace = time.Second

// FollowedAbort is the status of a rank that ends because another has aborted the job.
const FollowedAbort = 125

// FirstFile is the descriptor, in a rank, of the first of its [Rank.Files].
const FirstFile = 5

// ErrInvalid is wrapped by errors in the description of a job.
var ErrInvalid = errors.New("invalid job")

// A Job describes what to start.
type Job struct {
	Command      []string // the program and its arguments
	Ranks        []Rank
	Placement    Placement
	CoresPerRank int              // 0 means 1
	Grace        time.Duration    // 0 means DefaultGrace
	Signals      <-chan os.Signal // each is passed on to all ranks
}

// A Rank holds what may differ between the processes of a job. The zero value
// has this process's environment and output, and no input.
type Rank struct {
	Prefix []string // a command that runs the job's command, such as strace
	Env    []string // "NAME=value" entries to add
	Attr   syscall.SysProcAttr
	Input  *os.File
	Output *os.File   // takes standard output and standard error
	Files  []*os.File // become the descriptors from FirstFile up
}

// NewJob returns a job of size ranks, of which the first reads this process's input.
func NewJob(size int, command []string) (*Job, error) {
	if size < 1 || size > MaxRanks {
		return nil, fmt.Errorf("%w: %d ranks; expected 1 to %d", ErrInvalid, size, MaxRanks)
	}
	job := &Job{Command: command, Ranks: make([]Rank, size)}
	job.Ranks[0].Input = os.Stdin
	return job, nil
}

// An Exit tells how a rank ended. As an error, it is a rank that failed.
type Exit struct {
	Rank   int
	Status syscall.WaitStatus
	Joined bool // it spoke to the launcher
	Ended  bool // the launcher killed it
}

// Code returns the status as a shell would give it.
func (e Exit) Code() int {
	if e.Status.Signaled() {
		return 128 + int(e.Status.Signal())
	}
	return e.Status.ExitStatus()
}

func (e Exit) Error() string {
	switch {
	case e.Ended:
		return fmt.Sprintf("rank %d was still running, and was ended", e.Rank)
	case e.Status.Signaled():
		return fmt.Sprintf("rank %d died of signal %d (%v)", e.Rank, e.Status.Signal(), e.Status.Signal())
	}
	return fmt.Sprintf("rank %d exited with status %d", e.Rank, e.Code())
}

// Exits holds the end of every rank, in the order in which they were seen.
type Exits []Exit

// Err returns the [Exit] that most likely made the job fail, or nil. A death by
// a signal goes first, since the ranks that notice it may exit before it is seen.
// Likewise, a rank that has only followed an abort goes last.
func (exits Exits) Err() error {
	var first, follower error
	for _, e := range exits {
		if e.Status.Signaled() && !e.Ended {
			return e
		}
		switch code := e.Code(); {
		case code == FollowedAbort || e.Ended:
			follower = cmp.Or(follower, error(e))
		case code != 0:
			first = cmp.Or(first, error(e))
		}
	}
	return cmp.Or(first, follower)
}

// Run starts the ranks and waits for all of them. Once one has failed, the rest
// have the grace period to finish; when ctx is done, they are killed at once.
// The error is for a job that could not start.
//
// No rank outlives the call or this process, nor does any child that stays in
// its rank's process group.
func (j *Job) Run(ctx context.Context) (Exits, error) {
	if len(j.Command) == 0 {
		return nil, fmt.Errorf("%w: no program to run", ErrInvalid)
	}
	cpus, err := j.Placement.assign(len(j.Ranks), cmp.Or(j.CoresPerRank, 1))
	if err != nil {
		return nil, err
	}
	server := pmi.NewServer(len(j.Ranks))
	ended := make(chan Exit)
	var processes []*process
	defer func() {
		for _, p := range processes {
			p.release()
		}
	}()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	for rank := range j.Ranks {
		p, err := j.start(rank, cpus[rank], server, ended)
		if err != nil {
			cancel()
			j.supervise(ctx, processes, ended)
			return nil, fmt.Errorf("start rank %d: %w", rank, err)
		}
		processes = append(processes, p)
	}
	return j.supervise(ctx, processes, ended), nil
}

func (j *Job) supervise(ctx context.Context, processes []*process, ended <-chan Exit) Exits {
	var (
		exits       Exits
		graceOver   <-chan time.Time
		interrupted time.Time
		killing     bool
	)
	running := make(map[int]*process)
	for rank, p := range processes {
		running[rank] = p
	}
	send := func(s syscall.Signal) {
		killing = killing || s == syscall.SIGKILL
		for _, p := range running {
			p.signal(s)
		}
	}
	for done := ctx.Done(); len(running) > 0; {
		select {
		case e := <-ended:
			delete(running, e.Rank)
			e.Ended = killing && e.Status.Signal() == syscall.SIGKILL
			exits = append(exits, e)
			if e.Code() != 0 && graceOver == nil {
				graceOver = time.After(cmp.Or(j.Grace, DefaultGrace))
			}
		case s := <-j.Signals:
			switch {
			case s == syscall.SIGTSTP:
				send(syscall.SIGSTOP)
				_ = syscall.Kill(os.Getpid(), syscall.SIGSTOP) // a process may always signal itself
			case s == syscall.SIGINT && !interrupted.IsZero():
				graceOver = time.After(interruptGrace - time.Since(interrupted))
			default:
				if s == syscall.SIGINT {
					interrupted = time.Now()
				}
				send(s.(syscall.Signal))
			}
		case <-graceOver:
			send(syscall.SIGKILL)
		case <-done:
			done = nil
			send(syscall.SIGKILL)
		}
	}
	return exits
}

// RunInForeground runs the job as if it were this process: the ranks get its
// signals, a second interrupt kills them, and the error is that of [Exits.Err].
func (j *Job) RunInForeground() error {
	signals := make(chan os.Signal, 8)
	for _, s := range []os.Signal{
		syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT,
		syscall.SIGUSR1, syscall.SIGUSR2, syscall.SIGTSTP, syscall.SIGCONT,
	} {
		if !signal.Ignored(s) { // as under nohup, which the ranks then inherit
			signal.Notify(signals, s)
		}
	}
	defer signal.Stop(signals)
	j.Signals = signals
	exits, err := j.Run(context.Background())
	return cmp.Or(err, exits.Err())
}
