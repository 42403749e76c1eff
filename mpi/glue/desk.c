#include "desk.h"

#include <sched.h>
#include <string.h>

#include "spin.h"

static bool change_turn(struct arena_desk *desk, uint32_t from, uint32_t to)
{
    return __atomic_compare_exchange_n(&desk->turn, &from, to, false, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST);
}

static bool offer(struct arena_desk *desk, struct arena_errand *errand)
{
    if (!change_turn(desk, ARENA_VACANT, ARENA_CLAIMED)) {
        return false;
    }
    desk->errand = *errand;
    RELEASE(desk->turn, ARENA_OFFERED);
    for (unsigned pauses = 0; ACQUIRE(desk->turn) < ARENA_DONE; pauses++) {
        if (pauses < ARENA_OFFER_PAUSES) {
            spin_pause();
        } else if (change_turn(desk, ARENA_OFFERED, ARENA_VACANT)) {
            RELEASE(desk->staffing, ARENA_WANTED);
            return false;
        } else {
            sched_yield(); /* a clerk is running it, and its death would end the job */
        }
    }
    bool ran = PEEK(desk->turn) == ARENA_DONE;
    memcpy(errand->data, desk->errand.data, sizeof errand->data);
    RELEASE(desk->turn, ARENA_VACANT);
    return ran;
}

static bool offer_within_gate(const struct arena_guest *guest, struct arena_errand *errand)
{
    __atomic_fetch_add(&guest->visitor->in_gate, 1, __ATOMIC_SEQ_CST);
    bool ran = __atomic_load_n(&guest->arena->swapping, __ATOMIC_SEQ_CST) == 0 && offer(&guest->arena->desk, errand);
    __atomic_fetch_sub(&guest->visitor->in_gate, 1, __ATOMIC_SEQ_CST);
    return ran;
}

bool desk_copy(const struct window *w, int rank, MPI_Aint disp, void *data, uint64_t bytes, bool put)
{
    if (bytes - 1 >= ARENA_ERRAND_BYTES || !window_within(w, rank, WINDOW_ACCESSIBLE)) {
        return false;
    }
    struct window_target *t = &w->targets[rank];
    uint32_t offers = ACQUIRE(t->target.offers);
    int64_t offset = 0;
    if (offers == 0 || PEEK(t->target.attention) != 0 || PEEK(t->target.guest.arena->desk.staffing) != ARENA_STAFFED ||
        __builtin_mul_overflow(disp, (int64_t)t->unit, &offset)) {
        return false;
    }
    RELEASE(t->target.offers, offers - 1);
    /* The clerk checks the range. */
    struct arena_errand errand = {
        .window = w->words->window.id, .address = t->target.description.address + offset, .size = (uint32_t)bytes, .write = put,
    };
    if (put) {
        memcpy(errand.data, data, bytes);
    }
    bool ran = offer_within_gate(&t->target.guest, &errand);
    if (ran && !put) {
        memcpy(data, errand.data, bytes);
    }
    return ran;
}
