/* Has this process's queue served while the program waits in C: in the engine's waits, and in the host's if it has a hook for that. */
#pragma once

#include "../core/base.h"

/* Is for the opening of a window whose memory may not be mapped. */
void serve_while_waiting(const struct window_target *self);

/* Must precede MPICH's MPI_Finalize, whose first step is to wait for its hooks to end. */
void stop_serving_in_host(void);
