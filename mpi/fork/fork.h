/* Gives a forked child its own copy of memory that the program takes for private. tracer.h says how. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Pages that the child is born without. Their offset in the segment is their address. */
struct shmrma_withheld {
    uintptr_t start, size;
    int protection, segment;
};

/* What the child must do. The arrays stay valid until the client's after has run. */
struct shmrma_fork_plan {
    const int *segments; /* memfds: each shared mapping of them becomes a private copy */
    size_t segment_count;
    bool copy_on_write; /* for want of memory: the child then sees the parent's later writes to pages that it has not written */
    const struct shmrma_withheld *withheld; /* to copy before all else */
    size_t withheld_count;
    const int *descriptors; /* to close afterwards */
    size_t descriptor_count;
    uintptr_t stop_threads; /* Go's freeze.Stopper, or 0 if the fork need not or cannot be traced */
};

/* An owner of such memory. Its functions run for one fork at a time. */
struct shmrma_fork_client {
    /* Fills in a zeroed plan, and keeps the segments as they are until after. */
    void (*before)(struct shmrma_fork_plan *);
    /* Runs in the parent once the child has its copy, or the fork has failed. */
    void (*after)(void);
    /* Runs in the child, on its copy. Without it, the child never calls this client. */
    void (*in_child)(void);
    /*
     * Is set if the pages may hold the stack or the C library's state, which a child writes
     * before any handler runs. It is called only if the fork cannot be traced, and must then
     * make such pages private until after, or else withhold them.
     */
    void (*borrow)(struct shmrma_fork_plan *);
};

/*
 * Adds a client for good, and returns 0 or an error number. It is exported, so that a
 * library loaded later joins the handlers of a preloaded one.
 */
__attribute__((visibility("default"))) int shmrma_fork_join(const struct shmrma_fork_client *client);
