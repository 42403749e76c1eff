// Package procself reads what /proc says of this process. It asks about the calling
// thread, because /proc/self is empty once a C program's main thread has ended.
package procself

import (
	"os"
	"runtime"
	"strconv"
	"strings"
)

// Read returns a file such as "status".
func Read(name string) ([]byte, error) {
	// Otherwise the thread may pass to a goroutine that ends it before the file is read.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	return os.ReadFile("/proc/thread-self/" + name)
}

// Record is text with a name, a colon and values on each line, as in "status".
type Record string

// Status returns the file "status".
func Status() (Record, error) {
	text, err := Read("status")
	return Record(text), err
}

// Values returns those of a line other than the first, or none if it is missing.
func (r Record) Values(name string) []string {
	_, rest, _ := strings.Cut(string(r), "\n"+name+":")
	line, _, _ := strings.Cut(rest, "\n")
	return strings.Fields(line)
}

// Number returns a line's first value, or zero if that is no number.
func (r Record) Number(name string) (n int) {
	if values := r.Values(name); len(values) > 0 {
		n, _ = strconv.Atoi(values[0])
	}
	return n
}
