/* Fences and post/start/complete/wait. C signals and spins; the engine sleeps, and finds errors. */
#pragma once

#include "window.h"

int active_fence(struct window *w, int assertions);
int active_post(struct window *w, MPI_Group group, int assertions);
int active_start(struct window *w, MPI_Group group, int assertions);
int active_complete(struct window *w);
int active_wait(struct window *w);
int active_test(struct window *w, int *done);
