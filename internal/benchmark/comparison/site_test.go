package comparison

import (
	"context"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"golang.org/x/perf/benchfmt"

	"github.com/shmrma/shmrma/internal/testing/child"
)

// The scripts stand in for an MPI whose faults a test can choose, with times that are made up.
// mpi/test has the real ones. A program runs the test's hook at each step, with $who and $step set.
const (
	fakeCompiler = `[ "$1" = -E ] || cp "${0%/*}/program" "$4"`
	fakeWrap     = `shift; who=engine exec "$@"`
	fakeProgram  = `
say() { echo "0: peer: $*" >&2; }
hook() { step=$1; . "$FAKE/hook"; }
who=${who:-host}
server=$who flavor=$1 ranks=2 second="node 1 2 2"
hook start
say library "MPICH Version:	9.9"; say ranks $ranks; say place node 0 1 1; say place $second
[ $# = 0 ] && exit
say server $server
[ $1 = window ] && exit
hook window; say warm $flavor; shift
[ $who = engine ] && echo "shmrma: rank 0: window 0x1 reaches rank 1 by cma (shm: not adopted)" >&2
for cell; do
	echo >> "$FAKE/$who.$flavor.$cell"; round=$(wc -l < "$FAKE/$who.$flavor.$cell")
	[ $who = host ] && time=$((round * 100)) || time=$((round + 18))
	say timing $cell; hook $cell; say time $cell $time
done`
)

func fakeSite(t *testing.T, hook string) SiteOptions {
	folder := filepath.Join(t.TempDir(), "a site")
	child.Must(t, os.Mkdir(folder, 0o700))
	for name, script := range map[string]string{"mpicc": fakeCompiler, "shmrma": fakeWrap, "program": fakeProgram, "hook": hook + "\n:", "start": `exec "$@"`} {
		child.Must(t, os.WriteFile(filepath.Join(folder, name), []byte("#!/bin/sh\n"+script+"\n"), 0o700))
	}
	t.Setenv("FAKE", folder)
	return SiteOptions{
		Shmbench: folder + "/shmbench", MPICC: folder + "/mpicc", Launcher: folder + "/start", Folder: folder,
		Flavors: "allocate create", Cells: "cas put_8B", Subjects: "mpi", TimeLimit: 5 * time.Minute,
	}
}

// A watcher sees each write, as a user does.
type watcher struct {
	strings.Builder
	see func(text string)
}

func (w *watcher) Write(text []byte) (int, error) {
	if w.see != nil {
		w.see(string(text))
	}
	return w.Builder.Write(text)
}

// compare returns the output with single spaces.
func compare(ctx context.Context, t *testing.T, o SiteOptions, see func(string)) (string, error) {
	site, err := NewSite(o)
	child.Must(t, err)
	out := &watcher{see: see}
	err = site.Run(ctx, out, io.Discard, func(string) {})
	if left, _ := filepath.Glob(o.Folder + "/.shmbench*"); left != nil {
		t.Errorf("%v is left", left)
	}
	return regexp.MustCompile(` +`).ReplaceAllString(out.String(), " "), err
}

func wantAll(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is missing from:\n%s", part, text)
		}
	}
}

func TestTableShowsSpreadRoutesAndFailures(t *testing.T) {
	table, err := compare(t.Context(), t, fakeSite(t, `case $who.$flavor.$step in
		host.create.put_8B) echo "-----"; echo "assertion failed in put" >&2; exit 3;;
		engine.allocate.cas) echo "shmrma: rank 0: window 0x1 reaches rank 1 by shm" >&2; time=$((time * 10));;
		esac`), nil)
	child.Must(t, err)
	wantAll(t, table, "# mpi: MPICH 9.9\n", "# ranks: 2 on node; bound to CPUs 0 and 1\n",
		"\nallocate put_8B 200 ns 100% 20.0 ns 10% 10× cma\n",
		"\nallocate cas 200 ns 100% 200 ns 10% ~1× cma+shm\n",
		"\ncreate put_8B failed [1] 20.0 ns 10% - cma\n# [1] MPICH 9.9 alone, create: exit status 3: assertion failed in put\n",
		"\ncreate cas 200 ns 100% 20.0 ns 10% 10× cma\n")
}

func TestWarningsOfUnfairConditions(t *testing.T) {
	for hook, warning := range map[string]string{
		`second="node 0 1 1"`:                                "ranks: 2 on node; they share a core",
		`[ $step = cas ] && say delayed 40`:                  "the node is busy: a rank waited for its CPU 40%",
		`say preloaded /opt/lib/libshmrma-mpi.so`:            "the launcher preloads shmrma",
		`[ $who.$step = host.window ] && trap 'exit 9' EXIT`: "MPICH 9.9 alone failed after its last cell on create windows: exit status 9",
		`[ $step = cas ] && say delayed 2`:                   "",
	} {
		o := fakeSite(t, hook)
		o.Rounds, o.Flavors = 1, "create"
		table, err := compare(t.Context(), t, o, nil)
		if err != nil || strings.Contains(table, "# warning: "+warning) != (warning != "") {
			t.Errorf("%s gave %v and:\n%s", hook, err, table)
		}
	}
}

func TestFormatsForPrograms(t *testing.T) {
	in := func(format string) string {
		o := fakeSite(t, `[ $who.$step = host.cas ] && { echo 'error, "quoted"'; exit 3; }`)
		o.Flavors, o.Format = "create", format
		output, err := compare(t.Context(), t, o, nil)
		child.Must(t, err)
		return output
	}
	reader := csv.NewReader(strings.NewReader(in("csv")))
	reader.Comment = '#'
	records, err := reader.ReadAll()
	child.Must(t, err)
	wantAll(t, fmt.Sprintln(len(records), records), "5 [[subject ", "[mpi MPICH 9.9 create put_8B 20 19 21 3 cma 10 ]", `[peer MPICH 9.9 create cas    0   exit status 3: error, "quoted"]`)
	wantAll(t, in("json"), `"rank_count": 2`, `"speed_up": 10`, `"failure": "exit status 3`, `"allowed_cpus": "1"`, `"mpi": "MPICH 9.9"`)
	wantAll(t, in("svg"), "<svg", "10×", "MPICH 9.9")
	samples := 0
	for lines := benchfmt.NewReader(strings.NewReader(in("go")), ""); lines.Scan(); {
		if r, ok := lines.Result().(*benchfmt.Result); ok && r.Name.String() == "Compare/flavor=create/cell=put_8B/subject=mpi" {
			samples++
		}
	}
	if samples != 6 {
		t.Errorf("benchstat gets %d samples of 6 rounds", samples)
	}
}

func TestRunsThatWouldMisleadAreRefused(t *testing.T) {
	for hook, cause := range map[string]string{
		`server=engine`:                         "the engine served a window",
		`server=host`:                           "the engine did not serve",
		`[ "$flavor" = create ] && server=host`: "the engine in MPICH 9.9 failed",
		`ranks=1`:                               "the MPI sees 1 rank",
		`ranks=4`:                               "it started 4",
		`second="other 0 1 1"`:                  "they are on node and other",
		`[ "$flavor" = create ] && second="late 0"`: "they are on node and late",
		`exit 0`:                                 "no rank has printed",
		`echo "no such file"; exit 127`:          "no such file\nthe launcher (--launcher) must",
		`[ $who.$step = host.window ] && exit 1`: "MPICH 9.9 alone failed on every cell",
		`[ $who = engine ] && echo "shmrma: all windows are left to the host MPI: no build; run: make mpi" >&2`: "no build; run: make mpi",
	} {
		o := fakeSite(t, hook)
		o.Rounds = 1
		if _, err := compare(t.Context(), t, o, nil); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("%s gave %v, want %s", hook, err, cause)
		}
	}
}

func wantNoRank(t *testing.T, o SiteOptions) {
	pid, err := os.ReadFile(o.Folder + "/pid")
	child.Must(t, err)
	if line, _ := os.ReadFile("/proc/" + strings.TrimSpace(string(pid)) + "/cmdline"); strings.Contains(string(line), "-STOP") {
		t.Errorf("a rank is left: %q", line)
	}
}

// The rank that hangs is out of the launcher's process group, as an MPI's are.
func TestInterruptKeepsRowsAndEndsRanks(t *testing.T) {
	o := fakeSite(t, `[ $who.$flavor.$step.$round = engine.create.cas.2 ] && { setsid sh -c 'echo $$ > "$FAKE/new"; mv "$FAKE/new" "$FAKE/pid"; kill -STOP $$' >&- 2>&-; }`)
	ctx, interrupt := context.WithCancel(t.Context())
	go func() {
		defer interrupt()
		for _, err := os.Stat(o.Folder + "/pid"); err != nil && ctx.Err() == nil; _, err = os.Stat(o.Folder + "/pid") {
			time.Sleep(5 * time.Millisecond)
		}
	}()
	early := false
	table, err := compare(ctx, t, o, func(text string) { early = early || strings.HasPrefix(text, "allocate") && ctx.Err() == nil })
	if !errors.Is(err, context.Canceled) || !early {
		t.Errorf("got %v; rows came early: %v", err, early)
	}
	wantAll(t, table, "\nallocate cas 200 ns", "\ncreate cas 150 ns 67% 19.0 ns - 7.9× cma (stopped in round 2)\n# interrupted: ")
	wantNoRank(t, o)
}

func TestSilenceEndsACommand(t *testing.T) {
	_, err := command{words: []string{"sleep", "600"}, limit: 10 * time.Millisecond}.run(t.Context())
	if err == nil || err.Error() != "no result within 10ms" {
		t.Errorf("got %v", err)
	}
}
