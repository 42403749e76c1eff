package child

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
)

// Stopped reports whether a signal has stopped every thread of a process.
func Stopped(pid int) bool {
	threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/stat", pid))
	return !slices.ContainsFunc(threads, func(name string) bool {
		status, _ := os.ReadFile(name)
		return !bytes.Contains(status, []byte(") T "))
	})
}
