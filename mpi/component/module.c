#include "module.h"

#include "../glue/access.h"
#include "../glue/active.h"
#include "../glue/passive.h"
#include "entries.h"

/* Open MPI runs the handler itself, on the class that an entry returns. */
void front_raise(struct window *w, int class)
{
    (void)w, (void)class;
}

int front_done_request(struct window *w, MPI_Request *request)
{
    (void)w;
    *request = &ompi_request_empty;
    return MPI_SUCCESS;
}

int raise_error(ompi_win_t *win, int class, const char *call)
{
    OMPI_ERRHANDLER_RETURN(class, win, class, call);
}

bool is_freed_by_finalize(void)
{
    int finalized = 0;
    PMPI_Finalized(&finalized);
    return finalized != 0;
}

static int free_window(ompi_win_t *win)
{
    int class = is_freed_by_finalize() ? MPI_SUCCESS : window_fail(window_of(win), "MPI_Win_free", window_close(window_of(win)));
    if (class == MPI_SUCCESS) {
        free(win->w_osc_module);
    }
    return class;
}

static int shared_query(ompi_win_t *win, int rank, size_t *size, osc_unit *unit, void *base)
{
    return _Generic(*unit, int: window_shared_query_int, MPI_Aint: window_shared_query)(window_of(win), rank, (MPI_Aint *)size, unit, base);
}

static int attach(ompi_win_t *win, void *base, size_t size)
{
    return window_attach(window_of(win), base, (MPI_Aint)size);
}

static int detach(ompi_win_t *win, const void *base)
{
    return window_detach(window_of(win), base);
}

/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are names and lists */
#define SERVE(name, parameters, arguments, action) \
    static int module_##name parameters            \
    {                                              \
        struct window *w = window_of(win);         \
        return action;                             \
    }
#define ENTRY(name, ...) .OSC_##name = module_##name,
/* NOLINTEND(bugprone-macro-parentheses) */

OSC_CALLS(SERVE)

const ompi_osc_base_module_t module_entries = {
    .osc_win_shared_query = shared_query,
    .osc_win_attach = attach,
    .osc_win_detach = detach,
    .osc_free = free_window,
    OSC_CALLS(ENTRY)
};
