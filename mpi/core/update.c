/* Accumulates, fetches and compare-and-swap on mapped memory, under the owner's stripes. */
#include <stdlib.h>

#include "stripe.h"
#include "transfer.h"
#include "word.h"

enum { LARGEST_ELEMENT = 32 };

/* So few stripes cost less to lock than to rule out. */
enum { FEW_STRIPES = 3 };

FAST_PATH void update_word_of(size_t size, const struct shmrma_transfer *x, void *local, const char *operand, char *result)
{
    uint64_t value = operand != NULL ? word_at(operand, size) : 0;
    uint64_t old = x->mode == TRANSFER_COMPARE ? word_swap_if(local, size, word_at((void *)x->expected, size), value)
                                            : word_update(local, size, value, x->op, x->target.type->kind);
    if (result != NULL) {
        memcpy(result, &old, size);
    }
}

FAST_PATH struct shmrma_outcome update_word(const struct route_target *t, const struct shmrma_transfer *x, struct spot spot,
                                            const char *operand, char *result, int64_t size)
{
    uint32_t *hold = stripe_announce(&t->client, spot.address);
    if (unlikely(hold == NULL)) {
        struct shmrma_outcome outcome = stripe_lock_single(t, spot.address);
        if (outcome.cause != SHMRMA_OK) {
            return outcome;
        }
        hold = &t->client.arena->stripes[stripe_of(spot.address)].holder;
    }
    if (likely(size == 8)) {
        update_word_of(8, x, spot.local, operand, result);
    } else if (size == 4) {
        update_word_of(4, x, spot.local, operand, result);
    } else if (size == 2) {
        update_word_of(2, x, spot.local, operand, result);
    } else {
        update_word_of(1, x, spot.local, operand, result);
    }
    stripe_leave(hold);
    return SUCCEEDED;
}

/* The result may be either of the other buffers. */
static void swap_plainly(void *local, const void *operand, const void *expected, void *result, size_t size)
{
    char old[LARGEST_ELEMENT];
    memcpy(old, local, size);
    if (memcmp(old, expected, size) == 0) {
        memmove(local, operand, size);
    }
    memcpy(result, old, size);
}

/* One granule at a time, so that origins follow each other through a long vector. */
__attribute__((noinline)) static struct shmrma_outcome update_vector(const struct route_target *t, const struct shmrma_transfer *x,
                                                                     struct spot spot, const char *operand, char *result, int64_t bytes)
{
    for (int64_t done = 0, part = 0; done < bytes; done += part) {
        char *local = (char *)spot.local + done;
        uint32_t room = STRIPE_GRANULE - (spot.address + done) % STRIPE_GRANULE;
        uint32_t unit = x->target.type->element_size;
        part = likely(bytes - done <= room) ? bytes - done : (int64_t)((room + unit - 1) / unit) * unit;
        uint64_t stripes = stripes_of(spot.address + done, part);
        struct shmrma_outcome outcome = stripes_lock(t, stripes);
        if (unlikely(outcome.cause != SHMRMA_OK)) {
            return outcome;
        }
        if (unlikely(x->mode == TRANSFER_COMPARE)) {
            swap_plainly(local, operand, (void *)x->expected, result, part);
        } else {
            if (result != NULL) {
                copy_block(result + done, local, part);
            }
            if (operand != NULL) {
                kernels_of(x->target.type, x->op)->dense(local, operand + done, part);
            }
        }
        stripes_unlock(t, stripes);
    }
    thread.has_stored |= operand != NULL;
    return SUCCEEDED;
}

struct shmrma_outcome update_block(const struct route_target *t, const struct shmrma_transfer *x, struct spot spot, const char *operand,
                                   char *result, int64_t bytes)
{
    if (bytes == x->target.type->element_size && is_word(spot.address, bytes)) {
        return update_word(t, x, spot, operand, result, bytes);
    }
    return update_vector(t, x, spot, operand, result, bytes);
}

/* An update that is under way. */
struct update {
    const struct route_target *t;
    const struct shmrma_transfer *x;
    uint64_t shift;   /* the owner's address minus the local one */
    uint64_t stripes; /* of the whole span */
    struct walker *target, *result;
};

/* The stripes of the target's next bytes. */
static uint64_t stripes_ahead(const struct update *u, int64_t bytes)
{
    WALKER_COPY(scout, u->x->target.type, u->target);
    uint64_t set = 0;
    while (bytes > 0 && set != u->stripes) {
        struct run r = walker_next(&scout, bytes);
        bytes -= r.bytes;
        r.address += u->shift;
        if (r.offsets == NULL && (r.count == 1 || llabs(r.stride) < STRIPE_GRANULE)) {
            int64_t last = (r.count - 1) * r.stride;
            set |= stripes_of(r.address + least(last, 0), llabs(last) + r.block);
            continue;
        }
        /* No block is longer than a granule, so its ends are in all of its stripes. */
        for (int64_t i = 0; i < r.count && set != u->stripes; i++) {
            uint64_t first = run_address(&r, i);
            set |= 1ULL << stripe_of(first) | 1ULL << stripe_of(first + run_length(&r, i) - 1);
        }
    }
    return set;
}

/* The hole in a pair of a short and an int splits it between blocks, where no kernel can follow. */
__attribute__((noinline)) static void combine_packed(const struct update *u, struct walker *operand, int64_t bytes)
{
    char values[STAGE_BYTES];
    char operands[STAGE_BYTES];
    for (int64_t part = 0; bytes > 0; bytes -= part) {
        part = least(bytes, STAGE_BYTES);
        WALKER_COPY(reader, u->x->target.type, u->target);
        struct walker packed[] = {walker_of_block(values), walker_of_block(operands), walker_of_block(values)};
        layout_move(&packed[0], &reader, part, COPY_KERNELS);
        layout_move(&packed[1], operand, part, COPY_KERNELS);
        kernels_of(u->x->target.type, u->x->op)->dense(values, operands, part);
        layout_move(u->target, &packed[2], part, COPY_KERNELS);
    }
}

static void update_batch(const struct update *u, struct walker *operand, int64_t bytes)
{
    if (operand == NULL) {
        layout_move(u->result, u->target, bytes, COPY_KERNELS);
        return;
    }
    if (u->result != NULL) {
        WALKER_COPY(reader, u->x->target.type, u->target);
        layout_move(u->result, &reader, bytes, COPY_KERNELS);
    }
    if (unlikely(u->x->target.type->kind == ELEMENT_INT16_INT32)) {
        combine_packed(u, operand, bytes);
    } else {
        layout_move(u->target, operand, bytes, kernels_of(u->x->target.type, u->x->op));
    }
    thread.has_stored = true;
}

/* Updates the next bytes, or only fetches them if there is no operand. No hold covers more data than a granule has. */
static struct shmrma_outcome update_batches(const struct update *u, struct walker *operand, int64_t bytes)
{
    uint64_t further = u->stripes;
    for (int i = 0; i < FEW_STRIPES; i++) {
        further &= further - 1;
    }
    for (int64_t batch = 0; bytes > 0; bytes -= batch) {
        batch = bytes <= STRIPE_GRANULE ? bytes : STRIPE_GRANULE - STRIPE_GRANULE % u->x->target.type->element_size;
        uint64_t stripes = further == 0 ? u->stripes : stripes_ahead(u, batch);
        struct shmrma_outcome outcome = stripes_lock(u->t, stripes);
        if (unlikely(outcome.cause != SHMRMA_OK)) {
            return outcome;
        }
        update_batch(u, operand, batch);
        stripes_unlock(u->t, stripes);
    }
    return SUCCEEDED;
}

static struct shmrma_outcome update_from(struct walker *operand, const struct route_target *t, const struct shmrma_transfer *x,
                                         struct spot spot, const struct shapes *s)
{
    WALKER(target, x->target.type, (uintptr_t)spot.local - s->target.low);
    struct update u = {t, x, spot.address - (uintptr_t)spot.local, stripes_of(spot.address, s->target.span), &target, NULL};
    if (x->mode == TRANSFER_ACCUMULATE) {
        return update_batches(&u, operand, s->origin.size);
    }
    WALKER(result, x->result.type, x->result.address);
    u.result = &result;
    /* A short operand updates only the first elements, but all are fetched. */
    struct shmrma_outcome outcome = update_batches(&u, operand, s->origin.size);
    return outcome.cause != SHMRMA_OK ? outcome : update_batches(&u, NULL, s->target.size - s->origin.size);
}

/* MPI forbids a result that overwrites the operand, but programs do it. */
__attribute__((noinline)) static struct shmrma_outcome update_from_copy(const struct route_target *t, const struct shmrma_transfer *x,
                                                                        struct spot spot, const struct shapes *s)
{
    char stage[STAGE_BYTES];
    char *packed = s->bytes <= STAGE_BYTES ? stage : malloc(s->bytes);
    if (packed == NULL) {
        return (struct shmrma_outcome){SHMRMA_RESOURCES, strdup("no memory to copy an origin that overlaps the result")};
    }
    layout_pack(packed, x->origin, s->bytes);
    struct walker operand = walker_of_block(packed);
    struct shmrma_outcome outcome = s->target.dense && s->result.dense && s->bytes == s->target.size
                                        ? update_block(t, x, spot, packed, (char *)(x->result.address + s->result.low), s->bytes)
                                        : update_from(&operand, t, x, spot, s);
    if (packed != stage) {
        free(packed);
    }
    return outcome;
}

struct shmrma_outcome update_layout(const struct route_target *t, const struct shmrma_transfer *x, struct spot spot, const struct shapes *s)
{
    if (s->origin.size == 0) {
        return update_from(NULL, t, x, spot, s);
    }
    if (x->mode == TRANSFER_FETCH && result_covers_origin(x, s)) {
        return update_from_copy(t, x, spot, s);
    }
    WALKER(operand, x->origin.type, x->origin.address);
    return update_from(&operand, t, x, spot, s);
}
