/* Has this process's queue served while the program waits in C: in the engine's waits, and in the host's if it has a hook for that. */
#pragma once

#include "../core/base.h"

/* Is for the opening of a window whose memory may not be mapped. */
void serve_while_waiting(const struct window_target *self);
