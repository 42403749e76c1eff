/* A large block is a run of units. Small ones of one size class share a run, their slab. */
#include "pool.h"

#include "chunk.h"
#include "huge_pages.h"

enum {
    SMALLEST_SHIFT = 6, /* a block has its cache line to itself on most machines */
    LARGEST_SHIFT = 17,
    STEPS_SHIFT = 2, /* four classes to each doubling */
    CLASSES = (LARGEST_SHIFT - SMALLEST_SHIFT) << STEPS_SHIFT,
    FEWEST_BLOCKS = 8,
};

static LIST_HEAD(, slab) with_room[CLASSES];

/* Returns the class of a small size, and rounds the size up to it. A multiple of a power of two stays one. */
static unsigned classify(size_t *size)
{
    unsigned top = MASK_BITS - 1 - __builtin_clzl((*size - 1) | 1U << (SMALLEST_SHIFT + STEPS_SHIFT));
    unsigned shift = top - STEPS_SHIFT;
    *size = round_up(*size, (size_t)1 << shift);
    return ((shift - SMALLEST_SHIFT) << STEPS_SHIFT) + (unsigned)(*size >> shift) - 1;
}

static void mark_units(struct run run, struct slab *slab)
{
    for (size_t i = 0; i < run.chunk->units[run.first].run; i++) {
        run.chunk->units[run.first + i].slab = slab;
    }
}

static struct slab *add_slab(unsigned class, size_t block_size, const char **reason)
{
    struct store *store = &stores[SMALL_PAGES];
    size_t size = round_up(FEWEST_BLOCKS * block_size, store->unit);
    struct run run = run_take(store, size, 1, reason);
    if (run.chunk == NULL) {
        return NULL;
    }
    struct slab *slab = &run.chunk->slabs[run.first];
    *slab = (struct slab){.run = run, .base = run_address(run), .class = class, .block_size = block_size};
    mark_units(run, slab);
    for (; slab->blocks < size / block_size && slab->blocks < MASKS * MASK_BITS; slab->blocks++) {
        slab->free[slab->blocks / MASK_BITS] |= UINT64_C(1) << slab->blocks % MASK_BITS;
    }
    slab->free_count = slab->blocks;
    LIST_INSERT_HEAD(&with_room[class], slab, link);
    return slab;
}

static void *allocate_small(size_t size, const char **reason)
{
    unsigned class = classify(&size);
    struct slab *slab = LIST_FIRST(&with_room[class]);
    if (slab == NULL && (slab = add_slab(class, size, reason)) == NULL) {
        return NULL;
    }
    size_t mask = 0;
    while (slab->free[mask] == 0) {
        mask++;
    }
    size_t index = mask * MASK_BITS + __builtin_ctzll(slab->free[mask]);
    slab->free[mask] &= slab->free[mask] - 1;
    if (--slab->free_count == 0) {
        LIST_REMOVE(slab, link);
    }
    return slab->base + index * size;
}

static enum pool_freed free_small(struct slab *slab, const char *block)
{
    uint32_t offset = block - slab->base;
    uint32_t index = offset / slab->block_size;
    uint64_t bit = UINT64_C(1) << index % MASK_BITS;
    if (index * slab->block_size != offset || index >= slab->blocks || slab->free[index / MASK_BITS] & bit) {
        return POOL_NOT_A_BLOCK;
    }
    slab->free[index / MASK_BITS] |= bit;
    if (slab->free_count++ == 0) {
        LIST_INSERT_HEAD(&with_room[slab->class], slab, link);
    }
    bool is_last = LIST_FIRST(&with_room[slab->class]) == slab && LIST_NEXT(slab, link) == NULL;
    if (slab->free_count == slab->blocks && !is_last) {
        LIST_REMOVE(slab, link);
        mark_units(slab->run, NULL);
        run_give_back(slab->run);
    }
    return POOL_FREED;
}

static void *allocate_large(size_t size, size_t alignment, const char **reason)
{
    struct run run = {0};
    if (stores[HUGETLB_PAGES].unit != 0 && size >= stores[HUGETLB_PAGES].unit) {
        run = run_take(&stores[HUGETLB_PAGES], size, alignment, reason);
    }
    struct store *store = &stores[SMALL_PAGES];
    if (store->wants_huge && size >= store->chunk_step) {
        alignment = round_up(alignment, store->chunk_step);
    }
    if (run.chunk == NULL) {
        run = run_take(store, size, alignment, reason);
    }
    return run.chunk != NULL ? run_address(run) : NULL;
}

static bool handles_forks;

static void start(void)
{
    pages_start();
    handles_forks = pool_handle_forks();
}

void *pool_allocate(size_t size, size_t alignment, const char **reason)
{
    static pthread_once_t started = PTHREAD_ONCE_INIT;
    pthread_once(&started, start);
    if (!handles_forks) {
        *reason = "pthread_atfork has failed";
        return NULL;
    }
    pages_follow_malloc(size);
    pthread_mutex_lock(&pool_lock);
    size_t padded = round_up(size, alignment);
    bool small = padded <= 1U << LARGEST_SHIFT && alignment <= stores[SMALL_PAGES].unit;
    void *block = small ? allocate_small(padded, reason) : allocate_large(size, alignment, reason);
    pthread_mutex_unlock(&pool_lock);
    pages_collapse_soon(size);
    return block;
}

static enum pool_freed free_block(void *block)
{
    struct run run = unit_at((uintptr_t)block);
    if (run.chunk == NULL) {
        return POOL_NOT_OURS;
    }
    const struct unit *unit = &run.chunk->units[run.first];
    if (unit->slab != NULL) {
        return free_small(unit->slab, block);
    }
    if (unit->run == 0 || block != run_address(run)) {
        return POOL_NOT_A_BLOCK;
    }
    run_give_back(run);
    return POOL_FREED;
}

enum pool_freed pool_free(void *block)
{
    pthread_mutex_lock(&pool_lock);
    enum pool_freed freed = free_block(block);
    pthread_mutex_unlock(&pool_lock);
    return freed;
}

int shmrma_pool_locate(uintptr_t address, size_t size, uint64_t *offset)
{
    int fd = -1;
    pthread_mutex_lock(&pool_lock);
    const struct chunk *c = unit_at(address).chunk;
    if (c != NULL && size <= (uintptr_t)c->base + c->size - address && store_is_open(c->store)) {
        fd = c->store->fd;
        *offset = c->offset + (address - (uintptr_t)c->base);
    }
    pthread_mutex_unlock(&pool_lock);
    if (fd >= 0) {
        pages_collapse_soon(size);
    }
    return fd;
}
