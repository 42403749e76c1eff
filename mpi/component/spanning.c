/* The other component finds its state through the window's module, so that stays, and only its entries change. */
#include "spanning.h"

#include "../host/handle_map.h"
#include "../span/dispatch.h"
#include "entries.h"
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

static int request_done(struct span *s, MPI_Win win, MPI_Request *request)
{
    (void)win;
    span_complete_request(s);
    *request = &ompi_request_empty;
    return OMPI_SUCCESS;
}

/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are names and lists */
#define SERVE(name, parameters, arguments, ...)                \
    static int spanning_##name parameters                      \
    {                                                          \
        struct spanning *spanning = spanning_of(win);          \
        struct span *s = spanning->span;                       \
        return ON_##name(spanning->host.OSC_##name arguments); \
    }
#define OF_HOST(name, ...) .name = entries->OSC_##name,
#define REPLACE(name, ...) entries->OSC_##name = spanning_##name;
/* NOLINTEND(bugprone-macro-parentheses) */

OSC_CALLS(SERVE)

static int detach(ompi_win_t *win, const void *base)
{
    return span_detach(spanning_of(win)->span, base);
}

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
    *s = (struct spanning){.span = span, .ranks = (unsigned)ompi_group_size(win->w_group), .host = *entries};
    s->calls = (struct span_host){.Win_attach = attach_in_host, .Win_detach = entries->osc_win_detach, .Get = get_in_host, EPOCH_CALLS(OF_HOST)};
    handle_add(&spanning_windows, (uintptr_t)win, s);
    span_bind(span, &s->calls, win, model == MPI_WIN_UNIFIED);

    OSC_CALLS(REPLACE)
    entries->osc_win_attach = attach;
    entries->osc_win_detach = detach;
    entries->osc_win_shared_query = shared_query;
    entries->osc_free = free_window;
    info_publish_adoption(win);
}

/* What the span does not take goes through the bindings, which check the arguments, and so to the entries above. */
static struct calls bindings;

/* MPI_WIN_NULL has no module, and a monitoring component replaces the entries. */
FAST_PATH bool spans_nodes(const ompi_win_t *win)
{
    return likely(win != NULL) && likely(win->w_osc_module != NULL) && win->w_osc_module->osc_put == spanning_Put;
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
