/* The PMPI front's way into windows that span nodes. Their handles are the host's, so they are found among its windows. */
#pragma once

#include "../span/span.h"

/* Takes the outcome of the host's call that makes the window, and returns its code. span may be NULL. */
int note_spanning(struct span *span, int code, const MPI_Win *win);

/* Puts calls of its own before those in the table `host`. */
void watch_spanning_windows(void);
