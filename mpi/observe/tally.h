/*
 * Counts windows and operations for the job's report. A counted window shows the fast paths
 * only targets of which nothing is mapped, so all its operations reach the slow one, which
 * counts them. Other windows thus pay nothing.
 */
#pragma once

#include <stdio.h>

#include "../glue/window.h"
#include "../vote/reasons.h"

bool tally_is_wanted(void);

/* Counts a window, if a report is wanted. One of its ranks leads. detail may be NULL. */
void tally_window(const char *call, enum reason reason, bool leads, const char *detail);

/* Starts and ends counting the operations on an open window, if a report is wanted. */
void tally_open(struct window *w);
void tally_close(struct window *w);

/* Runs an operation of a counted window. unmapped takes what lies in no one span of the view. */
struct shmrma_outcome tally_transfer(struct window *w, const struct shmrma_transfer *x,
                                     struct shmrma_outcome (*unmapped)(struct window *, struct shmrma_transfer));

/* The rest is for windows that span nodes, and only if tally_is_wanted. Threads may count at once. */
struct tally_span;

/* Where an operation went. The first two are the values of a target's mapped_by. */
enum tally_way {
    WAY_SHM,
    WAY_XPMEM,
    WAY_HOST = ROUTE_COUNT,
    WAY_UNASKED, /* to the host, but it would have been a load or a store had adoption been asked for */
};

/* The result is never freed. */
struct tally_span *tally_span_open(void);

/* Counts a buffer or attachment of this rank's that asking would have had adopted. */
void tally_span_private(struct tally_span *t, int64_t bytes);

/* Comes before each operation, and each flush that will be counted. */
void tally_span_begin(void);

/* Count the operation or the flush that this thread has begun. A flush counts if only WAY_UNASKED has made it call the host. */
void tally_span_operation(struct tally_span *t, enum tally_way way, int64_t bytes);
void tally_span_flush(struct tally_span *t);

/* Writes all that this process has counted. */
void tally_write(FILE *record);
