/* The memory barriers that end operations on mapped memory. */
#pragma once

#include "base.h"
#include "thread.h"

/* Keeps every later access behind every earlier one, the program's own included. */
FAST_PATH void order_everything(void)
{
#ifdef __x86_64__
    /* Faster than mfence. Off the top of the stack, so that the return need not wait for it. */
    __asm__ volatile("lock addl $0, -64(%%rsp)" ::: "memory", "cc");
#else
    __atomic_thread_fence(__ATOMIC_SEQ_CST);
#endif
}

/*
 * Keeps every later access behind the operations so far, as a flush must.
 *
 * Ordering: x86 lets a load pass only a plain store of its own thread, so gets and hardware
 * atomics need no instruction there. Nor do another thread's puts: a flush covers them only
 * if this thread has seen a later store of that one, and stores become visible in order.
 * Go cannot skip the barrier, since a goroutine has nowhere cheap to note a store.
 */
FAST_PATH void order_after_stores(void)
{
#ifdef __x86_64__
    if (!thread.has_stored) {
        __atomic_signal_fence(__ATOMIC_SEQ_CST);
        return;
    }
    thread.has_stored = false;
#endif
    order_everything();
}

/* Keeps every later access behind the gets so far, as local completion must. */
FAST_PATH void order_after_loads(void)
{
    __atomic_thread_fence(__ATOMIC_ACQUIRE);
}
