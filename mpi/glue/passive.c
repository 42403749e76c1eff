#include "passive.h"

#include <sched.h>

#include "spin.h"

/*
 * The lock is epoch.Lock.
 *
 * Ordering: a grant is an acquiring load of completions, before the holder's accesses.
 * A release is a sequentially consistent addition after them, and precedes the load
 * of sleepers, so no wake-up is lost.
 */

static int report_poll(struct window *w, const char *call, struct shmrma_outcome outcome)
{
    return outcome.cause == SHMRMA_OK ? count_poll(w) : window_report(w, call, outcome);
}

static uint32_t weight_of(uint32_t access)
{
    return access & WINDOW_LOCKED_EXCLUSIVE ? EPOCH_EXCLUSIVE : EPOCH_SHARED;
}

static bool granted(const struct epoch_lock *lock, uint32_t weight, uint32_t ticket)
{
    uint32_t ahead = ticket ^ ACQUIRE(lock->completions);
    return ahead == 0 || (weight == EPOCH_SHARED && (uint16_t)ahead == 0);
}

__attribute__((noinline)) static int await_grant(struct window *w, int rank, uint32_t access, uint32_t ticket)
{
    struct window_target *t = &w->targets[(unsigned)rank];
    for (struct spin spin = {0}; !granted(&t->target.control->lock, weight_of(access), ticket);) {
        if (!spin_again(w, &spin)) {
            int class = window_report(w, "MPI_Win_lock", engine.await_lock(w->words, rank, weight_of(access), ticket));
            if (class != MPI_SUCCESS) {
                return class;
            }
        }
    }
    t->ticket = ticket;
    RELEASE(t->access, access);
    return MPI_SUCCESS;
}

static struct failure check_assertions(int assertions)
{
    return assertions & ~MPI_MODE_NOCHECK ? failure(MPI_ERR_ASSERT, "the assertions %#x are not 0 or MPI_MODE_NOCHECK", assertions)
                                          : NO_FAILURE;
}

__attribute__((noinline)) static int lock_by_engine(struct window *w, int type, int rank, int assertions, uint32_t access)
{
    struct failure failed = type == MPI_LOCK_EXCLUSIVE || type == MPI_LOCK_SHARED
                                ? check_assertions(assertions)
                                : failure(MPI_ERR_LOCKTYPE, "the lock type %d is neither exclusive nor shared", type);
    if (failed.class == MPI_SUCCESS) {
        failed = failure_of(engine.lock(w->words, engine_rank(rank), access));
    }
    return window_fail(w, "MPI_Win_lock", failed);
}

int passive_lock(struct window *w, int type, int rank, int assertions)
{
    uint32_t access = (type == MPI_LOCK_EXCLUSIVE ? WINDOW_LOCKED_EXCLUSIVE : WINDOW_LOCKED_SHARED) |
                      (assertions != 0 ? WINDOW_UNCHECKED : 0);
    if (unlikely((unsigned)rank >= w->ranks || (type != MPI_LOCK_EXCLUSIVE && type != MPI_LOCK_SHARED) ||
                 (assertions & ~MPI_MODE_NOCHECK) || (PEEK(w->words->epoch) & ~WINDOW_FENCED) != WINDOW_LOCKING)) {
        return lock_by_engine(w, type, rank, assertions, access);
    }
    struct window_target *t = &w->targets[(unsigned)rank];
    struct epoch_control *control = ACQUIRE(t->target.control);
    if (unlikely(control == NULL || (PEEK(t->access) | PEEK(t->target.attention)) != 0)) {
        return lock_by_engine(w, type, rank, assertions, access);
    }
    if (likely(assertions == 0)) {
        uint32_t ticket = __atomic_fetch_add(&control->lock.requests, weight_of(access), __ATOMIC_SEQ_CST);
        if (unlikely(!granted(&control->lock, weight_of(access), ticket))) {
            return await_grant(w, rank, access, ticket);
        }
        t->ticket = ticket;
    }
    RELEASE(t->access, access);
    return MPI_SUCCESS;
}

__attribute__((noinline)) static int unlock_by_engine(struct window *w, int rank)
{
    return report_poll(w, "MPI_Win_unlock", engine.unlock(w->words, engine_rank(rank)));
}

__attribute__((noinline)) static int wake_waiters(struct window *w, int rank)
{
    engine.wake_lock(w->words, rank);
    return count_poll(w);
}

int passive_unlock(struct window *w, int rank)
{
    if (!window_within(w, rank, WINDOW_LOCKED)) {
        return unlock_by_engine(w, rank);
    }
    struct window_target *t = &w->targets[(unsigned)rank];
    uint32_t access = PEEK(t->access);
    if (unlikely(PEEK(t->target.attention) != 0)) {
        return unlock_by_engine(w, rank);
    }
    RELEASE(t->access, 0);
    if (unlikely(access & WINDOW_UNCHECKED)) {
        return flush_mapped(w, false);
    }
    struct epoch_lock *lock = &t->target.control->lock;
    __atomic_fetch_add(&lock->completions, weight_of(access), __ATOMIC_SEQ_CST);
#ifndef __x86_64__
    full_barrier(); /* there the addition alone would let a later access pass an earlier one */
#endif
    return likely(__atomic_load_n(&lock->sleepers, __ATOMIC_SEQ_CST) == 0) ? count_poll(w) : wake_waiters(w, rank);
}

int passive_lock_all(struct window *w, int assertions)
{
    struct failure failed = check_assertions(assertions);
    if (failed.class == MPI_SUCCESS) {
        failed = failure_of(engine.lock_all(w->words, assertions != 0 ? WINDOW_UNCHECKED : 0));
    }
    return window_fail(w, "MPI_Win_lock_all", failed);
}

int passive_unlock_all(struct window *w)
{
    return report_poll(w, "MPI_Win_unlock_all", engine.unlock_all(w->words));
}

int flush_by_engine(struct window *w, int rank, bool local)
{
    const char *call = local ? "MPI_Win_flush_local" : "MPI_Win_flush";
    return report_poll(w, call, engine.flush(w->words, engine_rank(rank), local));
}

int passive_flush_all(struct window *w, bool local)
{
    if (likely((PEEK(w->words->epoch) & WINDOW_ACCESSIBLE) && PEEK(w->words->window.attention) == 0)) {
        return flush_mapped(w, local);
    }
    return report_poll(w, local ? "MPI_Win_flush_local_all" : "MPI_Win_flush_all", engine.flush_all(w->words, local));
}

int passive_sync(struct window *w)
{
    if (unlikely(PEEK(w->words->window.attention) & ROUTE_BROKEN)) {
        return window_report(w, "MPI_Win_sync", engine.sync(w->words));
    }
    full_barrier();
    return count_poll(w);
}

__attribute__((noinline)) int let_others_run(struct window *w)
{
    window_drive_host(w);
    if (w->spin_ns == 0) {
        sched_yield();
    }
    return MPI_SUCCESS;
}
