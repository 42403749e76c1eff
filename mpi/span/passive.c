/* Locks, which are H's alone, and flushes, which skip H if it has nothing to complete. */
#include "../core/order.h"
#include "state.h"

/* Ordering: one thread may lock while another queries. Each has set its flag, and after the barrier one sees both. */
int span_hold_lock(struct span *s, struct mate *m)
{
    order_everything();
    if (!PEEK(m->locked) || !PEEK(m->has_pointer) || is_open(m)) {
        return MPI_SUCCESS;
    }
    char byte = 0;
    int code = s->host->Get(&byte, 1, MPI_BYTE, m->rank, 0, 1, MPI_BYTE, s->win);
    if (code != MPI_SUCCESS) {
        return code;
    }
    __atomic_fetch_add(&m->backlog.issued, 1, __ATOMIC_RELEASE);
    return span_flush(s, m->rank);
}

/* This also ends what a fence had opened. A lock must protect the program's own loads and stores from its return on. */
static int note_locked(struct span *s, struct mate *m, int assertions)
{
    bool held = (assertions & MPI_MODE_NOCHECK) || m->rank == s->rank;
    RELEASE(m->opens_at, held ? 0 : ACQUIRE(m->backlog.issued) + 1);
    RELEASE(m->locked, true);
    return held ? MPI_SUCCESS : span_hold_lock(s, m);
}

static void note_unlocked(struct mate *m)
{
    if (PEEK(m->locked)) {
        RELEASE(m->opens_at, NEVER);
        RELEASE(m->locked, false);
    }
}

int span_lock(struct span *s, int type, int rank, int assertions)
{
    int code = s->host->Win_lock(type, rank, assertions, s->win);
    if (code != MPI_SUCCESS || rank == MPI_PROC_NULL) {
        return code;
    }
    __atomic_fetch_add(&s->locks, 1, __ATOMIC_ACQUIRE);
    struct mate *m = mate_at(s, rank);
    return m != NULL ? note_locked(s, m, assertions) : code;
}

int span_unlock(struct span *s, int rank)
{
    struct mate *m = mate_at(s, rank);
    if (m != NULL) {
        order_everything();
    }
    int code = s->host->Win_unlock(rank, s->win);
    if (code == MPI_SUCCESS && rank != MPI_PROC_NULL) {
        __atomic_fetch_sub(&s->locks, 1, __ATOMIC_RELAXED);
        if (m != NULL) {
            note_unlocked(m);
        }
    }
    return code;
}

int span_lock_all(struct span *s, int assertions)
{
    int code = s->host->Win_lock_all(assertions, s->win);
    if (code != MPI_SUCCESS) {
        return code;
    }
    __atomic_fetch_add(&s->locks, 1, __ATOMIC_ACQUIRE);
    s->locked_all = true;
    for (int i = 0; i < s->count; i++) {
        int noted = note_locked(s, &s->mates[i], assertions);
        code = code != MPI_SUCCESS ? code : noted;
    }
    return code;
}

int span_unlock_all(struct span *s)
{
    order_everything();
    int code = s->host->Win_unlock_all(s->win);
    if (code == MPI_SUCCESS) {
        RELEASE(s->locks, 0);
        s->locked_all = false;
        for (int i = 0; i < s->count; i++) {
            note_unlocked(&s->mates[i]);
        }
    }
    return code;
}

/* Whether a flush of the mate is right, and has nothing of H's to complete. */
FAST_PATH bool is_settled(const struct span *s, const struct mate *m)
{
    return likely(PEEK(m->locked)) && likely(ACQUIRE(m->backlog.issued) == ACQUIRE(m->backlog.flushed)) && likely(s->served);
}

static bool all_are_settled(const struct span *s)
{
    return ACQUIRE(s->all) == CLEAN && PEEK(s->locks) > 0 && s->served;
}

/* These time a flush for the report, if asking for adoption would have spared the host all that it has to flush. */
static bool begin_flush(const struct span *s, bool pending, bool needs_host)
{
    bool avoidable = s->tally != NULL && pending && !needs_host;
    if (avoidable) {
        tally_span_begin();
    }
    return avoidable;
}

static int end_flush(const struct span *s, bool avoidable, int code)
{
    if (avoidable) {
        tally_span_flush(s->tally);
    }
    return code;
}

/* Of two flushes that end out of order, the later may lower the count, which only costs another. */
__attribute__((noinline)) static int flush_in_host(struct span *s, struct mate *m)
{
    uint64_t issued = ACQUIRE(m->backlog.issued);
    bool avoidable = s->tally != NULL &&
                     begin_flush(s, issued != PEEK(m->backlog.flushed), __atomic_exchange_n(&m->needs_host, false, __ATOMIC_RELAXED));
    int code = end_flush(s, avoidable, s->host->Win_flush(m->rank, s->win));
    if (code == MPI_SUCCESS) {
        RELEASE(m->backlog.flushed, issued);
    }
    return code;
}

/* A rank that polls may be the only one who can land a put from another node, so count_poll drives the host. */
int span_flush(struct span *s, int rank)
{
    struct mate *m = mate_at(s, rank);
    if (m == NULL) {
        return s->host->Win_flush(rank, s->win);
    }
    order_after_stores();
    return is_settled(s, m) ? count_poll(&s->window.epochs) : flush_in_host(s, m);
}

/*
 * Whether a whole flush would prove a lock that is likely to last. A program that
 * flushes only locally, as one of gets may, would otherwise never reach shared memory.
 */
static bool flush_would_open(const struct span *s, const struct mate *m)
{
    return s->locked_all && !is_open(m) && PEEK(m->backlog.issued) >= PEEK(m->opens_at);
}

__attribute__((noinline)) static int flush_local_in_host(struct span *s, const struct mate *m)
{
    bool avoidable = begin_flush(s, PEEK(m->backlog.issued) != PEEK(m->backlog.flushed), PEEK(m->needs_host));
    return end_flush(s, avoidable, s->host->Win_flush_local(m->rank, s->win));
}

int span_flush_local(struct span *s, int rank)
{
    struct mate *m = mate_at(s, rank);
    order_after_loads();
    if (m == NULL) {
        return s->host->Win_flush_local(rank, s->win);
    }
    if (is_settled(s, m)) {
        return count_poll(&s->window.epochs);
    }
    return flush_would_open(s, m) ? flush_in_host(s, m) : flush_local_in_host(s, m);
}

/*
 * Ordering: an operation stores DIRTY after H has it, over the mark of any flush that may have
 * missed it. So the word is CLEAN only once a flush that began after them all has ended.
 */
__attribute__((noinline)) static int flush_all_in_host(struct span *s)
{
    uint64_t issued[s->count];
    uintptr_t mark = (uintptr_t)issued; /* no other thread's */
    bool pending = __atomic_exchange_n(&s->all, mark, __ATOMIC_ACQ_REL) != CLEAN;
    for (int i = 0; i < s->count; i++) {
        issued[i] = PEEK(s->mates[i].locked) ? ACQUIRE(s->mates[i].backlog.issued) : 0;
    }
    bool avoidable = s->tally != NULL && begin_flush(s, pending, __atomic_exchange_n(&s->needs_host, false, __ATOMIC_RELAXED));
    int code = end_flush(s, avoidable, s->host->Win_flush_all(s->win));
    for (int i = 0; i < s->count && code == MPI_SUCCESS; i++) {
        if (issued[i] > PEEK(s->mates[i].backlog.flushed)) {
            RELEASE(s->mates[i].backlog.flushed, issued[i]);
        }
    }
    __atomic_compare_exchange_n(&s->all, &mark, code == MPI_SUCCESS ? CLEAN : DIRTY, false, __ATOMIC_RELEASE, __ATOMIC_RELAXED);
    return code;
}

int span_flush_all(struct span *s)
{
    order_after_stores();
    return all_are_settled(s) ? count_poll(&s->window.epochs) : flush_all_in_host(s);
}

__attribute__((noinline)) static int flush_local_all_in_host(struct span *s)
{
    bool avoidable = begin_flush(s, PEEK(s->all) != CLEAN, PEEK(s->needs_host));
    return end_flush(s, avoidable, s->host->Win_flush_local_all(s->win));
}

int span_flush_local_all(struct span *s)
{
    order_after_loads();
    if (all_are_settled(s)) {
        return count_poll(&s->window.epochs);
    }
    for (int i = 0; i < s->count; i++) {
        if (flush_would_open(s, &s->mates[i])) {
            return flush_all_in_host(s);
        }
    }
    return flush_local_all_in_host(s);
}

int span_sync(struct span *s)
{
    order_everything();
    int code = s->host->Win_sync(s->win);
    return code == MPI_SUCCESS && s->served ? count_poll(&s->window.epochs) : code;
}
