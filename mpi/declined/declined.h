/*
 * Records the memory of windows that the host serves. Its peers write there by CMA or RDMA and know
 * nothing of our gate, so the engine must not swap those pages, or any that they share.
 */
#pragma once

#include <mpi.h>

#include "parts.h"

struct declined;

/* Comes before the host makes the window, and covers all memory: its peers may start before it tells us the base. */
struct declined *declined_open(void);

/* The host has made the window over these bytes. Takes over parts. */
void declined_opened(struct declined *d, MPI_Win win, const void *base, MPI_Aint size, struct parts *parts);

/* The host has failed to make the window. */
void declined_close(struct declined *d);

/* Returns NULL for a window that has none, or that is not declined. */
struct parts *declined_parts(MPI_Win win);

/* Each runs the host's call, returns its code, and keeps the record up to date if win is declined. */
int declined_attach(MPI_Win win, void *base, MPI_Aint size, int (*in_host)(MPI_Win, void *, MPI_Aint));
int declined_detach(MPI_Win win, const void *base, int (*in_host)(MPI_Win, const void *));
int declined_free(MPI_Win *win, int (*in_host)(MPI_Win *));

/* Tells the engine, which has just been loaded, of all that came before. */
void declined_tell_engine(void);
