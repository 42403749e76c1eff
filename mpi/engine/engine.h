/*
 * The calls from C into the Go engine, which knows no MPI. Kinds, operations, modes
 * and flavors have the values of the Go packages; generated.h lists them.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "../fork/fork.h"

enum shmrma_cause {
    SHMRMA_OK,
    SHMRMA_OTHER,
    SHMRMA_ARGUMENT,
    SHMRMA_BUFFER,
    SHMRMA_EPOCH,
    SHMRMA_FLAVOR,
    SHMRMA_FREED,
    SHMRMA_OP,
    SHMRMA_RANGE,
    SHMRMA_RANK,
    SHMRMA_RESOURCES,
    SHMRMA_SPANS_NODES,
    SHMRMA_TYPE,
    SHMRMA_CAUSES,
};

struct shmrma_outcome {
    int cause;
    char *text; /* from malloc, unless the cause is SHMRMA_OK */
};

/* Sets each element of to from itself and from from, without entering the Go runtime. */
typedef void (*shmrma_kernel)(void *to, const void *from, size_t bytes);

typedef void (*shmrma_rows_kernel)(void *to, const void *from, size_t block, size_t count, int64_t to_stride, int64_t from_stride);
typedef void (*shmrma_list_kernel)(void *to, const void *from, size_t block, size_t count, const int64_t *offsets,
                                   const int64_t *lengths);

/* Those of one operation on one kind, as internal/kernel describes them. Any but the first may be missing. */
struct shmrma_kernels {
    shmrma_kernel dense;
    shmrma_rows_kernel rows;
    shmrma_list_kernel scatter, gather, mirror;
};

enum { SHMRMA_MAX_KINDS = 32, SHMRMA_MAX_OPS = 16 };

/* No data lies below this address. */
enum { SHMRMA_FIRST_PAGE = 4096 };

/* The host's registration caches. */
struct shmrma_caches {
    void (*invalidate)(uintptr_t address, size_t size); /* on any thread */
    void (*sweep)(void); /* ends the idle registrations that are invalid, by calls to the MPI */
};

/* What the engine has chosen for this process. A kernel may be missing. */
struct shmrma_machine {
    shmrma_kernel copy, stream;
    uint64_t stream_cutoff;
    uint32_t *unpin_wanted; /* nonzero asks a thread that may call the MPI for shmrma_unpin */
    char adoption[8]; /* the setting */
    bool gpu_buffers; /* likewise */
    struct shmrma_kernels kernels[SHMRMA_MAX_KINDS][SHMRMA_MAX_OPS];
};

struct shmrma_opening {
    uint32_t flavor;
    uintptr_t base; /* given for a create window, and otherwise returned */
    int64_t size, unit, alignment;
    bool noncontiguous;
    bool lenient; /* the host carries out operations on memory that is not attached */
    bool mapped_only; /* a transfer on memory that cannot be mapped fails, and nothing is adopted on demand */
    char *adoption;
    char *huge_pages; /* empty leaves it to the setting */

    int rank, ranks, world_rank;
    int (*allgather)(void *comm, void *own, void *all, int bytes);
    void *comm; /* used only while opening */
    void (*progress)(void *host);
    void *host; /* used for the window's life */

    void *window;    /* returned: a struct window_window, which stays until shmrma_free */
    int64_t spin_ns; /* returned: how long a wait may spin; zero if ranks outnumber cores */
    int64_t awake_ns; /* returned: how long it may spin or yield, before it naps */
};

enum shmrma_combiner {
    SHMRMA_ELEMENT, /* of a kind; with none, so many bytes */
    SHMRMA_SAME,
    SHMRMA_CONTIGUOUS,
    SHMRMA_VECTOR,
    SHMRMA_HVECTOR,
    SHMRMA_INDEXED,
    SHMRMA_HINDEXED,
    SHMRMA_INDEXED_BLOCK,
    SHMRMA_HINDEXED_BLOCK,
    SHMRMA_STRUCT,
    SHMRMA_SUBARRAY,
    SHMRMA_DARRAY,
};

/* A datatype as MPI_Type_get_contents gives it, with the host's measures and constants. */
struct shmrma_recipe {
    int combiner;
    uint8_t kind;
    int *integers;
    int64_t *addresses, *large_counts;
    void **parts;
    int64_t integer_count, address_count, large_count, part_count;
    int64_t size, lower_bound, extent;
    int order_c, distribute_block, distribute_cyclic, default_darg;
};

struct shmrma_type {
    uint64_t dense_size; /* of one instance, if any number are one block at offset 0; else 0 */
    int64_t dense_count; /* the most instances that are one block */
    int64_t size, extent;
    int64_t low, high; /* the bounds of one instance's data */
    uint8_t kind, element_size;
    bool comparable; /* by compare-and-swap */
    uint16_t ops;    /* a bit for each operation that is defined on the kind */
    void *layout, *plan; /* they stay until shmrma_forget */
};

struct shmrma_data {
    uintptr_t address; /* of the target: its displacement */
    int64_t count;
    const struct shmrma_type *type; /* NULL if the mode does not use this data */
};

struct shmrma_transfer {
    uint8_t mode, op;
    bool wait; /* for the result */
    int rank;
    struct shmrma_data origin, result, target;
    uintptr_t expected; /* of a compare-and-swap */
};

struct shmrma_share {
    uintptr_t base;
    int64_t size, unit;
};

/* One sleep on a shared word, which the engine plans, as wait.BeginNap. That fails at once if a rank's loss has ended the wait. */
struct shmrma_nap {
    uint32_t *word, *sleepers;
    uint32_t mask, seen;
    uint64_t fence;  /* the number of the fence that waits, or 0 */
    int64_t ns;      /* returned, and kept between the naps of one wait; 0 at first */
    uintptr_t idle;  /* returned: the address of an int32_t to lower after the sleep */
};

/* Is set if free must be called again, once this wait_counter has reached the goal or the wait has failed. */
struct shmrma_pause {
    void *counter;
    uint64_t goal;
};

/* Each returns a struct shmrma_outcome. */
#define SHMRMA_CALLS(X)                                                                  \
    X(start, (char *abi, char **environment, int rank, struct shmrma_caches *caches,     \
              struct shmrma_machine *machine))                                           \
    X(define, (struct shmrma_recipe *recipe, struct shmrma_type *type))                  \
    X(open, (struct shmrma_opening *opening))                                            \
    X(free, (void *window, struct shmrma_pause *pause))                                  \
    X(attach, (void *window, uintptr_t base, int64_t size))                              \
    X(detach, (void *window, uintptr_t base))                                            \
    X(shared_query, (void *window, int rank, struct shmrma_share *share))                \
    X(transfer, (void *window, struct shmrma_transfer *transfer))                        \
    X(lock_stripes, (void *target, uint64_t set))                                        \
    X(lock_single, (void *target, uint64_t address))                                     \
    X(connect, (void *window, int rank))                                                 \
    X(nap, (void *window, struct shmrma_nap *nap))                                       \
    X(drain, (void *window, int rank, bool local))

/* These cannot fail. */
#define SHMRMA_NOTICES(X)                              \
    X(forget, (void *layout))                          \
    X(block_swaps, (uintptr_t base, uint64_t size))    \
    X(unblock_swaps, (uintptr_t base, uint64_t size))  \
    X(forbid_swaps, (char *reason))                    \
    X(report, (char **record)) /* JSON, from malloc */ \
    X(unpin, (void))                                   \
    X(before_fork, (struct shmrma_fork_plan *plan))    \
    X(borrow_for_fork, (struct shmrma_fork_plan *plan))\
    X(after_fork, (void))

#define SHMRMA_DECLARE_CALL(name, parameters) struct shmrma_outcome shmrma_##name parameters;
#define SHMRMA_DECLARE_NOTICE(name, parameters) void shmrma_##name parameters;
SHMRMA_CALLS(SHMRMA_DECLARE_CALL)
SHMRMA_NOTICES(SHMRMA_DECLARE_NOTICE)
