/* Recognises the host MPI, and loads the build of `make mpi` that fits it. */
#pragma once

#include <stdbool.h>

#define ANY_MPI
#include "../calls/calls.h"

/* Every MPI with windows defines this, and no profiler or serial stub does. Its library is the host. */
#define HOST_MARK "PMPI_Get_library_version"

/* Whether this copy of the library leads to the Open MPI component, which serves windows without it too. */
bool is_shortcut(void);

/* Whether Open MPI has loaded the component beside this library by itself. */
bool component_is_loaded(void);

/* Returns the calls of the build for the host that defines mark, or NULL and a reason that lasts. Call it once. */
const struct calls *load_build(void *mark, const struct calls *hosts, const char **reason);
