package test

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/shmrma/shmrma/internal/testing/child"
	"github.com/shmrma/shmrma/internal/testing/need"
)

// zshTypes presses Tab after $1 in a terminal, and has the completed line printed.
const zshTypes = `zmodload zsh/zpty
zpty shell zsh -fi
zpty -w shell 'fpath=($XDG_DATA_DIRS/zsh/site-functions $fpath); autoload -U compinit; compinit -u -D; bindkey -e'
zpty -w shell "$1"$'\t\C-aecho \C-e $((6*7))'
zpty -r shell screen '* 42*'
print -r -- $screen`

func TestInstalledCommands(t *testing.T) {
	prefix := t.TempDir()
	run := func(t *testing.T, env []string, input string, command ...string) string {
		t.Helper()
		ctx, cancel := context.WithTimeout(t.Context(), 10*time.Minute)
		defer cancel()
		cmd := exec.CommandContext(ctx, need.Program(t, command[0]), command[1:]...)
		cmd.Env, cmd.Stdin, cmd.WaitDelay = env, strings.NewReader(input), time.Minute
		cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true} // an interactive shell would take over our terminal
		output, err := cmd.CombinedOutput()
		if err != nil {
			t.Fatalf("%q: %v\n%s", command, err, output)
		}
		return string(output)
	}
	// `go test` repeats a cached result until a file changes that the test itself has looked at.
	for _, folder := range []string{"../..", "../../mk", "../internal/cli", "../shmbench", "../shmrma"} {
		_, err := os.ReadDir(folder)
		child.Must(t, err)
	}
	run(t, nil, "", "make", "-C", "../..", "install", "BUILD="+t.TempDir(), "PREFIX="+prefix, "VERSION=v1.2.3")
	for _, name := range []string{"shmbench", "shmrma"} {
		if got, want := run(t, nil, "", filepath.Join(prefix, "bin", name), "--version"), name+" version v1.2.3\n"; got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}

	build := filepath.Join(prefix, "lib", "shmrma", "mpich-9.9")
	child.Must(t, os.MkdirAll(build, 0o755))
	child.Must(t, os.WriteFile(filepath.Join(build, "libshmrma-mpi.so"), nil, 0o644))
	env := []string{"PATH=" + prefix + "/bin:" + os.Getenv("PATH"), "XDG_DATA_DIRS=" + prefix + "/share", "HOME=" + t.TempDir(), "TERM=xterm"}
	for shell, complete := range map[string]func(t *testing.T, line string) string{
		"bash": func(t *testing.T, line string) string {
			const loader = "/usr/share/bash-completion/bash_completion"
			if _, err := os.Stat(loader); err != nil {
				need.Missing(t, "bash-completion is not installed; run `make deps`")
			}
			return run(t, env, ". "+loader+"\n"+line+"\t\x01echo \n", "bash", "--norc", "-i")
		},
		"fish": func(t *testing.T, line string) string { return run(t, env, "", "fish", "-c", "complete -C '"+line+"'") },
		"zsh":  func(t *testing.T, line string) string { return run(t, env, "", "zsh", "-fc", zshTypes, "zsh", line) },
	} {
		t.Run(shell, func(t *testing.T) {
			for line, want := range map[string]string{"shmbench cells -np 2 put_vec": "put_vector_1024", "shmrma wrap --mpi mp": "mpich-9.9"} {
				if got := complete(t, line); !strings.Contains(got, want) {
					t.Errorf("%s: no %s in:\n%q", line, want, got)
				}
			}
		})
	}
}
