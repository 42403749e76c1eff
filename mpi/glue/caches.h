/* What the engine can do about the host's registration caches. */
#pragma once

#include "../engine/engine.h"

extern __attribute__((visibility("hidden"))) struct shmrma_caches host_caches;

/*
 * Whether this thread makes a window only to have the host register its memory. That one
 * goes straight to the host, since the engine may be holding its locks.
 */
bool caches_are_making_a_window(void);
