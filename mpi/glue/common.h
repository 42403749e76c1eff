/*
 * The commonest operations, for the calls that return no request. They call nothing, so
 * they need no stack frame, and end with a jump to the general case of access.h. That is
 * a jump only because its parameters are those of the MPI call.
 */
#pragma once

#include "access.h"

int general_put(ORIGIN_PARAMETERS(MPI_Count), TARGET_PARAMETERS(MPI_Count), struct window *w);
int general_get(RESULT_PARAMETERS(MPI_Count), TARGET_PARAMETERS(MPI_Count), struct window *w);
int general_accumulate(ORIGIN_PARAMETERS(MPI_Count), TARGET_PARAMETERS(MPI_Count), MPI_Op op, struct window *w);
int general_fetch(const void *origin, void *result, MPI_Datatype type, int rank, MPI_Aint disp, MPI_Op op, struct window *w);
int general_compare(const void *origin, const void *expected, void *result, MPI_Datatype type, int rank, MPI_Aint disp,
                    struct window *w);

/* For a common case that has found origin and target alike, which leaves it two values fewer to keep. */
#define MIRRORED(address) address, target_count, target_type, TARGET_ARGUMENTS

FAST_PATH int common_put(ORIGIN_PARAMETERS(MPI_Count), TARGET_PARAMETERS(MPI_Count), struct window *w)
{
    struct spot spot;
    if (!mirrors(ORIGIN, TARGET)) {
        return general_put(ORIGIN_ARGUMENTS, TARGET_ARGUMENTS, w);
    }
    if (!locate_within(w, TARGET, rank, FRONT_ONLY, &spot)) {
        return general_put(MIRRORED(origin), w);
    }
    thread.has_stored = true;
    return copy(spot.local, origin, spot.bytes);
}

FAST_PATH int common_get(RESULT_PARAMETERS(MPI_Count), TARGET_PARAMETERS(MPI_Count), struct window *w)
{
    struct spot spot;
    if (!mirrors(RESULT, TARGET)) {
        return general_get(RESULT_ARGUMENTS, TARGET_ARGUMENTS, w);
    }
    if (!locate_within(w, TARGET, rank, FRONT_ONLY, &spot)) {
        return general_get(MIRRORED(result), w);
    }
    return copy(result, spot.local, spot.bytes);
}

/* Permits one hardware atomic on an aligned element under an open stripe, or returns NULL. */
FAST_PATH uint32_t *enter_word(const struct window *w, int rank, MPI_Aint disp, uint64_t bytes, struct spot *spot)
{
    bool found = locate_span(w, rank, disp, 0, bytes, FRONT_ONLY, spot);
    return found && is_word(spot) ? stripe_announce(spot->guest, spot->address) : NULL;
}

FAST_PATH bool add_word(const struct window *w, const void *operand, void *result, int rank, MPI_Aint disp, enum word word)
{
    struct spot spot;
    uint32_t *hold = enter_word(w, rank, disp, word == WORD_INT32 ? 4 : 8, &spot);
    if (unlikely(hold == NULL)) {
        return false;
    }
    if (word == WORD_INT32) {
        add32(spot.local, operand, result, false);
    } else {
        add64(spot.local, operand, result, word == WORD_FLOAT64);
    }
    stripe_leave(hold);
    return true;
}

FAST_PATH bool add(const struct window *w, const void *operand, void *result, MPI_Datatype type, int rank, MPI_Aint disp)
{
    enum word word = word_of(type);
    if (likely(word == WORD_INT64)) {
        return add_word(w, operand, result, rank, disp, WORD_INT64);
    }
    if (word == WORD_FLOAT64) {
        return add_word(w, operand, result, rank, disp, WORD_FLOAT64);
    }
    return word == WORD_INT32 && add_word(w, operand, result, rank, disp, WORD_INT32);
}

FAST_PATH int common_accumulate(ORIGIN_PARAMETERS(MPI_Count), TARGET_PARAMETERS(MPI_Count), MPI_Op op, struct window *w)
{
    if (target_count != 1 || !mirrors(ORIGIN, TARGET) || unlikely(op != MPI_SUM)) {
        return general_accumulate(ORIGIN_ARGUMENTS, TARGET_ARGUMENTS, op, w);
    }
    return add(w, origin, NULL, target_type, rank, disp) ? MPI_SUCCESS : general_accumulate(MIRRORED(origin), MPI_SUM, w);
}

FAST_PATH int common_fetch(const void *origin, void *result, MPI_Datatype type, int rank, MPI_Aint disp, MPI_Op op,
                           struct window *w)
{
    if (likely(op == MPI_SUM) && likely(origin != NULL) && likely(result != NULL) && add(w, origin, result, type, rank, disp)) {
        return MPI_SUCCESS;
    }
    return general_fetch(origin, result, type, rank, disp, op, w);
}

FAST_PATH int common_compare(const void *origin, const void *expected, void *result, MPI_Datatype type, int rank,
                             MPI_Aint disp, struct window *w)
{
    struct spot spot;
    uint32_t *hold = NULL;
    enum word word = likely(origin != NULL) && likely(expected != NULL) && likely(result != NULL) ? word_of(type) : WORD_NONE;
    if (likely(word == WORD_INT64) && likely((hold = enter_word(w, rank, disp, 8, &spot)) != NULL)) {
        swap64(spot.local, origin, expected, result);
    } else if (word == WORD_INT32 && likely((hold = enter_word(w, rank, disp, 4, &spot)) != NULL)) {
        swap32(spot.local, origin, expected, result);
    } else {
        return general_compare(origin, expected, result, type, rank, disp, w);
    }
    stripe_leave(hold);
    return MPI_SUCCESS;
}
