#include "stripe.h"

#include "queue.h"

/* Several of the longest holds, which update one granule. A holder that takes longer has lost its core. */
enum { PATIENT_PAUSES = 4096 };

static bool lock_soon(struct arena_stripe *stripe, uint32_t id)
{
    for (unsigned pauses = 0; pauses < PATIENT_PAUSES; pauses++) {
        spin_pause();
        queue_serve(); /* the holder may be waiting for just that */
        if (PEEK(stripe->holder) == 0 && stripe_try_lock(stripe, id)) {
            return true;
        }
    }
    return false;
}

FAST_PATH bool lock(struct arena_stripe *stripe, uint32_t id)
{
    return likely(stripe_try_lock(stripe, id)) || lock_soon(stripe, id);
}

struct shmrma_outcome stripe_lock_single(const struct route_target *t, uint64_t address)
{
    if (thread.slot == 0) {
        thread_take_slot();
    }
    struct arena_arena *arena = t->client.arena;
    struct arena_stripe *stripe = &arena->stripes[stripe_of(address)];
    if (!lock(stripe, t->client.id)) {
        return engine.lock_single((void *)t, address);
    }
    uint32_t doublings = stripe->shuttings < ARENA_MOST_DOUBLINGS ? stripe->shuttings : ARENA_MOST_DOUBLINGS;
    if (++stripe->run > (uint32_t)ARENA_FIRST_RUN_TO_OPEN << doublings && ACQUIRE(arena->keep_shut) == 0) {
        stripe->run = 0;
        RELEASE(stripe->mode, ARENA_OPEN);
    }
    return SUCCEEDED;
}

/* Gives the stripes that are not yet held to the engine. */
__attribute__((cold)) static struct shmrma_outcome lock_rest(const struct route_target *t, uint64_t set, uint64_t rest)
{
    struct shmrma_outcome outcome = engine.lock_stripes((void *)t, rest);
    if (outcome.cause != SHMRMA_OK) {
        stripes_unlock(t, set & ~rest);
    }
    return outcome;
}

struct shmrma_outcome stripes_lock(const struct route_target *t, uint64_t set)
{
    for (uint64_t rest = set; rest != 0; rest &= rest - 1) {
        struct arena_stripe *stripe = &t->client.arena->stripes[__builtin_ctzll(rest)];
        if (!lock(stripe, t->client.id)) {
            return lock_rest(t, set, rest);
        }
        if (unlikely(PEEK(stripe->mode) != ARENA_SHUT)) {
            stripe_leave(&stripe->holder);
            return lock_rest(t, set, rest);
        }
        stripe->run = 0;
    }
    return SUCCEEDED;
}
