package main

import (
	"fmt"
	"os"
	"runtime"
	"strings"
)

// wrap must become the program on the main thread. An exec from another ends that thread,
// and with it what a tool has attached to it alone, as strace without -f does.
func init() { runtime.LockOSThread() }

// warnOfValgrind speaks if valgrind runs wrap itself, for by default it lets the program go unchecked.
func warnOfValgrind() {
	if !strings.Contains(os.Getenv("LD_PRELOAD"), "vgpreload_core-") {
		return
	}
	fmt.Fprintln(os.Stderr, "shmrma wrap: valgrind is running wrap, not only the program; use: mpiexec shmrma wrap valgrind PROGRAM")
}
