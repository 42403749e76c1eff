/* Checks the process's limits before Go is loaded, since its runtime ends the process if it cannot start. */
#pragma once

#include "../host/failure.h"

/* Fails if the runtime would not fit, or would take too much of what is left to the program. */
struct failure check_rlimits_for_go(void);
