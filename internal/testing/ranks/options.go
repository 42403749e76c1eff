package ranks

import (
	"syscall"
	"time"

	"github.com/shmrma/shmrma/internal/launch"
)

// A plan is what the options shape.
type plan struct {
	job      *launch.Job
	timeout  time.Duration
	victims  []int
	flags    []string
	confined bool // some rank may not see the files that the test sees
}

// An Option changes how [Run] starts or judges the ranks.
type Option interface{ apply(*plan) }

type option func(*plan)

func (o option) apply(p *plan) { o(p) }

// A RankOption applies to every rank, unless On narrows it.
type RankOption func(*plan, *launch.Rank)

func (o RankOption) apply(p *plan) {
	for rank := range p.job.Ranks {
		o(p, &p.job.Ranks[rank])
	}
}

// On applies the option to the given ranks alone.
func (o RankOption) On(ranks ...int) Option {
	return option(func(p *plan) {
		for _, rank := range ranks {
			o(p, &p.job.Ranks[rank])
		}
	})
}

// Env adds "NAME=value" entries to the environment.
func Env(entries ...string) RankOption {
	return func(_ *plan, r *launch.Rank) { r.Env = append(r.Env, entries...) }
}

// Prefix starts a rank through a command, such as strace or unshare.
// Of several prefixes, the first is outermost.
func Prefix(command ...string) RankOption {
	return func(p *plan, r *launch.Rank) { p.confined, r.Prefix = true, append(r.Prefix, command...) }
}

// Attr starts a rank as another user or in new namespaces.
func Attr(attr syscall.SysProcAttr) RankOption {
	return func(p *plan, r *launch.Rank) { p.confined, r.Attr = true, attr }
}

// Flags passes the test's own flags on to the ranks.
func Flags(flags ...string) Option {
	return option(func(p *plan) { p.flags = append(p.flags, flags...) })
}

// Killed expects the given ranks to die of SIGKILL, and the others to pass.
func Killed(ranks ...int) Option {
	return option(func(p *plan) { p.victims = append(p.victims, ranks...) })
}

// Timeout sets the time after which the ranks count as hung. The default is five minutes.
func Timeout(d time.Duration) Option { return option(func(p *plan) { p.timeout = d }) }

// Bound binds each rank to a core, as `shmrma run` does.
func Bound(placement launch.Placement) Option {
	return option(func(p *plan) { p.job.Placement = placement })
}

// Die kills the calling rank with SIGKILL.
func Die() {
	_ = syscall.Kill(syscall.Getpid(), syscall.SIGKILL) // a process may always signal itself
	select {}
}
