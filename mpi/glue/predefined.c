#include "predefined.h"

#include <float.h>
#include <limits.h>
#include <wchar.h>

/* A family has one kind for each size, since the sizes of C's and Fortran's types are the host's to choose. */
enum family { OTHER, SIGNED, UNSIGNED, BOOL, REAL, COMPLEX, C_REAL, C_COMPLEX, INTEGER_INT, REAL_INT, TWO_INTEGERS, TWO_REALS };

enum { LARGEST = 32 };

static const uint8_t kinds[][LARGEST + 1] = {
    [SIGNED] = {[1] = ELEMENT_INT8, [2] = ELEMENT_INT16, [4] = ELEMENT_INT32, [8] = ELEMENT_INT64, [16] = ELEMENT_INT128},
    [UNSIGNED] = {[1] = ELEMENT_UINT8, [2] = ELEMENT_UINT16, [4] = ELEMENT_UINT32, [8] = ELEMENT_UINT64},
    [BOOL] = {[1] = ELEMENT_BOOL},
    [REAL] = {[4] = ELEMENT_FLOAT32, [8] = ELEMENT_FLOAT64, [16] = ELEMENT_FLOAT128},
    [COMPLEX] = {[8] = ELEMENT_COMPLEX64, [16] = ELEMENT_COMPLEX128, [32] = ELEMENT_COMPLEX256},
    [C_REAL] = {[4] = ELEMENT_FLOAT32, [8] = ELEMENT_FLOAT64, [16] = ELEMENT_LONG_DOUBLE},
    [C_COMPLEX] = {[8] = ELEMENT_COMPLEX64, [16] = ELEMENT_COMPLEX128, [32] = ELEMENT_COMPLEX_LONG_DOUBLE},
    [INTEGER_INT] = {[6] = ELEMENT_INT16_INT32, [8] = ELEMENT_INT32_INT32, [12] = ELEMENT_INT64_INT32},
    [REAL_INT] = {[8] = ELEMENT_FLOAT32_INT32, [12] = ELEMENT_FLOAT64_INT32, [20] = ELEMENT_LONG_DOUBLE_INT32},
    [TWO_INTEGERS] = {[8] = ELEMENT_INT32_INT32, [16] = ELEMENT_INT64_INT64},
    [TWO_REALS] = {[8] = ELEMENT_FLOAT32_FLOAT32, [16] = ELEMENT_FLOAT64_FLOAT64},
};

/* An MPI leaves out, or sets to MPI_DATATYPE_NULL, the optional types that its Fortran compiler lacks. */
static const struct {
    MPI_Datatype type;
    enum family family;
} named[] = {
    {MPI_CHAR, CHAR_MIN < 0 ? SIGNED : UNSIGNED}, {MPI_WCHAR, WCHAR_MIN == 0 ? UNSIGNED : SIGNED},
    {MPI_SIGNED_CHAR, SIGNED}, {MPI_SHORT, SIGNED}, {MPI_INT, SIGNED}, {MPI_LONG, SIGNED}, {MPI_LONG_LONG, SIGNED},
    {MPI_INT8_T, SIGNED}, {MPI_INT16_T, SIGNED}, {MPI_INT32_T, SIGNED}, {MPI_INT64_T, SIGNED},
    {MPI_AINT, SIGNED}, {MPI_OFFSET, SIGNED}, {MPI_COUNT, SIGNED}, {MPI_INTEGER, SIGNED}, {MPI_LOGICAL, SIGNED},
    {MPI_UNSIGNED_CHAR, UNSIGNED}, {MPI_UNSIGNED_SHORT, UNSIGNED}, {MPI_UNSIGNED, UNSIGNED},
    {MPI_UNSIGNED_LONG, UNSIGNED}, {MPI_UNSIGNED_LONG_LONG, UNSIGNED},
    {MPI_UINT8_T, UNSIGNED}, {MPI_UINT16_T, UNSIGNED}, {MPI_UINT32_T, UNSIGNED}, {MPI_UINT64_T, UNSIGNED},
    {MPI_BYTE, UNSIGNED}, {MPI_PACKED, UNSIGNED}, {MPI_CHARACTER, UNSIGNED},
    {MPI_C_BOOL, BOOL}, {MPI_CXX_BOOL, BOOL},
    {MPI_FLOAT, C_REAL}, {MPI_DOUBLE, C_REAL}, {MPI_LONG_DOUBLE, C_REAL},
    {MPI_C_FLOAT_COMPLEX, C_COMPLEX}, {MPI_C_DOUBLE_COMPLEX, C_COMPLEX}, {MPI_C_LONG_DOUBLE_COMPLEX, C_COMPLEX},
    {MPI_CXX_FLOAT_COMPLEX, C_COMPLEX}, {MPI_CXX_DOUBLE_COMPLEX, C_COMPLEX}, {MPI_CXX_LONG_DOUBLE_COMPLEX, C_COMPLEX},
    {MPI_C_COMPLEX, C_COMPLEX},
    {MPI_REAL, REAL}, {MPI_DOUBLE_PRECISION, REAL}, {MPI_COMPLEX, COMPLEX}, {MPI_DOUBLE_COMPLEX, COMPLEX},
    {MPI_SHORT_INT, INTEGER_INT}, {MPI_2INT, INTEGER_INT}, {MPI_LONG_INT, INTEGER_INT},
    {MPI_FLOAT_INT, REAL_INT}, {MPI_DOUBLE_INT, REAL_INT}, {MPI_LONG_DOUBLE_INT, REAL_INT},
    {MPI_2INTEGER, TWO_INTEGERS}, {MPI_2REAL, TWO_REALS}, {MPI_2DOUBLE_PRECISION, TWO_REALS},
#ifdef MPI_INTEGER4
    {MPI_INTEGER1, SIGNED}, {MPI_INTEGER2, SIGNED}, {MPI_INTEGER4, SIGNED}, {MPI_INTEGER8, SIGNED},
#endif
#ifdef MPI_INTEGER16
    {MPI_INTEGER16, SIGNED},
#endif
#ifdef MPI_LOGICAL4
    {MPI_LOGICAL1, SIGNED}, {MPI_LOGICAL2, SIGNED}, {MPI_LOGICAL4, SIGNED}, {MPI_LOGICAL8, SIGNED},
#endif
#ifdef MPI_LOGICAL16
    {MPI_LOGICAL16, SIGNED},
#endif
#ifdef MPI_REAL4
    {MPI_REAL4, REAL}, {MPI_REAL8, REAL}, {MPI_COMPLEX8, COMPLEX}, {MPI_COMPLEX16, COMPLEX},
#endif
#ifdef MPI_REAL16
    {MPI_REAL16, REAL},
#endif
#ifdef MPI_COMPLEX32
    {MPI_COMPLEX32, COMPLEX},
#endif
};

static enum family family_of(MPI_Datatype type, int combiner, const int *integers)
{
    /* SELECTED_REAL_KIND takes the kind of least precision that will do, and C's long double is one. */
    switch (combiner) {
    case MPI_COMBINER_F90_INTEGER:
        return SIGNED;
    case MPI_COMBINER_F90_REAL:
        return integers[0] <= LDBL_DIG ? C_REAL : REAL;
    case MPI_COMBINER_F90_COMPLEX:
        return integers[0] <= LDBL_DIG ? C_COMPLEX : COMPLEX;
    default:
        for (size_t i = 0; i < sizeof named / sizeof *named; i++) {
            if (named[i].type == type) {
                return named[i].family;
            }
        }
        return OTHER;
    }
}

uint8_t kind_of(MPI_Datatype type, int combiner, const int *integers, MPI_Count size)
{
    return size <= LARGEST ? kinds[family_of(type, combiner, integers)][size] : ELEMENT_MIXED;
}
