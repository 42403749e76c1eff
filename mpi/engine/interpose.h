/* Shared by the C files that keep the Go runtime from changing the program's process. */
#pragma once

#include <signal.h>
#include <stdbool.h>
#include <stdint.h>

#define INTERNAL __attribute__((visibility("hidden")))

/* The registers from which an unwinder finds a function's callers. */
struct frame {
    uintptr_t pc, sp, fp;
};

struct go_thread {
    bool is_gos;                /* started by the runtime */
    bool has_entered;           /* else: it has a goroutine */
    bool fault_declined;        /* by Go's handler */
    stack_t signal_stack;       /* Go's, if has_entered. The kernel has the program's instead. */
    const struct frame *caller; /* of the entry that is under way */
};

extern INTERNAL _Thread_local __attribute__((tls_model("initial-exec"))) struct go_thread go_thread;

INTERNAL int32_t *fragile_accesses(void);
INTERNAL void restore_descriptor_limit(void);

/* Counts this thread of the program, whose mask is given, until it ends. */
INTERNAL void follow_thread(const sigset_t *mask);

/* Go's arithmetic must not trap where the program has asked its own to. Returns what to restore. */
static inline unsigned mask_float_traps(void)
{
#ifdef __x86_64__
    enum { ALL_MASKED = 0x1f80 };
    unsigned before = __builtin_ia32_stmxcsr();
    if ((before & ALL_MASKED) != ALL_MASKED) {
        __builtin_ia32_ldmxcsr(before | ALL_MASKED);
    }
    return before;
#else
    return 0; /* Such traps are optional on arm64, and server cores lack them. */
#endif
}

static inline void restore_float_traps(unsigned before)
{
#ifdef __x86_64__
    if (__builtin_ia32_stmxcsr() != before) {
        __builtin_ia32_ldmxcsr(before);
    }
#else
    (void)before;
#endif
}
