/*
 * Counts windows and operations for the job's report. A counted window shows the fast paths
 * only targets of which nothing is mapped, so all its operations reach the slow one, which
 * counts them. Other windows thus pay nothing.
 */
#pragma once

#include <stdio.h>

#include "../core/epochs.h"

struct window;

bool tally_is_wanted(void);

/* These count a window, if a report is wanted. One of its ranks leads. Only detail, which may be NULL, is copied. */
void tally_served(const char *call, bool leads);
void tally_left_to_host(const char *call, bool leads, const char *reason, const char *text, const char *detail);

/* Runs an operation of a counted window w, whose epochs have the real targets. unmapped takes what lies in no one span of the view. */
struct shmrma_outcome tally_transfer(const struct epochs *e, bool dynamic, const struct shmrma_transfer *x, struct window *w,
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
