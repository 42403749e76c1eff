/*
 * The words that processes share: C's side of wait.Counter and syncblock.Lock, which state the protocols.
 * A wait spins, then yields, then naps in the engine, and drives the host throughout.
 *
 * Ordering: a signal or a release is a sequentially consistent addition. It follows this
 * thread's accesses and precedes the load of sleepers, so no wake-up is lost. That load is
 * an acquire, so the pair also keeps every later access behind, as a flush must. A wait ends
 * with an acquiring load.
 */
#pragma once

#include "epochs.h"
#include "thread.h"

/* fence is the number of the fence that waits, or 0: a lost rank may have done its part in one. */
struct shmrma_outcome await_counter(struct epochs *e, struct wait_counter *counter, uint64_t goal, uint64_t fence);
struct shmrma_outcome await_grant(struct epochs *e, struct syncblock_lock *lock, uint32_t weight, uint32_t ticket);

__attribute__((cold)) void wake_counter(struct wait_counter *counter);
__attribute__((cold)) void wake_lock(struct syncblock_lock *lock);

FAST_PATH void raise_counter(struct wait_counter *counter, uint64_t by)
{
    __atomic_fetch_add(&counter->value, by, __ATOMIC_SEQ_CST);
    if (unlikely(__atomic_load_n(&counter->sleepers, __ATOMIC_SEQ_CST) != 0)) {
        wake_counter(counter);
    }
}

FAST_PATH bool is_granted(const struct syncblock_lock *lock, uint32_t weight, uint32_t ticket)
{
    uint32_t ahead = ticket ^ ACQUIRE(lock->completions);
    return ahead == 0 || (weight == SYNCBLOCK_SHARED && (uint16_t)ahead == 0);
}

FAST_PATH uint32_t request_lock(struct syncblock_lock *lock, uint32_t weight)
{
    return __atomic_fetch_add(&lock->requests, weight, __ATOMIC_SEQ_CST);
}

FAST_PATH void release_lock(struct syncblock_lock *lock, uint32_t weight)
{
    __atomic_fetch_add(&lock->completions, weight, __ATOMIC_SEQ_CST);
    if (unlikely(__atomic_load_n(&lock->sleepers, __ATOMIC_SEQ_CST) != 0)) {
        wake_lock(lock);
    }
}

/* Returns a rank's shared words, or NULL until connect_to has succeeded. */
FAST_PATH struct syncblock_control *control_of(const struct epochs *e, int rank)
{
    return ACQUIRE(e->targets[(unsigned)rank].target.control);
}

FAST_PATH struct shmrma_outcome connect_to(struct epochs *e, int rank)
{
    return likely(control_of(e, rank) != NULL) ? SUCCEEDED : engine.connect(e->engine_window, rank);
}

/* Drives the host, and yields the core if ranks outnumber cores. Returns 0. */
int let_others_run(struct epochs *e);

/* Ends a call that a program may repeat until a peer acts, which may in turn be waiting for us. Returns 0. */
FAST_PATH int count_poll(struct epochs *e)
{
    return likely(++thread.polls != 0) ? 0 : let_others_run(e);
}
