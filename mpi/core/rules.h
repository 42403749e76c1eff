/* Which epoch calls may follow which, and the reasons for a refusal. Calls are named as in package osc. */
#pragma once

#include "epochs.h"

/* Takes what printf takes. */
__attribute__((cold, format(printf, 2, 3))) struct shmrma_outcome refuse(const struct epochs *e, const char *format, ...);

/* For a rank that lacks the epoch that a call needs. It may be no rank at all, and NO_RANK succeeds. */
__attribute__((cold)) struct shmrma_outcome refuse_rank(const struct epochs *e, int rank, const char *call, const char *opener);

/* For a call that the window's access word forbids. */
__attribute__((cold)) struct shmrma_outcome refuse_overlap(const struct epochs *e, const char *call);

struct shmrma_outcome check_rank(const struct epochs *e, int rank);

/* Returns the lowest rank that is locked by itself, or -1. */
int first_locked(const struct epochs *e);

struct shmrma_outcome end_locking(struct epochs *e, const char *call);

/* Fails if an access epoch other than a fence's is open. */
FAST_PATH struct shmrma_outcome check_unopened(struct epochs *e, const char *call)
{
    return likely((PEEK(e->access) & ~IN_FENCE) == 0) ? SUCCEEDED : end_locking(e, call);
}

FAST_PATH bool has_failed(struct shmrma_outcome outcome)
{
    return unlikely(outcome.cause != SHMRMA_OK);
}

/* Frees the text of the one that it drops. */
FAST_PATH struct shmrma_outcome first_failure(struct shmrma_outcome first, struct shmrma_outcome second)
{
    if (!has_failed(first)) {
        return second;
    }
    __builtin_free(second.text);
    return first;
}
