#include "passive.h"

static int refuse_assertions(struct window *w, const char *call, int assertions)
{
    return window_fail(w, call, failure(MPI_ERR_ASSERT, "the assertions %#x are not 0 or MPI_MODE_NOCHECK", assertions));
}

FAST_PATH bool is_lock_type(int type)
{
    return likely(type == MPI_LOCK_EXCLUSIVE || type == MPI_LOCK_SHARED);
}

FAST_PATH uint32_t access_of(int type, int assertions)
{
    return (type == MPI_LOCK_EXCLUSIVE ? IN_EXCLUSIVE : IN_SHARED) | (assertions != 0 ? UNCHECKED : 0);
}

__attribute__((noinline)) static int lock_in_full(struct window *w, int type, int rank, int assertions)
{
    static const char call[] = "MPI_Win_lock";
    if (!is_lock_type(type)) {
        return window_fail(w, call, failure(MPI_ERR_LOCKTYPE, "the lock type %d is neither exclusive nor shared", type));
    }
    return assertions & ~MPI_MODE_NOCHECK ? refuse_assertions(w, call, assertions)
                                          : window_report(w, call, epochs_lock(&w->epochs, engine_rank(rank), access_of(type, assertions)));
}

__attribute__((noinline)) static int await_lock(struct window *w, int rank, uint32_t access, uint32_t ticket)
{
    return window_report(w, "MPI_Win_lock", epochs_await_lock(&w->epochs, rank, access, ticket));
}

int passive_lock(struct window *w, int type, int rank, int assertions)
{
    if (!is_lock_type(type) || unlikely(assertions & ~MPI_MODE_NOCHECK) || !epochs_ready_to_lock(&w->epochs, rank)) {
        return lock_in_full(w, type, rank, assertions);
    }
    uint32_t access = access_of(type, assertions);
    uint32_t ticket = 0;
    return epochs_request_lock(&w->epochs, rank, access, &ticket) ? MPI_SUCCESS : await_lock(w, rank, access, ticket);
}

__attribute__((noinline)) static int unlock_in_full(struct window *w, int rank)
{
    return window_report_poll(w, "MPI_Win_unlock", epochs_unlock(&w->epochs, engine_rank(rank)));
}

int passive_unlock(struct window *w, int rank)
{
    return epochs_unlock_at_once(&w->epochs, rank) ? count_poll(&w->epochs) : unlock_in_full(w, rank);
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
