/*
 * Makes, frees and describes the program's handle of a served window: an empty host window on this process alone.
 * The host keeps its name, error handler, Fortran index and the program's attributes.
 */
#pragma once

#include "../calls/calls.h"
#include "../glue/window.h"
#include "../host/handle_map.h"
#include "../span/span.h"

extern __attribute__((visibility("hidden"))) struct calls host;
extern __attribute__((visibility("hidden"))) struct handle_map windows;

/* base is read for a create window, and otherwise written. Returns an error code, or LEFT_TO_HOST and perhaps a span. */
int handle_open(int flavor, void *base, MPI_Aint size, MPI_Aint unit, MPI_Info info, MPI_Comm comm, MPI_Win *win, struct span **span);
int handle_free(MPI_Win *win);

/* Takes the outcome of a call by which the host makes its own window, and returns it. Forgets any served window that had the handle. */
int handle_disown(int code, const MPI_Win *win);

/* Must come before an attribute is set, or the next window with that handle would have it. */
void handle_expect_attributes(MPI_Win win);
int handle_set_attribute(MPI_Win win, int key, void *value);

int handle_get_group(struct window *w, MPI_Group *group);
int handle_get_info(struct window *w, MPI_Info *info);
int handle_set_info(struct window *w, MPI_Info info);
int handle_get_attribute(struct window *w, int key, void *value, int *found);
void handle_correct_fortran_attribute(int win, int key, MPI_Aint *value);
