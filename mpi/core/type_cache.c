#include "type_cache.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

enum {
    OPERANDS = 3, /* origin, result and target */
    CHAIN_BITS = 11,
    CHAINS = 1 << CHAIN_BITS,
    BASE_WEIGHT = 8192, /* so that there are no more types than chains */
    CAPACITY = CHAINS * BASE_WEIGHT,
    HEAVIEST = CAPACITY / (OPERANDS + 1) - BASE_WEIGHT,
    SIGHTING_SETS = 512,
    SIGHTING_WAYS = 8,
    COMPILE_AFTER = 16,
    KEPT_SCRATCH = 64 << 10,
    TALLY_BITS = 8,
    /* In words of keys. A prime, so that handles which share a tally take turns at passing it. */
    WATCH_AFTER = 2039,
};

static const uint64_t GOLDEN = 0x9E3779B97F4A7C15;

struct type_cache {
    size_t weight;
    unsigned hand; /* the chain that eviction visits next */
    const struct cached_type *operands[OPERANDS];
    struct type_cache *next_idle;
    struct scratch {
        void *memory;
        size_t bytes;
    } scratch[OPERANDS];
    unsigned next_scratch, next_way;
    struct sighting {
        uint16_t tag, count;
    } sightings[SIGHTING_SETS][SIGHTING_WAYS];
    uint16_t tallies[1 << TALLY_BITS];
    struct cached_type *chains[CHAINS];
};

static _Thread_local __attribute__((tls_model("initial-exec"))) struct type_cache *own;

/* A thread that ends leaves its cache to the next. */
static struct type_cache *idle;
static pthread_mutex_t idle_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_key_t owner;
static bool has_owner_key;

static void leave_cache(void *cache)
{
    pthread_mutex_lock(&idle_lock);
    ((struct type_cache *)cache)->next_idle = idle;
    idle = cache;
    pthread_mutex_unlock(&idle_lock);
    own = NULL;
}

static struct type_cache *take_cache(void)
{
    pthread_mutex_lock(&idle_lock);
    struct type_cache *cache = idle != NULL ? idle : calloc(1, sizeof *cache);
    idle = idle != NULL ? idle->next_idle : NULL;
    has_owner_key = has_owner_key || pthread_key_create(&owner, leave_cache) == 0;
    if (has_owner_key) {
        pthread_setspecific(owner, cache);
    }
    pthread_mutex_unlock(&idle_lock);
    return cache;
}

struct type_cache *type_cache_own(void)
{
    if (own == NULL) {
        own = take_cache();
    }
    return own;
}

uint64_t type_key_hash(struct type_key key)
{
    uint64_t hash = 0;
    for (size_t i = 0; i < key.count; i++) {
        hash = (hash << 23 | hash >> 41) + (uint64_t)key.words[i] * GOLDEN;
    }
    return (hash ^ hash >> 32) * GOLDEN;
}

static struct cached_type **chain_of(struct type_cache *cache, uint64_t hash)
{
    return &cache->chains[hash >> (64 - CHAIN_BITS)];
}

struct cached_type *type_cache_find(struct type_cache *cache, struct type_key key)
{
    for (struct cached_type *type = *chain_of(cache, key.hash); type != NULL; type = type->next) {
        if (type->key.hash == key.hash && type->key.count == key.count &&
            memcmp(type->key.words, key.words, key.count * sizeof *key.words) == 0) {
            type->used = true;
            return type;
        }
    }
    return NULL;
}

bool type_cache_is_worth_compiling(struct type_cache *cache, struct type_key key)
{
    struct sighting *set = cache->sightings[(key.hash >> 48) % SIGHTING_SETS];
    uint16_t tag = (uint16_t)(key.hash >> 32);
    for (int way = 0; way < SIGHTING_WAYS; way++) {
        if (set[way].tag == tag) {
            return ++set[way].count % COMPILE_AFTER == 0;
        }
    }
    /* A fixed order could make the keys of a cycle displace each other for ever. */
    cache->next_way = cache->next_way * 1664525 + 1013904223;
    set[(cache->next_way >> 24) % SIGHTING_WAYS] = (struct sighting){tag, 1};
    return false;
}

void *type_cache_scratch(struct type_cache *cache, size_t bytes)
{
    struct scratch *s = &cache->scratch[cache->next_scratch];
    cache->next_scratch = (cache->next_scratch + 1) % OPERANDS;
    if (s->bytes < bytes || s->bytes > 2 * bytes + KEPT_SCRATCH) {
        free(s->memory);
        s->memory = malloc(bytes);
        s->bytes = s->memory != NULL ? bytes : 0;
    }
    return s->memory;
}

bool type_cache_add(struct type_cache *cache, struct type_key key, struct cached_type *type)
{
    static atomic_uint_least64_t serials;
    type->serial = ++serials;
    if (type->weight > HEAVIEST) {
        type->weight = HEAVIEST + 1; /* so that sums of weights cannot overflow */
        return false;
    }
    int64_t *copy = malloc(key.count * sizeof *copy);
    if (copy == NULL) {
        return false;
    }
    type->key = (struct type_key){memcpy(copy, key.words, key.count * sizeof *copy), key.count, key.hash};
    atomic_init(&type->holders, 1);
    struct cached_type **chain = chain_of(cache, key.hash);
    type->next = *chain;
    *chain = type;
    cache->weight += BASE_WEIGHT + type->weight;
    return true;
}

static bool is_operand(const struct type_cache *cache, const struct cached_type *type)
{
    return type == cache->operands[0] || type == cache->operands[1] || type == cache->operands[2];
}

/* A type that has been found again survives one pass, so those that never recur go first. */
static void sweep(struct type_cache *cache, struct cached_type **link)
{
    while (*link != NULL) {
        struct cached_type *type = *link;
        if (type->used || is_operand(cache, type)) {
            type->used = false;
            link = &type->next;
        } else {
            *link = type->next;
            cache->weight -= BASE_WEIGHT + type->weight;
            free((void *)type->key.words);
            cached_type_release(type);
        }
    }
}

void type_cache_trim(struct type_cache *cache, const struct cached_type *operand)
{
    if (operand != NULL) {
        cache->operands[2] = cache->operands[1];
        cache->operands[1] = cache->operands[0];
        cache->operands[0] = operand;
    }
    while (cache->weight > CAPACITY) {
        sweep(cache, &cache->chains[cache->hand++ % CHAINS]);
    }
}

bool type_cache_is_worth_watching(struct type_cache *cache, uintptr_t handle, struct type_key key)
{
    uint16_t *tally = &cache->tallies[handle * GOLDEN >> (64 - TALLY_BITS)];
    size_t spent = *tally + key.count;
    *tally = (uint16_t)(spent % WATCH_AFTER);
    return spent >= WATCH_AFTER;
}

void cached_type_hold(struct cached_type *type)
{
    type->holders++;
}

void cached_type_release(struct cached_type *type)
{
    if (--type->holders == 0) {
        type->destroy(type);
    }
}
