package test

import (
	"bufio"
	"context"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/shmrma/shmrma/internal/testing/child"
	"github.com/shmrma/shmrma/internal/testing/need"
)

// Cases of testdata/c/tools.c.
const (
	correctProgram  = "tools_see_a_correct_program"
	adoptsAndForks  = "tools_allow_adoption_and_fork"
	cannotAdopt     = "tools_that_forbid_adoption_lose_nothing"
	overflowsTwice  = "tools_report_overflows"
	shortBuffers    = "tools_report_short_buffers"
	sampledProgram  = "tools_sample_across_adoption"
	attachedProgram = "tools_attach_to_a_hot_window"
)

// A setup is a host with one way of turning the engine on.
type setup struct {
	host
	engine []string // the words that do so
}

func (h host) testTools(t *testing.T) {
	compile := func(name string, options ...string) string {
		return h.compile(t, h.mpicc, name, append(options, "-w", "testdata/c/main.c", "testdata/c/support.c", "testdata/c/tools.c")...)
	}
	plain := compile("tools")
	sanitized := compile("tools-asan", "-fsanitize=address", "-fsanitize-recover=address")
	engines := map[string][]string{"wrap": {h.shmrma, "wrap"}}
	if h.component {
		engines["module"] = []string{"env", "LD_PRELOAD=" + filepath.Join(h.shmrma, "../../lib/shmrma/libshmrma-mpi.so")}
	}
	for name, engine := range engines {
		s := setup{h, engine}
		t.Run(name+"/asan", func(t *testing.T) { s.testAddressSanitizer(t, sanitized, true) })
		t.Run(name+"/finalize", func(t *testing.T) {
			wantIn(t, succeed(t, nil, s.job(nil, nil, plain, "tools_tidying_leaves_finalize_its_windows")...), "served within MPI_Finalize")
		})
		t.Run(name+"/memcheck", func(t *testing.T) { s.testMemcheck(t, plain) })
		t.Run(name+"/perf", func(t *testing.T) { s.testPerf(t, plain) })
		t.Run(name+"/strace", func(t *testing.T) { s.testStrace(t, plain) })
		t.Run(name+"/gdb", func(t *testing.T) { s.testGDB(t, plain) })
		t.Run(name+"/gdb_attached", func(t *testing.T) { s.testAttaching(t, plain) })
	}
	if h.in(openMPI4) {
		s := setup{h, engines["wrap"]}
		t.Run("static_asan", func(t *testing.T) {
			s.testAddressSanitizer(t, compile("tools-static", "-fsanitize=address", "-fsanitize-recover=address", "-static-libasan"), false)
		})
	}
}

// job starts rank 0 with one tool after the engine's words, and rank 1 with another before them. Either may be nil.
func (s setup) job(after, before []string, program ...string) []string {
	return slices.Concat(s.mpiexec, []string{"-n", "1"}, s.engine, after, program, []string{":", "-n", "1"}, before, s.engine, program)
}

func wantNotIn(t *testing.T, output, pattern string) {
	t.Helper()
	if found := regexp.MustCompile(pattern).FindString(output); found != "" {
		t.Errorf("%q in:\n%s", found, output)
	}
}

func wantTimes(t *testing.T, output, part string, want int) {
	t.Helper()
	if got := strings.Count(output, part); got != want {
		t.Errorf("%q %d times, want %d, in:\n%s", part, got, want, output)
	}
}

func textOf(t *testing.T, path string) string {
	text, err := os.ReadFile(path)
	child.Must(t, err)
	return string(text)
}

// The hosts leak as they start. A leak of ours is allocated under a case, or by Go.
func (s setup) testAddressSanitizer(t *testing.T, program string, seesBuffers bool) {
	log := filepath.Join(t.TempDir(), "asan")
	env := []string{"ASAN_OPTIONS=halt_on_error=0:suppress_equal_pcs=0:exitcode=0:fast_unwind_on_malloc=0:log_path=" + log}
	cases, errors := []string{program, correctProgram, adoptsAndForks, overflowsTwice}, 2
	if seesBuffers {
		cases, errors = append(cases, shortBuffers), errors+2
	}
	output := succeed(t, env, s.job(nil, nil, cases...)...)
	wantIn(t, output, "PASS "+correctProgram, "PASS "+adoptsAndForks)
	logs, err := filepath.Glob(log + ".*")
	child.Must(t, err)
	var reports string
	for _, log := range logs {
		own, leaks, _ := strings.Cut(textOf(t, log), "ERROR: LeakSanitizer")
		reports += own
		wantNotIn(t, leaks, "in (tools_|_cgo_)")
	}
	wantTimes(t, reports, "ERROR: ", errors)
	wantTimes(t, reports, "in "+overflowsTwice+"\n", 2)
	if seesBuffers {
		wantIn(t, reports, "WRITE of size 8", "7-byte region", "799-byte region")
	}
	wantNotIn(t, reports, "in ("+correctProgram+"|"+adoptsAndForks+")")
}

func (s setup) testMemcheck(t *testing.T, program string) {
	log := filepath.Join(t.TempDir(), "memcheck")
	valgrind := []string{need.Program(t, "valgrind"), "--leak-check=full", "--num-callers=40", "--log-file=" + log}
	output := succeed(t, nil, s.job(valgrind, nil, program, correctProgram, overflowsTwice)...)
	wantIn(t, output, "PASS "+correctProgram, "left to the host MPI: valgrind")
	wantTimes(t, output, "shmrma:", 1)
	reports := textOf(t, log)
	wantIn(t, reports, "ERROR SUMMARY")
	wantTimes(t, reports, "Invalid write of size 1\n", 2)
	wantNotIn(t, reports, correctProgram+` \(|libshmrma-engine|switching stacks|sigprocmask`)
}

// The software clock needs no hardware counters.
func (s setup) testPerf(t *testing.T, program string) {
	perf, folder := need.Program(t, "perf"), t.TempDir()
	record := func(file string) []string {
		return []string{perf, "record", "--no-buildid", "-e", "cpu-clock:u", "-F", "999", "-o", filepath.Join(folder, file)}
	}
	if output, err := execute(t, nil, append(record("trial"), "true")...); err != nil {
		need.Hardware(t, "this machine does not let perf record: "+output)
	}
	wantIn(t, succeed(t, nil, s.job(record("0"), record("1"), program, sampledProgram)...), "PASS "+sampledProgram)
	for _, file := range []string{"0", "1"} {
		report := succeed(t, nil, perf, "report", "--stdio", "--sort", "dso,symbol", "-i", filepath.Join(folder, file))
		wantIn(t, report, "spin_after_adoption")
		if !regexp.MustCompile(`(?i)shmrma\S*\.so +\[\.\] \S*fetch`).MatchString(report) {
			t.Errorf("no sample of the engine's atomics has a name in:\n%s", report)
		}
	}
}

func (s setup) testStrace(t *testing.T, program string) {
	folder := t.TempDir()
	strace := func(file string) []string {
		return []string{need.Program(t, "strace"), "-f", "-e", "trace=exit_group", "-o", filepath.Join(folder, file)}
	}
	wantIn(t, succeed(t, nil, s.job(strace("0"), strace("1"), program, cannotAdopt)...), "PASS "+cannotAdopt)
	for _, file := range []string{"0", "1"} {
		trace := textOf(t, filepath.Join(folder, file))
		wantIn(t, trace, "exit_group(0")
		wantNotIn(t, trace, "SIG(STOP|CONT|SEGV|BUS)")
	}
}

// gdb runs the commands. It skips the C library's debug information, which takes long to read.
func gdb(t *testing.T, commands ...string) []string {
	words := []string{need.Program(t, "gdb"), "-nx", "-batch", "-iex", "set debug-file-directory", "-iex", "set breakpoint pending on"}
	for _, command := range commands {
		words = append(words, "-ex", command)
	}
	return words
}

const gdbsComplaints = "received signal|auto-loading"

func (s setup) testGDB(t *testing.T, program string) {
	stopping := append(gdb(t, "tbreak MPI_Put", "run", "backtrace", "continue"), "--args")
	output := succeed(t, nil, s.job(stopping, append(gdb(t, "run"), "--args"), program, cannotAdopt)...)
	wantIn(t, output, "PASS "+cannotAdopt, " run_rounds (", " main (")
	wantTimes(t, output, "exited normally", 2)
	wantNotIn(t, output, gdbsComplaints)
}

// testAttaching looks for a waiting rank's place in the program, and then stays while it forks and frees adopted memory.
func (s setup) testAttaching(t *testing.T, program string) {
	folder := t.TempDir()
	pid, finish := startForAttaching(t, folder, s.job(nil, nil, program, attachedProgram))
	for _, wait := range []struct{ call, caller string }{{"fence", "pass_ranks_round"}, {"free", "close_window"}} {
		asleep := regexp.MustCompile(`(?s)#0 [^\n]*syscall .* ` + wait.caller + ` .* main `)
		for tries := 1; ; tries++ { // It may be on its way there, or between two naps.
			stack := succeed(t, nil, append(gdb(t, "backtrace"), "-p", pid)...)
			if wantNotIn(t, stack, gdbsComplaints); asleep.MatchString(stack) {
				break
			} else if tries == 20 {
				t.Fatalf("no backtrace leads from a sleep in the %s to main; the last:\n%s", wait.call, stack)
			}
		}
		child.Must(t, os.WriteFile(filepath.Join(folder, "seen_in_"+wait.call), nil, 0o600))
	}
	session := succeed(t, nil, append(gdb(t, "shell touch "+filepath.Join(folder, "attached"), "continue"), "-p", pid)...)
	wantIn(t, session, "exited normally")
	wantNotIn(t, session, gdbsComplaints)
	wantIn(t, finish(), "PASS "+attachedProgram)
}

// startForAttaching returns the PID that the job prints, and a function that waits for the rest of its output.
func startForAttaching(t *testing.T, folder string, command []string) (pid string, finish func() string) {
	ctx, cancel := context.WithTimeout(t.Context(), 5*time.Minute)
	job := exec.CommandContext(ctx, command[0], command[1:]...)
	job.Cancel, job.WaitDelay = func() error { return job.Process.Signal(syscall.SIGTERM) }, 10*time.Second
	job.Env = slices.Concat(onThisMachine, os.Environ(), []string{"TOOLS_FOLDER=" + folder})
	pipe, err := job.StdoutPipe()
	child.Must(t, err)
	job.Stderr = job.Stdout
	child.Must(t, job.Start())
	output := bufio.NewReader(pipe)
	t.Cleanup(func() {
		cancel()
		if rest, _ := io.ReadAll(output); len(rest) > 0 {
			t.Logf("%s", rest)
		}
		_ = job.Wait()
	})
	for found, seen := false, ""; !found; {
		line, err := output.ReadString('\n')
		if seen += line; err != nil {
			t.Fatalf("the job printed no PID:\n%s", seen)
		}
		pid, found = strings.CutPrefix(strings.TrimSpace(line), "attach to ")
	}
	return pid, func() string {
		rest, _ := io.ReadAll(output)
		if err := job.Wait(); err != nil {
			t.Errorf("%v\n%s", err, rest)
		}
		return string(rest)
	}
}
