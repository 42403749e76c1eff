#include "guard.h"

#include <stddef.h>
#include <ucontext.h>

#include "clock.h"

_Thread_local sigjmp_buf *volatile guard_landing;

static bool (*_Atomic is_handled)(int);

void guard_rely_on(bool (*handled)(int number))
{
    is_handled = handled;
}

void guard_catch(const siginfo_t *info, void *context)
{
    sigjmp_buf *landing = guard_landing;
    bool raised_by_hardware = info->si_code > 0;
    if (landing != NULL && raised_by_hardware) {
        pthread_sigmask(SIG_SETMASK, &((ucontext_t *)context)->uc_sigmask, NULL);
        siglongjmp(*landing, 1);
    }
}

static bool reaches_handler(int number, const sigset_t *blocked)
{
    return is_handled != NULL && !sigismember(blocked, number) && is_handled(number);
}

/* Asking takes three system calls, so the answer is kept for one tick of the kernel's clock. */
bool guard_works(void)
{
    static _Thread_local __attribute__((tls_model("initial-exec"))) struct {
        unsigned tick;
        bool works;
    } last;
    unsigned tick = (unsigned)(read_clock(CLOCK_MONOTONIC_COARSE) >> 10) | 1; /* any two ticks within an hour differ */
    if (tick != last.tick) {
        sigset_t blocked;
        pthread_sigmask(SIG_BLOCK, NULL, &blocked);
        last.tick = tick;
        last.works = reaches_handler(SIGSEGV, &blocked) && reaches_handler(SIGBUS, &blocked);
    }
    return last.works;
}
