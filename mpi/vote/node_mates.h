/* This node's ranks of a communicator that spans nodes. No rank elsewhere takes part in finding them. */
#pragma once

#include <mpi.h>
#include <stdbool.h>

struct node_mates {
    int count;
    int *ranks;    /* ascending */
    MPI_Comm comm; /* of those, once node_mates_connect has made it */
    bool kept;     /* on the communicator */
};

/* Returns NULL unless comm spans nodes. This rank may be the only one. */
struct node_mates *node_mates_of(MPI_Comm comm);

/* Returns NULL unless several ranks here could serve their part of such a window. All of those agree. */
struct node_mates *node_mates_find(int flavor, MPI_Comm comm);
void node_mates_done(struct node_mates *m);

/* Whether node_mates_find would return any. */
bool node_mates_may_serve(int flavor, MPI_Comm comm);

/* Whether comm has been found to span nodes. */
bool node_mates_are_known(MPI_Comm comm);

/* Is collective among the mates. Returns an error code. */
int node_mates_connect(struct node_mates *m, MPI_Comm comm);
