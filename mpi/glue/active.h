/* MPI's arguments and errors for fences and post/start/complete/wait. */
#pragma once

#include "window.h"

int active_fence(struct window *w, int assertions);
int active_post(struct window *w, MPI_Group group, int assertions);
int active_start(struct window *w, MPI_Group group, int assertions);
int active_complete(struct window *w);
int active_wait(struct window *w);
int active_test(struct window *w, int *done);
