/* How the ranks of a new window agree on who serves it, before any enters Go. */
#pragma once

#include <mpi.h>
#include <stdint.h>

#include "../host/failure.h"
#include "reasons.h"

/* Each field becomes its maximum. Ranks of different builds vote together, so the layout is fixed. */
struct ballot {
    int64_t class;     /* of an error in the call */
    int64_t objection; /* a reason, above the complement of the rank that has it */
    int64_t unready;   /* a rank must load the engine or get a handle, which takes another round */
    int64_t node, negated_node;
    int64_t build, negated_build;
    int64_t gpu;
    int64_t mappable; /* a rank has such memory; only node-mates send this */
};

/* One rank's view. After a round, all ranks have failed, or have the same reason, or neither. */
struct vote {
    MPI_Comm comm;
    int rank, ranks;
    bool among_node_mates; /* on their part of a window that spans nodes */
    struct failure failed;
    enum reason reason;
    bool tells_user;  /* this is the lowest rank that had the reason */
    char *detail; /* from malloc, or NULL */
    struct ballot ballot;
};

struct vote vote_open(MPI_Comm comm);

/* Gives this rank a reason to leave the window to the host, and takes over detail. */
void vote_object(struct vote *v, enum reason reason, char *detail);

/* Is collective. Returns whether the engine may go on. */
bool vote_round(struct vote *v);
