/* Reductions for the kinds and processors that have no generated kernel. */
#pragma once

#include <stddef.h>

typedef void (*dense_kernel)(void *dst, const void *src, size_t bytes);

/* Returns the kernel of any operation below ELEMENT_REPLACE that the kind allows, and else NULL. */
dense_kernel reduce_dense_in_c(unsigned op, unsigned kind);
