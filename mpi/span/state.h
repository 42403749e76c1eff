/*
 * What the files of this folder share, and why two windows over the same bytes act as one.
 * H is the host's window, and E the engine's. Package models checks the fence and the lock.
 *
 * Ordering: H's model is unified, so a store through a mapping and a put of H's reach the same
 * copy. MPI orders two puts or gets only across a synchronisation, so it does not matter which
 * window takes one, provided that a load or store
 *
 *  - begins after its target's epoch has opened. H may put that off, so it is not asked:
 *      fence  E's barrier follows H's fence. Each node-mate has then left H's, so all that H
 *             had for it has landed, and it has made its own stores;
 *      start  E's start waits for the post of each node-mate in the group;
 *      lock   H holds the lock if it is asserted or one's own, or once H has flushed an operation
 *             that moved data in this epoch. Until then operations are H's;
 *  - and is over before that epoch ends. It is complete when it returns, and a processor's
 *    barrier precedes every call that tells H of an end. H cannot end a target's epoch without
 *    hearing from each possible origin, since it cannot know that one has sent nothing.
 *
 * Atomics and locks are H's for every origin, so each location has one mechanism.
 */
#pragma once

#include "../observe/tally.h"
#include "span.h"

/*
 * The operations that H has been given. Both counts only grow, so that threads need no lock: an
 * operation is counted after H has it, and a flush covers those that were counted before it began.
 */
struct backlog {
    uint64_t issued, flushed;
};

#define NEVER UINT64_MAX

enum { CLEAN, DIRTY };

/* A rank of E. */
struct mate {
    uint64_t opens_at;                  /* loads and stores may reach it once backlog.flushed is this high */
    const struct window_target *target; /* blank unless operations may go uncounted */
    struct backlog backlog;
    bool locked;      /* by itself, or by lock_all */
    bool needs_host;  /* for the report: an operation since the last flush would have been H's anyway */
    bool has_pointer; /* the program has one to its memory */
    int rank;         /* in H */
};

struct span {
    int first;       /* the lowest rank of a mate */
    unsigned extent; /* of by_rank, which starts there */
    struct mate **by_rank;
    struct window window; /* E */

    uintptr_t all;          /* CLEAN, DIRTY, or the mark of a flush of all ranks that is under way */
    int locks;              /* that this rank has open */
    bool locked_all;
    bool served;            /* otherwise there is no E, and the span only counts for the report */
    bool unasked;           /* adoption is neither asked for nor forbidden */
    bool unified, counted;

    const struct span_host *host;
    MPI_Win win;
    int ranks, rank; /* in H */
    int count;
    struct mate *mates; /* by their ranks in E */

    struct tally_span *tally; /* NULL unless a report is wanted */
    bool needs_host;          /* it has had an operation, since a flush of all ranks, that adoption would not spare it */
    uint64_t shared, passed;  /* operations, if counted */
};

/* Returns NULL for any other rank, valid or not. */
FAST_PATH struct mate *mate_at(const struct span *s, int rank)
{
    unsigned index = (unsigned)rank - (unsigned)s->first;
    return likely(index < s->extent) ? s->by_rank[index] : NULL;
}

FAST_PATH bool is_open(const struct mate *m)
{
    return ACQUIRE(m->backlog.flushed) >= ACQUIRE(m->opens_at);
}

/* Returns the class of an outcome of E's, after raising it. */
int span_report(struct span *s, const char *call, struct shmrma_outcome outcome);

/* Waits until H holds a lock that it may have put off, if the program has a pointer to the mate's memory. Returns H's code. */
int span_hold_lock(struct span *s, struct mate *m);
