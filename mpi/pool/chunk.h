/*
 * The pool's lower half: runs of equal units, in mappings of a memfd. Callers hold pool_lock.
 * Nothing calls malloc under that lock, since an allocator's fork handler may run before ours.
 */
#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/queue.h>
#include <sys/types.h>

#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)

/* A store is a memfd with pages of one size. */
struct store {
    int fd;       /* opened with the first chunk */
    dev_t device; /* these tell whether the program has closed it */
    ino_t inode;
    size_t unit;          /* in bytes, a power of two and whole pages; zero if the store is not in use */
    size_t chunk_step;    /* a chunk's address, offset and size are multiples of it */
    bool hugetlb;         /* a unit is then a page */
    bool wants_huge;      /* transparent ones */
    bool private_copy;    /* this process is a forked child */
    struct chunk *chunks; /* by offset */
    size_t mapped;
};

struct run {
    struct chunk *chunk; /* NULL if there is none */
    size_t first;
};

enum { MASK_BITS = 64, MASKS = 16 };

/* A slab is a run that is cut into blocks of one size. */
struct slab {
    LIST_ENTRY(slab) link; /* while it has a free block */
    struct run run;
    char *base;
    uint32_t class, block_size, blocks, free_count;
    uint64_t free[MASKS];
};

struct unit {
    size_t run;        /* the length in units of the run in use that starts here, or zero */
    struct slab *slab; /* if the unit is part of one */
    bool collapsed;    /* a transparent huge page starts here */
};

/* A chunk is one mapping. What describes it lies elsewhere, so that untouched pages stay untouched. */
struct chunk {
    struct store *store;
    struct chunk *next;
    char *base;
    size_t size;
    uint64_t offset;
    size_t unit_count, used_count, kept_count;
    unsigned char *used, *kept; /* 0 or 1 for each unit; a kept one is free, but may still have pages */
    struct slab *slabs;         /* room for one at each unit */
    struct unit units[];
};

enum { SMALL_PAGES, HUGETLB_PAGES, STORES };
extern struct store stores[STORES];
extern size_t pool_most_kept; /* of freed memory, in bytes */
extern pthread_mutex_t pool_lock;

static inline size_t round_up(size_t size, size_t power_of_two)
{
    return (size + power_of_two - 1) & ~(power_of_two - 1);
}

static inline char *run_address(struct run run)
{
    return run.chunk->base + run.first * run.chunk->store->unit;
}

struct run run_take(struct store *store, size_t size, size_t alignment, const char **reason);
void run_give_back(struct run run);

/* Returns the unit that holds an address. */
struct run unit_at(uintptr_t address);

/* Returns the first index from `from` on where flags has the value, or else count. */
size_t next_with(const unsigned char *flags, int value, size_t from, size_t count);

bool store_is_open(const struct store *store);

/* Is called once and without the lock, before the first chunk. */
bool pool_handle_forks(void);
