#include "passive.h"

#include <sched.h>

#include "spin.h"

/*
 * The lock is epoch.Lock.
 *
 * Ordering: a grant is an acquiring load of completions, before the holder's accesses.
 * A release is a sequentially consistent addition after them, and precedes the load
 * of sleepers, so no wake-up is lost. That load is an acquire, so the pair also keeps
 * every later access behind the holder's, as a flush must.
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

static int await_grant(struct window *w, const char *call, int rank, uint32_t weight, uint32_t ticket)
{
    for (struct spin spin = {0}; !granted(&w->targets[rank].target.control->lock, weight, ticket);) {
        if (!spin_again(w, &spin)) {
            return window_report(w, call, engine.await_lock(w->words, rank, weight, ticket));
        }
    }
    return MPI_SUCCESS;
}

__attribute__((noinline)) static int finish_lock(struct window *w, int rank, uint32_t access, uint32_t ticket)
{
    int class = await_grant(w, "MPI_Win_lock", rank, weight_of(access), ticket);
    if (class == MPI_SUCCESS) {
        w->targets[rank].ticket = ticket;
        RELEASE(w->targets[rank].access, access);
    }
    return class;
}

/* Returns whether a waiter is asleep. */
FAST_PATH bool release(struct epoch_lock *lock, uint32_t weight)
{
    __atomic_fetch_add(&lock->completions, weight, __ATOMIC_SEQ_CST);
    return unlikely(__atomic_load_n(&lock->sleepers, __ATOMIC_SEQ_CST) != 0);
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
            return finish_lock(w, rank, access, ticket);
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
    return release(&t->target.control->lock, weight_of(access)) ? wake_waiters(w, rank) : count_poll(w);
}

/* Whether C can reach every rank's lock, with no operation queued and no rank lost. */
static bool reaches_all(const struct window *w)
{
    for (unsigned rank = 0; rank < w->ranks; rank++) {
        if (ACQUIRE(w->targets[rank].target.control) == NULL) {
            return false;
        }
    }
    return PEEK(w->words->window.attention) == 0;
}

static void release_shared(struct window *w, unsigned ranks)
{
    for (unsigned rank = 0; rank < ranks; rank++) {
        if (release(&w->targets[rank].target.control->lock, EPOCH_SHARED)) {
            engine.wake_lock(w->words, (int)rank);
        }
    }
}

int passive_lock_all(struct window *w, int assertions)
{
    static const char call[] = "MPI_Win_lock_all";
    struct failure failed = check_assertions(assertions);
    if (failed.class != MPI_SUCCESS) {
        return window_fail(w, call, failed);
    }
    uint32_t epoch = PEEK(w->words->epoch);
    uint32_t unchecked = assertions != 0 ? WINDOW_UNCHECKED : 0;
    if (unlikely((epoch & ~WINDOW_FENCED) != 0 || !reaches_all(w))) {
        return window_report(w, call, engine.lock_all(w->words, unchecked));
    }
    /* Ascending, as in the engine, so that callers cannot block each other through queued exclusive requests. */
    for (unsigned rank = 0; !unchecked && rank < w->ranks; rank++) {
        uint32_t ticket = __atomic_fetch_add(&w->targets[rank].target.control->lock.requests, EPOCH_SHARED, __ATOMIC_SEQ_CST);
        int class = await_grant(w, call, (int)rank, EPOCH_SHARED, ticket);
        if (unlikely(class != MPI_SUCCESS)) {
            release_shared(w, rank);
            return class;
        }
    }
    RELEASE(w->words->epoch, epoch | WINDOW_LOCKED_ALL | unchecked);
    return MPI_SUCCESS;
}

int passive_unlock_all(struct window *w)
{
    uint32_t epoch = PEEK(w->words->epoch);
    if (unlikely(!(epoch & WINDOW_LOCKED_ALL) || !reaches_all(w))) {
        return report_poll(w, "MPI_Win_unlock_all", engine.unlock_all(w->words));
    }
    RELEASE(w->words->epoch, epoch & WINDOW_FENCED);
    if (epoch & WINDOW_UNCHECKED) {
        return flush_mapped(w, false);
    }
    release_shared(w, w->ranks);
    return count_poll(w);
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
