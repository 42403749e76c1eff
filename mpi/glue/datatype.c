#include "datatype.h"

#include <stdlib.h>

#include "../core/quick_plan.h"
#include "predefined.h"

_Static_assert(sizeof(MPI_Aint) == sizeof(int64_t) && sizeof(MPI_Count) == sizeof(int64_t), "the engine has 64 bits");

struct handle_map datatypes;

static struct datatype *record_of(struct cached_type *cached)
{
    return (struct datatype *)((char *)cached - offsetof(struct datatype, cached));
}

static void destroy(struct cached_type *cached)
{
    engine.forget(record_of(cached)->engine.layout);
    free(record_of(cached));
}

/* The host reuses a handle at once, so its entry must go with the datatype. */
static int unbind(MPI_Datatype type, int key, void *record, void *unused)
{
    (void)key, (void)unused;
    handle_remove(&datatypes, (uintptr_t)type, record);
    cached_type_release(&((struct datatype *)record)->cached);
    return MPI_SUCCESS;
}

/* Each attribute has a key of its own, which ends with it: a lasting key would die with the host's last session. */
static void bind_handle(MPI_Datatype type, struct datatype *record)
{
    cached_type_hold(&record->cached);
    if (!record->predefined) {
        int key = MPI_KEYVAL_INVALID;
        if (PMPI_Type_create_keyval(MPI_TYPE_NULL_COPY_FN, unbind, &key, NULL) != MPI_SUCCESS) {
            return;
        }
        int code = PMPI_Type_set_attr(type, key, record);
        PMPI_Type_free_keyval(&key);
        if (code != MPI_SUCCESS) {
            return;
        }
    }
    handle_add(&datatypes, (uintptr_t)type, record);
}

void datatypes_distrust_handles(void)
{
    handle_blank_all(&datatypes);
}

/* Returns -1 for a combiner that is newer than this code. */
static int translate(int combiner)
{
    switch (combiner) {
    case MPI_COMBINER_NAMED:
    case MPI_COMBINER_F90_INTEGER:
    case MPI_COMBINER_F90_REAL:
    case MPI_COMBINER_F90_COMPLEX: return SHMRMA_ELEMENT;
    case MPI_COMBINER_DUP:
    case MPI_COMBINER_RESIZED: return SHMRMA_SAME;
    case MPI_COMBINER_CONTIGUOUS: return SHMRMA_CONTIGUOUS;
    case MPI_COMBINER_VECTOR: return SHMRMA_VECTOR;
    case MPI_COMBINER_HVECTOR: return SHMRMA_HVECTOR;
    case MPI_COMBINER_INDEXED: return SHMRMA_INDEXED;
    case MPI_COMBINER_HINDEXED: return SHMRMA_HINDEXED;
    case MPI_COMBINER_INDEXED_BLOCK: return SHMRMA_INDEXED_BLOCK;
    case MPI_COMBINER_HINDEXED_BLOCK: return SHMRMA_HINDEXED_BLOCK;
    case MPI_COMBINER_STRUCT: return SHMRMA_STRUCT;
    case MPI_COMBINER_SUBARRAY: return SHMRMA_SUBARRAY;
    case MPI_COMBINER_DARRAY: return SHMRMA_DARRAY;
    default: return -1;
    }
}

struct envelope {
    MPI_Count integers, addresses, large_counts, parts;
    int combiner;
};

/* The host may be older than the header that this was built with, or have these under MPI 3.1, as Intel MPI does. */
extern int large_envelope(MPI_Datatype, MPI_Count *, MPI_Count *, MPI_Count *, MPI_Count *, int *)
    __asm__("PMPI_Type_get_envelope_c") __attribute__((weak));
extern int large_contents(MPI_Datatype, MPI_Count, MPI_Count, MPI_Count, MPI_Count, int *, MPI_Aint *, MPI_Count *, MPI_Datatype *)
    __asm__("PMPI_Type_get_contents_c") __attribute__((weak));

static int get_envelope(MPI_Datatype type, struct envelope *e)
{
    if (large_envelope != NULL) {
        return large_envelope(type, &e->integers, &e->addresses, &e->large_counts, &e->parts, &e->combiner);
    }
    int integers = 0;
    int addresses = 0;
    int parts = 0;
    int code = PMPI_Type_get_envelope(type, &integers, &addresses, &parts, &e->combiner);
    *e = (struct envelope){integers, addresses, 0, parts, e->combiner};
    return code;
}

/* All that the engine is told of a datatype. It has no padding, since it is compared as words. */
struct description {
    int16_t combiner, predefined;
    int32_t kind;
    MPI_Count size, lower_bound, extent;
    int64_t integer_count, address_count, large_count, part_count;
};

enum { DESCRIPTION_WORDS = sizeof(struct description) / sizeof(int64_t), SMALL_WORDS = 48 };

/* The key is the description and the four arrays after it. */
struct contents {
    struct description is;
    struct type_key key;
    int64_t *addresses, *large_counts, *serials;
    int *integers;
    MPI_Datatype *handles; /* of the parts, as are the serials and the layouts */
    void **layouts;
    const struct datatype *last_part;
    size_t parts_weight;
    bool opaque;
    int64_t small[SMALL_WORDS];
};

static void read_contents(MPI_Datatype type, struct envelope e, struct contents *c)
{
    struct description is = {.combiner = SHMRMA_ELEMENT, .predefined = (int16_t)(translate(e.combiner) == SHMRMA_ELEMENT),
                             .kind = ELEMENT_MIXED};
    PMPI_Type_size_x(type, &is.size);
    PMPI_Type_get_extent_x(type, &is.lower_bound, &is.extent);
    bool has_contents = is.size > 0 && e.combiner != MPI_COMBINER_NAMED;
    if (has_contents) {
        is.combiner = (int16_t)translate(e.combiner);
        is.integer_count = e.integers, is.address_count = e.addresses, is.large_count = e.large_counts, is.part_count = e.parts;
    }
    size_t key_words = DESCRIPTION_WORDS + is.address_count + is.large_count + is.part_count + (is.integer_count + 1) / 2;
    size_t all_words = key_words + 2 * is.part_count;
    int64_t *words = all_words <= SMALL_WORDS ? c->small : allocate(all_words, sizeof *words);
    words[key_words - 1] = 0; /* the integers may fill only half of it */
    c->key = (struct type_key){.words = words, .count = key_words};
    c->addresses = words + DESCRIPTION_WORDS;
    c->large_counts = c->addresses + is.address_count;
    c->serials = c->large_counts + is.large_count;
    c->integers = (int *)(c->serials + is.part_count);
    c->handles = (MPI_Datatype *)(words + key_words);
    c->layouts = (void **)(words + key_words + is.part_count);
    if (has_contents && large_contents != NULL) {
        large_contents(type, e.integers, e.addresses, e.large_counts, e.parts, c->integers, (MPI_Aint *)c->addresses,
                       (MPI_Count *)c->large_counts, c->handles);
    } else if (has_contents) {
        PMPI_Type_get_contents(type, (int)e.integers, (int)e.addresses, (int)e.parts, c->integers, (MPI_Aint *)c->addresses,
                               c->handles);
    }
    c->opaque = false;
    c->parts_weight = 0;
    if (is.size > 0 && is.predefined) {
        is.kind = kind_of(type, e.combiner, c->integers, is.size);
        c->opaque = is.kind == ELEMENT_MIXED;
    }
    c->is = is;
    memcpy(words, &is, sizeof is);
}

static bool is_derived(MPI_Datatype type)
{
    const struct datatype *known = datatype_find(type);
    struct envelope e;
    return known != NULL ? !known->predefined : get_envelope(type, &e) == MPI_SUCCESS && translate(e.combiner) != SHMRMA_ELEMENT;
}

static void free_contents(struct contents *c)
{
    for (int64_t i = 0; i < c->is.part_count; i++) {
        if (is_derived(c->handles[i])) {
            PMPI_Type_free(&c->handles[i]);
        }
    }
    if (c->key.words != c->small) {
        free((void *)c->key.words);
    }
}

static enum word classify(const struct shmrma_type *type)
{
    switch (type->comparable ? type->kind : ELEMENT_MIXED) {
    case ELEMENT_INT32:
    case ELEMENT_UINT32: return WORD_INT32;
    case ELEMENT_INT64:
    case ELEMENT_UINT64: return WORD_INT64;
    case ELEMENT_FLOAT64: return WORD_FLOAT64;
    default: return WORD_NONE;
    }
}

static struct shmrma_recipe recipe_of(const struct contents *c)
{
    const struct description *is = &c->is;
    return (struct shmrma_recipe){
        .combiner = is->combiner, .kind = (uint8_t)is->kind,
        .integers = c->integers, .integer_count = is->integer_count,
        .addresses = c->addresses, .address_count = is->address_count,
        .large_counts = c->large_counts, .large_count = is->large_count,
        .parts = c->layouts, .part_count = is->part_count,
        .size = is->size, .lower_bound = is->lower_bound, .extent = is->extent,
        .order_c = MPI_ORDER_C, .default_darg = MPI_DISTRIBUTE_DFLT_DARG,
        .distribute_block = MPI_DISTRIBUTE_BLOCK, .distribute_cyclic = MPI_DISTRIBUTE_CYCLIC,
    };
}

/* Returns NULL for a type that should be compiled. */
static const struct datatype *plan_quickly(struct type_cache *cache, MPI_Datatype type, const struct contents *c)
{
    if (c->is.part_count != 1 || c->last_part->engine.dense_size == 0 || type_cache_is_worth_compiling(cache, c->key)) {
        return NULL;
    }
    struct shmrma_recipe recipe = recipe_of(c);
    struct datatype *record = type_cache_scratch(cache, sizeof *record + quick_plan_bytes(&recipe));
    if (record == NULL || !quick_plan_make(&recipe, &c->last_part->engine, record + 1, &record->engine)) {
        return NULL;
    }
    record->word = WORD_NONE;
    record->predefined = false;
    record->opaque = c->opaque;
    record->uncompiled = type;
    return record;
}

__attribute__((noinline)) static struct failure compile(const struct contents *c, struct datatype **compiled)
{
    struct shmrma_recipe recipe = recipe_of(c);
    struct datatype *record = allocate(1, sizeof *record);
    struct failure failed = failure_of(engine.define(&recipe, &record->engine));
    if (failed.class != MPI_SUCCESS) {
        free(record);
        return failed;
    }
    record->predefined = c->is.predefined;
    record->opaque = c->opaque;
    if (record->opaque) {
        record->engine.ops &= 1 << ELEMENT_REPLACE | 1 << ELEMENT_NO_OP;
    }
    record->word = classify(&record->engine);
    record->cached.weight = c->key.count * sizeof(int64_t) + ((struct layout_plan *)record->engine.plan)->bytes + c->parts_weight;
    record->cached.destroy = destroy;
    *compiled = record;
    return NO_FAILURE;
}

enum need { PLAN, LAYOUT };

static struct failure look_up(struct type_cache *cache, MPI_Datatype type, enum need need, struct contents *c,
                              const struct datatype **decoded)
{
    c->key.hash = type_key_hash(c->key);
    struct cached_type *cached = type_cache_find(cache, c->key);
    if (cached == NULL && need == PLAN && (*decoded = plan_quickly(cache, type, c)) != NULL) {
        return NO_FAILURE;
    }
    struct datatype *record = cached != NULL ? record_of(cached) : NULL;
    struct failure failed = cached != NULL ? NO_FAILURE : compile(c, &record);
    if (record != NULL) {
        bool is_held = cached != NULL || type_cache_add(cache, c->key, &record->cached);
        if (!is_held || record->predefined || type_cache_is_worth_watching(cache, (uintptr_t)type, c->key)) {
            bind_handle(type, record);
        }
    }
    *decoded = record;
    return failed;
}

/* NOLINTNEXTLINE(misc-no-recursion): as deep as the program has nested its datatypes */
static struct failure decode(struct type_cache *cache, MPI_Datatype type, enum need need, const struct datatype **decoded)
{
    struct envelope e;
    if (!type || type == MPI_DATATYPE_NULL || get_envelope(type, &e) != MPI_SUCCESS) {
        return failure(MPI_ERR_TYPE, "a datatype is null or has been freed");
    }
    if (translate(e.combiner) < 0) {
        return failure(MPI_ERR_TYPE, "a datatype has the unknown combiner %d", e.combiner);
    }
    struct contents c;
    read_contents(type, e, &c);
    struct failure failed = NO_FAILURE;
    for (int64_t i = 0; i < c.is.part_count; i++) {
        const struct datatype *part = datatype_find(c.handles[i]);
        failed = part != NULL ? NO_FAILURE : decode(cache, c.handles[i], LAYOUT, &part);
        if (part == NULL) {
            break;
        }
        c.last_part = part;
        c.serials[i] = (int64_t)part->cached.serial;
        c.layouts[i] = part->engine.layout;
        c.parts_weight += part->predefined ? 0 : part->cached.weight;
        c.opaque |= part->opaque;
    }
    if (failed.class == MPI_SUCCESS) {
        failed = look_up(cache, type, need, &c, decoded);
    }
    free_contents(&c);
    return failed;
}

static struct failure decode_operand(MPI_Datatype type, enum need need, const struct datatype **decoded)
{
    if ((*decoded = datatype_find(type)) != NULL) {
        return NO_FAILURE;
    }
    struct type_cache *cache = type_cache_own();
    if (cache == NULL) {
        return failure(MPI_ERR_NO_MEM, "no memory for this thread's datatypes");
    }
    struct failure failed = decode(cache, type, need, decoded);
    type_cache_trim(cache, *decoded != NULL && (*decoded)->engine.layout != NULL ? &(*decoded)->cached : NULL);
    return failed;
}

struct failure datatype_decode(MPI_Datatype type, const struct datatype **decoded)
{
    return decode_operand(type, PLAN, decoded);
}

struct shmrma_outcome datatype_compile_operands(struct shmrma_transfer *x)
{
    struct shmrma_data *operands[] = {&x->origin, &x->result, &x->target, NULL};
    for (size_t i = 0; operands[i] != NULL; i++) {
        const struct shmrma_type *type = operands[i]->type;
        if (type != NULL && type->layout == NULL) {
            const struct datatype *record = (const void *)((const char *)type - offsetof(struct datatype, engine));
            struct failure failed = decode_operand(record->uncompiled, LAYOUT, &record);
            if (failed.class != MPI_SUCCESS) {
                return (struct shmrma_outcome){SHMRMA_TYPE, failed.text};
            }
            operands[i]->type = &record->engine;
        }
    }
    return SUCCEEDED;
}
