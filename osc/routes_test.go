package osc_test

import (
	"slices"
	"testing"

	"github.com/shmrma/shmrma/comm"
	"github.com/shmrma/shmrma/internal/testing/need"
	"github.com/shmrma/shmrma/internal/testing/ranks"
	"github.com/shmrma/shmrma/osc"
)

// A setup is an environment that forces a route.
type setup struct {
	name            string
	routes, adopt   string
	library, mapped string // the routes to a node-mate's library memory, and at best to its own memory
	copied          string // the route to its own memory until that is adopted
	hosts           []int
}

var setups = []setup{
	{name: "shm", routes: "shm,cma", adopt: "always", library: "shm", mapped: "shm"},
	{name: "cma_then_shm", routes: "shm,cma", adopt: "auto", library: "shm", mapped: "shm", copied: "cma"},
	{name: "socket_then_shm", routes: "shm,socket", adopt: "auto", library: "shm", mapped: "shm", copied: "socket"},
	{name: "xpmem", routes: "xpmem,cma", adopt: "auto", library: "xpmem", mapped: "xpmem"},
	{name: "cma", routes: "cma", adopt: "auto", library: "cma", copied: "cma"},
	{name: "socket", routes: "socket", adopt: "auto", library: "socket", copied: "socket"},
	{name: "tcp", routes: "tcp", adopt: "auto"},
	{name: "two_hosts", routes: "shm,cma,tcp", adopt: "auto", library: "shm", mapped: "shm", copied: "cma", hosts: []int{0, 0, 1, 1}},
}

// onEveryRoute starts n ranks in each setup, or as many as its hosts hold.
func onEveryRoute(t *testing.T, n int, body func(t *testing.T, world *comm.Comm, s setup)) {
	for _, s := range setups {
		t.Run(s.name, func(t *testing.T) {
			if s.name == "xpmem" && !hasXPMEM() {
				need.Hardware(t, "needs the XPMEM module")
			}
			// With no cost for its size, a region is adopted in the midst of a test's traffic.
			n, options := n, []ranks.Option{ranks.Env("SHMRMA_ROUTES="+s.routes, "SHMRMA_ADOPT="+s.adopt, "SHMRMA_ADOPT_COST=0")}
			if s.hosts != nil {
				n, options = len(s.hosts), append(options, ranks.Hosts(t, s.hosts...))
			}
			ranks.Run(t, n, func(t *testing.T, world *comm.Comm) { body(t, world, s) }, options...)
		})
	}
}

func (s setup) oneNode() bool { return s.hosts == nil && s.routes != "tcp" }

// flavors returns those that can exist in the setup.
func (s setup) flavors() []flavor {
	return slices.DeleteFunc(slices.Clone(flavors), func(f flavor) bool { return f.shared() && !s.oneNode() })
}

// routesTo returns the routes by which the job may reach a rank, the best first.
func (j job) routesTo(rank int) []string {
	s := j.setup
	switch {
	case rank == j.me || j.flavor.shared():
		return []string{"shm"}
	case s.routes == "tcp" || s.hosts != nil && s.hosts[rank] != s.hosts[j.me]:
		return []string{"tcp"}
	case !j.flavor.private():
		return []string{s.library}
	}
	return slices.DeleteFunc([]string{s.mapped, s.copied}, func(name string) bool { return name == "" })
}

type behaviour struct {
	name string
	run  func(job)
}

// behaviours is what every flavor of window does on every route.
var behaviours = []behaviour{
	{"put and get of every length", putAndGet},
	{"unequal and empty parts", unequalParts},
	{"no-ops", noOps},
	{"every operation and type", everyOperation},
	{"pairs", pairs},
	{"misaligned atomics", misalignedAtomics},
	{"compare and swap", compareAndSwap},
	{"operand as result", operandAsResult},
	{"origin inside the window", originInsideWindow},
	{"accumulates keep their order", accumulatesKeepOrder},
	{"no update is lost", noUpdateIsLost},
	{"layouts differ", layoutsDiffer},
	{"long layouts", longLayouts},
	{"short senders", shortSenders},
	{"gaps are not written", gapsAreNotWritten},
	{"fences", fences},
	{"post start complete wait", postStartCompleteWait},
	{"empty groups", emptyGroups},
	{"exclusive locks", exclusiveLocks},
	{"shared locks", sharedLocks},
	{"no starvation", noStarvation},
	{"flushes", flushes},
	{"busy target", busyTarget},
	{"many goroutines", manyGoroutines},
	{"requests", requests},
	{"notifications", notifications},
	{"contexts", contexts},
	{"bad operations", badOperations},
	{"bad epochs", badEpochs},
	{"use after free", useAfterFree},
}

func TestBehaviour(t *testing.T) {
	onEveryRoute(t, 3, func(t *testing.T, world *comm.Comm, s setup) {
		for _, f := range s.flavors() {
			j := newJob(world, s, f)
			step(t, string(f)+" routes and pointers", func(*testing.T) { routesAndPointers(j) })
			if s.name != "shm" && s.oneNode() && slices.Equal(j.routesTo(j.right), []string{"shm"}) {
				continue // the setup makes no difference to this flavor
			}
			for _, b := range behaviours {
				step(t, string(f)+" "+b.name, func(*testing.T) { b.run(j) })
			}
		}
		for _, b := range attachmentBehaviours {
			step(t, "attachments "+b.name, func(*testing.T) { b.run(newJob(world, s, dynamic)) })
		}
		if !s.oneNode() {
			_, _, err := osc.AllocateShared[int64](world, 1)
			refused(err, osc.ErrNoRoute, "node")
		}
	})
}

func routesAndPointers(j job) {
	a := open[int64](j, 5)
	copy(a.local, ramp(100*j.me, 5))
	a.fenced(func() {
		for rank := range j.Size() {
			routes, first := j.routesTo(rank), a.route(rank)
			equal("the first route", first.Name, routes[len(routes)-1])
			expect((first.Reason == "") == (first.Name == "shm"), "the route %+v", first)
		}
	})
	a.fenced(func() {
		for rank := range j.Size() {
			best := j.routesTo(rank)[0]
			theirs, err := a.query(rank)
			if best == "shm" || best == "xpmem" {
				check(err)
				equal("a peer's length", len(theirs), 5)
				equal("a peer's value", theirs[4], int64(100*rank+4))
				theirs[j.me] = -1
			} else {
				refused(err, osc.ErrNotShared)
				equal("the length without a pointer", len(theirs), 0)
				check(a.put([]int64{-1}, rank, j.me))
			}
			equal("the route after a query", a.route(rank).Name, best)
		}
	})
	same("the window", a.local[:j.Size()], repeat[int64](-1, j.Size()))
	a.close()
}
