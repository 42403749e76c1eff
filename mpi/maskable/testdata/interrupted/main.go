// Command interrupted calls a function with a large frame, while a handler runs on its stack as a C program's would.
package main

import (
	"fmt"
	"reflect"
	"runtime"
	"sync/atomic"
	"syscall"
	"time"
	"unsafe"

	"github.com/shmrma/shmrma/internal/stack"
)

// A frame of this size ends where the kernel saves registers.
const frame = 4000

func handler() {}

//go:noinline
func touch(*[frame]byte) {}

//go:noinline
func largeFrame(use bool) {
	if use {
		var room [frame]byte
		touch(&room)
	}
}

func main() {
	runtime.LockOSThread()
	stack.ReserveForProgram()
	action := [4]uintptr{reflect.ValueOf(handler).Pointer()}
	if _, _, err := syscall.RawSyscall6(syscall.SYS_RT_SIGACTION, uintptr(syscall.SIGALRM), uintptr(unsafe.Pointer(&action)), 0, 8, 0, 0); err != 0 {
		panic(err)
	}
	var done atomic.Bool
	go func(thread int) {
		for range 300 {
			if err := syscall.Tgkill(syscall.Getpid(), thread, syscall.SIGALRM); err != nil {
				panic(err)
			}
			time.Sleep(100 * time.Microsecond)
		}
		done.Store(true)
	}(syscall.Gettid())
	for !done.Load() {
		largeFrame(false)
	}
	fmt.Println("survived")
}
