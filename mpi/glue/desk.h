/* The origin's side of the desk, whose protocol and ordering internal/arena/desk.go and gate.go state. */
#pragma once

#include "window.h"

/*
 * Has a thread that waits at the target copy data there, or from there, if the engine
 * has granted that. Otherwise it returns false with nothing done.
 */
bool desk_copy(const struct window *w, int rank, MPI_Aint disp, void *data, uint64_t bytes, bool put);
