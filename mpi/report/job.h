/* The job of this process, as its launcher describes it. It takes no call of the MPI. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct job {
    uint64_t id; /* equal in the ranks of one MPI_COMM_WORLD, and in no others */
    long rank, ranks;
    bool on_one_node, spawned;
};

/* Must be called before the host has finalized. */
struct job this_job(void);
