/* Watches the memory of the windows that other components serve. Each has a module of its own. */
#include "module.h"

#include "../declined/declined.h"
#include "../host/handle_map.h"

struct watched {
    struct declined *memory;
    ompi_osc_base_module_t entries; /* as the other component made them */
};

static struct handle_map watched_windows;

static struct watched *watched_of(ompi_win_t *win)
{
    return handle_find(&watched_windows, (uintptr_t)win);
}

static int attach(ompi_win_t *win, void *base, size_t size)
{
    struct watched *w = watched_of(win);
    declined_attach(w->memory, base, (MPI_Aint)size);
    int code = w->entries.osc_win_attach(win, base, size);
    if (code != OMPI_SUCCESS) {
        declined_detach(w->memory, base);
    }
    return code;
}

static int detach(ompi_win_t *win, const void *base)
{
    struct watched *w = watched_of(win);
    int code = w->entries.osc_win_detach(win, base);
    if (code == OMPI_SUCCESS) {
        declined_detach(w->memory, base);
    }
    return code;
}

/* Open MPI has checked the rank. */
static int shared_query(ompi_win_t *win, int rank, size_t *size, osc_unit *unit, void *base)
{
    struct parts *parts = declined_parts(watched_of(win)->memory);
    return _Generic(*unit, int: parts_query_int, MPI_Aint: parts_query)(parts, rank, (MPI_Aint *)size, unit, base) ? OMPI_SUCCESS : MPI_ERR_ARG;
}

static int free_window(ompi_win_t *win)
{
    struct watched *w = watched_of(win);
    int code = w->entries.osc_free(win);
    if (code == OMPI_SUCCESS) {
        handle_remove(&watched_windows, (uintptr_t)win, w);
        declined_close(w->memory);
        free(w);
    }
    return code;
}

void watch_window(ompi_win_t *win, struct declined *memory)
{
    struct watched *w = allocate(1, sizeof *w);
    *w = (struct watched){memory, *win->w_osc_module};
    handle_add(&watched_windows, (uintptr_t)win, w);
    win->w_osc_module->osc_win_attach = attach;
    win->w_osc_module->osc_win_detach = detach;
    win->w_osc_module->osc_free = free_window;
    if (declined_parts(memory) != NULL) {
        win->w_osc_module->osc_win_shared_query = shared_query;
    }
}
