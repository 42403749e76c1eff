package adopt

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/shmrma/shmrma/internal/procself"
	"github.com/shmrma/shmrma/internal/testing/child"
	"github.com/shmrma/shmrma/internal/testing/need"
)

func TestForksOfACProgram(t *testing.T) {
	if testing.Short() {
		t.Skip("builds a shared library")
	}
	const handlers, host, engine = "../../mpi/fork", "testdata/host.c", "testdata/engine/engine.go"
	sources, err := filepath.Glob(handlers + "/*.[ch]")
	must(t, err)
	for _, source := range append(sources, host, engine) {
		_, err := os.Stat(source) // tells the test cache
		must(t, err)
	}
	compiler, dir := need.Program(t, "gcc"), t.TempDir()
	library, program := filepath.Join(dir, "engine.so"), filepath.Join(dir, "host")
	for _, command := range [][]string{
		{need.Program(t, "go"), "build", "-buildmode=c-shared", "-o", library, engine},
		slices.Concat([]string{compiler, "-O2", "-Wall", "-Wextra", "-Werror", "-D_GNU_SOURCE", "-pthread", "-I", dir, "-I", handlers, "-o", program, host},
			slices.DeleteFunc(sources, func(source string) bool { return filepath.Ext(source) == ".h" }), []string{library}),
		{program},
		{program, "without ptrace"},
	} {
		cmd := exec.CommandContext(t.Context(), command[0], command[1:]...)
		cmd.Env = append(os.Environ(), "CGO_ENABLED=1", "CC="+compiler)
		if output, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("%v: %v\n%s", cmd, err, output)
		}
	}
}

func TestOnlyEdgePagesAreBorrowedForAFork(t *testing.T) {
	s, b := newSpace(t), fill(anonymous(t, 6*onePage))
	leases := []*Lease{adopt(t, s, b[4:3*onePage+4]), adopt(t, s, b[onePage:][:1]), adopt(t, s, b[5*onePage:][:1])}
	peer := view(t, s.Segment(), rangeOf(b))

	segments, _ := s.BeforeFork()
	wantPages(t, b, "ssssps")
	must(t, s.BorrowEdges())
	wantPages(t, b, "pssppp")
	if !slices.Contains(segments, s.Segment().Fd()) || gateOf(s).TryLock() {
		t.Fatalf("got segments %v, or the gate is open", segments)
	}
	b[3], peer[4], b[5] = 103, 104, 105
	unmap(rangeOf(b[3*onePage:][:onePage]))
	must(t, s.AfterFork())

	remap(t, b[3*onePage:][:onePage], private, -1)
	wantPages(t, b, "ssspps")
	if got := [4]byte(b[3:]); got != [4]byte{103, 104, 105, 7} {
		t.Errorf("the merged bytes are %v", got)
	}
	for _, lease := range leases {
		release(t, lease)
	}
	wantEmpty(t, s)
	swaps := gateOf(s).swaps
	if segments, _ = s.BeforeFork(); segments != nil || s.AfterFork() != nil || gateOf(s).swaps != swaps {
		t.Errorf("with nothing adopted: %v", segments)
	}
}

func TestEdgesThatCannotBeMadePrivateAreWithheld(t *testing.T) {
	child.Run(t, func() {
		s, b := newSpace(t), fill(anonymous(t, onePage))
		lease := adopt(t, s, b[:8])
		withheld := func() bool {
			text, err := os.ReadFile("/proc/self/smaps")
			must(t, err)
			_, entry, _ := strings.Cut(string(text), fmt.Sprintf("\n%x-", address(b)))
			return slices.Contains(procself.Record(entry).Values("VmFlags"), "dc")
		}
		restore := child.Limit(t, unix.RLIMIT_NOFILE, 0)
		s.BeforeFork()
		err := s.BorrowEdges()
		restore()
		child.WantError(t, err, unix.EMFILE, "child lacks")
		during := withheld()
		must(t, s.AfterFork())
		if !during || withheld() {
			t.Errorf("withheld during the fork: %v, after it: %v", during, withheld())
		}
		must(t, lease.Check())
	})
}

func TestEdgesUnderAHostsWindowAreNotBorrowed(t *testing.T) {
	s, b := newSpace(t), fill(anonymous(t, onePage))
	lease := adopt(t, s, b[:8])
	s.BlockSwaps(address(b[8:]), 8)
	s.BeforeFork()
	if err := s.BorrowEdges(); err == nil {
		t.Error("the edge was borrowed")
	}
	wantPages(t, b, "s")
	must(t, s.AfterFork())
	must(t, lease.Check())
}
