/*
 * Translates the host's datatypes into plans.
 *
 * A new datatype is known by its contents, which asks nothing of the host but to read them: a new shape gets a
 * quick plan, and one that recurs is compiled. A datatype that lives on is bound to its handle, until the host frees it.
 */
#pragma once

#include <mpi.h>

#include "../core/type_cache.h"
#include "../host/failure.h"
#include "../host/handle_map.h"

/* The predefined types that programs count with. Signs do not matter to a sum or a comparison. */
enum word { WORD_NONE, WORD_INT32, WORD_INT64, WORD_FLOAT64 };

struct datatype {
    enum word word;
    struct shmrma_type engine;
    bool predefined;
    bool opaque; /* it holds a type without arithmetic in the engine, such as MPI_REAL2 */
    union {
        struct cached_type cached;
        MPI_Datatype uncompiled; /* if it has only a quick plan, and no layout */
    };
};

extern __attribute__((visibility("hidden"))) struct handle_map datatypes;

/* Returns NULL unless the datatype is bound to its handle. */
static inline const struct datatype *datatype_find(MPI_Datatype type)
{
    return handle_find(&datatypes, (uintptr_t)type);
}

static inline enum word word_of(MPI_Datatype type)
{
    const struct datatype *found = datatype_find(type);
    return __builtin_expect(found != NULL, true) ? found->word : WORD_NONE;
}

/* The record lasts while the datatype does, but only through this thread's next two calls: enough for one operation. */
struct failure datatype_decode(MPI_Datatype type, const struct datatype **decoded);

/* Gives a layout, which the engine needs, to each operand that has none. */
struct shmrma_outcome datatype_compile_operands(struct shmrma_transfer *x);

/* A host that starts again reuses the handles of types that were never freed, and deletes no attribute. */
void datatypes_distrust_handles(void);
