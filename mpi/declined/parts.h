/*
 * MPI_Win_shared_query for a window that spans nodes and that the host has alone. A host that
 * allocates a node's parts in one file maps it in each rank there, yet few will say where.
 */
#pragma once

#include <mpi.h>
#include <stdbool.h>

struct parts;

/*
 * Follows the host's making of a window on comm, with this rank's part. For an allocate window it
 * is collective among the node's ranks. Returns NULL, which the others accept, if queries are the host's.
 */
struct parts *parts_open(int flavor, void *base, MPI_Aint size, MPI_Aint unit, MPI_Comm comm);

/* These give size 0 for memory that is not mapped here. They return false if the call is the host's, as is every wrong one. */
bool parts_query(struct parts *p, int rank, MPI_Aint *size, MPI_Aint *unit, void *base);
bool parts_query_int(struct parts *p, int rank, MPI_Aint *size, int *unit, void *base);

void parts_close(struct parts *p);
