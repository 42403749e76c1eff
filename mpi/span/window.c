/* Makes and frees a window that spans nodes, and gives it memory. */
#include <stdlib.h>
#include <unistd.h>

#include "../observe/sanitizer.h"
#include "../observe/tally.h"
#include "../pool/pool.h"
#include "../vote/node_mates.h"
#include "state.h"

/* The component may run with neither preloaded library. */
#pragma weak shmrma_pool_locate

static bool policy_is(const struct window *w, const char *policies)
{
    const char *hint = w->hints.values[HINT_ADOPT];
    return hint[0] != '\0' ? is_one_of(hint, policies) : setting_is("SHMRMA_ADOPT", policies);
}

static bool may_have_xpmem(void)
{
    return access("/dev/xpmem", R_OK | W_OK) == 0;
}

static bool needs_no_adoption(const void *base, MPI_Aint size)
{
    return (shmrma_pool_locate != NULL && shmrma_pool_locate((uintptr_t)base, size, &(uint64_t){0}) >= 0) || may_have_xpmem();
}

static void tally_memory(struct span *s, const void *base, MPI_Aint size)
{
    if (s->tally != NULL && s->unasked && size > 0 && !needs_no_adoption(base, size)) {
        tally_span_private(s->tally, size);
    }
}

/* Whether node-mates may be able to map this rank's memory. The answer must not need the engine. */
static bool has_mappable_memory(struct window *w, MPI_Info info)
{
    struct failure failed = hints_read(&w->hints, info);
    free(failed.text);
    if (failed.class != MPI_SUCCESS) { /* The vote tells of the error. */
        return true;
    }
    if (w->flavor == MPI_WIN_FLAVOR_DYNAMIC) { /* Its memory is yet to come. */
        return shmrma_pool_locate != NULL || policy_is(w, "always") || may_have_xpmem();
    }
    return w->size > 0 && (policy_is(w, "always") || needs_no_adoption(w->base, w->size));
}

/* Returns the vote of the mates, whose reason is REASON_NODES if they have nothing to share. */
static struct vote open_among(struct node_mates *mates, struct window *w, MPI_Info info, MPI_Comm comm)
{
    int code = node_mates_connect(mates, comm);
    if (code != MPI_SUCCESS) {
        return (struct vote){.reason = REASON_RESOURCES, .tells_user = true, .detail = failure_text("the host MPI gives no communicator")};
    }
    struct vote v = vote_open(mates->comm);
    v.ballot.mappable = has_mappable_memory(w, info);
    window_open_node_part(w, &v, info);
    if (!v.ballot.mappable) {
        free(v.detail);
        free(v.failed.text);
        return (struct vote){.reason = REASON_NODES};
    }
    if (v.failed.class != MPI_SUCCESS) {
        free(v.detail);
        v = (struct vote){.reason = REASON_ENGINE_FAILED, .tells_user = true, .detail = v.failed.text};
    }
    return v;
}

static void list_mates(struct span *s, const struct node_mates *mates)
{
    s->count = mates->count;
    s->first = mates->ranks[0];
    s->extent = mates->ranks[s->count - 1] - s->first + 1;
    s->mates = allocate(s->count, sizeof *s->mates);
    s->by_rank = (struct mate **)allocate(s->extent, sizeof(struct mate *));
    static const struct window_target blank;
    for (int i = 0; i < s->count; i++) {
        s->mates[i] = (struct mate){.opens_at = NEVER, .target = &blank, .rank = mates->ranks[i]};
        s->by_rank[mates->ranks[i] - s->first] = &s->mates[i];
    }
}

struct span *span_open(int flavor, void *base, MPI_Aint size, MPI_Aint unit, MPI_Info info, MPI_Comm comm)
{
    struct node_mates *mates = node_mates_find(flavor, comm);
    if (mates == NULL) {
        return NULL;
    }
    struct span *s = allocate(1, sizeof *s);
    s->window = (struct window){.handle = MPI_WIN_NULL, .flavor = flavor, .base = base, .size = size, .unit = unit};
    PMPI_Comm_size(comm, &s->ranks);
    PMPI_Comm_rank(comm, &s->rank);
    struct vote v = open_among(mates, &s->window, info, comm);
    s->served = v.reason == NO_REASON;
    if (s->served) {
        tally_served(window_opening_call(&s->window), s->rank == 0);
    } else {
        note_left_to_host(window_opening_call(&s->window), v.reason, v.reason == REASON_NODES ? s->rank == 0 : v.tells_user, v.detail);
    }
    free(v.detail);
    if (s->served || (v.reason == REASON_NODES && tally_is_wanted())) {
        list_mates(s, mates);
        s->tally = tally_is_wanted() ? tally_span_open() : NULL;
        s->counted = s->tally != NULL || verbose() || sanitizer_is_present();
        s->unasked = !policy_is(&s->window, "always never");
        tally_memory(s, base, size);
    } else {
        free(s);
        s = NULL;
    }
    node_mates_done(mates);
    return s;
}

void span_bind(struct span *s, const struct span_host *host, MPI_Win win, bool unified)
{
    s->host = host;
    s->win = win;
    s->unified = unified;
    for (int i = 0; i < s->count && s->served && unified && !s->counted; i++) {
        s->mates[i].target = &s->window.targets[i];
    }
}

static void tell_counts(const struct span *s)
{
    if (s->served && verbose()) {
        say("a window that spans nodes: %llu puts and gets took shared memory, %llu operations the host",
            (unsigned long long)s->shared, (unsigned long long)s->passed);
    }
}

void span_close(struct span *s)
{
    for (struct failure failed; s->served && (failed = window_close(&s->window)).class != MPI_SUCCESS;) {
        say("MPI_Win_free: %s", failed.text); /* The handle is gone, and its error handler with it. */
        free(failed.text);
    }
    tell_counts(s);
    free((void *)s->by_rank);
    free(s->mates);
    free(s);
}

const char *span_adoption(const struct span *s)
{
    return s->served ? s->window.hints.values[HINT_ADOPT] : NULL;
}

int span_report(struct span *s, const char *call, struct shmrma_outcome outcome)
{
    if (likely(outcome.cause == SHMRMA_OK)) {
        return MPI_SUCCESS;
    }
    MPI_Errhandler handler = MPI_ERRHANDLER_NULL;
    PMPI_Win_get_errhandler(s->win, &handler);
    int class = explain(failure_of(outcome), call, handler);
    if (s->host->raise != NULL) {
        s->host->raise(s->win, class);
    }
    return class;
}

/* Memory that E refuses is reached through H alone. */
int span_attach(struct span *s, void *base, MPI_Aint size)
{
    tally_memory(s, base, size);
    struct shmrma_outcome attached = {SHMRMA_OTHER, NULL};
    if (s->served) {
        attached = engine.attach(s->window.engine_window, (uintptr_t)base, size);
        free(attached.text);
    }
    int code = s->host->Win_attach(s->win, base, size);
    if (code != MPI_SUCCESS && attached.cause == SHMRMA_OK) {
        free(engine.detach(s->window.engine_window, (uintptr_t)base).text);
    }
    return code;
}

int span_detach(struct span *s, const void *base)
{
    int code = s->host->Win_detach(s->win, base);
    if (code == MPI_SUCCESS && s->served) {
        free(engine.detach(s->window.engine_window, (uintptr_t)base).text);
    }
    return code;
}

static struct shmrma_share share_of(struct span *s, struct mate *m)
{
    struct shmrma_share share = {0};
    free(engine.shared_query(s->window.engine_window, (int)(m - s->mates), &share).text);
    if (share.size > 0) {
        RELEASE(m->has_pointer, true);
        span_hold_lock(s, m);
    }
    return share;
}

bool span_shared_query(struct span *s, int rank, MPI_Aint *size, MPI_Aint *unit, void *base)
{
    if (!s->served || !s->unified || s->window.dynamic || size == NULL || unit == NULL || base == NULL ||
        (rank != MPI_PROC_NULL && (unsigned)rank >= (unsigned)s->ranks)) {
        return false;
    }
    struct shmrma_share share = {.unit = s->window.unit};
    for (int i = 0; rank == MPI_PROC_NULL && i < s->count && share.size == 0; i++) {
        share = share_of(s, &s->mates[i]);
    }
    if (mate_at(s, rank) != NULL) {
        share = share_of(s, mate_at(s, rank));
    }
    *size = share.size;
    *unit = share.unit;
    *(void **)base = (void *)share.base;
    count_poll(&s->window.epochs);
    return true;
}
