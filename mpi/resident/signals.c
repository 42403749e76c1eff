/*
 * Counts the signal handlers that the program installs, so that a new window need not
 * inspect them all, at a system call each. These functions change nothing else.
 */
#include "signals.h"

#include <dlfcn.h>
#include <signal.h>
#include <stddef.h>

#define EXPORT __attribute__((visibility("default")))

EXPORT atomic_uint shmrma_handlers_installed;

/* A signal handler may call these, but not dlsym. Another library's constructor may come before ours. */
#define NEXT(name)                                             \
    static void *next_##name;                                  \
    __attribute__((constructor)) static void find_##name(void) \
    {                                                          \
        next_##name = dlsym(RTLD_NEXT, #name);                 \
    }
#define CALL_NEXT(name, type) ((__typeof__(type) *)(next_##name == NULL ? find_##name() : (void)0, next_##name))

NEXT(sigaction)

EXPORT int sigaction(int number, const struct sigaction *action, struct sigaction *old)
{
    int result = CALL_NEXT(sigaction, sigaction)(number, action, old);
    shmrma_handlers_installed += action != NULL;
    return result;
}

#define INSTALLER(name)                                              \
    NEXT(name)                                                       \
    EXPORT sighandler_t name(int number, sighandler_t handler)       \
    {                                                                \
        sighandler_t old = CALL_NEXT(name, signal)(number, handler); \
        shmrma_handlers_installed++;                                 \
        return old;                                                  \
    }

INSTALLER(signal)
INSTALLER(__sysv_signal) /* NOLINT(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): signal in strict ISO C */
