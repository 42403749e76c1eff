/* What the engine can do about the host's registration caches. */
#pragma once

#include <mpi.h>

#include "../engine/engine.h"

extern __attribute__((visibility("hidden"))) struct shmrma_caches host_caches;

/*
 * Whether a window is made only to have the host register its memory. That one goes straight to the
 * host, since the engine may be holding its locks. The info tells both the preload library and the component.
 */
bool is_window_for_registration(MPI_Info info);
