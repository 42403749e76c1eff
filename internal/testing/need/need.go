// Package need skips tests whose prerequisites are missing. In CI, where
// `make deps` has installed them, the same call fails the test.
package need

import (
	"os"
	"os/exec"
	"testing"
)

// Program returns the path of an installed program.
func Program(t testing.TB, name string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	if err != nil {
		Missing(t, name+" is not installed; run `make deps`")
	}
	return path
}

// Root requires the superuser.
func Root(t testing.TB, purpose string) {
	t.Helper()
	if os.Geteuid() != 0 {
		Missing(t, "needs root to "+purpose)
	}
}

// Missing ends a test that lacks something which CI has.
func Missing(t testing.TB, reason string) {
	t.Helper()
	if os.Getenv("CI") == "true" {
		t.Fatalf("CI may not skip this test: %s", reason)
	}
	t.Skip(reason)
}

// Hardware ends a test that needs the XPMEM module or real hardware, which CI lacks too.
func Hardware(t testing.TB, reason string) {
	t.Helper()
	t.Skip(reason)
}
