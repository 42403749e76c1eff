/* Lets a thread touch memory that a peer has named, and survive if that is unmapped or read-only. */
#pragma once

#include <setjmp.h>
#include <signal.h>
#include <stdbool.h>

/* While this is set, a fault of this thread's jumps there. */
extern _Thread_local __attribute__((tls_model("initial-exec"), visibility("hidden"))) sigjmp_buf *volatile guard_landing;

/* handled tells whether a signal has a handler that calls guard_catch first. */
void guard_rely_on(bool (*handled)(int number));

/* Returns only if the signal is not a guarded fault. */
void guard_catch(const siginfo_t *info, void *context);

/* Whether the handler would get this thread's faults: the program may have replaced it, or blocked them. */
bool guard_works(void);
