/* Completes the operations that were not over when their calls returned. Every flush, and every end of an epoch, comes here. */
#pragma once

#include "epochs.h"

enum { ALL_RANKS = WINDOW_ALL_RANKS };

/* These two are also true once a rank is lost, which drain then reports. */
FAST_PATH bool has_queued(const struct epochs *e, int rank)
{
    return unlikely(ACQUIRE(e->targets[(unsigned)rank].target.flush_work) != 0);
}

FAST_PATH bool has_any_queued(const struct epochs *e)
{
    return unlikely(ACQUIRE(e->engine_window->common.flush_work) != 0);
}

/* If local is set, only results need have arrived. */
FAST_PATH struct shmrma_outcome drain(struct epochs *e, int rank, bool local)
{
    bool queued = rank == ALL_RANKS ? has_any_queued(e) : has_queued(e, rank);
    return queued ? engine.drain(e->engine_window, rank, local) : SUCCEEDED;
}

FAST_PATH struct shmrma_outcome check_loss(struct epochs *e)
{
    return unlikely(ACQUIRE(e->engine_window->common.flush_work) & ROUTE_BROKEN) ? engine.drain(e->engine_window, ALL_RANKS, true) : SUCCEEDED;
}
