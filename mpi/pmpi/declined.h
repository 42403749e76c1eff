/* Follows the windows that the host serves, for declined/declined.h. */
#pragma once

#include "../declined/declined.h"

/* Takes the outcome of the host's call that makes a window, and returns it. */
int note_declined(struct declined *memory, int code, MPI_Comm comm, const MPI_Win *win);

/* Wraps those of the host's calls that change such a window's memory, or ask for it. */
void watch_declined_windows(void);
