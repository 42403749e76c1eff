/*
 * Which ranks of this job, on this node, will take part in a window's vote. A rank without
 * the engine makes no collective call of ours, so they tell each other outside the MPI.
 *
 * A process is marked as loaded when a front is, and so before its MPI starts. At its first
 * window it answers for good: it joins, or declines. The marks are read locks on bytes of a
 * folder, which any number of processes can hold, nobody can block, and exit removes.
 */
#pragma once

#include <stdbool.h>

enum presence {
    PRESENCE_UNSEEN, /* it runs without the engine, or on another node */
    PRESENCE_LOADED, /* and has not answered yet */
    PRESENCE_JOINED,
    PRESENCE_DECLINED,
};

/* Whether the launcher names the job and the rank. Otherwise nobody is seen. */
bool presence_is_kept(void);

/* These answer, unless the process has. The first returns its answer. */
enum presence presence_join(void);
void presence_decline(void);

/* Whether the process has joined through another of our libraries than the caller's. */
bool presence_joined_elsewhere(void);

/* Takes a rank in this process's MPI_COMM_WORLD. */
enum presence presence_of(int rank);

/* Is true for one process of the job on this node, or for all if there is no telling. */
bool presence_is_first_to_say(const char *topic);
