#include "await.h"

#include <limits.h>
#include <linux/futex.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "clock.h"
#include "queue.h"

/* A pause takes as long as a line takes to arrive from the next core, so a spin starts without any. */
enum { EAGER_POLLS = 256, PAUSES_PER_ROUND = 32 };

/* A yield that takes this long has lost the core to a busy thread, which a woken sleeper would have displaced. */
enum { SLOW_YIELD_NS = 500000, BACKOFF_PER_SLOW_YIELD = 20, LONGEST_BACKOFF_NS = NS_PER_SECOND };

struct waiting {
    bool spins; /* between the ends of rounds */
    unsigned polls;
    int64_t since;
    struct shmrma_nap nap;
    struct shmrma_outcome loss; /* of a rank, which fails the wait */
};

/* Yields the core, unless that has lately been slow. */
static bool try_yield(int64_t time)
{
    static int64_t no_yield_until;
    if (time < PEEK(no_yield_until)) {
        return false;
    }
    sched_yield();
    int64_t took = now() - time;
    if (took > SLOW_YIELD_NS) {
        int64_t pause = took * BACKOFF_PER_SLOW_YIELD;
        RELEASE(no_yield_until, time + took + (pause < LONGEST_BACKOFF_NS ? pause : LONGEST_BACKOFF_NS));
    }
    return true;
}

/*
 * A rank that waits or hangs spends its time here and not in Go, so handlers and debuggers find its own stack.
 * Ordering: as in wait.Until, the kernel rereads the word after the sleeper has counted itself.
 */
static void take_nap(const struct shmrma_nap *nap)
{
    int64_t end = now() + nap->ns;
    struct timespec deadline = {end / NS_PER_SECOND, end % NS_PER_SECOND};
    __atomic_fetch_add(nap->sleepers, 1, __ATOMIC_SEQ_CST);
    syscall(SYS_futex, nap->word, FUTEX_WAIT_BITSET, nap->seen, &deadline, NULL, nap->mask);
    __atomic_fetch_sub(nap->sleepers, 1, __ATOMIC_SEQ_CST);
    __atomic_fetch_sub((int32_t *)nap->idle, 1, __ATOMIC_SEQ_CST);
}

/* Returns whether an origin has made use of the moment; wait.Glance has the reason. */
static bool glance_at_queue(const struct shmrma_nap *nap)
{
    for (int64_t end = now() + WAIT_GLANCE; queue_is_wanted() && PEEK(*nap->word) == nap->seen && now() < end;) {
        if (queue_serve()) {
            return true;
        }
        spin_pause();
    }
    return false;
}

static void end_round(struct epochs *e, struct waiting *w)
{
    e->drive_host(e->host);
    int64_t time = now();
    if (w->since == 0) {
        w->since = time;
    }
    int64_t waited = time - w->since;
    if (waited < e->spin_ns || (waited < e->awake_ns && try_yield(time))) {
        w->spins = e->spin_ns != 0;
    } else {
        w->spins = false;
        w->loss = engine.nap(e->engine_window, &w->nap);
        if (w->loss.cause == SHMRMA_OK) {
            take_nap(&w->nap);
            if (e->spin_ns != 0 && glance_at_queue(&w->nap)) {
                w->since = 0;
            }
        }
    }
}

/*
 * Passes some time, unless the word no longer holds seen. It returns false once the wait has
 * failed, but only after one more look: a peer that did its part and exited has not failed us.
 */
FAST_PATH bool keep_waiting(struct epochs *e, struct waiting *w, uint32_t seen)
{
    if (unlikely(w->loss.cause != SHMRMA_OK)) {
        return false;
    }
    if (unlikely(queue_serve())) { /* more is likely to follow, so spin afresh */
        w->since = 0;
    }
    if (likely(w->spins)) {
        if (++w->polls < EAGER_POLLS) {
            return true;
        }
        spin_pause();
        if (w->polls % PAUSES_PER_ROUND != PAUSES_PER_ROUND - 1) {
            return true;
        }
    }
    w->nap.seen = seen;
    end_round(e, w);
    return true;
}

static struct shmrma_outcome end_waiting(struct waiting *w)
{
    if (unlikely(w->loss.cause != SHMRMA_OK)) {
        free(w->loss.text);
    }
    return SUCCEEDED;
}

struct shmrma_outcome await_counter(struct epochs *e, struct wait_counter *counter, uint64_t goal, uint64_t fence)
{
    /* The futex is the low half; both architectures are little-endian. */
    struct waiting w = {.spins = e->spin_ns != 0,
                        .nap = {(uint32_t *)&counter->value, &counter->sleepers, FUTEX_BITSET_MATCH_ANY, .fence = fence}};
    for (uint64_t value = 0; (value = ACQUIRE(counter->value)) < goal;) {
        if (!keep_waiting(e, &w, (uint32_t)value)) {
            return w.loss;
        }
    }
    return end_waiting(&w);
}

static uint32_t turn_bit(uint32_t count)
{
    return 1U << count % 32;
}

struct shmrma_outcome await_grant(struct epochs *e, struct syncblock_lock *lock, uint32_t weight, uint32_t ticket)
{
    struct waiting w = {.spins = e->spin_ns != 0, .nap = {&lock->completions, &lock->sleepers, .mask = turn_bit(ticket)}};
    for (uint32_t seen = ACQUIRE(lock->completions); !is_granted(lock, weight, ticket); seen = ACQUIRE(lock->completions)) {
        if (!keep_waiting(e, &w, seen)) {
            return w.loss;
        }
    }
    return end_waiting(&w);
}

static void wake(void *word, uint32_t mask)
{
    syscall(SYS_futex, word, FUTEX_WAKE_BITSET, INT_MAX, NULL, NULL, mask);
}

void wake_counter(struct wait_counter *counter)
{
    wake(&counter->value, FUTEX_BITSET_MATCH_ANY);
}

void wake_lock(struct syncblock_lock *lock)
{
    wake(&lock->completions, turn_bit(ACQUIRE(lock->completions)));
}

__attribute__((noinline)) int let_others_run(struct epochs *e)
{
    if (PEEK(e->access) & CLOSED) {
        return 0;
    }
    e->drive_host(e->host);
    if (e->spin_ns == 0) {
        sched_yield();
    }
    return 0;
}
