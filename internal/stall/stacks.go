package stall

import (
	"reflect"
	"runtime"
	"slices"
	"strings"
)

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
	"\ncreated by " + strings.TrimSuffix(reflect.TypeFor[Detector]().PkgPath(), "stall"),
	"\ncreated by os/signal.",
	"\ntesting.(*T).Run(",
}

// soleStack returns the stack of the program's only goroutine, or "" if it has several. It stops the world.
func soleStack() string {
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
