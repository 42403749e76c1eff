/* Whether a communicator's ranks can vote on a window at all. */
#pragma once

#include "vote.h"

/*
 * Gives v a reason if some rank may make no call of ours, and then all that make this one get
 * a reason. It may wait for the others, but sends no message.
 */
bool members_can_vote(struct vote *v);
