/* The host's predefined datatypes and operations, in the engine's terms. */
#pragma once

#include <mpi.h>
#include <stdint.h>

#include "../engine/engine.h"
#include "generated.h"

/* Returns the kind of a named or Fortran 90 datatype, or ELEMENT_MIXED if the engine has none. */
uint8_t kind_of(MPI_Datatype type, int combiner, const int *integers, MPI_Count size);

/* An operation that no datatype allows. */
enum { NOT_AN_OP = SHMRMA_MAX_OPS - 1 };

static inline unsigned op_of(MPI_Op op)
{
    static const MPI_Op ops[] = {
        [ELEMENT_SUM] = MPI_SUM,          [ELEMENT_PRODUCT] = MPI_PROD,     [ELEMENT_MIN] = MPI_MIN,
        [ELEMENT_MAX] = MPI_MAX,          [ELEMENT_LOGICAL_AND] = MPI_LAND, [ELEMENT_LOGICAL_OR] = MPI_LOR,
        [ELEMENT_LOGICAL_XOR] = MPI_LXOR, [ELEMENT_BIT_AND] = MPI_BAND,     [ELEMENT_BIT_OR] = MPI_BOR,
        [ELEMENT_BIT_XOR] = MPI_BXOR,     [ELEMENT_MIN_LOC] = MPI_MINLOC,   [ELEMENT_MAX_LOC] = MPI_MAXLOC,
        [ELEMENT_REPLACE] = MPI_REPLACE,  [ELEMENT_NO_OP] = MPI_NO_OP,
    };
    if (__builtin_expect(op == MPI_SUM, true)) {
        return ELEMENT_SUM;
    }
    for (unsigned code = ELEMENT_NO_OP; code > ELEMENT_SUM; code--) {
        if (op == ops[code]) {
            return code;
        }
    }
    return NOT_AN_OP;
}
