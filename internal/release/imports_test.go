package release_test

import (
	"os/exec"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/shmrma/shmrma/internal/testing/need"
)

// A program that brings its own communicator links neither ours nor a launcher.
func TestOscStandsAlone(t *testing.T) {
	const module = "github.com/shmrma/shmrma/"
	output, err := exec.Command(need.Program(t, "go"), "list", "-deps", module+"osc").CombinedOutput()
	imports := strings.Fields(string(output))
	if err != nil || !slices.Contains(imports, module+"internal/window") {
		t.Fatalf("%v: %s", err, output)
	}
	for _, name := range imports {
		if slices.Contains([]string{"comm", "mailbox", "launch", "join", "pmi"}, path.Base(name)) {
			t.Errorf("osc imports %s", name)
		}
	}
}
