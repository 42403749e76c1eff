/*
 * Operations on memory that is not mapped: through the owner's queue if a thread serves
 * it, and else by CMA. Each is complete when it returns.
 */
#pragma once

#include "base.h"

struct shapes;

/*
 * Runs a measured operation, whose target has data that no mapping reaches. Returns false,
 * with nothing done that may not be repeated, if it is for the engine to run.
 */
bool queue_transfer(struct window_target *target, const struct shmrma_transfer *x, const struct shapes *s, struct shmrma_outcome *outcome);

/* Names this process's own queue, for queue_serve. */
void queue_set_own(struct arena_queue *own);

/* Serves the requests on offer, and returns whether there were any. It never waits. */
bool queue_serve(void);

/* Whether any origin has ever looked for a server. */
bool queue_is_wanted(void);
