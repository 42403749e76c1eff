package jobreport

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/shmrma/shmrma/internal/route"
	"github.com/shmrma/shmrma/internal/settings"
)

type routeKind int

const (
	mapped routeKind = iota // an operation is a load, a store or an atomic instruction
	copied
	hosted // by the host's own window, where one spans nodes
)

// routes has a row for each value by which C counts.
var routes = [route.Count + 1]struct {
	name string
	kind routeKind
}{
	settings.Shm:    {settings.Shm.String(), mapped},
	settings.XPMEM:  {settings.XPMEM.String(), mapped},
	settings.CMA:    {settings.CMA.String(), copied},
	settings.Socket: {settings.Socket.String(), copied},
	settings.TCP:    {settings.TCP.String(), copied},
	route.Count:     {"host", hosted},
}

// remedies go by a part of the reason, which has crossed processes as text. The first that fits counts.
var remedies = []struct{ of, part, remedy string }{
	{"cma", "SHMRMA_ROUTES", "add cma to SHMRMA_ROUTES"},
	{"cma", "", "set kernel.yama.ptrace_scope=0, or give the container SYS_PTRACE"},
	{"adoption", "SHMRMA_ROUTES", "add shm to SHMRMA_ROUTES"},
	{"adoption", "set to never", "unset SHMRMA_ADOPT and the info key shmrma_adopt"},
	{"adoption", "traced", "run without the debugger or tracer"},
	{"adoption", "valgrind", "run without valgrind"},
	{"adoption", "read-only", "give the window its buffer's true size, in writable memory"},
	{"adoption", "is not mapped", "give the window its buffer's true size"},
	{"adoption", "RLIMIT_FSIZE", "ulimit -f unlimited"},
	{"adoption", "RLIMIT_NOFILE", "raise ulimit -n"},
	{"adoption", "max_map_count", "raise vm.max_map_count"},
	{"adoption", "most of it is untouched", "set SHMRMA_ADOPT=always, if there is memory for all of it"},
}

const bornShared = "take the memory from MPI_Win_allocate or MPI_Alloc_mem"

// Remedy says what to do about a refusal. Memory that is born shared needs none of the means that can be refused.
func Remedy(of, reason string) string {
	for _, r := range remedies {
		if r.of == of && strings.Contains(reason, r.part) {
			return r.remedy
		}
	}
	return bornShared
}

// Each adviser returns a line, or nothing.
var advisers = []func(*Job) string{adviseMissingRanks, adviseCopies, adviseFreezes, adviseAsking}

// notable tells whether a cost is worth advice.
func (j *Job) notable(cost time.Duration) bool {
	return j.share(cost) >= 0.01 && cost >= 100*time.Millisecond
}

func adviseMissingRanks(j *Job) string {
	if j.Reporting == j.Ranks {
		return ""
	}
	return "for all ranks in one report, each needs shmrma and SHMRMA_REPORT (mpirun -x), " +
		"and nodes need a shared home folder or SHMRMA_RENDEZVOUS"
}

func adviseCopies(j *Job) string {
	took := j.total(copied).Time
	if !j.notable(took) {
		return ""
	}
	remedy := bornShared
	if len(j.Refusals) == 0 {
		remedy += ", or try SHMRMA_ADOPT=always"
	}
	return fmt.Sprintf("copy routes took %s of the run; %s", percent(j.share(took)), remedy)
}

func adviseFreezes(j *Job) string {
	if !j.notable(j.Adoption.Frozen) {
		return ""
	}
	return fmt.Sprintf("freezes took %s of the run; %s, or keep windows longer", percent(j.share(j.Adoption.Frozen)), bornShared)
}

// total sums up the routes of some kinds.
func (j *Job) total(kinds ...routeKind) (sum Traffic) {
	for _, r := range routes {
		for _, t := range j.Routes {
			if t.Route == r.name && slices.Contains(kinds, r.kind) {
				sum = Traffic{"", sum.Operations + t.Operations, sum.Bytes + t.Bytes, sum.Time + t.Time}
			}
		}
	}
	return sum
}

// share relates a time, summed over the ranks, to all the time that they ran.
func (j *Job) share(d time.Duration) float64 {
	return float64(d) / max(float64(j.Elapsed)*float64(j.Reporting), 1)
}
