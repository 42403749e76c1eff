/*
 * The uncontended cases of the atomicity protocol, which internal/arena/stripe.go states.
 * Only the engine waits for a stripe, opens it or shuts it.
 *
 * Ordering: the announcement must precede the load of the mode in program order only, since
 * the shutter's membarrier supplies the barrier. The load of the mode and the taking of the
 * lock are acquires, and leaving is a release, so each update sees the last.
 */
#pragma once

#include "../core/thread.h"
#include "window.h"

FAST_PATH uint32_t stripe_of(uint64_t address)
{
    return (uint32_t)(address >> ARENA_STRIPE_SHIFT) % ARENA_STRIPES;
}

/* These return a hold for stripe_leave, or NULL. The first permits plain updates. */
uint32_t *stripe_lock_plain(const struct arena_guest *guest, uint64_t address);
uint32_t *stripe_lock_single(const struct arena_guest *guest, uint64_t address);

FAST_PATH void stripe_leave(uint32_t *hold)
{
    RELEASE(*hold, 0);
}

/* Permits one hardware atomic, if the stripe is open. */
FAST_PATH uint32_t *stripe_announce(const struct arena_guest *guest, uint64_t address)
{
    if (likely(thread.slot != 0)) {
        uint32_t index = stripe_of(address);
        uint32_t *slot = &guest->visitor->slots[thread.slot].stripe;
        RELEASE(*slot, index + 1);
        __atomic_signal_fence(__ATOMIC_SEQ_CST);
        if (likely(ACQUIRE(guest->arena->stripes[index].mode) == ARENA_OPEN)) {
            return slot;
        }
        stripe_leave(slot);
    }
    return NULL;
}

/* Permits one hardware atomic. */
FAST_PATH uint32_t *stripe_enter_single(const struct arena_guest *guest, uint64_t address)
{
    uint32_t *hold = stripe_announce(guest, address);
    return likely(hold != NULL) ? hold : stripe_lock_single(guest, address);
}
