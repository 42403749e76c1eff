/* MPI_Alloc_mem and MPI_Free_mem, for both fronts. */
#pragma once

#include "../calls/calls.h"

void take_memory_calls(struct calls *ours, const struct calls *hosts);
