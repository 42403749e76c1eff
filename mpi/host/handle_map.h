/* Maps the host's handles to the glue's records. A look-up takes no lock. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { HANDLE_HASH_BITS = 10 };

/*
 * Entries never leave their chain, so a reader may walk it while another thread
 * adds or removes other handles. A vacant entry has handle 0 and no record.
 *
 * Ordering: the handle and next are stored last, with a release, and acquired first.
 * The record is released too, since it may change under a handle that stays.
 */
struct handle_entry {
    uintptr_t handle;
    void *record;
    struct handle_entry *next;
    uintptr_t unused; /* makes the size a power of two */
};

struct handle_map {
    struct handle_entry chains[1 << HANDLE_HASH_BITS];
};

static inline struct handle_entry *handle_chain(struct handle_map *map, uintptr_t handle)
{
    return &map->chains[(uint32_t)handle * 0x9E3779B1U >> (32 - HANDLE_HASH_BITS)];
}

static inline void *handle_find(struct handle_map *map, uintptr_t handle)
{
    struct handle_entry *entry = handle_chain(map, handle);
    while (__builtin_expect(__atomic_load_n(&entry->handle, __ATOMIC_ACQUIRE) != handle, false)) {
        entry = __atomic_load_n(&entry->next, __ATOMIC_ACQUIRE);
        if (entry == NULL) {
            return NULL;
        }
    }
    return __atomic_load_n(&entry->record, __ATOMIC_ACQUIRE);
}

/* Replaces any record that the handle has. */
void handle_add(struct handle_map *map, uintptr_t handle, void *record);

/* Removes the handle if it still has this record: the host may have reused it already. */
void handle_remove(struct handle_map *map, uintptr_t handle, const void *record);

/* Leaves every handle without a record. Each keeps its entry, so other threads may be looking it up. */
void handle_blank_all(struct handle_map *map);
