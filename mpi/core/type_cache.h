/*
 * Remembers compiled datatypes by their descriptions, so that a type which is made anew for
 * each operation is compiled once. Each thread has a cache of its own: a look-up takes no
 * lock, and no other thread can evict what this one is using.
 */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Equal words describe equal types. */
struct type_key {
    const int64_t *words;
    size_t count;
    uint64_t hash;
};

uint64_t type_key_hash(struct type_key key);

struct cached_type {
    uint64_t serial; /* never reused, so it can stand for this type in the key of another */
    size_t weight;   /* bytes in its key, its plan and its derived parts, whose layouts it includes */
    atomic_size_t holders;
    void (*destroy)(struct cached_type *type);

    struct cached_type *next;
    struct type_key key;
    bool used; /* since eviction last passed it */
};

struct type_cache;

/* Returns the calling thread's cache, or NULL if there is no memory for one. */
struct type_cache *type_cache_own(void);

struct cached_type *type_cache_find(struct type_cache *cache, struct type_key key);

/* Counts a sighting of a key that was not found, and returns true when quick plans have cost about as much as compiling would. */
bool type_cache_is_worth_compiling(struct type_cache *cache, struct type_key key);

/* Returns memory for a quick plan, or NULL. It lasts through the next two calls. */
void *type_cache_scratch(struct type_cache *cache, size_t bytes);

/* Takes a type with its weight and destroy set. If it returns false, the type has no holder yet. */
bool type_cache_add(struct type_cache *cache, struct type_key key, struct cached_type *type);

/* Evicts what exceeds the cache's size, as nothing else does. It keeps the last three operands that it was given. */
void type_cache_trim(struct type_cache *cache, const struct cached_type *operand);

/*
 * Counts a look-up for a handle, and returns true when those have cost several times as much as
 * watching for the handle's end would. So neither a short life nor a long one pays much.
 */
bool type_cache_is_worth_watching(struct type_cache *cache, uintptr_t handle, struct type_key key);

/* Any thread may call these two. The last release destroys the type. */
void cached_type_hold(struct cached_type *type);
void cached_type_release(struct cached_type *type);
