// Package stack grows a goroutine's stack ahead of need. Inside a C program, the kernel runs
// that program's signal handlers on whatever stack it finds, and they check no bounds.
//
// The room lasts only where the collector does not shrink stacks (gcshrinkstackoff).
// It takes address space, and memory only once it is used.
package stack

// ReserveForSignal leaves 32 KiB free, which holds the kernel's largest signal frame and a short handler.
func ReserveForSignal()

// ReserveForProgram makes the stack 8 MiB, which is what a thread has by default.
func ReserveForProgram()
