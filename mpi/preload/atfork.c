/* Puts our early fork handlers before all others, and round the one fork that runs none. */
#include <dlfcn.h>
#include <unistd.h>

#include "../fork/handlers.h"
#include "export.h"

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): these are the C library's names */

/* This is what pthread_atfork calls. The handlers that are registered first run nearest to the fork. */
EXPORT int __register_atfork(void (*prepare)(void), void (*parent)(void), void (*child)(void), void *library)
{
    __typeof__(__register_atfork) *next = dlsym(RTLD_NEXT, __func__);
    int error = fork_register_early();
    return error != 0 ? error : next(prepare, parent, child, library);
}

static pid_t (*bare_fork)(void);

/* A signal handler may call _Fork, but not dlsym. */
__attribute__((constructor)) static void find_bare_fork(void)
{
    if ((bare_fork = dlsym(RTLD_NEXT, "_Fork")) == NULL) {
        (void)dlerror(); /* before glibc 2.34 */
    }
}

EXPORT pid_t _Fork(void)
{
    if (bare_fork == NULL) {
        find_bare_fork();
    }
    if (bare_fork == NULL) {
        return fork();
    }
    fork_prepare();
    pid_t child = bare_fork();
    if (child == 0) {
        fork_start_child();
    } else {
        fork_await_child();
        fork_resume_parent();
    }
    return child;
}

/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
