/*
 * Hardware atomics on an aligned element of 1, 2, 4 or 8 bytes, a size that callers give as a constant.
 * Both architectures are little-endian, so an element is the start of a uint64_t.
 */
#pragma once

#include <string.h>

#include "base.h"

FAST_PATH bool is_word(uint64_t address, uint64_t size)
{
    return size <= sizeof(uint64_t) && ((address | size) & (size - 1)) == 0;
}

#define ON_WORD(builtin, p, size, ...)                                    \
    ((size) == 8   ? builtin((uint64_t *)(p), __VA_ARGS__)                \
     : (size) == 4 ? builtin((uint32_t *)(p), __VA_ARGS__)                \
     : (size) == 2 ? builtin((uint16_t *)(p), __VA_ARGS__)                \
                   : builtin((uint8_t *)(p), __VA_ARGS__))

FAST_PATH uint64_t word_at(const void *p, size_t size)
{
    uint64_t word = 0;
    memcpy(&word, p, size);
    return word;
}

#define COMPARE_AND_SWAP(p, expected, next)                                                     \
    ({                                                                                          \
        __typeof__(*(p)) seen = (expected);                                                     \
        __atomic_compare_exchange_n(p, &seen, next, false, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST); \
        seen;                                                                                   \
    })

/* These return the old value. */
FAST_PATH uint64_t word_swap_if(void *p, size_t size, uint64_t expected, uint64_t next)
{
    return ON_WORD(COMPARE_AND_SWAP, p, size, expected, next);
}

FAST_PATH uint64_t word_add(void *p, size_t size, uint64_t operand)
{
    return ON_WORD(__atomic_fetch_add, p, size, operand, __ATOMIC_SEQ_CST);
}

FAST_PATH uint64_t sum_of_reals(size_t size, uint64_t a, uint64_t b)
{
    union {
        uint64_t bits;
        double wide;
        float narrow;
    } sum = {a}, term = {b};
    if (size == sizeof(double)) {
        sum.wide += term.wide;
    } else {
        sum.narrow += term.narrow;
    }
    return sum.bits;
}

/* With no kernel, it adds floating-point numbers. */
FAST_PATH uint64_t word_reduce(void *p, size_t size, uint64_t operand, shmrma_kernel kernel)
{
    for (uint64_t old = ON_WORD(__atomic_load_n, p, size, __ATOMIC_SEQ_CST);;) {
        uint64_t next = 0;
        if (kernel == NULL) {
            next = sum_of_reals(size, old, operand);
        } else {
            uint64_t pair[] = {old, operand};
            kernel(&pair[0], &pair[1], size);
            next = pair[0];
        }
        uint64_t seen = word_swap_if(p, size, old, next);
        if (likely(seen == old)) {
            return old;
        }
        old = seen;
    }
}

FAST_PATH uint64_t word_update(void *p, size_t size, uint64_t operand, unsigned op, unsigned kind)
{
    if (op == ELEMENT_SUM && kind <= ELEMENT_UINT64) {
        return word_add(p, size, operand);
    }
    if (op == ELEMENT_SUM && kind <= ELEMENT_FLOAT64 && size >= sizeof(float)) {
        return word_reduce(p, size, operand, NULL);
    }
    if (op == ELEMENT_REPLACE) {
        return ON_WORD(__atomic_exchange_n, p, size, operand, __ATOMIC_SEQ_CST);
    }
    if (op == ELEMENT_NO_OP) {
        return ON_WORD(__atomic_load_n, p, size, __ATOMIC_SEQ_CST);
    }
    return word_reduce(p, size, operand, engine.machine.kernels[kind][op].dense);
}
