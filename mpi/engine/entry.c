//go:build cgo

/*
 * Every entry of a program's thread into Go. None but its first makes a system call or blocks a
 * signal, so handlers run when they would without us. One that interrupts Go runs on the
 * goroutine's stack, which is therefore made as large as a thread's.
 */
#include <pthread.h>
#include <sys/resource.h>

#include "interpose.h"

_Thread_local __attribute__((tls_model("initial-exec"))) struct go_thread go_thread;

void shmrma_reserve_stack(void);

/* Go gives the thread a goroutine, a signal stack and another mask. Only the first may stay. */
__attribute__((noinline)) static void enter_first(void)
{
    sigset_t all;
    sigset_t mask;
    stack_t own;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &mask);
    sigaltstack(NULL, &own);
    sigaltstack(&(stack_t){.ss_flags = SS_DISABLE}, NULL);
    go_thread.has_entered = true;
    shmrma_reserve_stack();
    sigaltstack(NULL, &go_thread.signal_stack);
    sigaltstack(&own, NULL);
    follow_thread(&mask);
    pthread_sigmask(SIG_SETMASK, &mask, NULL);
}

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's names */

void __real_crosscall2(void (*function)(void *), void *arguments, int size, size_t context);
int __real_pthread_getattr_np(pthread_t thread, pthread_attr_t *attributes);

/* Each exported function calls this. */
INTERNAL void __wrap_crosscall2(void (*function)(void *), void *arguments, int size, size_t context)
{
    if (!go_thread.has_entered && !go_thread.is_gos) {
        enter_first();
    }
    const struct frame *outer = go_thread.caller;
    struct frame caller = {(uintptr_t)__builtin_return_address(0), (uintptr_t)__builtin_dwarf_cfa(),
                           *(uintptr_t *)__builtin_frame_address(0)};
    go_thread.caller = &caller;
    unsigned traps = mask_float_traps();
    __real_crosscall2(function, arguments, size, context);
    restore_float_traps(traps);
    go_thread.caller = outer;
}

/* On a fiber, Go asks for its own thread's stack at every entry. For the main thread, the C library reads /proc. */
INTERNAL int __wrap_pthread_getattr_np(pthread_t thread, pthread_attr_t *attributes)
{
    static _Thread_local __attribute__((tls_model("initial-exec"))) stack_t known;
    if (known.ss_size != 0) {
        return pthread_attr_setstack(attributes, known.ss_sp, known.ss_size);
    }
    int error = __real_pthread_getattr_np(thread, attributes);
    return error != 0 ? error : pthread_attr_getstack(attributes, &known.ss_sp, &known.ss_size);
}

/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

static struct rlimit descriptor_limit;

/* This runs before the runtime starts, which raises the limit past what select can take. */
__attribute__((constructor(101))) static void note_descriptor_limit(void)
{
    getrlimit(RLIMIT_NOFILE, &descriptor_limit);
}

void restore_descriptor_limit(void)
{
    setrlimit(RLIMIT_NOFILE, &descriptor_limit);
}
