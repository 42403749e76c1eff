/* Makes a forked child's copy of the shared segments. */
#pragma once

#include "fork.h"

/*
 * Replaces a child's shared mappings of the plans' segments by private copies, or ends the
 * child. It writes only to its own stack, so it may run before any other code.
 */
void copy_segments(const struct shmrma_fork_plan *plans, size_t count);

/* Ends a child that would otherwise write to its parent's memory. */
_Noreturn void abandon_child(void);
