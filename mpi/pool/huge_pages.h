/* Gives the pool huge pages where malloc has them, so that it is as fast to compute on. Callers do not hold pool_lock. */
#pragma once

#include <stddef.h>

/* Sets up the store of small pages. */
void pages_start(void);

/* Sets up the store of hugetlb pages, if this is the first large block and malloc would give it those. */
void pages_follow_malloc(size_t size);

/* Tells that the program is about to touch so many bytes of the pool. */
void pages_collapse_soon(size_t size);
