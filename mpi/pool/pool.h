/*
 * The memory behind MPI_Alloc_mem. It lies in a memfd from the start, so a window on it is
 * mapped with no swap of pages. It is C because a program without windows never loads Go.
 * All calls are safe for concurrent use.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* Returns NULL and a reason if it cannot. The size is above zero, and the alignment a power of two. */
void *pool_allocate(size_t size, size_t alignment, const char **reason);

enum pool_freed { POOL_FREED, POOL_NOT_OURS, POOL_NOT_A_BLOCK };
enum pool_freed pool_free(void *block);

/* For the engine: returns the descriptor of the memfd that holds all the given bytes, or -1. */
__attribute__((visibility("default"))) int shmrma_pool_locate(uintptr_t address, size_t size, uint64_t *offset);
