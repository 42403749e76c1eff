package models

import (
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/shmrma/shmrma/internal/syncblock"
	"github.com/shmrma/shmrma/internal/testing/need"
)

func TestLock(t *testing.T)      { check(t, "lock.pml") }
func TestAtomicity(t *testing.T) { check(t, "atomicity.pml") }
func TestGate(t *testing.T)      { check(t, "gate.pml") }
func TestQueue(t *testing.T)     { check(t, "queue.pml") }

func TestFenceOnOneNUMANode(t *testing.T)  { check(t, "fence.pml", schedule(0, 0, 0)...) }
func TestFenceOnTwoNUMANodes(t *testing.T) { check(t, "fence.pml", schedule(0, 1, 1)...) }

func TestSpanningFence(t *testing.T) { check(t, "span_fence.pml") }
func TestSpanningLock(t *testing.T)  { check(t, "span_lock.pml") }

// schedule defines the engine's own barrier for ranks on the given NUMA nodes.
func schedule(nodes ...int) (definitions []string) {
	const mostSteps = 4
	places := make([]syncblock.Place, len(nodes))
	for rank, node := range nodes {
		places[rank].NUMA = node
	}
	var table []string
	for rank := range places {
		var codes [mostSteps]int
		for i, step := range syncblock.Schedule(rank, places) {
			if codes[i] = 1 + 2*step.Rank; step.Wait {
				codes[i]++
			}
		}
		for _, code := range codes {
			table = append(table, strconv.Itoa(code))
		}
	}
	return []string{fmt.Sprint("-DTHREADS=", len(places)), fmt.Sprint("-DMOST_STEPS=", mostSteps), "-DSTEPS=" + strings.Join(table, ",")}
}

var (
	violation = regexp.MustCompile(`assertion violated +(.*) \(at depth`)
	states    = regexp.MustCompile(`(\S+) states, stored`)
	// A search that was cut short proves nothing.
	incomplete = regexp.MustCompile(`depth too small|not completed|out of memory|-DMEMLIM`)
)

// check verifies a model, and then wants it to fail without each of its barriers.
func check(t *testing.T, model string, definitions ...string) {
	t.Parallel()
	spin, compiler := need.Program(t, "spin"), need.Program(t, "gcc")
	dir := t.TempDir()
	if err := os.CopyFS(dir, os.DirFS(".")); err != nil {
		t.Fatal(err)
	}
	run(t, dir, spin, append(definitions, "-a", model)...)
	run(t, dir, compiler, "-w", "-DSAFETY", "-DNOREDUCE", "-DMEMLIM=2048", "-o", "pan", "pan.c")
	verify := func(t *testing.T, without int) string {
		return run(t, dir, "env", fmt.Sprint("WITHOUT=", without), "./pan", "-n", "-w22", "-m10000")
	}

	report := verify(t, 0)
	if !strings.Contains(report, "errors: 0") || incomplete.MatchString(report) {
		t.Fatalf("with all its barriers:\n%s", report)
	}
	t.Logf("holds in all %s states", states.FindStringSubmatch(report)[1])

	names := barriers(t, model)
	for i, name := range names {
		t.Run("without "+name, func(t *testing.T) {
			report := verify(t, len(names)-i) // spin numbers an mtype from its end
			found := violation.FindStringSubmatch(report)
			if found == nil || strings.Contains(report, "invalid array index") {
				t.Fatalf("no assertion of the model fails:\n%s", report)
			}
			t.Logf("violates %s", found[1])
		})
	}
}

var barrierLine = regexp.MustCompile(`(?m)^\t(\w+),? +/\*`)

// barriers returns the names in a model's mtype.
func barriers(t *testing.T, model string) (names []string) {
	source, err := os.ReadFile(model)
	if err != nil {
		t.Fatal(err)
	}
	_, list, _ := strings.Cut(string(source), "mtype = {")
	list, _, _ = strings.Cut(list, "};")
	for _, match := range barrierLine.FindAllStringSubmatch(list, -1) {
		names = append(names, match[1])
	}
	if len(names) == 0 || len(names) != strings.Count(list, "\n")-1 {
		t.Fatalf("%s must list its barriers, one on each line with a comment", model)
	}
	return names
}

func run(t *testing.T, dir, program string, arguments ...string) string {
	t.Helper()
	command := exec.CommandContext(t.Context(), program, arguments...)
	command.Dir = dir
	output, err := command.CombinedOutput()
	if err != nil {
		t.Fatalf("%v: %v\n%s", command, err, output)
	}
	return string(output)
}
