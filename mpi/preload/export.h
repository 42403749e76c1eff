/* Marks a definition by which the preloaded library takes a name from the MPI or the C library. */
#pragma once

#define EXPORT __attribute__((visibility("default")))
