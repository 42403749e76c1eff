package guest

import (
	"bytes"
	"context"
	"errors"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/shmrma/shmrma/internal/testing/need"
)

// run is Run for a test that needs the emulator.
func run(ctx context.Context, t *testing.T, c Config) (Report, error) {
	t.Helper()
	if testing.Short() {
		t.Skip("boots an emulated machine")
	}
	report, err := Run(ctx, c)
	if errors.Is(err, ErrMissing) {
		need.Missing(t, err.Error())
	}
	return report, err
}

// A watcher keeps a guest's output, and gives up on the guest when it says that it hangs.
type watcher struct {
	output bytes.Buffer
	giveUp context.CancelFunc
}

func (w *watcher) Write(line []byte) (int, error) {
	if bytes.Contains(line, []byte("hanging now")) {
		w.giveUp()
	}
	return w.output.Write(line)
}

func TestGuestReportsEveryOutcome(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	console := &watcher{giveUp: cancel}
	c := Default()
	c.Nodes = 2
	c.Packages = []string{"./testdata/outcomes", "./testdata/hangs"}
	c.Flags = []string{"-test.skip=LeftOut|Nothing"}
	c.Env = []string{`TEXT=it's "$HOME" *`}
	c.Console = console
	report, err := run(ctx, t, c)
	want := Report{
		{Package: module + "internal/testing/guest/testdata/outcomes", Counts: Counts{Passed: 7, Failed: 1, Skipped: 1}},
		{Package: module + "internal/testing/guest/testdata/hangs"},
	}
	if !errors.Is(err, ErrStopped) || !errors.Is(err, context.Canceled) || !slices.Equal(report, want) {
		t.Errorf("got %v and\n%v\nwant a stopped guest and\n%v\nconsole:\n%s", err, report, want, &console.output)
	}
}

func TestVerdicts(t *testing.T) {
	const (
		start = "^=== GUEST start p\n"
		pass  = "^--- PASS: TestA (0.00s)\n"
		exit0 = "^=== GUEST exit 0\n"
		done  = "^=== GUEST done\n"
	)
	for _, test := range []struct {
		name, console string
		want          error
	}{
		{"passes", start + pass + exit0 + done, nil},
		{"very long line", start + strings.Repeat("x", 1<<20) + pass + exit0 + done, nil},
		{"one package without a match", start + exit0 + start + pass + exit0 + done, nil},
		{"no tests", start + exit0 + done, ErrFailed},
		{"only skips", start + "^--- SKIP: TestA (0.00s)\n" + exit0 + done, ErrFailed},
		{"unframed pass", start + pass[1:] + exit0 + done, ErrFailed},
		{"failure with status 0", start + pass + "^--- FAIL: TestB (0.00s)\n" + exit0 + done, ErrFailed},
		{"crash", start + pass + "panic: boom\n^=== GUEST exit 2\n" + start + pass + exit0 + done, ErrFailed},
		{"kernel panic", start + pass + "[ 1.0] Kernel panic - not syncing: Oops\n" + exit0 + done, ErrStopped},
		{"cut short", start + pass + exit0, ErrStopped},
		{"silence", "", ErrStopped},
	} {
		console := strings.NewReplacer("^", frame, "\n", "\r\n").Replace(test.console)
		if _, err := readConsole(strings.NewReader(console), io.Discard); !errors.Is(err, test.want) {
			t.Errorf("%s: got %v, want %v", test.name, err, test.want)
		}
	}
}

func TestBadConfigNamesTheCause(t *testing.T) {
	for cause, spoil := range map[string]func(*Config){
		`"riscv64"`:   func(c *Config) { c.Arch = "riscv64" },
		"0 nodes":     func(c *Config) { c.Nodes = 0 },
		"2 CPUs":      func(c *Config) { c.Nodes = 4 },
		"4 MiB":       func(c *Config) { c.MemoryMiB = 4 },
		"timeout 0s":  func(c *Config) { c.Timeout = 0 },
		"no packages": func(c *Config) { c.Packages = nil },
		`"VERBOSE"`:   func(c *Config) { c.Env = []string{"VERBOSE"} },
		"absent.img":  func(c *Config) { c.Kernel = "absent.img" },
		"absent.ko":   func(c *Config) { c.Module = "absent.ko" },
	} {
		c := Default()
		c.Packages = []string{"./testdata/outcomes"}
		spoil(&c)
		if _, err := Run(t.Context(), c); !errors.Is(err, ErrConfig) || !strings.Contains(err.Error(), cause) {
			t.Errorf("got %v, want ErrConfig with %s", err, cause)
		}
	}
}
