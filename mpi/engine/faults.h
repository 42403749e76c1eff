/* What the engine offers to the handler of SIGSEGV and SIGBUS. Go installs none. */
#pragma once

#include <signal.h>
#include <stdbool.h>

typedef void (*shmrma_handler)(int, siginfo_t *, void *);

struct shmrma_faults {
    /* Turns a fault in one of Go's fragile accesses into a panic, and tells whether it was one. */
    bool (*recover)(int number, siginfo_t *info, void *context);
    /* Runs a handler of the program's, whose backtrace will pass over any Go code that was interrupted. */
    void (*deliver)(int number, siginfo_t *info, void *context, shmrma_handler handler);
};
