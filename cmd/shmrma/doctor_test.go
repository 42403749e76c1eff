package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"testing"

	"github.com/shmrma/shmrma/internal/adopt/holders"
	"github.com/shmrma/shmrma/internal/testing/need"
)

func TestDoctor(t *testing.T) {
	command := filepath.Join(t.TempDir(), "bin", "shmrma")
	if output, err := exec.Command("go", "build", "-o", command, ".").CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	expect := func(t *testing.T, healthy bool, prefix []string, patterns ...string) {
		line := slices.Concat(prefix, []string{command, "doctor"})
		output, err := exec.CommandContext(t.Context(), line[0], line[1:]...).CombinedOutput()
		if (err == nil) != healthy {
			t.Errorf("doctor ended with %v", err)
		}
		for _, pattern := range patterns {
			if !regexp.MustCompile(pattern).Match(output) {
				t.Errorf("no match for %q in:\n%s", pattern, output)
			}
		}
	}
	t.Run("plain", func(t *testing.T) {
		xpmem := `xpmem +works`
		if _, err := os.Stat("/dev/xpmem"); err != nil {
			xpmem = `xpmem +no +unavailable: there is no /dev/xpmem[^\n]*\?\n +remedy: load`
		}
		pageTest := `page test +migration`
		if holders.TryPageTest() != nil {
			pageTest = `page test +none`
		}
		expect(t, true, nil, pageTest, `shm +works`, `adoption +works`, xpmem, `socket +works`, `tcp +works`,
			fmt.Sprintf(`page size +%d KiB`, os.Getpagesize()>>10), `none; .* make mpi`)
	})
	t.Run("traced, with CMA and mbind refused", func(t *testing.T) {
		strace := []string{need.Program(t, "strace"), "-f", "-o", filepath.Join(t.TempDir(), "trace"),
			"-e", "trace=process_vm_readv,mbind", "-e", "inject=process_vm_readv,mbind:error=EPERM"}
		expect(t, true, strace, `page test +none \(mbind: operation not permitted`, `adoption +no .*trace`, `cma +no +access denied[^\n]*\n +remedy: .*ptrace_scope`, `socket +works`)
	})
	t.Run("with a GPU open", func(t *testing.T) {
		need.Root(t, "make a device")
		need.Program(t, "mount")
		withGPU := []string{need.Program(t, "unshare"), "--mount", "sh", "-ec", `mount -t tmpfs none /dev
			mknod /dev/null c 1 3; mknod /dev/nvidia0 c 1 5; exec "$@" 9</dev/nvidia0`, "sh"}
		expect(t, true, withGPU, `adoption +no .*GPU \(/dev/nvidia0\).*SHMRMA_SAFE_DEVICES`)
		expect(t, true, append(withGPU, "env", "SHMRMA_SAFE_DEVICES=/dev/cxi0, /dev/nvidia*"), `adoption +works`)
	})
	t.Run("misspelt setting", func(t *testing.T) {
		expect(t, false, []string{"env", "SHMRMA_ROUTE=cma"}, `SHMRMA_ROUTE\b`)
	})
}
