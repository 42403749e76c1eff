/* Fences and post/start/complete/wait. H judges each call first, so E sees only right ones. */
#include "../core/order.h"
#include "../core/rules.h"
#include "state.h"

static void open_all_at(struct span *s, uint64_t flushed)
{
    for (int i = 0; i < s->count; i++) {
        RELEASE(s->mates[i].opens_at, flushed);
    }
}

/* No assertion spares E's barrier: they are what lets H return before the other ranks arrive. */
int span_fence(struct span *s, int assertions)
{
    order_everything();
    int code = s->host->Win_fence(assertions, s->win);
    if (code == MPI_SUCCESS && s->served) {
        code = span_report(s, "MPI_Win_fence", epochs_fence(&s->window.epochs, true));
    }
    if (code == MPI_SUCCESS && PEEK(s->locks) == 0) {
        open_all_at(s, assertions & MPI_MODE_NOSUCCEED ? NEVER : 0);
    }
    return code;
}

/* Writes E's ranks of the group's members on this node, and returns their count. */
static int part_on_node(const struct window *w, MPI_Group group, int *ranks)
{
    int count = 0;
    PMPI_Group_translate_ranks(w->group, (int)w->ranks, w->ascending, group, ranks);
    for (int rank = 0; rank < (int)w->ranks; rank++) {
        if (ranks[rank] != MPI_UNDEFINED) {
            ranks[count++] = rank;
        }
    }
    return count;
}

int span_post(struct span *s, MPI_Group group, int assertions)
{
    struct window *w = &s->window;
    int code = s->host->Win_post(group, assertions, s->win);
    if (code != MPI_SUCCESS || !s->served) {
        return code;
    }
    return span_report(s, "MPI_Win_post", epochs_post(&w->epochs, w->exposed, part_on_node(w, group, w->exposed)));
}

int span_start(struct span *s, MPI_Group group, int assertions)
{
    struct window *w = &s->window;
    int code = s->host->Win_start(group, assertions, s->win);
    if (code != MPI_SUCCESS) {
        return code;
    }
    open_all_at(s, s->served ? NEVER : 0);
    if (!s->served) {
        return code;
    }
    int count = part_on_node(w, group, w->accessed);
    code = span_report(s, "MPI_Win_start", epochs_start(&w->epochs, w->accessed, count));
    for (int i = 0; i < count && code == MPI_SUCCESS; i++) {
        RELEASE(s->mates[w->accessed[i]].opens_at, 0);
    }
    return code;
}

int span_complete(struct span *s)
{
    struct epochs *e = &s->window.epochs;
    struct shmrma_outcome outcome = SUCCEEDED;
    order_everything();
    if (!s->served || (PEEK(e->access) & HAS_STARTED)) {
        open_all_at(s, NEVER);
        outcome = s->served ? epochs_complete(e) : outcome;
    }
    int code = s->host->Win_complete(s->win);
    return has_failed(outcome) ? span_report(s, "MPI_Win_complete", outcome) : code;
}

/* Each origin has completed in E before it did in H, so this does not block. */
static int end_exposure(struct span *s, const char *call)
{
    struct epochs *e = &s->window.epochs;
    return s->served && PEEK(e->posted) ? span_report(s, call, epochs_wait(e)) : MPI_SUCCESS;
}

int span_wait(struct span *s)
{
    int code = s->host->Win_wait(s->win);
    return code == MPI_SUCCESS ? end_exposure(s, "MPI_Win_wait") : code;
}

int span_test(struct span *s, int *done)
{
    int code = s->host->Win_test(s->win, done);
    return code == MPI_SUCCESS && *done ? end_exposure(s, "MPI_Win_test") : code;
}
