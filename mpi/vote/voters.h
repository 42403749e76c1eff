/* Whether a communicator's ranks can vote on a window at all. */
#pragma once

#include "vote.h"

/*
 * Gives v a reason if some rank may make no call of ours, and then all that make this one get
 * a reason. It may wait for the others, but sends no message.
 */
bool voters_are_all_present(struct vote *v);

/*
 * If comm reaches beyond this node, gives its ranks here that have joined, in order, and all
 * of those get the same list. Otherwise, or if there is no telling, returns 0. The caller frees it.
 */
int voters_on_this_node(MPI_Comm comm, int **ranks);
