/* Decodes each of the host's datatypes once, and remembers it until the host frees it. */
#pragma once

#include <mpi.h>

#include "failure.h"
#include "handles.h"

struct datatype {
    struct shmrma_type engine;
    bool predefined;
    bool opaque; /* it holds a type without arithmetic in the engine, such as MPI_REAL2 */
};

extern __attribute__((visibility("hidden"))) struct handle_map datatypes;

/* Returns NULL unless the datatype has been decoded. */
static inline const struct datatype *datatype_find(MPI_Datatype type)
{
    return handle_find(&datatypes, (uintptr_t)type);
}

struct failure datatype_decode(MPI_Datatype type, const struct datatype **decoded);
