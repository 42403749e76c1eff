package main

import (
	"bytes"
	"context"
	"encoding/csv"
	"encoding/json"
	"encoding/xml"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/perf/benchfmt"
	"golang.org/x/sys/unix"

	"github.com/shmrma/shmrma/internal/settings"
	"github.com/shmrma/shmrma/internal/testing/child"
	"github.com/shmrma/shmrma/internal/testing/need"
)

// asCommand makes the test binary the command, for the ranks that it starts too.
const asCommand = "TEST_AS_SHMBENCH"

func TestMain(m *testing.M) {
	if os.Getenv(asCommand) != "" {
		main()
		return
	}
	m.Run()
}

// A shell runs the command with tiny batches.
type shell struct {
	t        *testing.T
	launcher []string
	env      []string
}

func (s shell) command(arguments ...string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(context.Background(), 3*time.Minute)
	s.t.Cleanup(cancel)
	program, err := os.Executable()
	child.Must(s.t, err)
	words := slices.Concat(s.launcher, []string{program, "--batch", "10us"}, arguments)
	cmd := exec.CommandContext(ctx, words[0], words[1:]...)
	cmd.Cancel, cmd.WaitDelay = func() error { return cmd.Process.Signal(syscall.SIGTERM) }, 5*time.Second
	cmd.Env = slices.Concat(os.Environ(), s.env, []string{asCommand + "=1", "GORACE=atexit_sleep_ms=0"})
	return cmd
}

func (s shell) try(arguments ...string) (stdout, stderr string, status int) {
	var output, diagnostics strings.Builder
	cmd := s.command(arguments...)
	cmd.Stdout, cmd.Stderr = &output, &diagnostics
	if err := cmd.Run(); cmd.ProcessState == nil {
		s.t.Fatal(err)
	}
	return output.String(), diagnostics.String(), cmd.ProcessState.ExitCode()
}

func (s shell) run(arguments ...string) string {
	s.t.Helper()
	stdout, stderr, status := s.try(arguments...)
	if status != 0 || stderr != "" {
		s.t.Fatalf("%q: status %d\n%s%s", arguments, status, stdout, stderr)
	}
	return stdout
}

// refuses wants one line from shmbench, which has all the parts.
func (s shell) refuses(arguments []string, parts ...string) {
	s.t.Helper()
	stdout, stderr, status := s.try(arguments...)
	lines := regexp.MustCompile(`(?m)^shmbench: .*`).FindAllString(stderr, -1)
	if status == 0 || strings.Contains(stdout, "# ") || len(lines) != 1 || slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(lines[0], part) }) {
		s.t.Errorf("%q: status %d, want one complaint with %q:\n%s%s", arguments, status, parts, stdout, stderr)
	}
}

type result struct {
	Flavor, Cell, Operation, Sync, Route string
	Bytes, Ranks, From, To               int
	Nanoseconds, Ratio                   float64
	Min                                  float64 `json:"min_nanoseconds"`
	Max                                  float64 `json:"max_nanoseconds"`
	Bare                                 float64 `json:"bare_nanoseconds"`
}

type document struct {
	Machine  map[string]string
	Results  []result
	Settings []struct{ Name, Value string }
}

// measure also draws the plot, and checks what all reports have.
func (s shell) measure(arguments ...string) (d document) {
	s.t.Helper()
	plot := filepath.Join(s.t.TempDir(), "a plot.svg")
	child.Must(s.t, json.Unmarshal([]byte(s.run(append(arguments, "--format", "JSON", "--plot", plot)...)), &d))
	for _, r := range d.Results {
		if r.Min <= 0 || r.Min > r.Nanoseconds || r.Nanoseconds > r.Max {
			s.t.Errorf("%q gave %+v", arguments, r)
		}
	}
	svg, err := os.ReadFile(plot)
	child.Must(s.t, err)
	var drawing struct {
		Texts []string `xml:"g>text"`
	}
	child.Must(s.t, xml.Unmarshal(svg, &drawing))
	if cpu := d.Machine["cpu"]; cpu == "" || len(drawing.Texts) < 5 || !strings.HasPrefix(drawing.Texts[1], cpu) {
		s.t.Errorf("%q on %q drew %q", arguments, cpu, drawing.Texts)
	}
	return d
}

func (d document) want(t *testing.T, key func(result) string, want ...string) {
	t.Helper()
	var got []string
	for _, r := range d.Results {
		got = append(got, key(r))
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %q\nwant %q", got, want)
	}
}

func wantMatch(t *testing.T, text string, patterns ...string) {
	t.Helper()
	for _, pattern := range patterns {
		if !regexp.MustCompile("(?m)" + pattern).MatchString(text) {
			t.Errorf("nothing matches %s in:\n%s", pattern, text)
		}
	}
}

func TestOverviewNamesTheRoutes(t *testing.T) {
	table := shell{t: t, env: []string{"SHMRMA_ADOPT=never", "SHMRMA_ROUTES=shm,cma,socket"}}.run()
	wantMatch(t, table, `^# cpu: \S`, `^# settings: SHMRMA_ADOPT=never SHMRMA_ROUTES=\S+$`, `^cell +allocate +spread +route +create `,
		`^put_8B +[\d.]+ .s +\d+% +shm +[\d.]+ .s +\d+% +(cma|socket)$`, `^fence_put `)
}

func TestCellsPrintBareRows(t *testing.T) {
	targets, err := os.ReadFile("../../internal/benchmark/comparison/targets.csv")
	child.Must(t, err)
	cells := regexp.MustCompile(`(?m)^\w+`).FindAllString(string(targets), -1)[1:]
	for _, flavor := range []string{"allocate", "create", "dynamic"} {
		stdout, stderr, status := shell{t: t}.try("cells", "--flavor", flavor, "--format", "csv")
		rows, err := csv.NewReader(strings.NewReader(stdout)).ReadAll()
		if status != 0 || err != nil || len(rows) != len(cells) {
			t.Fatalf("%s: status %d, %v, %v\n%s", flavor, status, rows, err, stderr)
		}
		for _, cell := range cells {
			route := `(socket|cma|xpmem|shm)\S*`
			if strings.HasPrefix(cell, "open_close") {
				route = "-"
			}
			wantMatch(t, stderr, "^# "+flavor+","+cell+": route "+route+"$")
		}
		for i, row := range rows {
			if nanoseconds, _ := strconv.ParseFloat(row[2], 64); len(row) != 3 || row[0] != flavor || row[1] != cells[i] || nanoseconds <= 0 {
				t.Errorf("row %q, want %s,%s and a time", row, flavor, cells[i])
			}
		}
	}
}

func TestShapesLeaveOutWhatAFlavorLacks(t *testing.T) {
	plot := filepath.Join(t.TempDir(), "shapes.svg")
	table := shell{t: t}.run("shapes", "--flavor", "allocmem,dynamic", "--batch", "100us", "--plot", plot, "put_column_16_new", "life_att")
	for _, row := range []string{`put_column_16_new_type +\d`, `life_attachment( +-){3} +\d|life_attachment +\d.*( +-){3}\n`} {
		if !regexp.MustCompile(row).MatchString(table) {
			t.Errorf("no %s in:\n%s", row, table)
		}
	}
	if svg, err := os.ReadFile(plot); err != nil || regexp.MustCompile(`NaN|Inf`).Match(svg) {
		t.Errorf("the plot gives %v and:\n%s", err, svg)
	}
}

func TestCellsAreChosenAsTyped(t *testing.T) {
	d := shell{t: t, env: []string{"SHMRMA_ADOPT=always"}}.measure("Cells", "--flavours", " Dynamic ", "--cell", "CAS, fetch-add", "get_4k")
	d.want(t, func(r result) string { return r.Flavor + " " + r.Cell }, "dynamic get_4KiB", "dynamic fetch_add", "dynamic cas")
}

func TestSweepOfEverythingOnTheBestRouteAndTheWorst(t *testing.T) {
	for _, route := range []string{"shm", "tcp"} {
		d := shell{t: t, env: []string{"SHMRMA_INTERFACE=lo"}}.measure("sweep", "--route", route, "--op", "all", "--sync", "all", "--flavor", "dynamic", "--size", "3, 1 K")
		var want []string
		for _, op := range []string{"put 3 1024", "get 3 1024", "acc 1024", "get_acc 1024", "fetch_add 8", "cas 8"} {
			for _, sync := range []string{"flush", "flush_local", "lock", "lock_all", "fence", "pscw"} {
				for _, size := range strings.Fields(op)[1:] {
					want = append(want, strings.Join([]string{strings.Fields(op)[0], sync, size, route}, " "))
				}
			}
		}
		d.want(t, func(r result) string { return fmt.Sprintf("%s %s %d %s", r.Operation, r.Sync, r.Bytes, r.Route) }, want...)
	}
}

func TestSweepFormats(t *testing.T) {
	sweep := func(format string) string { return shell{t: t}.run("sweep", "--size", "2k:4KiB", "-f", format) }
	wantMatch(t, sweep("table"), `^# Size +Latency \(us\) .* Bandwidth \(MB/s\) +Route\n2048( +[\d.]+){4} +shm\n4096 `)
	wantMatch(t, sweep("csv"), `^# cpu: `, `^flavor,operation,sync,bytes,route,nanoseconds,.*\nallocate,put,flush,2048,shm(,[\d.]+){4}$`)
	var names []string
	for reader := benchfmt.NewReader(strings.NewReader(sweep("go")), ""); reader.Scan(); {
		r, ok := reader.Result().(*benchfmt.Result)
		if !ok || r.GetConfig("cpu") == "" || len(r.Values) != 2 || r.Values[0].Unit != "sec/op" {
			t.Fatalf("benchstat would read %+v", reader.Result())
		}
		names = append(names, r.Name.String())
	}
	if len(names) != 2*9 || names[9] != "Sweep/flavor=allocate/operation=put/sync=flush/bytes=4096" {
		t.Errorf("the names are %q", names)
	}
}

func TestMatrix(t *testing.T) {
	shell{t: t}.measure("matrix", "-n", "3").want(t, func(r result) string { return fmt.Sprint(r.From, r.To, " ", r.Route) }, "0 1 shm", "0 2 shm", "1 2 shm")
	table := shell{t: t}.run("matrix", "-n", "2")
	times := regexp.MustCompile(`\| +- +(\d+)\n.*\| +(\d+) +-\n`).FindStringSubmatch(table)
	if times == nil || times[1] != times[2] {
		t.Errorf("the table is:\n%s", table)
	}
}

func TestScale(t *testing.T) {
	var want []string
	for _, op := range []string{"fence", "lock", "lock_contended", "fetch_add", "fetch_add_contended"} {
		want = append(want, op+" 1", op+" 2", op+" 3")
	}
	shell{t: t}.measure("scale", "-n", "3", "--flavor", "create").want(t, func(r result) string { return fmt.Sprint(r.Operation, " ", r.Ranks) }, want...)
	wantMatch(t, shell{t: t}.run("scale", "-n", "2", "--op", "fence", "--count", "2"), `^flavor .*\nallocate +fence +2 .* shm\n\z`)
}

func TestTunePrintsWhatAShellAndTheEngineAccept(t *testing.T) {
	script := shell{t: t}.run("tune", "--size", "64k,1M")
	wantMatch(t, script, `^# SHMRMA_STREAM_CUTOFF (stays at \w+: --size needs|was not measured)`, `^(export|#) SHMRMA_SPIN`, `^(export|#) SHMRMA_ADOPT_COST`)
	environment, err := exec.Command("sh", "-ec", script+"env").CombinedOutput()
	child.Must(t, err)
	tuned, err := settings.Parse(strings.Split(string(environment), "\n"))
	if err != nil || tuned.StreamCutoff != 0 {
		t.Errorf("%v, %+v from:\n%s", err, tuned, script)
	}
	if d := (shell{t: t}).measure("tune", "--size", "64k,1M"); len(d.Settings) != 3 {
		t.Errorf("the settings are %v", d.Settings)
	}
	wantMatch(t, shell{t: t}.run("tune", "--size", "64k", "--route", "socket"), `^# SHMRMA_STREAM_CUTOFF was not measured: .*socket`, `^# SHMRMA_ADOPT_COST was not measured: .*socket`)
}

func TestTCP(t *testing.T) {
	d := shell{t: t}.measure("tcp")
	d.want(t, func(r result) string { return r.Cell + " " + r.Route }, "put_8B tcp", "put_4MiB tcp")
	for _, r := range d.Results {
		if difference := r.Ratio - r.Nanoseconds/r.Bare; !(difference > -0.01 && difference < 0.01) {
			t.Errorf("the ratio is wrong in %+v", r)
		}
	}
	wantMatch(t, shell{t: t}.run("tcp"), `^cell .* bare +time/bare .*\nput_8B .*\nput_4MiB .*%$`)
}

func TestBadInputIsNamedOnce(t *testing.T) {
	for line, parts := range map[string][]string{
		"sweeep":                          {`"sweeep"`, "cells, shapes, sweep, matrix"},
		"--size 4k":                       {"--size", "--help"},
		"cells --flavor shared":           {`"shared"`, "allocate, create, dynamic"},
		"shapes life_att --flavor create": {"life_attachment", "dynamic"},
		"cells put_9B":                    {`"put_9B"`, "put_8B"},
		"sweep --size 4x":                 {`"4x"`, "4KiB"},
		"sweep --size 4k 8k":              {`"8k"`, "commas"},
		"sweep --size=":                   {"--size", "empty"},
		"sweep --op acc --size 3":         {"acc", "multiple of 8"},
		"sweep --sync barrier":            {`"barrier"`, "pscw"},
		"sweep --route knem":              {`"knem"`, "xpmem"},
		"--format yaml":                   {`"yaml"`, "csv"},
		"--plot x.png":                    {`"x.png"`, ".svg"},
		"--plot no/such/directory/x.svg":  {"no/such/directory"},
		"--batch 8":                       {`"8"`, "8ms"},
		"--batch 1h":                      {"1h", "8ms"},
		"-n 1":                            {"--ranks 1", "2 to"},
		"scale -n 3 --count 2,4":          {`"4"`, "3 ranks"},
		"tcp --route shm":                 {"share a node", "SHMRMA_ROUTES=tcp"},
	} {
		shell{t: t}.refuses(strings.Fields(line), parts...)
	}
	shell{t: t, env: []string{"SHMRMA_ROUTE=cma"}}.refuses(nil, "SHMRMA_ROUTE;", "SHMRMA_ROUTES")
}

func TestUnderLaunchers(t *testing.T) {
	for name, launcher := range map[string]func(*testing.T) []string{
		"shmrma run": func(t *testing.T) []string {
			shmrma := filepath.Join(t.TempDir(), "shmrma")
			if output, err := exec.Command("go", "build", "-o", shmrma, "../shmrma").CombinedOutput(); err != nil {
				t.Fatalf("%v\n%s", err, output)
			}
			return []string{shmrma, "run"}
		},
		"MPICH": func(t *testing.T) []string { return []string{need.Program(t, "mpiexec.mpich")} },
		"Open MPI": func(t *testing.T) []string {
			return []string{need.Program(t, "mpirun.openmpi"), "--allow-run-as-root", "--oversubscribe"}
		},
	} {
		t.Run(name, func(t *testing.T) {
			words := launcher(t)
			on := func(ranks ...string) shell { return shell{t: t, launcher: slices.Concat(words, []string{"-n"}, ranks)} }
			wantMatch(t, on("3").run("sweep", "--size", "8"), `^# ranks: 3 .* ranks 0 and 2 are measured`, `Route\n8 .* shm\n\z`)
			on("3").refuses([]string{"sweep", "--size", "4x"}, `"4x"`)
			on("3", "env", "SHMRMA_SPUN=1").refuses([]string{"sweep"}, "SHMRMA_SPUN")
			on("1").refuses([]string{"sweep"}, "at least 2 ranks")
		})
	}
}

func TestASettingThatIsWrongOnOneRankIsNamed(t *testing.T) {
	onRank1 := `[ "$PMI_RANK" = 1 ] && export SHMRMA_SPIN=long; exec "$0" "$@"`
	_, stderr, status := shell{t: t, launcher: []string{need.Program(t, "mpiexec.mpich"), "-n", "2", "sh", "-c", onRank1}}.try("sweep")
	if status == 0 || strings.Count(stderr, `rank 1: invalid setting: SHMRMA_SPIN="long"`) != 1 {
		t.Errorf("status %d:\n%s", status, stderr)
	}
}

func TestProgressBarOnATerminal(t *testing.T) {
	screen, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	if err != nil {
		need.Missing(t, err.Error())
	}
	defer screen.Close()
	child.Must(t, unix.IoctlSetPointerInt(int(screen.Fd()), unix.TIOCSPTLCK, 0))
	number, err := unix.IoctlGetInt(int(screen.Fd()), unix.TIOCGPTN)
	child.Must(t, err)
	terminal, err := os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|unix.O_NOCTTY, 0)
	child.Must(t, err)
	var output bytes.Buffer
	cmd := shell{t: t}.command("sweep", "--size", "8:32")
	cmd.Stdout, cmd.Stderr = &output, terminal
	child.Must(t, cmd.Start())
	terminal.Close()
	shown, _ := io.ReadAll(screen) // ends with EIO, once the last rank has gone
	child.Must(t, cmd.Wait())
	wantMatch(t, string(shown), `measuring +67%.*2 / 3`)
	if strings.Contains(output.String(), "measuring") {
		t.Errorf("the bar is in the output:\n%s", &output)
	}
}
