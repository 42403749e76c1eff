#include "handle_map.h"

#include <pthread.h>

#include "failure.h"

static pthread_mutex_t one_writer = PTHREAD_MUTEX_INITIALIZER;

static struct handle_entry *entry_of(struct handle_entry *chain, uintptr_t handle)
{
    while (chain != NULL && chain->handle != handle) {
        chain = chain->next;
    }
    return chain;
}

void handle_add(struct handle_map *map, uintptr_t handle, void *record)
{
    pthread_mutex_lock(&one_writer);
    struct handle_entry *chain = handle_chain(map, handle);
    struct handle_entry *entry = entry_of(chain, handle);
    if (entry == NULL) {
        entry = entry_of(chain, 0);
    }
    if (entry == NULL) {
        entry = allocate(1, sizeof *entry);
        entry->next = chain->next;
        __atomic_store_n(&chain->next, entry, __ATOMIC_RELEASE);
    }
    __atomic_store_n(&entry->record, record, __ATOMIC_RELEASE);
    __atomic_store_n(&entry->handle, handle, __ATOMIC_RELEASE);
    pthread_mutex_unlock(&one_writer);
}

void handle_remove(struct handle_map *map, uintptr_t handle, const void *record)
{
    pthread_mutex_lock(&one_writer);
    struct handle_entry *entry = entry_of(handle_chain(map, handle), handle);
    if (entry != NULL && (entry->record == record || entry->record == NULL)) {
        __atomic_store_n(&entry->handle, 0, __ATOMIC_RELAXED);
        __atomic_store_n(&entry->record, NULL, __ATOMIC_RELAXED);
    }
    pthread_mutex_unlock(&one_writer);
}

void handle_blank_all(struct handle_map *map)
{
    pthread_mutex_lock(&one_writer);
    for (size_t i = 0; i < 1 << HANDLE_HASH_BITS; i++) {
        for (struct handle_entry *entry = &map->chains[i]; entry != NULL; entry = entry->next) {
            __atomic_store_n(&entry->record, NULL, __ATOMIC_RELAXED);
        }
    }
    pthread_mutex_unlock(&one_writer);
}
