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

/* MPIs accept a flush in any epoch. */
struct shmrma_outcome epochs_flush(struct epochs *e, int rank, bool local);
struct shmrma_outcome epochs_flush_all(struct epochs *e, bool local);

/* Reports a lost rank, so that a polling loop ends. */
struct shmrma_outcome epochs_sync(struct epochs *e);

FAST_PATH void flush_mapped(bool local)
{
    if (local) {
        order_after_loads();
    } else {
        order_after_stores();
    }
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
