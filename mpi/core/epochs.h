/*
 * The epochs of a window inside an MPI. This state is C's alone: the engine neither reads nor
 * writes it. Other processes see only the lock and the counters of package syncblock.
 *
 * Threads may lock different ranks at once, and one may expose the window while another
 * accesses it. The program orders all other epoch calls, so the words need no barriers.
 */
#pragma once

#include "base.h"

/* Bits of an access word. Programs get away with mixing fences and other epochs, so IN_FENCE outlasts those. */
enum {
    IN_FENCE = 1 << 0,     /* the window's */
    IN_LOCK_ALL = 1 << 1,  /* the window's */
    IN_START = 1 << 2,     /* a rank's */
    IN_SHARED = 1 << 3,    /* a rank's */
    IN_EXCLUSIVE = 1 << 4, /* a rank's */
    UNCHECKED = 1 << 5,    /* either: the lock was asserted, not taken */
    HAS_LOCKED = 1 << 6,   /* the window's: some rank may be locked */
    HAS_STARTED = 1 << 7,  /* the window's: between start and complete */
    CLOSED = 1 << 8,       /* the window's */

    IN_LOCK = IN_SHARED | IN_EXCLUSIVE,
    ACCESSIBLE = IN_FENCE | IN_LOCK_ALL | IN_START | IN_LOCK,
};

/* A rank at which every call succeeds and does nothing. */
enum { NO_RANK = WINDOW_PROC_NULL };

struct epochs_peer {
    uint32_t access;
    uint64_t starts, posts; /* epochs that this rank has opened towards that one */
};

struct epochs_group {
    int count;
    int *ranks; /* with room for all */
};

struct epochs {
    uint32_t access;
    unsigned ranks;
    struct epochs_peer *peers;
    const struct window_target *targets;
    struct window_window *engine_window; /* only read */

    uint64_t fences;
    struct epochs_group accessed, exposed;
    bool posted;

    uint64_t id;
    int64_t spin_ns, awake_ns; /* as in shmrma_opening */
    void (*drive_host)(void *host);
    void *host;
};

/* Ends the process if it has no memory. */
void epochs_open(struct epochs *e, const struct shmrma_opening *opened);

/* Gives back the locks that the program still holds. Every later call fails, except this one. */
struct shmrma_outcome epochs_close(struct epochs *e);

/* Whether rank is one of the window's, and its access word or the window's has one of the bits. */
FAST_PATH bool epochs_within(const struct epochs *e, int rank, uint32_t bits)
{
    return likely((unsigned)rank < e->ranks) && likely((PEEK(e->access) | PEEK(e->peers[(unsigned)rank].access)) & bits);
}

FAST_PATH bool epochs_allow(const struct epochs *e, int rank)
{
    return epochs_within(e, rank, ACCESSIBLE);
}

/* Is epochs_allow with a reason, and accepts NO_RANK. */
struct shmrma_outcome epochs_check_access(const struct epochs *e, int rank);

/* Unless closing is set, opens an epoch in which every rank may be accessed. */
struct shmrma_outcome epochs_fence(struct epochs *e, bool closing);

/* The ranks of a group are distinct, and the window's. */
struct shmrma_outcome epochs_post(struct epochs *e, const int *ranks, int count);
struct shmrma_outcome epochs_start(struct epochs *e, const int *ranks, int count);

/* Ends the epoch even if it reports an operation's error, as the unlocks do. */
struct shmrma_outcome epochs_complete(struct epochs *e);

/* After an error the epoch stays open. */
struct shmrma_outcome epochs_wait(struct epochs *e);
struct shmrma_outcome epochs_test(struct epochs *e, int *done);
