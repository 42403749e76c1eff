#include "datatype.h"

#include <pthread.h>
#include <stdlib.h>

#include "load.h"
#include "predefined.h"

_Static_assert(sizeof(MPI_Aint) == sizeof(int64_t) && sizeof(MPI_Count) == sizeof(int64_t), "the engine has 64 bits");

struct handle_map datatypes;

static pthread_mutex_t one_decoder = PTHREAD_MUTEX_INITIALIZER;

/* The host reuses a handle at once, so the record must go with the datatype. */
static int forget(MPI_Datatype type, int key, void *record, void *unused)
{
    (void)key, (void)unused;
    handle_remove(&datatypes, (uintptr_t)type, record);
    engine.forget(((struct datatype *)record)->engine.layout);
    free(record);
    return MPI_SUCCESS;
}

static void remember(MPI_Datatype type, struct datatype *record)
{
    static int key = MPI_KEYVAL_INVALID;
    if (!record->predefined) {
        if (key == MPI_KEYVAL_INVALID) {
            PMPI_Type_create_keyval(MPI_TYPE_NULL_COPY_FN, forget, &key, NULL);
        }
        PMPI_Type_set_attr(type, key, record);
    }
    handle_add(&datatypes, (uintptr_t)type, record);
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

static int get_envelope(MPI_Datatype type, struct envelope *e)
{
#if MPI_VERSION >= 4
    return PMPI_Type_get_envelope_c(type, &e->integers, &e->addresses, &e->large_counts, &e->parts, &e->combiner);
#else
    int integers = 0;
    int addresses = 0;
    int parts = 0;
    int code = PMPI_Type_get_envelope(type, &integers, &addresses, &parts, &e->combiner);
    *e = (struct envelope){integers, addresses, 0, parts, e->combiner};
    return code;
#endif
}

/* Fills in the recipe's arrays, which the caller frees, and returns the handles of its parts likewise. */
static MPI_Datatype *get_contents(MPI_Datatype type, struct envelope e, struct shmrma_recipe *r)
{
    r->integers = allocate(r->integer_count = e.integers, sizeof *r->integers);
    r->addresses = allocate(r->address_count = e.addresses, sizeof *r->addresses);
    r->large_counts = allocate(r->large_count = e.large_counts, sizeof *r->large_counts);
    r->parts = allocate(r->part_count = e.parts, sizeof *r->parts);
    MPI_Datatype *parts = allocate(e.parts, sizeof(MPI_Datatype));
#if MPI_VERSION >= 4
    PMPI_Type_get_contents_c(type, e.integers, e.addresses, e.large_counts, e.parts, r->integers,
                             (MPI_Aint *)r->addresses, (MPI_Count *)r->large_counts, parts);
#else
    PMPI_Type_get_contents(type, (int)e.integers, (int)e.addresses, (int)e.parts, r->integers, (MPI_Aint *)r->addresses,
                           parts);
#endif
    return parts;
}

static void free_contents(struct shmrma_recipe *r, MPI_Datatype *parts)
{
    for (int64_t i = 0; parts != NULL && i < r->part_count; i++) {
        struct envelope e;
        if (get_envelope(parts[i], &e) == MPI_SUCCESS && translate(e.combiner) != SHMRMA_ELEMENT) {
            PMPI_Type_free(&parts[i]);
        }
    }
    free(parts);
    free(r->integers);
    free(r->addresses);
    free(r->large_counts);
    free(r->parts);
}

static struct shmrma_recipe measure(MPI_Datatype type)
{
    MPI_Count size = 0;
    MPI_Count lower_bound = 0;
    MPI_Count extent = 0;
    PMPI_Type_size_x(type, &size);
    PMPI_Type_get_extent_x(type, &lower_bound, &extent);
    return (struct shmrma_recipe){
        .combiner = SHMRMA_ELEMENT, .kind = ELEMENT_MIXED, .size = size, .lower_bound = lower_bound, .extent = extent,
        .order_c = MPI_ORDER_C, .default_darg = MPI_DISTRIBUTE_DFLT_DARG,
        .distribute_block = MPI_DISTRIBUTE_BLOCK, .distribute_cyclic = MPI_DISTRIBUTE_CYCLIC,
    };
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

/* NOLINTNEXTLINE(misc-no-recursion): as deep as the program has nested its datatypes */
static struct failure decode(MPI_Datatype type, const struct datatype **decoded)
{
    if ((*decoded = datatype_find(type)) != NULL) {
        return NO_FAILURE;
    }
    struct envelope e;
    if (!type || type == MPI_DATATYPE_NULL || get_envelope(type, &e) != MPI_SUCCESS) {
        return failure(MPI_ERR_TYPE, "a datatype is null or has been freed");
    }
    if (translate(e.combiner) < 0) {
        return failure(MPI_ERR_TYPE, "a datatype has the unknown combiner %d", e.combiner);
    }
    struct datatype *record = allocate(1, sizeof *record);
    record->predefined = translate(e.combiner) == SHMRMA_ELEMENT;
    struct shmrma_recipe recipe = measure(type);
    MPI_Datatype *parts = NULL;
    if (recipe.size > 0 && e.combiner != MPI_COMBINER_NAMED) {
        recipe.combiner = translate(e.combiner);
        parts = get_contents(type, e, &recipe);
    }
    if (recipe.size > 0 && record->predefined) {
        recipe.kind = kind_of(type, e.combiner, recipe.integers, recipe.size);
        record->opaque = recipe.kind == ELEMENT_MIXED;
    }
    struct failure failed = NO_FAILURE;
    for (int64_t i = 0; i < recipe.part_count && failed.class == MPI_SUCCESS; i++) {
        const struct datatype *part = NULL;
        failed = decode(parts[i], &part);
        if (part != NULL) {
            recipe.parts[i] = part->engine.layout;
            record->opaque |= part->opaque;
        }
    }
    if (failed.class == MPI_SUCCESS) {
        failed = failure_of(engine.define(&recipe, &record->engine));
    }
    free_contents(&recipe, parts);
    if (failed.class != MPI_SUCCESS) {
        free(record);
        return failed;
    }
    if (record->opaque) {
        record->engine.ops = 1 << ELEMENT_REPLACE | 1 << ELEMENT_NO_OP;
    }
    record->word = classify(&record->engine);
    remember(type, record);
    *decoded = record;
    return NO_FAILURE;
}

struct failure datatype_decode(MPI_Datatype type, const struct datatype **decoded)
{
    if ((*decoded = datatype_find(type)) != NULL) {
        return NO_FAILURE;
    }
    pthread_mutex_lock(&one_decoder);
    struct failure failed = decode(type, decoded);
    pthread_mutex_unlock(&one_decoder);
    return failed;
}
