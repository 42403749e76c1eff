// Package hangs stops its process, which disables the test binary's own timeout.
package hangs

import (
	"fmt"
	"os"
	"syscall"
	"testing"
)

func TestHangs(t *testing.T) {
	fmt.Println("hanging now")
	t.Fatal(syscall.Kill(os.Getpid(), syscall.SIGSTOP))
}
