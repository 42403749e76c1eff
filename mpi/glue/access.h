/*
 * Puts, gets and atomics: the translation of MPI's arguments for mpi/core/transfer.h.
 *
 * The inline calls first try the shortest case, alike dense data at the front of a view. That
 * calls nothing, so it needs no stack frame, and ends with a jump to the general case. It is
 * a jump only because the parameters are those of the MPI call.
 */
#pragma once

#include "../calls/parameters.h"
#include "../core/stripe.h"
#include "../core/transfer.h"
#include "../core/word.h"
#include "datatype.h"
#include "window.h"

#define PUT_PARAMETERS ORIGIN_PARAMETERS(MPI_Count), TARGET_PARAMETERS(MPI_Count)
#define GET_PARAMETERS RESULT_PARAMETERS(MPI_Count), TARGET_PARAMETERS(MPI_Count)
#define ELEMENT_PARAMETERS void *result, MPI_Datatype type, int rank, MPI_Aint disp

int general_put(PUT_PARAMETERS, struct window *w);
int general_get(GET_PARAMETERS, struct window *w);
int attached_get(void *result, int64_t bytes, int rank, MPI_Aint disp, struct window *w);
int general_accumulate(PUT_PARAMETERS, MPI_Op op, struct window *w);
int alike_accumulate(PUT_PARAMETERS, MPI_Op op, struct window *w);
int general_fetch(const void *origin, ELEMENT_PARAMETERS, MPI_Op op, struct window *w);
int general_compare(const void *origin, const void *expected, ELEMENT_PARAMETERS, struct window *w);

int access_get_accumulate(ORIGIN_PARAMETERS(MPI_Count), GET_PARAMETERS, MPI_Op op, struct window *w);
int access_rput(PUT_PARAMETERS, struct window *w, MPI_Request *request);
int access_rget(GET_PARAMETERS, struct window *w, MPI_Request *request);
int access_raccumulate(PUT_PARAMETERS, MPI_Op op, struct window *w, MPI_Request *request);
int access_rget_accumulate(ORIGIN_PARAMETERS(MPI_Count), GET_PARAMETERS, MPI_Op op, struct window *w, MPI_Request *request);

_Static_assert(MPI_SUCCESS == 0, "copy returns it");

#define IS_ALIKE(buffer) (likely(buffer##_type == target_type) && likely(buffer##_count == target_count) && likely((buffer) != NULL))

/* Once both sides are known to be alike, this leaves two values fewer to keep. */
#define ALIKE(buffer) buffer, target_count, target_type, TARGET_ARGUMENTS

FAST_PATH bool is_mapped(const struct window *w, int rank, MPI_Aint disp, uint64_t bytes, enum reach reach, struct spot *spot)
{
    return epochs_allow(&w->epochs, rank) && view_locate(&w->targets[(unsigned)rank], w->dynamic, disp, 0, bytes, reach, spot);
}

FAST_PATH bool is_dense(MPI_Datatype type, MPI_Count count, int64_t *bytes)
{
    const struct datatype *found = datatype_find(type);
    return likely(found != NULL) && likely(!__builtin_mul_overflow(count, (int64_t)found->engine.dense_size, bytes));
}

FAST_PATH int access_put(PUT_PARAMETERS, struct window *w)
{
    struct spot spot;
    int64_t bytes = 0;
    if (!IS_ALIKE(origin)) {
        return general_put(ORIGIN_ARGUMENTS, TARGET_ARGUMENTS, w);
    }
    if (!is_dense(target_type, target_count, &bytes) || !is_mapped(w, rank, disp, bytes, FRONT_ONLY, &spot)) {
        return general_put(ALIKE(origin), w);
    }
    thread.has_stored = true;
    return copy(spot.local, origin, bytes);
}

FAST_PATH int access_get(GET_PARAMETERS, struct window *w)
{
    struct spot spot;
    int64_t bytes = 0;
    if (!IS_ALIKE(result)) {
        return general_get(RESULT_ARGUMENTS, TARGET_ARGUMENTS, w);
    }
    if (!is_dense(target_type, target_count, &bytes)) {
        return general_get(ALIKE(result), w);
    }
    if (w->dynamic && bytes > 0) {
        return attached_get(result, bytes, rank, disp, w);
    }
    return is_mapped(w, rank, disp, bytes, FRONT_ONLY, &spot) ? copy(result, spot.local, bytes) : general_get(ALIKE(result), w);
}

/* Adds to one word under an open stripe, or swaps it if a value is expected. Returns false with nothing done. */
FAST_PATH bool try_word(const struct window *w, const void *origin, const void *expected, void *result, int rank, MPI_Aint disp,
                        enum word word, enum reach reach)
{
    size_t size = word == WORD_INT32 ? sizeof(int32_t) : sizeof(int64_t);
    struct spot spot;
    if (!is_mapped(w, rank, disp, size, reach, &spot) || unlikely(!is_word(spot.address, size))) {
        return false;
    }
    uint32_t *hold = stripe_announce(&w->targets[(unsigned)rank].target.client, spot.address);
    if (unlikely(hold == NULL)) {
        return false;
    }
    uint64_t operand = word_at(origin, size);
    uint64_t old = expected != NULL ? word_swap_if(spot.local, size, word_at(expected, size), operand)
                                    : word_update(spot.local, size, operand, ELEMENT_SUM, word == WORD_FLOAT64 ? ELEMENT_FLOAT64 : ELEMENT_INT64);
    if (result != NULL) {
        memcpy(result, &old, size);
    }
    stripe_leave(hold);
    return true;
}

FAST_PATH bool try_type(const struct window *w, const void *origin, const void *expected, ELEMENT_PARAMETERS, enum reach reach)
{
    enum word word = word_of(type);
    if (likely(word == WORD_INT64)) {
        return try_word(w, origin, expected, result, rank, disp, WORD_INT64, reach);
    }
    if (word == WORD_FLOAT64) {
        return try_word(w, origin, expected, result, rank, disp, WORD_FLOAT64, reach);
    }
    return word == WORD_INT32 && try_word(w, origin, expected, result, rank, disp, WORD_INT32, reach);
}

FAST_PATH bool try_fetch(const void *origin, ELEMENT_PARAMETERS, MPI_Op op, const struct window *w, enum reach reach)
{
    return likely(op == MPI_SUM) && likely(origin != NULL) && likely(result != NULL) && try_type(w, origin, NULL, result, type, rank, disp, reach);
}

FAST_PATH int access_accumulate(PUT_PARAMETERS, MPI_Op op, struct window *w)
{
    if (!IS_ALIKE(origin)) {
        return general_accumulate(ORIGIN_ARGUMENTS, TARGET_ARGUMENTS, op, w);
    }
    if (target_count != 1 || unlikely(op != MPI_SUM)) {
        return alike_accumulate(ALIKE(origin), op, w);
    }
    return try_type(w, origin, NULL, NULL, target_type, rank, disp, FRONT_ONLY) ? MPI_SUCCESS : alike_accumulate(ALIKE(origin), MPI_SUM, w);
}

FAST_PATH int access_fetch(const void *origin, ELEMENT_PARAMETERS, MPI_Op op, struct window *w)
{
    return try_fetch(origin, result, type, rank, disp, op, w, FRONT_ONLY) ? MPI_SUCCESS : general_fetch(origin, result, type, rank, disp, op, w);
}

FAST_PATH int access_compare(const void *origin, const void *expected, ELEMENT_PARAMETERS, struct window *w)
{
    bool done = likely(origin != NULL) && likely(expected != NULL) && likely(result != NULL) &&
                try_type(w, origin, expected, result, type, rank, disp, FRONT_ONLY);
    return done ? MPI_SUCCESS : general_compare(origin, expected, result, type, rank, disp, w);
}
