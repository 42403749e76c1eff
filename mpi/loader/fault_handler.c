#include "fault_handler.h"

#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdint.h>
#include <unistd.h>

#include "../core/guard.h"
#include "../engine/faults.h"
#include "../preload/signals.h"

/* The component may run with neither preloaded library. */
#pragma weak shmrma_filter_faults

static const struct shmrma_faults *engine_faults;
static shmrma_sigaction real_sigaction = sigaction;
static pid_t process;

/*
 * The kernel holds the program's mask and flags, and so applies them. What remains of the
 * program's action fits one word, which needs no lock: its handler, below two of the flags.
 */
static _Atomic uint64_t programs[NSIG];
#define TAKES_INFO (UINT64_C(1) << 63)
#define RESETS (UINT64_C(1) << 62)
#define HANDLER (RESETS - 1)

static void take_default_action(int number, const siginfo_t *info)
{
    real_sigaction(number, &(struct sigaction){.sa_handler = SIG_DFL}, NULL);
    if (info->si_code <= 0) { /* A fault recurs by itself. */
        (void)raise(number);
    }
}

/* It ends in a jump, so that a backtrace shows nothing of it. */
static void route_fault(int number, siginfo_t *info, void *context)
{
    guard_catch(info, context);
    if (engine_faults->recover(number, info, context)) {
        return;
    }
    uint64_t action = programs[number];
    sighandler_t handler = (sighandler_t)(action & HANDLER);
    if (handler == SIG_DFL || handler == SIG_IGN) {
        if (handler == SIG_DFL || info->si_code > 0) {
            take_default_action(number, info);
        }
        return;
    }
    if (action & RESETS) {
        programs[number] = action & ~HANDLER;
    }
    engine_faults->deliver(number, info, context, (shmrma_handler)(action & HANDLER));
}

/* Is sigaction for a fault, with route_fault hidden in front. */
static int routed_sigaction(int number, const struct sigaction *action, struct sigaction *old)
{
    uint64_t previous = programs[number];
    struct sigaction routed;
    /* A child of vfork shares our memory but not our handlers. */
    if (action != NULL && action->sa_sigaction != route_fault && getpid() == process) {
        unsigned flags = action->sa_flags;
        programs[number] = (uintptr_t)action->sa_handler | (flags & SA_SIGINFO ? TAKES_INFO : 0) | (flags & SA_RESETHAND ? RESETS : 0);
        routed = *action;
        routed.sa_sigaction = route_fault;
        routed.sa_flags = (int)((flags & ~SA_RESETHAND) | SA_SIGINFO);
        action = &routed;
    }
    int result = real_sigaction(number, action, old);
    if (result == 0 && old != NULL && old->sa_sigaction == route_fault) {
        old->sa_handler = (sighandler_t)(previous & HANDLER);
        old->sa_flags = (int)((old->sa_flags & ~SA_SIGINFO) | (previous & TAKES_INFO ? SA_SIGINFO : 0) | (previous & RESETS ? SA_RESETHAND : 0));
    }
    return result;
}

static bool is_routed(int number)
{
    struct sigaction action;
    return real_sigaction(number, NULL, &action) == 0 && action.sa_sigaction == route_fault;
}

static void route(int number)
{
    struct sigaction action;
    real_sigaction(number, NULL, &action);
    routed_sigaction(number, &action, NULL);
}

static void route_faults(void)
{
    process = getpid();
    if (shmrma_filter_faults != NULL) {
        shmrma_filter_faults(routed_sigaction, &real_sigaction);
    }
    route(SIGSEGV);
    route(SIGBUS);
    guard_rely_on(is_routed);
}

void catch_faults(bool needed)
{
    static pthread_once_t routed = PTHREAD_ONCE_INIT;
    if (needed || shmrma_filter_faults != NULL) {
        pthread_once(&routed, route_faults);
    }
}

bool find_faults(void *library)
{
    engine_faults = dlsym(library, "shmrma_faults");
    return engine_faults != NULL;
}

/* Go's threads inherit the mask, and so take no signal that is meant for the program's. */
void *dlopen_go(const char *path)
{
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return library;
}
