#include "passive.h"

static int refuse_assertions(struct window *w, const char *call, int assertions)
{
    return window_fail(w, call, failure(MPI_ERR_ASSERT, "the assertions %#x are not 0 or MPI_MODE_NOCHECK", assertions));
}

int passive_lock(struct window *w, int type, int rank, int assertions)
{
    static const char call[] = "MPI_Win_lock";
    if (unlikely(type != MPI_LOCK_EXCLUSIVE && type != MPI_LOCK_SHARED)) {
        return window_fail(w, call, failure(MPI_ERR_LOCKTYPE, "the lock type %d is neither exclusive nor shared", type));
    }
    if (unlikely(assertions & ~MPI_MODE_NOCHECK)) {
        return refuse_assertions(w, call, assertions);
    }
    uint32_t access = (type == MPI_LOCK_EXCLUSIVE ? IN_EXCLUSIVE : IN_SHARED) | (assertions != 0 ? UNCHECKED : 0);
    return window_report(w, call, epochs_lock(&w->epochs, engine_rank(rank), access));
}

int passive_unlock(struct window *w, int rank)
{
    return window_report_poll(w, "MPI_Win_unlock", epochs_unlock(&w->epochs, engine_rank(rank)));
}

int passive_lock_all(struct window *w, int assertions)
{
    static const char call[] = "MPI_Win_lock_all";
    return unlikely(assertions & ~MPI_MODE_NOCHECK) ? refuse_assertions(w, call, assertions)
                                                    : window_report(w, call, epochs_lock_all(&w->epochs, assertions != 0));
}

int passive_unlock_all(struct window *w)
{
    return window_report_poll(w, "MPI_Win_unlock_all", epochs_unlock_all(&w->epochs));
}

int flush_in_full(struct window *w, int rank, bool local)
{
    return window_report_poll(w, local ? "MPI_Win_flush_local" : "MPI_Win_flush", epochs_flush(&w->epochs, engine_rank(rank), local));
}

int passive_flush_all(struct window *w, bool local)
{
    return window_report_poll(w, local ? "MPI_Win_flush_local_all" : "MPI_Win_flush_all", epochs_flush_all(&w->epochs, local));
}

int passive_sync(struct window *w)
{
    return window_report_poll(w, "MPI_Win_sync", epochs_sync(&w->epochs));
}
