/* Makes fork(2) safe in a process that has adopted pages. docs/adoption.md says how. */
#ifndef SHMRMA_FORK_H
#define SHMRMA_FORK_H

#include <stddef.h>

/* The child moves its private copy over the address. Go's adopt.Range has this layout. */
struct shmrma_fork_range {
    void *address;
    size_t size;
    void *copy;
};

/* What the child must do. The arrays stay valid until the parent's callback has run. */
struct shmrma_fork_plan {
    const struct shmrma_fork_range *ranges; /* from Space.BeforeFork */
    size_t range_count;
    const int *descriptors; /* to close, or peers would not notice the parent's death */
    size_t descriptor_count;
};

/*
 * Installs the pthread_atfork handlers, and returns 0 or an error number: EALREADY
 * the second time. They cannot be removed, so the library must stay loaded.
 *
 * before fills in a zeroed plan; after runs in the parent, even if the fork failed.
 * Both may enter Go, and run for one fork at a time. Neither ever runs in a child,
 * where Go's threads do not exist.
 */
int shmrma_fork_install(void (*before)(struct shmrma_fork_plan *), void (*after)(void));

#endif
