package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/shmrma/shmrma/comm"
	"github.com/shmrma/shmrma/internal/launch"
	"github.com/shmrma/shmrma/internal/settings"
	"github.com/shmrma/shmrma/osc"
)

const trialTime = 30 * time.Second

// A trial is a job of two ranks that may use only one route.
type trial struct {
	name           string
	route          settings.Route
	allocated      bool
	serves, remedy string
}

var trials = []trial{
	{"shm", settings.Shm, true, "allocate windows", "permit memfd_create and Unix sockets, and lift `ulimit -f` and `ulimit -v`"},
	{"adoption", settings.Shm, false, "shm for create and dynamic windows", "see \"What is refused\" in docs/adoption.md, or use allocate windows"},
	{"xpmem", settings.XPMEM, false, "create and dynamic windows, in place of adoption", "load the xpmem module and let users open /dev/xpmem; not needed where adoption works"},
	{"cma", settings.CMA, false, "memory that is not adopted yet", "set kernel.yama.ptrace_scope=0, or give the container SYS_PTRACE; until then socket stands in"},
	{"socket", settings.Socket, false, "the same, where cma is refused", "permit abstract Unix sockets"},
	{"tcp", settings.TCP, false, "other nodes (tried within this one)", "bring up a network interface, or name one in SHMRMA_INTERFACE"},
}

// launch runs the trial, and returns the first complaint of its ranks.
func (t trial) launch(ctx context.Context) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	job, err := launch.NewJob(2, append([]string{self}, t.arguments()...))
	if err != nil {
		return err
	}
	complaints, output, err := os.Pipe()
	if err != nil {
		return err
	}
	defer complaints.Close()
	for rank := range job.Ranks {
		job.Ranks[rank] = launch.Rank{Output: output, Env: []string{"SHMRMA_ROUTES=" + t.route.String(), "SHMRMA_ADOPT=auto", "SHMRMA_VERBOSE=0", "SHMRMA_REPORT=0", "SHMRMA_REPORT_JSON="}}
	}
	ctx, cancel := context.WithTimeout(ctx, trialTime)
	defer cancel()
	exits, err := job.Run(ctx)
	output.Close()
	if err = cmp.Or(err, ctx.Err(), exits.Err()); err == nil {
		return nil
	}
	text, _ := io.ReadAll(complaints) // without it, the exit status has to do
	if first, _, _ := strings.Cut(string(text), "\n"); first != "" {
		return errors.New(strings.TrimPrefix(first, "shmrma: "))
	}
	return err
}

// ServeTrial returns at once, unless [Examine] has started this process as a rank of a trial.
func ServeTrial() {
	for _, t := range trials {
		if !slices.Equal(os.Args[1:], t.arguments()) {
			continue
		}
		if err := t.run(); err != nil {
			fmt.Fprintln(os.Stderr, "shmrma:", err)
			os.Exit(1)
		}
		os.Exit(0)
	}
}

func (t trial) arguments() []string { return []string{"trial", t.name} }

// run has each rank put to the other's memory and add to it.
func (t trial) run() error {
	world, err := comm.Init()
	if err != nil {
		return err
	}
	var win *osc.Window
	own, other := make([]int64, 2), 1-world.Rank()
	if t.allocated {
		win, own, err = osc.Allocate[int64](world, len(own))
	} else {
		win, err = osc.Create(world, own)
	}
	if err != nil {
		return err
	}
	// Every step runs on both ranks, so that neither fails for lack of the other.
	unreachable := t.reach(win, other)
	err = errors.Join(win.Fence(), osc.Put(win, []int64{7, 30}, other, 0), win.Fence(),
		osc.Accumulate(win, []int64{12}, other, 1, osc.Sum), win.Fence())
	if want := []int64{7, 42}; err == nil && !slices.Equal(own, want) {
		err = fmt.Errorf("the window holds %v instead of %v", own, want)
	}
	return cmp.Or(unreachable, err, win.Free())
}

func (t trial) reach(win *osc.Window, rank int) error {
	if t.route == settings.Shm {
		if _, err := osc.SharedQuery[int64](win, rank); err != nil {
			return err
		}
	}
	route, err := win.Route(rank)
	if err == nil && route.Name != t.route.String() {
		return fmt.Errorf("the engine took %s: %s", route.Name, route.Reason)
	}
	if err == nil {
		return nil
	}
	// The other routes' reason is only that the trial leaves them out.
	_, reason, found := strings.Cut(err.Error(), t.route.String()+": ")
	if !found {
		return err
	}
	reason, _, _ = strings.Cut(reason, "; "+(t.route+1).String()+": ")
	return errors.New(strings.TrimPrefix(reason, t.route.String()+": "))
}
