// Package shared gives a test and its child process common memory, for the
// protocols that lie below ranks and windows.
package shared

import (
	"testing"
	"time"
	"unsafe"

	"github.com/shmrma/shmrma/internal/testing/child"
	"github.com/shmrma/shmrma/shm"
)

// Start is child.Start with one zeroed T, which both processes map.
func Start[T any](t testing.TB, body func(*T, child.Conn)) (*T, *child.Process) {
	t.Helper()
	process := child.Start(t, func(parent child.Conn) {
		segments, err := shm.Receive(parent.UnixConn)
		child.Must(t, err)
		body(view[T](t, segments[0]), parent)
	})
	segment, err := shm.Create("test", int64(unsafe.Sizeof(*new(T))))
	child.Must(t, err)
	child.Must(t, shm.Send(process.UnixConn, segment))
	return view[T](t, segment), process
}

// The mapping stays, for the goroutines that a failed test leaves behind.
func view[T any](t testing.TB, segment *shm.Segment) *T {
	defer segment.Close()
	memory, err := segment.Map(0, int(unsafe.Sizeof(*new(T))))
	child.Must(t, err)
	return (*T)(unsafe.Pointer(&memory[0]))
}

// patience only has to catch a hang.
const patience = time.Minute

// Eventually returns once happened reports true.
func Eventually(t testing.TB, what string, happened func() bool) {
	t.Helper()
	for start := time.Now(); !happened(); time.Sleep(time.Millisecond) {
		if time.Since(start) > patience {
			t.Fatalf("still waiting for %s", what)
		}
	}
}

// Rounds returns n, or a tenth of it under -short.
func Rounds(n int) int {
	if testing.Short() {
		return n / 10
	}
	return n
}
