#include "stripe.h"

/* One in so many of a run of single elements goes to the engine, which may open the stripe. */
enum { SINGLES_PER_REVIEW = 256 };

static struct arena_stripe *try_lock(const struct arena_guest *guest, uint64_t address)
{
    struct arena_stripe *stripe = &guest->arena->stripes[stripe_of(address)];
    uint32_t nobody = 0;
    return __atomic_compare_exchange_n(&stripe->holder, &nobody, guest->id, false, __ATOMIC_ACQUIRE, __ATOMIC_RELAXED)
               ? stripe
               : NULL;
}

uint32_t *stripe_lock_plain(const struct arena_guest *guest, uint64_t address)
{
    struct arena_stripe *stripe = try_lock(guest, address);
    if (stripe == NULL) {
        return NULL;
    }
    if (PEEK(stripe->mode) != ARENA_SHUT) {
        stripe_leave(&stripe->holder);
        return NULL;
    }
    stripe->run = 0;
    return &stripe->holder;
}

uint32_t *stripe_lock_single(const struct arena_guest *guest, uint64_t address)
{
    if (thread.slot == 0) {
        thread_take_slot();
    }
    struct arena_stripe *stripe = try_lock(guest, address);
    if (stripe == NULL) {
        return NULL;
    }
    if (PEEK(stripe->mode) != ARENA_OPEN) {
        if (stripe->run != 0 && stripe->run % SINGLES_PER_REVIEW == 0) {
            stripe_leave(&stripe->holder);
            return NULL;
        }
        stripe->run++;
    }
    return &stripe->holder;
}
