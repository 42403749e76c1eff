/*
 * Runs any put, get or atomic operation on mapped memory. It knows only whether an operation
 * is valid: window.Operation checks the same, and says what is wrong.
 */
#pragma once

#include "layout.h"
#include "stripe.h"
#include "view.h"

/* Completes the engine's table of kernels, once it has started. */
void transfer_prepare(void);

/* As memmove. Returns zero, which is MPI_SUCCESS, so that a front can end with a jump to it. */
int copy_block(void *to, const void *from, size_t bytes);

FAST_PATH int copy(void *to, const void *from, size_t bytes)
{
    if (likely(bytes == sizeof(uint64_t))) {
        memmove(to, from, sizeof(uint64_t));
        return 0;
    }
    return copy_block(to, from, bytes);
}

/* Combines a block of several elements with one that lies under a single, free stripe. Returns false with nothing done. */
FAST_PATH bool try_reduce(const struct arena_client *client, struct spot spot, const void *operand, int64_t bytes,
                          const struct shmrma_type *type, unsigned op)
{
    bool fits = bytes > type->element_size && spot.address % STRIPE_GRANULE + bytes <= STRIPE_GRANULE;
    uint32_t *hold = likely(fits && op < ELEMENT_NO_OP && (type->ops >> op & 1)) ? stripe_try_plain(client, spot.address) : NULL;
    if (unlikely(hold == NULL)) {
        return false;
    }
    thread.has_stored = true;
    kernels_of(type, op)->dense(spot.local, operand, bytes);
    stripe_leave(hold);
    return true;
}

/* The data of some instances of a type. */
struct shape {
    int64_t size;
    int64_t low, span; /* it lies in so many bytes from that offset */
    bool dense;        /* it is one block */
};

/* Returns false if a number overflows. */
FAST_PATH bool measure(const struct shmrma_data *data, struct shape *shape)
{
    const struct shmrma_type *type = data->type;
    *shape = (struct shape){type->size, type->low, type->high - type->low, data->count <= type->dense_count};
    if (likely(data->count == 1)) {
        return true;
    }
    if (__builtin_mul_overflow(data->count, type->size, &shape->size)) {
        return false;
    }
    if (shape->dense || shape->size == 0) {
        shape->span = shape->size;
        return true;
    }
    int64_t last = 0;
    if (__builtin_mul_overflow(data->count - 1, type->extent, &last)) {
        return false;
    }
    return last >= 0 ? !__builtin_add_overflow(shape->span, last, &shape->span)
                     : !__builtin_sub_overflow(shape->span, last, &shape->span) && !__builtin_add_overflow(shape->low, last, &shape->low);
}

struct shapes {
    struct shape origin, result, target; /* one that the operation does not use is empty */
    int64_t bytes;                       /* that move: a receiver may be larger than its sender */
};

FAST_PATH bool measure_buffer(const struct shmrma_transfer *x, unsigned mode, const struct shmrma_data *data, struct shape *shape)
{
    if (unlikely(!measure(data, shape))) {
        return false;
    }
    /* A null address is MPI_BOTTOM if the type holds addresses. */
    bool has_address = likely(data->address >= SHMRMA_FIRST_PAGE) || (data->address == 0 && shape->low >= SHMRMA_FIRST_PAGE);
    return likely(has_address && (mode < TRANSFER_ACCUMULATE || data->type->kind == x->target.type->kind)) || shape->size == 0;
}

FAST_PATH bool reads_origin(unsigned mode, unsigned op)
{
    return mode == TRANSFER_PUT || (mode != TRANSFER_GET && op != ELEMENT_NO_OP);
}

FAST_PATH bool writes_result(unsigned mode)
{
    return mode != TRANSFER_PUT && mode != TRANSFER_ACCUMULATE;
}

/* Returns whether the buffers, types and operation are valid. Here and below, mode repeats that of x, as a constant. */
FAST_PATH bool transfer_measure(const struct shmrma_transfer *x, unsigned mode, struct shapes *s)
{
    s->origin = s->result = (struct shape){.dense = true};
    if (unlikely(!measure(&x->target, &s->target)) ||
        (mode >= TRANSFER_ACCUMULATE && unlikely(!(x->target.type->ops >> x->op & 1)) && s->target.size > 0) ||
        (mode == TRANSFER_COMPARE && unlikely(x->expected < SHMRMA_FIRST_PAGE))) {
        return false;
    }
    s->bytes = s->target.size;
    if (reads_origin(mode, x->op)) {
        if (unlikely(!measure_buffer(x, mode, &x->origin, &s->origin)) || unlikely(s->origin.size > s->target.size)) {
            return false;
        }
        s->bytes = s->origin.size;
    }
    return !writes_result(mode) || (likely(measure_buffer(x, mode, &x->result, &s->result)) && likely(s->result.size >= s->target.size));
}

/* The two halves of transfer_mapped's atomic modes. The first takes a block on each side. */
struct shmrma_outcome update_block(const struct route_target *t, const struct shmrma_transfer *x, struct spot spot, const char *operand,
                                   char *result, int64_t bytes);
struct shmrma_outcome update_layout(const struct route_target *t, const struct shmrma_transfer *x, struct spot spot, const struct shapes *s);

FAST_PATH bool overlap(uintptr_t a, int64_t a_bytes, uintptr_t b, int64_t b_bytes)
{
    return a - b < (uint64_t)b_bytes || b - a < (uint64_t)a_bytes;
}

FAST_PATH bool result_covers_origin(const struct shmrma_transfer *x, const struct shapes *s)
{
    return s->origin.size > 0 && overlap(x->origin.address + s->origin.low, s->origin.span, x->result.address + s->result.low, s->result.span);
}

/* Runs a measured operation, whose target has data. spot is the lowest byte of that. It fails only if a wait for a stripe does. */
FAST_PATH struct shmrma_outcome transfer_mapped(const struct route_target *t, const struct shmrma_transfer *x, unsigned mode,
                                                const struct shapes *s, struct spot spot)
{
    bool dense = s->target.dense && s->origin.dense && s->result.dense;
    const char *origin = reads_origin(mode, x->op) ? (const char *)(x->origin.address + s->origin.low) : NULL;
    char *result = writes_result(mode) ? (char *)(x->result.address + s->result.low) : NULL;
    uintptr_t target = (uintptr_t)spot.local - s->target.low;
    if (mode >= TRANSFER_ACCUMULATE) {
        if (likely(dense && s->bytes == s->target.size && (mode != TRANSFER_FETCH || !result_covers_origin(x, s)))) {
            return update_block(t, x, spot, origin, result, s->bytes);
        }
        struct shapes spilled = *s; /* so that the caller's may stay in registers */
        return update_layout(t, x, spot, &spilled);
    }
    if (mode == TRANSFER_PUT) {
        thread.has_stored = true;
    }
    if (dense) {
        copy(mode == TRANSFER_PUT ? spot.local : result, mode == TRANSFER_PUT ? origin : spot.local, s->bytes);
    } else if (mode == TRANSFER_GET) {
        layout_copy(x->result.type, x->result.address, x->target.type, target, s->bytes);
    } else if (s->bytes > 0) {
        layout_copy(x->target.type, target, x->origin.type, x->origin.address, s->bytes);
    }
    return SUCCEEDED;
}

/*
 * For a target that no one span of the view holds: finds its blocks one by one, among several
 * attachments or adopted parts. It runs the operation, and returns true, if they lie in one mapping.
 */
bool transfer_by_blocks(const struct window_target *t, bool dynamic, const struct shmrma_transfer *x, const struct shapes *s,
                        struct shmrma_outcome *outcome);
