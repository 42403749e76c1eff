#include "signals.h"

#include <dlfcn.h>
#include <link.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <time.h>
#include <ucontext.h>

#include "../core/guard.h"
#include "../resident/signals.h"

/* The component may run with neither preloaded library. */
#pragma weak shmrma_handlers_installed

/*
 * Go takes over these signals and forwards those that are not its own. A backtrace
 * from the host's handler would then stop at Go's forwarder, so each is routed by
 * the instruction that raised it instead. A guarded access gets its fault before either.
 */
static const int faults[] = {SIGSEGV, SIGBUS, SIGFPE};
enum { FAULTS = sizeof faults / sizeof *faults };

static struct sigaction host_actions[NSIG], go_actions[NSIG];
static uintptr_t go_start, go_end;

static bool has_handler(const struct sigaction *action)
{
    return action->sa_handler != SIG_DFL && action->sa_handler != SIG_IGN;
}

static uintptr_t program_counter(const ucontext_t *context)
{
#ifdef __aarch64__
    return context->uc_mcontext.pc;
#else
    return (uintptr_t)context->uc_mcontext.gregs[REG_RIP];
#endif
}

static void route_fault(int number, siginfo_t *info, void *context)
{
    if (number != SIGFPE) {
        guard_catch(info, context);
    }
    bool in_go = program_counter(context) - go_start < go_end - go_start;
    const struct sigaction *action = in_go || !has_handler(&host_actions[number]) ? &go_actions[number] : &host_actions[number];
    if ((unsigned)action->sa_flags & SA_RESETHAND) {
        (void)signal(number, SIG_DFL);
    }
    if (action->sa_flags & SA_SIGINFO) {
        action->sa_sigaction(number, info, context);
    } else {
        action->sa_handler(number);
    }
}

static int find_go_code(struct dl_phdr_info *object, size_t size, void *library)
{
    (void)size;
    if (object->dlpi_addr != ((struct link_map *)library)->l_addr) {
        return 0;
    }
    go_start = object->dlpi_addr;
    for (int i = 0; i < object->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &object->dlpi_phdr[i];
        if (segment->p_type == PT_LOAD && (segment->p_flags & PF_X)) {
            go_end = go_start + segment->p_vaddr + segment->p_memsz;
        }
    }
    return 1;
}

static void route_faults(void *library)
{
    struct link_map *map = NULL;
    dlinfo(library, RTLD_DI_LINKMAP, &map);
    dl_iterate_phdr(find_go_code, map);
    for (int i = 0; i < FAULTS; i++) {
        int number = faults[i];
        sigaction(number, NULL, &go_actions[number]);
        if (has_handler(&go_actions[number])) {
            struct sigaction router = go_actions[number];
            router.sa_sigaction = route_fault;
            sigaction(number, &router, NULL);
        }
    }
    guard_rely_on(route_fault);
}

void *dlopen_go(const char *path)
{
    for (int i = 0; i < FAULTS; i++) {
        sigaction(faults[i], NULL, &host_actions[faults[i]]);
    }
    /* Go's threads inherit this mask, and so take no signal that is meant for the program's. */
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    if (library != NULL) {
        route_faults(library);
    }
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return library;
}

static void add_onstack(void)
{
    for (int number = 1; number < NSIG; number++) {
        struct sigaction action;
        if (sigaction(number, NULL, &action) == 0 && has_handler(&action) && !(action.sa_flags & SA_ONSTACK)) {
            action.sa_flags |= SA_ONSTACK;
            sigaction(number, &action, NULL);
        }
    }
}

/* The count misses a handler that is installed past the preloaded library, so it is trusted only briefly. */
void keep_handlers_off_go_stacks(void)
{
    enum { TRUSTED_MS = 10 };
    static pthread_mutex_t one_inspector = PTHREAD_MUTEX_INITIALIZER;
    static unsigned inspected;
    static int64_t trusted_until;
    if (&shmrma_handlers_installed == NULL) {
        add_onstack();
        return;
    }
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
    int64_t ms = now.tv_sec * 1000 + now.tv_nsec / 1000000;
    pthread_mutex_lock(&one_inspector);
    unsigned installed = shmrma_handlers_installed;
    if (installed != inspected || ms >= trusted_until) {
        add_onstack();
        inspected = installed;
        trusted_until = ms + TRUSTED_MS;
    }
    pthread_mutex_unlock(&one_inspector);
}
