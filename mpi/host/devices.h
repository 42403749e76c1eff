/* Memory that only the host MPI can reach. */
#pragma once

#include <mpi.h>
#include <stdbool.h>

/* Whether the CPU can load from the address. A GPU's memory is a mapping without access. */
bool cpu_can_touch(const void *address);

/*
 * Whether any later call on a window with this info may pass a GPU's memory, as an origin or an
 * attachment. That is legal only if the host has loaded a GPU's driver.
 */
bool may_pass_gpu_memory(MPI_Info info);
