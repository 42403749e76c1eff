/* Leads the entries of a window that another component serves through declined/declined.h. Each has a module of its own. */
#include "module.h"

#include "../declined/declined.h"
#include "../host/handle_map.h"

/* A copy of each module, as the other component made it. */
static struct handle_map originals;

static ompi_osc_base_module_t *original_of(ompi_win_t *win)
{
    return handle_find(&originals, (uintptr_t)win);
}

static int attach_in_host(MPI_Win win, void *base, MPI_Aint size)
{
    return original_of(win)->osc_win_attach(win, base, (size_t)size);
}

static int attach(ompi_win_t *win, void *base, size_t size)
{
    return declined_attach(win, base, (MPI_Aint)size, attach_in_host);
}

static int detach(ompi_win_t *win, const void *base)
{
    return declined_detach(win, base, original_of(win)->osc_win_detach);
}

/* Open MPI has checked the rank. */
static int shared_query(ompi_win_t *win, int rank, size_t *size, osc_unit *unit, void *base)
{
    struct parts *parts = declined_parts(win);
    return _Generic(*unit, int: parts_query_int, MPI_Aint: parts_query)(parts, rank, (MPI_Aint *)size, unit, base) ? OMPI_SUCCESS : MPI_ERR_ARG;
}

static int free_in_host(MPI_Win *win)
{
    ompi_osc_base_module_t *original = original_of(*win);
    int code = original->osc_free(*win);
    if (code == OMPI_SUCCESS) {
        handle_remove(&originals, (uintptr_t)*win, original);
        free(original);
    }
    return code;
}

static int free_window(ompi_win_t *win)
{
    return declined_free(&win, free_in_host);
}

void watch_declined_window(ompi_win_t *win)
{
    ompi_osc_base_module_t *original = allocate(1, sizeof *original);
    *original = *win->w_osc_module;
    handle_add(&originals, (uintptr_t)win, original);
    win->w_osc_module->osc_win_attach = attach;
    win->w_osc_module->osc_win_detach = detach;
    win->w_osc_module->osc_free = free_window;
    if (declined_parts(win) != NULL) {
        win->w_osc_module->osc_win_shared_query = shared_query;
    }
}
