// Package stall lets a window's Free find out that it will never end, because the rank that it waits
// for is waiting for this one in a collective of package comm. A deferred Free leads there after an error.
package stall

import (
	"reflect"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/shmrma/shmrma/internal/node"
)

// A Probe reports whether the peer can do nothing until this process begins a collective.
type Probe func(*node.Peer) bool

var probe atomic.Pointer[Probe]

// SetProbe is for package comm, which windows do not import.
func SetProbe(p Probe) { probe.Store(&p) }

// Deadlocked reports whether the program, which waits for the peer, will do so for ever.
func Deadlocked(peer *node.Peer) bool {
	p := probe.Load()
	if p == nil || !(*p)(peer) {
		return false
	}
	// Again, because a goroutine may have begun that collective and ended meanwhile.
	return SoleStack() != "" && (*p)(peer)
}

// Unwinding reports whether the caller runs as a deferred call of a panic or of runtime.Goexit.
func Unwinding() bool {
	stack := make([]uintptr, 64)
	frames := runtime.CallersFrames(stack[:runtime.Callers(0, stack)])
	for more := true; more; {
		var frame runtime.Frame
		if frame, more = frames.Next(); frame.Function == "runtime.gopanic" || frame.Function == "runtime.Goexit" {
			return true
		}
	}
	return false
}

// bystanders mark the stacks of goroutines that make no call for the program: the
// engine's, the one that delivers signals, and tests that wait for their subtests.
var bystanders = []string{
	"\ncreated by " + strings.TrimSuffix(reflect.TypeFor[Probe]().PkgPath(), "stall"),
	"\ncreated by os/signal.",
	"\ntesting.(*T).Run(",
}

// SoleStack returns the stack of the program's only goroutine, or "" if it has several. It stops the world.
func SoleStack() string {
	const mostBytes = 1 << 20
	dump := make([]byte, mostBytes)
	length := runtime.Stack(dump, true)
	stacks := slices.DeleteFunc(strings.Split(string(dump[:length]), "\n\n"), func(stack string) bool {
		return slices.ContainsFunc(bystanders, func(mark string) bool { return strings.Contains(stack, mark) })
	})
	if len(stacks) != 1 || length == mostBytes {
		return ""
	}
	return stacks[0]
}
