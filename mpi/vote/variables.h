/* Reads the SHMRMA_ variables that matter before Go is loaded. */
#pragma once

#include <stdbool.h>

/* Whether SHMRMA_DISABLE was on when this was first asked. */
bool is_disabled(void);

/* Names the variables that start with SHMRMA_ and are no settings, once. */
void warn_of_unknown_variables(void);
