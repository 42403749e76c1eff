/* Locks and flushes. */
#pragma once

#include "await.h"
#include "drain.h"
#include "order.h"
#include "rules.h"

/* access is IN_SHARED or IN_EXCLUSIVE, perhaps with UNCHECKED. */
struct shmrma_outcome epochs_lock(struct epochs *e, int rank, uint32_t access);
struct shmrma_outcome epochs_unlock(struct epochs *e, int rank);
struct shmrma_outcome epochs_lock_all(struct epochs *e, bool unchecked);
struct shmrma_outcome epochs_unlock_all(struct epochs *e);

FAST_PATH void flush_mapped(bool local)
{
    if (local) {
        order_after_loads();
    } else {
        order_after_stores();
    }
}

/* MPIs accept a flush in any epoch. */
struct shmrma_outcome epochs_flush(struct epochs *e, int rank, bool local);

FAST_PATH struct shmrma_outcome epochs_flush_all(struct epochs *e, bool local)
{
    if (unlikely(!(PEEK(e->access) & (ACCESSIBLE | HAS_STARTED))) && first_locked(e) < 0) {
        return refuse(e, "%s without Lock or LockAll", local ? "FlushLocalAll" : "FlushAll");
    }
    struct shmrma_outcome drained = drain(e, ALL_RANKS, local);
    flush_mapped(local);
    return drained;
}

/* Reports a lost rank, so that a polling loop ends. */
FAST_PATH struct shmrma_outcome epochs_sync(struct epochs *e)
{
    order_everything();
    return unlikely(PEEK(e->access) & CLOSED) ? check_rank(e, NO_RANK) : check_loss(e);
}

/* The rest are the usual cases of these calls, for a caller to inline. */

FAST_PATH uint32_t weight_of(uint32_t access)
{
    return access & IN_EXCLUSIVE ? SYNCBLOCK_EXCLUSIVE : SYNCBLOCK_SHARED;
}

/* Whether epochs_lock would go straight to epochs_request_lock. */
FAST_PATH bool epochs_ready_to_lock(const struct epochs *e, int rank)
{
    return likely((unsigned)rank < e->ranks) && likely((PEEK(e->access) & ~IN_FENCE) == HAS_LOCKED) &&
           likely(PEEK(e->peers[(unsigned)rank].access) == 0) && !has_queued(e, rank) && likely(control_of(e, rank) != NULL);
}

/* If this returns false, the ticket is for epochs_await_lock. */
FAST_PATH bool epochs_request_lock(struct epochs *e, int rank, uint32_t access, uint32_t *ticket)
{
    uint32_t *word = &e->peers[(unsigned)rank].access;
    if (likely(!(access & UNCHECKED))) {
        struct syncblock_lock *lock = &control_of(e, rank)->lock;
        *ticket = request_lock(lock, weight_of(access));
        if (unlikely(!is_granted(lock, weight_of(access), *ticket))) {
            return false;
        }
    }
    RELEASE(*word, access);
    return true;
}

struct shmrma_outcome epochs_await_lock(struct epochs *e, int rank, uint32_t access, uint32_t ticket);

/* Ordering: an unlock also publishes the program's own stores, so without a release it needs the whole barrier. */
FAST_PATH void give_back_lock(struct epochs *e, int rank)
{
    uint32_t *word = &e->peers[(unsigned)rank].access;
    uint32_t access = PEEK(*word);
    RELEASE(*word, 0);
    if (unlikely(access & UNCHECKED)) {
        order_everything();
    } else {
        release_lock(&control_of(e, rank)->lock, weight_of(access));
    }
}

/* Is epochs_unlock if nothing is queued, and otherwise returns false. */
FAST_PATH bool epochs_unlock_at_once(struct epochs *e, int rank)
{
    if (!epochs_within(e, rank, IN_LOCK) || has_queued(e, rank)) {
        return false;
    }
    give_back_lock(e, rank);
    return true;
}

/* Is epochs_flush if that takes only a barrier, and otherwise returns false. */
FAST_PATH bool epochs_flush_at_once(struct epochs *e, int rank, bool local)
{
    if (!epochs_allow(e, rank) || has_queued(e, rank)) {
        return false;
    }
    flush_mapped(local);
    return true;
}
