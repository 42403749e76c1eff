#include "locks.h"

static struct shmrma_outcome prepare_lock(struct epochs *e, int rank, uint32_t access)
{
    if (PEEK(e->access) & ~(IN_FENCE | HAS_LOCKED)) {
        return refuse_overlap(e, "Lock");
    }
    if (PEEK(e->peers[rank].access) != 0) {
        return refuse(e, "Lock of rank %d, which this rank has locked already", rank);
    }
    if (!(PEEK(e->access) & HAS_LOCKED)) {
        __atomic_fetch_or(&e->access, HAS_LOCKED, __ATOMIC_RELAXED);
    }
    struct shmrma_outcome outcome = check_loss(e);
    return has_failed(outcome) || (access & UNCHECKED) ? outcome : connect_to(e, rank);
}

struct shmrma_outcome epochs_await_lock(struct epochs *e, int rank, uint32_t access, uint32_t ticket)
{
    struct shmrma_outcome outcome = await_grant(e, &control_of(e, rank)->lock, weight_of(access), ticket);
    if (!has_failed(outcome)) {
        RELEASE(e->peers[rank].access, access);
    }
    return outcome;
}

struct shmrma_outcome epochs_lock(struct epochs *e, int rank, uint32_t access)
{
    if ((unsigned)rank >= e->ranks) {
        return check_rank(e, rank);
    }
    uint32_t ticket = 0;
    struct shmrma_outcome outcome = prepare_lock(e, rank, access);
    return has_failed(outcome) || epochs_request_lock(e, rank, access, &ticket) ? outcome : epochs_await_lock(e, rank, access, ticket);
}

struct shmrma_outcome epochs_unlock(struct epochs *e, int rank)
{
    if (!epochs_within(e, rank, IN_LOCK)) {
        return refuse_rank(e, rank, "Unlock", "Lock");
    }
    struct shmrma_outcome drained = drain(e, rank, false);
    give_back_lock(e, rank);
    return drained;
}

static void release_shared(struct epochs *e, int ranks)
{
    for (int rank = 0; rank < ranks; rank++) {
        release_lock(&control_of(e, rank)->lock, SYNCBLOCK_SHARED);
    }
}

static struct shmrma_outcome acquire_shared(struct epochs *e, int rank)
{
    struct shmrma_outcome outcome = connect_to(e, rank);
    if (has_failed(outcome)) {
        return outcome;
    }
    struct syncblock_lock *lock = &control_of(e, rank)->lock;
    uint32_t ticket = request_lock(lock, SYNCBLOCK_SHARED);
    return likely(is_granted(lock, SYNCBLOCK_SHARED, ticket)) ? SUCCEEDED : await_grant(e, lock, SYNCBLOCK_SHARED, ticket);
}

struct shmrma_outcome epochs_lock_all(struct epochs *e, bool unchecked)
{
    struct shmrma_outcome outcome = check_unopened(e, "LockAll");
    if (has_failed(outcome) || has_failed(outcome = check_loss(e))) {
        return outcome;
    }
    /* Ascending, so that callers cannot block each other through queued exclusive requests. */
    for (int rank = 0; !unchecked && (unsigned)rank < e->ranks; rank++) {
        outcome = acquire_shared(e, rank);
        if (has_failed(outcome)) {
            release_shared(e, rank);
            return outcome;
        }
    }
    RELEASE(e->access, PEEK(e->access) | IN_LOCK_ALL | (unchecked ? UNCHECKED : 0));
    return SUCCEEDED;
}

struct shmrma_outcome epochs_unlock_all(struct epochs *e)
{
    uint32_t access = PEEK(e->access);
    if (unlikely(!(access & IN_LOCK_ALL))) {
        return refuse(e, "UnlockAll without LockAll");
    }
    struct shmrma_outcome drained = drain(e, ALL_RANKS, false);
    RELEASE(e->access, access & IN_FENCE);
    if (access & UNCHECKED) {
        order_everything();
    } else {
        release_shared(e, (int)e->ranks);
    }
    return drained;
}

struct shmrma_outcome epochs_flush(struct epochs *e, int rank, bool local)
{
    if (!epochs_within(e, rank, ACCESSIBLE | HAS_STARTED)) {
        return refuse_rank(e, rank, local ? "FlushLocal" : "Flush", "Lock or LockAll");
    }
    struct shmrma_outcome drained = drain(e, rank, local);
    flush_mapped(local);
    return drained;
}
