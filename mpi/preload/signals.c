/* Until the glue asks, and for all other signals, these functions change nothing. */
#include "signals.h"

#include <dlfcn.h>
#include <stdbool.h>
#include <stddef.h>

#include "export.h"

static _Atomic shmrma_sigaction fault_filter;

static bool is_filtered(int number)
{
    return (number == SIGSEGV || number == SIGBUS) && fault_filter != NULL;
}

/* A signal handler may call these, but not dlsym. Another library's constructor may come before ours. */
#define NEXT(name)                                             \
    static void *next_##name;                                  \
    __attribute__((constructor)) static void find_##name(void) \
    {                                                          \
        next_##name = dlsym(RTLD_NEXT, #name);                 \
    }
#define CALL_NEXT(name, type) ((__typeof__(type) *)(next_##name == NULL ? find_##name() : (void)0, next_##name))

NEXT(sigaction)

void shmrma_filter_faults(shmrma_sigaction filter, shmrma_sigaction *next)
{
    *next = CALL_NEXT(sigaction, sigaction);
    fault_filter = filter;
}

EXPORT int sigaction(int number, const struct sigaction *action, struct sigaction *old)
{
    return (is_filtered(number) ? fault_filter : CALL_NEXT(sigaction, sigaction))(number, action, old);
}

/* The C library knows which flags each installer sets, so it goes first. */
static sighandler_t install(__typeof__(signal) *installer, int number, sighandler_t handler)
{
    if (!is_filtered(number)) {
        return installer(number, handler);
    }
    struct sigaction old;
    struct sigaction new;
    fault_filter(number, NULL, &old);
    if (installer(number, handler) == SIG_ERR) {
        return SIG_ERR;
    }
    fault_filter(number, NULL, &new);
    fault_filter(number, &new, NULL);
    return old.sa_handler;
}

#define INSTALLER(name)                                           \
    NEXT(name)                                                    \
    EXPORT sighandler_t name(int number, sighandler_t handler)    \
    {                                                             \
        return install(CALL_NEXT(name, signal), number, handler); \
    }

INSTALLER(signal)
INSTALLER(__sysv_signal) /* NOLINT(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): signal in strict ISO C */
