/* Which MPI is loaded. A build for the standard ABI or for MPICH's learns that only at run time. */
#pragma once

#include <stdbool.h>

bool host_is_open_mpi(void);

/* Whether it answers every send to nobody with one request, and counts no references to that. */
bool host_may_share_requests(void);

/* Returns a symbol of the host or of a library that it needs, or NULL. */
void *host_find(const char *name);
