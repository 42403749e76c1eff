#include "thread.h"

#include <pthread.h>
#include <stdatomic.h>

#include "generated.h"

_Static_assert(ARENA_C_SLOTS < 32 && ARENA_GO_SLOTS > 0 && ARENA_GO_SLOTS + ARENA_C_SLOTS <= 256, "slots fit their words");

_Thread_local struct thread thread;

static atomic_uint free_slots;
static pthread_key_t slot_holder;

static void return_slot(void *unused)
{
    (void)unused;
    free_slots |= 1U << (thread.slot - ARENA_GO_SLOTS);
    thread.slot = 0;
}

static void offer_slots(void)
{
    if (pthread_key_create(&slot_holder, return_slot) == 0) {
        free_slots = (1U << ARENA_C_SLOTS) - 1;
    }
}

void thread_take_slot(void)
{
    static pthread_once_t offered = PTHREAD_ONCE_INIT;
    pthread_once(&offered, offer_slots);
    unsigned slots = free_slots;
    if (slots != 0 && atomic_compare_exchange_strong(&free_slots, &slots, slots & (slots - 1))) {
        thread.slot = (uint8_t)(ARENA_GO_SLOTS + __builtin_ctz(slots));
        pthread_setspecific(slot_holder, &thread);
    }
}
