/*
 * Puts, gets and atomics. On a mapped target C serves those with one dense datatype, and puts and
 * gets with one datatype of evenly spaced blocks. All else, every error included, goes to the engine.
 */
#pragma once

#include <string.h>

#include "datatype.h"
#include "parameters.h"
#include "predefined.h"
#include "stripe.h"
#include "../core/order.h"
#include "view.h"
#include "window.h"

struct data {
    const void *address; /* of the target: its displacement */
    MPI_Count count;
    MPI_Datatype type;
};

/* Of the names in parameters.h. */
#define ORIGIN ((struct data){origin, origin_count, origin_type})
#define RESULT ((struct data){result, result_count, result_type})
#define TARGET ((struct data){(void *)disp, target_count, target_type})

struct operation {
    const char *call;
    uint8_t mode;
    MPI_Op op;
    struct data origin, result, target;
    int rank;
    const void *expected;
    MPI_Request *request; /* NULL unless the call returns one */
};

__attribute__((cold)) int access_otherwise(struct window *w, const struct operation *o);

/* Some bytes of a target, as this process has mapped them. */
struct spot {
    void *local;
    uint64_t address; /* the owner's */
    uint64_t bytes;
    const struct shmrma_type *type;
    const struct arena_guest *guest;
};

/* How much of a view to try. Searching its list takes more registers than a function without a frame has. */
enum reach { FRONT_ONLY, WHOLE_VIEW };

/*
 * Finds the bytes that start low bytes after a displacement. A negative displacement
 * or count makes a number that no window reaches. Finding them acquires guest.
 */
FAST_PATH bool locate_span(const struct window *w, int rank, MPI_Aint disp, int64_t low, uint64_t bytes, enum reach reach,
                           struct spot *spot)
{
    if (!epochs_allow(&w->epochs, rank)) {
        return false;
    }
    const struct window_target *t = &w->targets[(unsigned)rank];
    const struct route_view *view = &t->target.view;
    spot->bytes = bytes;
    spot->guest = &t->target.guest;
    bool found = false;
    if (w->dynamic) {
        spot->address = (uint64_t)disp + (uint64_t)low;
        found = view_dynamic(view, spot->address, bytes, &spot->local);
    } else {
        int64_t offset = 0;
        if (unlikely(__builtin_mul_overflow(disp, (int64_t)t->unit, &offset)) ||
            (low != 0 && unlikely(disp < 0 || __builtin_add_overflow(offset, low, &offset)))) {
            return false;
        }
        found = view_static(view, offset, bytes, &spot->local);
        spot->address = t->target.description.address + offset;
    }
    return likely(found) || (reach == WHOLE_VIEW && view_search(view, spot->address, bytes, &spot->local));
}

FAST_PATH bool locate_within(const struct window *w, struct data target, int rank, enum reach reach, struct spot *spot)
{
    const struct datatype *type = datatype_find(target.type);
    int64_t bytes = 0;
    if (unlikely(type == NULL) || unlikely(__builtin_mul_overflow(target.count, (int64_t)type->engine.dense_size, &bytes))) {
        return false;
    }
    spot->type = &type->engine;
    return locate_span(w, rank, (MPI_Aint)target.address, 0, bytes, reach, spot);
}

FAST_PATH bool locate(const struct window *w, struct data target, int rank, struct spot *spot)
{
    return locate_within(w, target, rank, WHOLE_VIEW, spot);
}

FAST_PATH bool mirrors(struct data local, struct data target)
{
    return likely(local.type == target.type) && likely(local.count == target.count) && likely(local.address != NULL);
}

/* Returns MPI_SUCCESS, so that a front can end with a jump to it. */
int copy_block(void *to, const void *from, size_t bytes);

FAST_PATH int copy(void *to, const void *from, size_t bytes)
{
    if (likely(bytes == sizeof(uint64_t))) {
        memmove(to, from, sizeof(uint64_t));
        return MPI_SUCCESS;
    }
    return copy_block(to, from, bytes);
}

/* Ordering: as after a local flush, no later access may pass the loads of a completed request. */
FAST_PATH int finish(struct window *w, MPI_Request *request, int class)
{
    if (request == NULL || class != MPI_SUCCESS) {
        return class;
    }
    order_after_loads();
    count_poll(&w->epochs);
    return front_done_request(w, request);
}

FAST_PATH int access_put(struct window *w, const char *call, struct data origin, int rank, struct data target,
                         MPI_Request *request)
{
    struct spot spot;
    if (mirrors(origin, target) && locate(w, target, rank, &spot)) {
        thread.has_stored = true;
        return finish(w, request, copy(spot.local, origin.address, spot.bytes));
    }
    return access_otherwise(
        w, &(struct operation){call, ROUTE_PUT, .origin = origin, .target = target, .rank = rank, .request = request});
}

FAST_PATH int access_get(struct window *w, const char *call, struct data result, int rank, struct data target,
                         MPI_Request *request)
{
    struct spot spot;
    if (mirrors(result, target) && locate(w, target, rank, &spot)) {
        return finish(w, request, copy((void *)result.address, spot.local, spot.bytes));
    }
    return access_otherwise(
        w, &(struct operation){call, ROUTE_GET, .result = result, .target = target, .rank = rank, .request = request});
}

/* Whether the spot is aligned, and of a size for which C has hardware atomics. */
FAST_PATH bool is_word(const struct spot *spot)
{
    return likely(spot->bytes == 8 || spot->bytes == 4) && likely((spot->address & (spot->bytes - 1)) == 0);
}

FAST_PATH bool is_one_word(const struct spot *spot)
{
    return likely(spot->bytes == spot->type->element_size) && is_word(spot);
}

/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types */
#define DEFINE_ATOMICS(bits, word, real)                                                                          \
    FAST_PATH void add##bits(word *p, const void *operand, void *result, bool is_real)                            \
    {                                                                                                             \
        union {                                                                                                   \
            word integer;                                                                                         \
            real number;                                                                                          \
        } value, next;                                                                                            \
        memcpy(&value, operand, sizeof value);                                                                    \
        word old = is_real ? __atomic_load_n(p, __ATOMIC_SEQ_CST)                                                 \
                           : __atomic_fetch_add(p, value.integer, __ATOMIC_SEQ_CST);                              \
        for (bool done = !is_real; !done;) {                                                                      \
            next.integer = old;                                                                                   \
            next.number += value.number;                                                                          \
            done = likely(__atomic_compare_exchange_n(p, &old, next.integer, false, __ATOMIC_SEQ_CST,             \
                                                      __ATOMIC_SEQ_CST));                                         \
        }                                                                                                         \
        if (result != NULL) {                                                                                     \
            memcpy(result, &old, sizeof old);                                                                     \
        }                                                                                                         \
    }                                                                                                             \
                                                                                                                  \
    FAST_PATH void update##bits(word *p, const void *operand, void *result, unsigned op,                          \
                                const struct shmrma_type *type)                                                   \
    {                                                                                                             \
        if (op == ELEMENT_SUM && type->kind <= ELEMENT_FLOAT64) {                                                 \
            add##bits(p, operand, result, type->kind > ELEMENT_UINT64);                                           \
            return;                                                                                               \
        }                                                                                                         \
        word value = 0;                                                                                           \
        if (op != ELEMENT_NO_OP) {                                                                                \
            memcpy(&value, operand, sizeof value);                                                                \
        }                                                                                                         \
        word old = op == ELEMENT_REPLACE ? __atomic_exchange_n(p, value, __ATOMIC_SEQ_CST)                        \
                                         : __atomic_load_n(p, __ATOMIC_SEQ_CST);                                  \
        for (bool done = op == ELEMENT_REPLACE || op == ELEMENT_NO_OP; !done;) {                                  \
            word next = (word)reduce_word(type->reduce[op], old, value, sizeof value);                            \
            done = __atomic_compare_exchange_n(p, &old, next, false, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST);         \
        }                                                                                                         \
        if (result != NULL) {                                                                                     \
            memcpy(result, &old, sizeof old);                                                                     \
        }                                                                                                         \
    }                                                                                                             \
                                                                                                                  \
    FAST_PATH void swap##bits(word *p, const void *operand, const void *expected, void *result)                   \
    {                                                                                                             \
        word next;                                                                                                \
        word old;                                                                                                 \
        memcpy(&next, operand, sizeof next);                                                                      \
        memcpy(&old, expected, sizeof old);                                                                       \
        __atomic_compare_exchange_n(p, &old, next, false, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST);                    \
        memcpy(result, &old, sizeof old);                                                                         \
    }
/* NOLINTEND(bugprone-macro-parentheses) */

/* Runs a kernel on one element, held in the low bytes of a word. */
uint64_t reduce_word(shmrma_kernel kernel, uint64_t old, uint64_t operand, size_t bytes);

DEFINE_ATOMICS(32, uint32_t, float)
DEFINE_ATOMICS(64, uint64_t, double)

/* Updates what is not one word, mostly under the stripe's lock, or returns false with nothing done. */
bool update_vector(struct spot spot, const void *operand, void *result, unsigned op);

FAST_PATH bool update(const struct window *w, const void *operand, void *result, int rank, struct data target, unsigned op)
{
    struct spot spot;
    if (!locate(w, target, rank, &spot) || unlikely(!(spot.type->ops >> op & 1)) ||
        unlikely(op != ELEMENT_NO_OP && spot.type->reduce[op] == NULL)) {
        return false;
    }
    if (!is_one_word(&spot)) {
        return update_vector(spot, operand, result, op);
    }
    uint32_t *hold = stripe_enter_single(spot.guest, spot.address);
    if (unlikely(hold == NULL)) {
        return false;
    }
    if (likely(spot.bytes == 8)) {
        update64(spot.local, operand, result, op, spot.type);
    } else {
        update32(spot.local, operand, result, op, spot.type);
    }
    stripe_leave(hold);
    return true;
}

FAST_PATH int access_accumulate(struct window *w, const char *call, struct data origin, int rank, struct data target,
                                MPI_Op op, MPI_Request *request)
{
    if (mirrors(origin, target) && update(w, origin.address, NULL, rank, target, op_of(op))) {
        return finish(w, request, MPI_SUCCESS);
    }
    return access_otherwise(
        w, &(struct operation){call, ROUTE_ACCUMULATE, op, origin, .target = target, .rank = rank, .request = request});
}

FAST_PATH int access_fetch(struct window *w, const char *call, struct data origin, struct data result, int rank,
                           struct data target, MPI_Op op, MPI_Request *request)
{
    if ((mirrors(origin, target) || op == MPI_NO_OP) && mirrors(result, target) &&
        update(w, origin.address, (void *)result.address, rank, target, op_of(op))) {
        return finish(w, request, MPI_SUCCESS);
    }
    return access_otherwise(w, &(struct operation){call, ROUTE_FETCH, op, origin, result, target, rank, NULL, request});
}

FAST_PATH int access_compare(struct window *w, const void *origin, const void *expected, void *result, MPI_Datatype type,
                             int rank, MPI_Aint disp)
{
    struct data target = {(void *)disp, 1, type};
    struct spot spot;
    uint32_t *hold = NULL;
    if (likely(origin != NULL && expected != NULL && result != NULL) && locate(w, target, rank, &spot) && is_one_word(&spot) &&
        likely(spot.type->comparable) && likely((hold = stripe_enter_single(spot.guest, spot.address)) != NULL)) {
        if (likely(spot.bytes == 8)) {
            swap64(spot.local, origin, expected, result);
        } else {
            swap32(spot.local, origin, expected, result);
        }
        stripe_leave(hold);
        return MPI_SUCCESS;
    }
    return access_otherwise(w, &(struct operation){"MPI_Compare_and_swap", ROUTE_COMPARE, MPI_REPLACE, {origin, 1, type},
                                                   {result, 1, type}, target, rank, expected, NULL});
}
