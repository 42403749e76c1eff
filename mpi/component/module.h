/* A window's entries in Open MPI's OSC framework. */
#pragma once

#include "internals.h"

#include "../declined/declined.h"
#include "../glue/window.h"

struct module {
    ompi_osc_base_module_t entries;
    struct window window;
};

extern __attribute__((visibility("hidden"))) const ompi_osc_base_module_t module_entries;

static inline struct window *window_of(ompi_win_t *win)
{
    return &((struct module *)win->w_osc_module)->window;
}

/* Runs the window's error handler, as a binding would, and returns the error's class. */
__attribute__((cold)) int raise_error(ompi_win_t *win, int class, const char *call);

/* MPI_Finalize frees leaked windows itself, when other ranks may have gone. */
bool is_freed_by_finalize(void);

/*
 * Enters the component among those that Open MPI chooses from, even if it is not on the component
 * path or a list in the parameter osc leaves it out. Call it before Open MPI makes a window on comm.
 */
void component_join(MPI_Comm comm);

/* Follows declined_opened. Keeps the record of another component's window up to date, until that is freed. */
void watch_declined_window(ompi_win_t *win);
