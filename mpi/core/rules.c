#include "rules.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

enum { LONGEST_REASON = 200 };

__attribute__((format(printf, 2, 3))) static struct shmrma_outcome fail(int cause, const char *format, ...)
{
    struct shmrma_outcome outcome = {cause, NULL};
    va_list values;
    va_start(values, format);
    if (vasprintf(&outcome.text, format, values) < 0) {
        abort();
    }
    va_end(values);
    return outcome;
}

static struct shmrma_outcome check_live(const struct epochs *e)
{
    return PEEK(e->access) & CLOSED ? fail(SHMRMA_FREED, "no such window: window %#" PRIx64 " has been freed", e->id) : SUCCEEDED;
}

struct shmrma_outcome refuse(const struct epochs *e, const char *format, ...)
{
    char reason[LONGEST_REASON];
    va_list values;
    va_start(values, format);
    (void)vsnprintf(reason, sizeof reason, format, values);
    va_end(values);
    return first_failure(check_live(e), fail(SHMRMA_EPOCH, "wrong epoch: %s", reason));
}

struct shmrma_outcome check_rank(const struct epochs *e, int rank)
{
    if (likely((unsigned)rank < e->ranks) || rank == NO_RANK || (PEEK(e->access) & CLOSED)) {
        return check_live(e);
    }
    return fail(SHMRMA_RANK, "invalid rank: %d, in a window of %u ranks", rank, e->ranks);
}

struct shmrma_outcome refuse_rank(const struct epochs *e, int rank, const char *call, const char *opener)
{
    return (unsigned)rank < e->ranks ? refuse(e, "%s of rank %d without %s", call, rank, opener) : check_rank(e, rank);
}

struct shmrma_outcome refuse_overlap(const struct epochs *e, const char *call)
{
    return refuse(e, "%s between %s", call, PEEK(e->access) & IN_LOCK_ALL ? "LockAll and UnlockAll" : "Start and Complete");
}

struct shmrma_outcome epochs_check_access(const struct epochs *e, int rank)
{
    if ((unsigned)rank >= e->ranks) {
        return check_rank(e, rank);
    }
    return epochs_allow(e, rank) ? SUCCEEDED
                                 : refuse(e, "no access epoch is open to rank %d; call Fence, Start, Lock or LockAll first", rank);
}

int first_locked(const struct epochs *e)
{
    for (unsigned rank = 0; (PEEK(e->access) & HAS_LOCKED) && rank < e->ranks; rank++) {
        if (PEEK(e->peers[rank].access) & IN_LOCK) {
            return (int)rank;
        }
    }
    return -1;
}

/* Unlocks leave HAS_LOCKED set, since a count of locks would cost each of them an atomic. */
struct shmrma_outcome end_locking(struct epochs *e, const char *call)
{
    uint32_t access = PEEK(e->access);
    if (access & ~(IN_FENCE | HAS_LOCKED)) {
        return refuse_overlap(e, call);
    }
    int locked = first_locked(e);
    if (locked >= 0) {
        return refuse(e, "%s while rank %d is locked", call, locked);
    }
    RELEASE(e->access, access & IN_FENCE);
    return SUCCEEDED;
}
