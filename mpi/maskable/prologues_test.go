package main

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/shmrma/shmrma/internal/testing/child"
	"github.com/shmrma/shmrma/internal/testing/need"
)

func TestHandlersLeaveReturnAddressesOnArm64(t *testing.T) {
	qemu := need.Program(t, "qemu-aarch64-static")
	program := filepath.Join(t.TempDir(), "interrupted")
	build := exec.Command("go", "build", "-buildvcs=false", "-o", program, "./testdata/interrupted")
	build.Env = append(os.Environ(), "GOARCH=arm64", "CGO_ENABLED=0")
	if output, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	child.Must(t, edit(program))

	ctx, cancel := context.WithTimeout(t.Context(), 5*time.Minute)
	defer cancel()
	run := exec.CommandContext(ctx, qemu, program)
	// By either name, QEMU then delivers signals between any two instructions, as a processor does.
	run.Env = []string{"QEMU_SINGLESTEP=1", "QEMU_ONE_INSN_PER_TB=1", "GOMAXPROCS=2", "GOGC=off", "GODEBUG=asyncpreemptoff=1"}
	if output, err := run.CombinedOutput(); err != nil || !strings.Contains(string(output), "survived") {
		t.Errorf("%v\n%s", err, output)
	}
}
