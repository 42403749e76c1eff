/*
 * Host windows that have served as handles, and may again. Making and freeing one
 * takes the host longer than the rest of a short window's life takes us.
 */
#pragma once

#include <mpi.h>
#include <stdbool.h>

/* Has MPI_Finalize free what is kept, and then call a function. It is called before the others. */
void reuse_until_finalize(void (*then)(void));

/* Returns one that looks new, or MPI_WIN_NULL. */
MPI_Win reuse_take(void);

/* Keeps win, which must have no attributes, unless there are enough. */
bool reuse_keep(MPI_Win win);
