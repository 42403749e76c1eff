/*
 * The memory of windows that the host serves. Its peers write there by CMA or RDMA and know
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

/* d may be NULL. */
struct parts *declined_parts(const struct declined *d);

/* Returns NULL for any other window. */
struct declined *declined_find(MPI_Win win);

/* Hides the window from declined_find while the host frees it, since another thread may get its handle at once. */
void declined_hide(struct declined *d);
void declined_show(struct declined *d);

/* These come before the host attaches, and after it has detached. */
void declined_attach(struct declined *d, const void *base, MPI_Aint size);
void declined_detach(struct declined *d, const void *base);

/* The host has freed the window, or failed to make it. */
void declined_close(struct declined *d);

/* Tells the engine, which has just been loaded, of all that came before. */
void declined_tell_engine(void);
