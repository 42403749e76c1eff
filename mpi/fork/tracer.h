/*
 * Runs a function in a forked child before its first instruction, while the parent stands
 * exactly as the fork saw it. No handler can: the C library takes its locks after the last
 * one in the parent, and writes to the heap and the stack before the first one in the child.
 *
 * So a helper process, which shares our memory, traces the thread that forks:
 *
 *  1. It follows the thread to the system call. The thread holds all its locks by then.
 *  2. It stops the other threads, and lets the system call run.
 *  3. It sends the child through the function, on a stack of ours, and puts its registers back.
 *  4. It exits, which lets everyone go.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Applies to the calling thread's next fork. Returns false where tracing is forbidden. One at a time. */
bool tracer_start(uintptr_t stop_threads, void (*in_child)(void));

/* Must follow a successful start in the parent, even if the fork failed. */
void tracer_finish(void);
