/*
 * The atomicity protocol, which internal/arena/stripe.go states for the processes that share it.
 * Only the engine shuts a stripe, sleeps for one, or takes one from a dead holder.
 *
 * Ordering: the announcement must precede the load of the mode in program order only, since
 * the shutter's membarrier supplies the barrier. The load of the mode and the taking of the
 * lock are acquires, and leaving and opening are releases, so each update sees the last.
 */
#pragma once

#include "base.h"
#include "thread.h"

enum { STRIPE_GRANULE = 1 << ARENA_STRIPE_SHIFT };

_Static_assert(ARENA_STRIPES == 64, "a set of stripes is one word");

FAST_PATH uint32_t stripe_of(uint64_t address)
{
    return (uint32_t)(address >> ARENA_STRIPE_SHIFT) % ARENA_STRIPES;
}

/* The set of stripes that guard some bytes, at least one. */
FAST_PATH uint64_t stripes_of(uint64_t address, uint64_t bytes)
{
    uint64_t further = ((address + bytes - 1) >> ARENA_STRIPE_SHIFT) - (address >> ARENA_STRIPE_SHIFT);
    uint64_t set = further >= ARENA_STRIPES ? UINT64_MAX : (2ULL << further) - 1;
    return set << stripe_of(address) | set >> (-stripe_of(address) % ARENA_STRIPES);
}

FAST_PATH void stripe_leave(uint32_t *hold)
{
    RELEASE(*hold, 0);
}

/* Permits one hardware atomic, if the stripe is open. Returns a hold for stripe_leave, or NULL. */
FAST_PATH uint32_t *stripe_announce(const struct arena_client *client, uint64_t address)
{
    if (likely(thread.slot != 0)) {
        uint32_t index = stripe_of(address);
        uint32_t *slot = &client->state->slots[thread.slot].stripe;
        RELEASE(*slot, index + 1);
        __atomic_signal_fence(__ATOMIC_SEQ_CST);
        if (likely(ACQUIRE(client->arena->stripes[index].mode) == ARENA_OPEN)) {
            return slot;
        }
        stripe_leave(slot);
    }
    return NULL;
}

FAST_PATH bool stripe_try_lock(struct arena_stripe *stripe, uint32_t id)
{
    uint32_t nobody = 0;
    return __atomic_compare_exchange_n(&stripe->holder, &nobody, id, false, __ATOMIC_ACQUIRE, __ATOMIC_RELAXED);
}

/* Permits plain updates under one stripe, if that takes no waiting. Returns a hold for stripe_leave, or NULL. */
FAST_PATH uint32_t *stripe_try_plain(const struct arena_client *client, uint64_t address)
{
    struct arena_stripe *stripe = &client->arena->stripes[stripe_of(address)];
    if (unlikely(!stripe_try_lock(stripe, client->id))) {
        return NULL;
    }
    if (unlikely(PEEK(stripe->mode) != ARENA_SHUT)) {
        stripe_leave(&stripe->holder);
        return NULL;
    }
    stripe->run = 0;
    return &stripe->holder;
}

/* These hold the stripes until stripes_unlock, unless they fail. The first permits one hardware atomic, the second plain updates. */
struct shmrma_outcome stripe_lock_single(const struct route_target *t, uint64_t address);
struct shmrma_outcome stripes_lock(const struct route_target *t, uint64_t set);

FAST_PATH void stripes_unlock(const struct route_target *t, uint64_t set)
{
    for (; set != 0; set &= set - 1) {
        stripe_leave(&t->client.arena->stripes[__builtin_ctzll(set)].holder);
    }
}
