/* Every reduction as a plain loop. internal/element defines the results. */
#include "reduce.h"

#include <math.h>
#include <stdbool.h>
#include <string.h>

#include "generated.h"

/*
 * A fused multiply-add would round a complex product differently from one processor to the next.
 * GCC's vectoriser makes them even where contraction is off.
 */
#ifdef __clang__
#pragma STDC FP_CONTRACT OFF
#else
#pragma GCC optimize("fp-contract=off", "no-tree-vectorize")
#endif

#ifdef __x86_64__
typedef __float128 binary128;
#else
typedef long double binary128;
#endif

/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types and statements */

/* The statement updates the element a from the operand b. Either may lie at any alignment. */
#define KERNEL(name, type, ...)                                                                                   \
    static void name(void *dst, const void *src, size_t bytes)                                                    \
    {                                                                                                             \
        struct __attribute__((packed, may_alias)) unaligned {                                                     \
            type value;                                                                                           \
        };                                                                                                        \
        struct unaligned *element = dst;                                                                          \
        const struct unaligned *operand = src;                                                                    \
        for (size_t i = 0; i < bytes / sizeof(type); i++) {                                                       \
            type a = element[i].value;                                                                            \
            type b = operand[i].value;                                                                            \
            __VA_ARGS__;                                                                                          \
            element[i].value = a;                                                                                 \
        }                                                                                                         \
    }

#define EXTREMES(name, type)                                                                                      \
    KERNEL(min_##name, type, a = b < a ? b : a)                                                                   \
    KERNEL(max_##name, type, a = b > a ? b : a)

/* Where the sign makes no difference the type is unsigned, and so wraps. */
#define INTEGERS(bits, with_sign, type)                                                                           \
    EXTREMES(int##bits, with_sign)                                                                                \
    KERNEL(sum_##bits, type, a += b)                                                                              \
    KERNEL(product_##bits, type, a = 1U * a * b)                                                                  \
    KERNEL(logical_and_##bits, type, a = a && b)                                                                  \
    KERNEL(logical_or_##bits, type, a = a || b)                                                                   \
    KERNEL(logical_xor_##bits, type, a = !a != !b)                                                                \
    KERNEL(bit_and_##bits, type, a &= b)                                                                          \
    KERNEL(bit_or_##bits, type, a |= b)                                                                           \
    KERNEL(bit_xor_##bits, type, a ^= b)

/* Unlike < and >, these raise no exception for a NaN, which a program may have made a trap. */
#define IS_NAN(x) __builtin_isunordered(x, x)
#define REAL_BELOW(x, y) __builtin_isless(x, y)
#define NEVER(x) false
#define INTEGER_BELOW(x, y) ((x) < (y))

/* A NaN wins, and -0 is below +0. C's own complex product would turn some NaNs into infinities. */
#define REALS(name, type)                                                                                         \
    struct complex_##name {                                                                                       \
        type re, im;                                                                                              \
    };                                                                                                            \
    KERNEL(sum_##name, type, a += b)                                                                              \
    KERNEL(product_##name, type, a *= b)                                                                          \
    KERNEL(min_##name, type, a = IS_NAN(b) || REAL_BELOW(b, a) || (a == b && signbit(b)) ? b : a)                 \
    KERNEL(max_##name, type, a = IS_NAN(b) || REAL_BELOW(a, b) || (a == b && !signbit(b)) ? b : a)                \
    KERNEL(product_complex_##name, struct complex_##name,                                                         \
           a = (struct complex_##name){a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re})

/* The better pair wins, a NaN over any number, and of two that tie the one with the lower index. */
#define LOCATION(name, pair, is_nan, better)                                                                      \
    static void name(void *dst, const void *src, size_t bytes)                                                    \
    {                                                                                                             \
        pair *a = dst;                                                                                            \
        const pair *b = src;                                                                                      \
        for (size_t i = 0; i < bytes / sizeof(pair); i++, a++, b++) {                                             \
            bool tie = a->value == b->value || (is_nan(a->value) && is_nan(b->value));                            \
            if (tie ? b->index < a->index : is_nan(b->value) || better) {                                         \
                memmove(a, b, sizeof(pair));                                                                      \
            }                                                                                                     \
        }                                                                                                         \
    }

#define PAIRS(name, value_type, index_type, is_nan, below)                                                        \
    struct __attribute__((packed, may_alias)) name {                                                              \
        value_type value;                                                                                         \
        index_type index;                                                                                         \
    };                                                                                                            \
    LOCATION(min_##name, struct name, is_nan, below(b->value, a->value))                                          \
    LOCATION(max_##name, struct name, is_nan, below(a->value, b->value))

/* NOLINTEND(bugprone-macro-parentheses) */

INTEGERS(8, int8_t, uint8_t)
INTEGERS(16, int16_t, uint16_t)
INTEGERS(32, int32_t, uint32_t)
INTEGERS(64, int64_t, uint64_t)
INTEGERS(128, __int128_t, __uint128_t)
EXTREMES(uint8, uint8_t)
EXTREMES(uint16, uint16_t)
EXTREMES(uint32, uint32_t)
EXTREMES(uint64, uint64_t)
REALS(float32, float)
REALS(float64, double)
REALS(float128, binary128)
REALS(long_double, long double)
PAIRS(int16_int32, int16_t, int32_t, NEVER, INTEGER_BELOW)
PAIRS(int32_int32, int32_t, int32_t, NEVER, INTEGER_BELOW)
PAIRS(int64_int32, int64_t, int32_t, NEVER, INTEGER_BELOW)
PAIRS(int64_int64, int64_t, int64_t, NEVER, INTEGER_BELOW)
PAIRS(float32_int32, float, int32_t, IS_NAN, REAL_BELOW)
PAIRS(float64_int32, double, int32_t, IS_NAN, REAL_BELOW)
PAIRS(long_double_int32, long double, int32_t, IS_NAN, REAL_BELOW)
PAIRS(float32_float32, float, float, IS_NAN, REAL_BELOW)
PAIRS(float64_float64, double, double, IS_NAN, REAL_BELOW)

#define LOGICAL_OPS(bits)                                                                                         \
    [ELEMENT_LOGICAL_AND] = logical_and_##bits, [ELEMENT_LOGICAL_OR] = logical_or_##bits,                         \
    [ELEMENT_LOGICAL_XOR] = logical_xor_##bits
#define ORDERED_OPS(name, order)                                                                                  \
    [ELEMENT_SUM] = sum_##name, [ELEMENT_PRODUCT] = product_##name, [ELEMENT_MIN] = min_##order,                  \
    [ELEMENT_MAX] = max_##order
#define INTEGER_OPS(sign, bits)                                                                                   \
    ORDERED_OPS(bits, sign##bits), LOGICAL_OPS(bits), [ELEMENT_BIT_AND] = bit_and_##bits,                         \
    [ELEMENT_BIT_OR] = bit_or_##bits, [ELEMENT_BIT_XOR] = bit_xor_##bits
#define REAL_OPS(name) ORDERED_OPS(name, name)
#define COMPLEX_OPS(name) [ELEMENT_SUM] = sum_##name, [ELEMENT_PRODUCT] = product_complex_##name
#define PAIR_OPS(name) [ELEMENT_MIN_LOC] = min_##name, [ELEMENT_MAX_LOC] = max_##name

static const dense_kernel kernels[][ELEMENT_REPLACE] = {
    [ELEMENT_INT8] = {INTEGER_OPS(int, 8)},
    [ELEMENT_INT16] = {INTEGER_OPS(int, 16)},
    [ELEMENT_INT32] = {INTEGER_OPS(int, 32)},
    [ELEMENT_INT64] = {INTEGER_OPS(int, 64)},
    [ELEMENT_INT128] = {INTEGER_OPS(int, 128)},
    [ELEMENT_UINT8] = {INTEGER_OPS(uint, 8)},
    [ELEMENT_UINT16] = {INTEGER_OPS(uint, 16)},
    [ELEMENT_UINT32] = {INTEGER_OPS(uint, 32)},
    [ELEMENT_UINT64] = {INTEGER_OPS(uint, 64)},
    [ELEMENT_BOOL] = {LOGICAL_OPS(8)},
    [ELEMENT_FLOAT32] = {REAL_OPS(float32)},
    [ELEMENT_FLOAT64] = {REAL_OPS(float64)},
    [ELEMENT_FLOAT128] = {REAL_OPS(float128)},
    [ELEMENT_LONG_DOUBLE] = {REAL_OPS(long_double)},
    [ELEMENT_COMPLEX64] = {COMPLEX_OPS(float32)},
    [ELEMENT_COMPLEX128] = {COMPLEX_OPS(float64)},
    [ELEMENT_COMPLEX256] = {COMPLEX_OPS(float128)},
    [ELEMENT_COMPLEX_LONG_DOUBLE] = {COMPLEX_OPS(long_double)},
    [ELEMENT_INT16_INT32] = {PAIR_OPS(int16_int32)},
    [ELEMENT_INT32_INT32] = {PAIR_OPS(int32_int32)},
    [ELEMENT_INT64_INT32] = {PAIR_OPS(int64_int32)},
    [ELEMENT_INT64_INT64] = {PAIR_OPS(int64_int64)},
    [ELEMENT_FLOAT32_INT32] = {PAIR_OPS(float32_int32)},
    [ELEMENT_FLOAT64_INT32] = {PAIR_OPS(float64_int32)},
    [ELEMENT_LONG_DOUBLE_INT32] = {PAIR_OPS(long_double_int32)},
    [ELEMENT_FLOAT32_FLOAT32] = {PAIR_OPS(float32_float32)},
    [ELEMENT_FLOAT64_FLOAT64] = {PAIR_OPS(float64_float64)},
};

dense_kernel reduce_dense_in_c(unsigned op, unsigned kind)
{
    return kind < sizeof kernels / sizeof *kernels && op < ELEMENT_REPLACE ? kernels[kind][op] : NULL;
}
