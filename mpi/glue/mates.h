/* This node's ranks of a communicator that spans nodes. No rank elsewhere takes part in finding them. */
#pragma once

#include <mpi.h>
#include <stdbool.h>

struct mates {
    int count;
    int *ranks;    /* ascending */
    MPI_Comm comm; /* of those, once mates_connect has made it */
    bool kept;     /* on the communicator */
};

/* Returns NULL unless comm spans nodes. This rank may be the only one. */
struct mates *mates_of(MPI_Comm comm);

/* Returns NULL unless several ranks here could serve their part of such a window. All of those agree. */
struct mates *mates_find(int flavor, MPI_Comm comm);
void mates_done(struct mates *m);

/* Whether mates_find would return any. */
bool mates_may_serve(int flavor, MPI_Comm comm);

/* Whether comm has been found to span nodes. */
bool mates_are_known(MPI_Comm comm);

/* Is collective among the mates. Returns an error code. */
int mates_connect(struct mates *m, MPI_Comm comm);
