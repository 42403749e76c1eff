/* The other component finds its state through the window's module, so that stays, and only its entries change. */
#include "spanning.h"

#include "../host/handle_map.h"
#include "info.h"

struct spanning {
    struct span *span;
    unsigned ranks;
    ompi_osc_base_module_t host; /* the entries as they were */
    struct span_host calls;
};

static struct handle_map spanning_windows;

FAST_PATH struct spanning *spanning_of(ompi_win_t *win)
{
    return handle_find(&spanning_windows, (uintptr_t)win);
}

struct span *spanning_span_of(ompi_win_t *win)
{
    return spanning_of(win)->span;
}

static int free_window(ompi_win_t *win)
{
    struct spanning *s = spanning_of(win);
    int code = s->host.osc_free(win);
    if (code != OMPI_SUCCESS) {
        return code;
    }
    handle_remove(&spanning_windows, (uintptr_t)win, s);
    if (!is_freed_by_finalize()) {
        span_close(s->span);
        free(s);
    }
    return code;
}

static int shared_query(ompi_win_t *win, int rank, size_t *size, osc_unit *unit, void *base)
{
    struct spanning *s = spanning_of(win);
    MPI_Aint wide_unit = 0;
    if (unit != NULL && span_shared_query(s->span, rank, (MPI_Aint *)size, &wide_unit, base)) {
        *unit = (osc_unit)wide_unit == wide_unit ? (osc_unit)wide_unit : MPI_UNDEFINED;
        return OMPI_SUCCESS;
    }
    return s->host.osc_win_shared_query != NULL ? s->host.osc_win_shared_query(win, rank, size, unit, base) : MPI_ERR_RMA_FLAVOR;
}

/* Gives an operation to the host, and tells the span. */
#define PASS(entry, count, type, ...) span_passed(s->span, rank, count, type, s->host.osc_##entry(__VA_ARGS__))

static int put(ORIGIN_PARAMETERS(osc_count), TARGET_PARAMETERS(osc_count), ompi_win_t *win)
{
    struct spanning *s = spanning_of(win);
    if (span_put(ORIGIN_ARGUMENTS, TARGET_ARGUMENTS, s->span)) {
        return OMPI_SUCCESS;
    }
    return PASS(put, origin_count, origin_type, ORIGIN_ARGUMENTS, TARGET_ARGUMENTS, win);
}

static int get(RESULT_PARAMETERS(osc_count), TARGET_PARAMETERS(osc_count), ompi_win_t *win)
{
    struct spanning *s = spanning_of(win);
    if (span_get(RESULT_ARGUMENTS, TARGET_ARGUMENTS, s->span)) {
        return OMPI_SUCCESS;
    }
    return PASS(get, target_count, target_type, RESULT_ARGUMENTS, TARGET_ARGUMENTS, win);
}

static int complete_request(struct spanning *s, MPI_Request *request)
{
    span_complete_request(s->span);
    *request = &ompi_request_empty;
    return OMPI_SUCCESS;
}

static int rput(ORIGIN_PARAMETERS(osc_count), TARGET_PARAMETERS(osc_count), ompi_win_t *win, MPI_Request *request)
{
    struct spanning *s = spanning_of(win);
    if (span_put(ORIGIN_ARGUMENTS, TARGET_ARGUMENTS, s->span)) {
        return complete_request(s, request);
    }
    return PASS(rput, origin_count, origin_type, ORIGIN_ARGUMENTS, TARGET_ARGUMENTS, win, request);
}

static int rget(RESULT_PARAMETERS(osc_count), TARGET_PARAMETERS(osc_count), ompi_win_t *win, MPI_Request *request)
{
    struct spanning *s = spanning_of(win);
    if (span_get(RESULT_ARGUMENTS, TARGET_ARGUMENTS, s->span)) {
        return complete_request(s, request);
    }
    return PASS(rget, target_count, target_type, RESULT_ARGUMENTS, TARGET_ARGUMENTS, win, request);
}

static int accumulate(ORIGIN_PARAMETERS(osc_count), TARGET_PARAMETERS(osc_count), MPI_Op op, ompi_win_t *win)
{
    struct spanning *s = spanning_of(win);
    return PASS(accumulate, target_count, target_type, ORIGIN_ARGUMENTS, TARGET_ARGUMENTS, op, win);
}

static int raccumulate(ORIGIN_PARAMETERS(osc_count), TARGET_PARAMETERS(osc_count), MPI_Op op, ompi_win_t *win, MPI_Request *request)
{
    struct spanning *s = spanning_of(win);
    return PASS(raccumulate, target_count, target_type, ORIGIN_ARGUMENTS, TARGET_ARGUMENTS, op, win, request);
}

static int get_accumulate(ORIGIN_PARAMETERS(osc_count), RESULT_PARAMETERS(osc_count), TARGET_PARAMETERS(osc_count), MPI_Op op, ompi_win_t *win)
{
    struct spanning *s = spanning_of(win);
    return PASS(get_accumulate, target_count, target_type, ORIGIN_ARGUMENTS, RESULT_ARGUMENTS, TARGET_ARGUMENTS, op, win);
}

static int rget_accumulate(ORIGIN_PARAMETERS(osc_count), RESULT_PARAMETERS(osc_count), TARGET_PARAMETERS(osc_count), MPI_Op op, ompi_win_t *win,
                           MPI_Request *request)
{
    struct spanning *s = spanning_of(win);
    return PASS(rget_accumulate, target_count, target_type, ORIGIN_ARGUMENTS, RESULT_ARGUMENTS, TARGET_ARGUMENTS, op, win, request);
}

static int fetch_and_op(const void *origin, void *result, MPI_Datatype type, int rank, ptrdiff_t disp, MPI_Op op, ompi_win_t *win)
{
    struct spanning *s = spanning_of(win);
    return PASS(fetch_and_op, 1, type, origin, result, type, rank, disp, op, win);
}

static int compare_and_swap(const void *origin, const void *expected, void *result, MPI_Datatype type, int rank, ptrdiff_t disp,
                            ompi_win_t *win)
{
    struct spanning *s = spanning_of(win);
    return PASS(compare_and_swap, 1, type, origin, expected, result, type, rank, disp, win);
}

/* X(name in span.h, entry of the module, (parameters), arguments after the span) */
#define SYNCHRONIZING_CALLS(X)                                                                       \
    X(fence, osc_fence, (int assertions, ompi_win_t *win), assertions)                               \
    X(post, osc_post, (MPI_Group group, int assertions, ompi_win_t *win), group, assertions)         \
    X(start, osc_start, (MPI_Group group, int assertions, ompi_win_t *win), group, assertions)       \
    X(complete, osc_complete, (ompi_win_t *win))                                                     \
    X(wait, osc_wait, (ompi_win_t *win))                                                             \
    X(test, osc_test, (ompi_win_t *win, int *done), done)                                            \
    X(lock, osc_lock, (int type, int rank, int assertions, ompi_win_t *win), type, rank, assertions) \
    X(unlock, osc_unlock, (int rank, ompi_win_t *win), rank)                                         \
    X(lock_all, osc_lock_all, (int assertions, ompi_win_t *win), assertions)                         \
    X(unlock_all, osc_unlock_all, (ompi_win_t *win))                                                 \
    X(flush, osc_flush, (int rank, ompi_win_t *win), rank)                                           \
    X(flush_local, osc_flush_local, (int rank, ompi_win_t *win), rank)                               \
    X(flush_all, osc_flush_all, (ompi_win_t *win))                                                   \
    X(flush_local_all, osc_flush_local_all, (ompi_win_t *win))                                       \
    X(sync, osc_sync, (ompi_win_t *win))                                                             \
    X(detach, osc_win_detach, (ompi_win_t *win, const void *base), base)

/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are lists */
#define ENTRY(name, entry, parameters, ...)                        \
    static int enter_##name parameters                             \
    {                                                              \
        return span_##name(spanning_of(win)->span, ##__VA_ARGS__); \
    }
/* NOLINTEND(bugprone-macro-parentheses) */
SYNCHRONIZING_CALLS(ENTRY)

static int attach(ompi_win_t *win, void *base, size_t size)
{
    return span_attach(spanning_of(win)->span, base, (MPI_Aint)size);
}

static int attach_in_host(MPI_Win win, void *base, MPI_Aint size)
{
    return spanning_of(win)->host.osc_win_attach(win, base, (size_t)size);
}

static int get_in_host(RESULT_PARAMETERS(int), TARGET_PARAMETERS(int), MPI_Win win)
{
    return spanning_of(win)->host.osc_get(RESULT_ARGUMENTS, TARGET_ARGUMENTS, win);
}

void spanning_take(ompi_win_t *win, struct span *span, int model)
{
    ompi_osc_base_module_t *entries = win->w_osc_module;
    struct spanning *s = allocate(1, sizeof *s);
#define OF_HOST(name, entry, ...) .name = entries->entry,
    *s = (struct spanning){.span = span, .ranks = (unsigned)ompi_group_size(win->w_group), .host = *entries};
    s->calls = (struct span_host){.attach = attach_in_host, .get = get_in_host, SYNCHRONIZING_CALLS(OF_HOST)};
    handle_add(&spanning_windows, (uintptr_t)win, s);
    span_bind(span, &s->calls, win, model == MPI_WIN_UNIFIED);

#define REPLACE(name, entry, ...) entries->entry = enter_##name;
    SYNCHRONIZING_CALLS(REPLACE)
    entries->osc_win_attach = attach;
    entries->osc_win_shared_query = shared_query;
    entries->osc_free = free_window;
    entries->osc_put = put;
    entries->osc_get = get;
    entries->osc_rput = rput;
    entries->osc_rget = rget;
    entries->osc_accumulate = accumulate;
    entries->osc_raccumulate = raccumulate;
    entries->osc_get_accumulate = get_accumulate;
    entries->osc_rget_accumulate = rget_accumulate;
    entries->osc_fetch_and_op = fetch_and_op;
    entries->osc_compare_and_swap = compare_and_swap;
    info_publish_adoption(win);
}

/* What the span does not take goes through the bindings, which check the arguments, and so to the entries above. */
static struct calls bindings;

/* MPI_WIN_NULL has no module, and a monitoring component replaces the entries. */
FAST_PATH bool spans_nodes(const ompi_win_t *win)
{
    return likely(win != NULL) && likely(win->w_osc_module != NULL) && win->w_osc_module->osc_put == put;
}

static int short_put(ORIGIN_PARAMETERS(int), TARGET_PARAMETERS(int), MPI_Win win)
{
    bool done = spans_nodes(win) && span_put(ORIGIN_ARGUMENTS, TARGET_ARGUMENTS, spanning_of(win)->span);
    return done ? MPI_SUCCESS : bindings.Put(ORIGIN_ARGUMENTS, TARGET_ARGUMENTS, win);
}

static int short_get(RESULT_PARAMETERS(int), TARGET_PARAMETERS(int), MPI_Win win)
{
    bool done = spans_nodes(win) && span_get(RESULT_ARGUMENTS, TARGET_ARGUMENTS, spanning_of(win)->span);
    return done ? MPI_SUCCESS : bindings.Get(RESULT_ARGUMENTS, TARGET_ARGUMENTS, win);
}

static int short_flush(int rank, MPI_Win win)
{
    if (!spans_nodes(win) || (unsigned)rank >= spanning_of(win)->ranks) {
        return bindings.Win_flush(rank, win);
    }
    int code = span_flush(spanning_of(win)->span, rank);
    return likely(code == OMPI_SUCCESS) ? code : raise_error(win, code, "MPI_Win_flush");
}

void spanning_shorten(struct calls *hosts)
{
    bindings = *hosts;
    hosts->Put = short_put;
    hosts->Get = short_get;
    hosts->Win_flush = short_flush;
}
