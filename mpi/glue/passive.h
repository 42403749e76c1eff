/* Locks and flushes. C serves them while no operation is queued and no rank is lost. */
#pragma once

#include "../core/thread.h"
#include "window.h"

int passive_lock(struct window *w, int type, int rank, int assertions);
int passive_unlock(struct window *w, int rank);
int passive_lock_all(struct window *w, int assertions);
int passive_unlock_all(struct window *w);
int passive_flush_all(struct window *w, bool local);
int passive_sync(struct window *w);

int flush_by_engine(struct window *w, int rank, bool local);

/* Drives the host, and yields the core if ranks outnumber cores. Returns MPI_SUCCESS. */
int let_others_run(struct window *w);

/* Ends a call that a program may repeat until a peer acts, which may in turn be waiting for us. */
FAST_PATH int count_poll(struct window *w)
{
    return likely(++thread.polls != 0) ? MPI_SUCCESS : let_others_run(w);
}

FAST_PATH void full_barrier(void)
{
#ifdef __x86_64__
    /* Faster than mfence. Off the top of the stack, so that the return need not wait for it. */
    __asm__ volatile("lock addl $0, -64(%%rsp)" ::: "memory", "cc");
#else
    __atomic_thread_fence(__ATOMIC_SEQ_CST);
#endif
}

/*
 * Completes this thread's operations on mapped memory.
 *
 * Ordering: every later access must follow them. x86 lets a load pass only a plain store,
 * so gets and hardware atomics need no instruction there. Arm always needs one.
 */
FAST_PATH void complete_mapped(void)
{
#ifdef __x86_64__
    if (!thread.has_stored) {
        __atomic_signal_fence(__ATOMIC_SEQ_CST);
        return;
    }
    thread.has_stored = false;
#endif
    full_barrier();
}

/* Ordering: no later access may pass a get that is locally complete. */
FAST_PATH int flush_mapped(struct window *w, bool local)
{
    if (local) {
        __atomic_thread_fence(__ATOMIC_ACQUIRE);
    } else {
        complete_mapped();
    }
    return count_poll(w);
}

FAST_PATH int passive_flush(struct window *w, int rank, bool local)
{
    if (!window_within(w, rank, WINDOW_ACCESSIBLE) || unlikely(PEEK(w->targets[(unsigned)rank].target.attention) != 0)) {
        return flush_by_engine(w, rank, local);
    }
    return flush_mapped(w, local);
}
