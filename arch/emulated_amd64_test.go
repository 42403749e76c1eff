package arch_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/shmrma/shmrma/internal/testing/need"
)

// The subprocesses run only the tests that matter on another processor.
const kernelTests = "-test.run=^Test(Copy|Choice|Kernels|Known|Update|Compare|Fence|WideCompounds)"

func run(t *testing.T, env []string, program string, arguments ...string) {
	t.Helper()
	command := exec.CommandContext(t.Context(), program, arguments...)
	command.Env = append(os.Environ(), env...)
	if output, err := command.CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", command, err, output)
	}
}

func TestOtherProcessors(t *testing.T) {
	if testing.Short() {
		t.Skip("cross-compiles and emulates")
	}
	type machine struct{ cpu, pageSize, kernels string }
	for _, build := range []struct {
		arch, tags, qemu string
		machines         []machine
	}{
		{"arm64", "", "qemu-aarch64-static", []machine{
			{"a64fx", "65536", "sve+lse+arm64"},
			{"max,sve-default-vector-length=16", "4096", "sve+lse+arm64"},
			{"max,sve-default-vector-length=48", "4096", "sve+lse+arm64"},
			{"max,sve-default-vector-length=256", "4096", "sve+lse+arm64"},
			{"neoverse-n1", "4096", "lse+arm64"},
			{"cortex-a72", "4096", "arm64"},
		}},
		{"amd64", "", "qemu-x86_64-static", []machine{{"Nehalem", "4096", "amd64"}}},
		{"amd64", "noasm", "qemu-x86_64-static", []machine{{"Nehalem", "4096", "portable"}}},
	} {
		t.Run(build.arch+build.tags, func(t *testing.T) {
			qemu, dir := need.Program(t, build.qemu), t.TempDir()
			run(t, []string{"GOARCH=" + build.arch, "CGO_ENABLED=0"},
				"go", "test", "-c", "-vet=off", "-tags="+build.tags, "-o", dir, ".", "../internal/element")
			for _, m := range build.machines {
				t.Run(m.cpu, func(t *testing.T) {
					t.Parallel()
					for _, tests := range []string{"arch.test", "element.test"} {
						run(t, []string{"WANT_KERNELS=" + m.kernels}, qemu, "-cpu", m.cpu, "-p", m.pageSize,
							filepath.Join(dir, tests), kernelTests, "-test.short", "-test.timeout=5m")
					}
				})
			}
		})
	}
}
