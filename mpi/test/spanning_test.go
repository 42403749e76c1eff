package test

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/shmrma/shmrma/internal/testing/need"
)

const twoNodes = "testdata/nodes/two-nodes"

// onTwoNodes is the command line that runs a program on the engine, on two nodes. Options of wrap may come first.
func (h host) onTwoNodes(placement string, program ...string) []string {
	return slices.Concat([]string{twoNodes, placement}, h.mpiexec, []string{h.shmrma, "wrap"}, program)
}

func needNodes(t *testing.T) {
	need.Root(t, "make namespaces")
	need.Program(t, "ip")
	probe := inOwnNetwork(t, "unshare", "--pid", "--fork", "--mount-proc", "--uts", "--ipc", "mount", "-t", "sysfs", "sysfs", "/sys")
	if output, err := execute(t, nil, probe...); err != nil {
		need.Missing(t, "cannot make a node: "+output)
	}
}

// A spanningRun is one launch of the cases in testdata/c on two nodes. Each of its words must select a case that passes.
type spanningRun struct {
	name                  string
	hosts                 hostSet
	placement, env, cases string
}

const (
	adopting = "SHMRMA_ADOPT=always "
	counting = "SHMRMA_VERBOSE=1" // which takes a slower path, so most runs go without

	// The cases for one node that hold on two. Those of types.c would test only the hosts' atomics, which fail some.
	casesOfOneNode = "dynamic_reattachment dynamic_layout epochs_of_fences epochs_of_post epochs_of_exclusive epochs_with " +
		"epochs_on large_subarray layouts_leave layouts_freed layouts_from progress_in_a_fence progress_in_every_other " +
		"windows_on_a_handle windows_of_unequal windows_as windows_have fresh_types_keep tolerated_finalize "
	unevenCases = "spanning_query spanning_malloc spanning_counter_under spanning_post spanning_programs_at "
)

var spanningRuns = []spanningRun{
	{"default", openMPI4 | given, "2+2", "", "spanning_"}, // osc/pt2pt refuses threads
	{"default", mpich4, "2+2", "", "spanning_ --threads spanning_threads"},
	{"threads", openMPI5, "2+2", "", "--threads spanning_threads spanning_query spanning_post"},
	// Open MPI alone accumulates wrongly into a type with a negative lower bound.
	{"adopted", openMPI4 | given, "2+2", adopting, casesOfOneNode},
	{"adopted", mpich4, "2+2", adopting, casesOfOneNode + "layouts_of_every"},
	{"three_and_one", usualHosts, "3+1", "", unevenCases},
	{"alternate", usualHosts, "alternate", counting, unevenCases},
}

var tookSharedMemory = regexp.MustCompile(`rank (\d+): a window that spans nodes: [1-9]\d* puts and gets took shared memory`)

// wantSharedMemory checks that each of four ranks has reached memory by loads and stores.
func wantSharedMemory(t *testing.T, output string) {
	t.Helper()
	ranks := map[string]bool{}
	for _, match := range tookSharedMemory.FindAllStringSubmatch(output, -1) {
		ranks[match[1]] = true
	}
	if len(ranks) != 4 {
		t.Errorf("only ranks %v took shared memory:\n%s", ranks, output)
	}
}

func (h host) runSpanning(t *testing.T, r spanningRun, options ...string) {
	if slices.Contains(options, "--preload") {
		r.name += "_preloaded"
	}
	t.Run(r.name, func(t *testing.T) {
		cases := strings.Fields(r.cases)
		output := succeed(t, strings.Fields(r.env), h.onTwoNodes(r.placement, slices.Concat(options, []string{h.cases(t), "--spanning"}, cases)...)...)
		for _, word := range cases {
			if word[0] != '-' {
				wantIn(t, output, "PASS "+word)
			}
		}
		if strings.Contains(r.env, counting) {
			wantSharedMemory(t, output)
			return
		}
		if strings.Contains(output, "shmrma:") {
			t.Error("the engine spoke unasked")
		}
		t.Log(output)
	})
}

func (h host) testSpanning(t *testing.T) {
	needNodes(t)
	fronts := [][]string{nil}
	if h.component && h.in(usualHosts) {
		fronts = append(fronts, []string{"--preload"})
	}
	for _, r := range spanningRuns {
		for _, options := range fronts {
			if h.in(r.hosts) {
				h.runSpanning(t, r, options...)
			}
		}
	}
	if len(fronts) > 1 {
		h.runSpanning(t, spanningRun{"component_alone", h.kind, "2+2", adopting, "epochs_of_fences epochs_of_post epochs_with"}, "env", "-u", "LD_PRELOAD")
	}
	for name := range fortranBindings {
		h.on(t, usualHosts, name, func(t *testing.T) {
			program := h.fortranCases(t, name)
			for _, options := range fronts {
				output := succeed(t, strings.Fields(adopting+counting), h.onTwoNodes("2+2", append(options, program)...)...)
				wantIn(t, output, "PASS windows")
				if !tookSharedMemory.MatchString(output) {
					t.Errorf("no rank took shared memory:\n%s", output)
				}
			}
		})
	}
}
