/* What the fast path keeps for each of the program's threads. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

extern _Thread_local __attribute__((tls_model("initial-exec"), visibility("hidden"))) struct thread {
    uint8_t slot;    /* its index in every arena's Slots, or 0 if it has none */
    uint8_t polls;   /* calls that a program may repeat until a peer acts, modulo 256 */
    bool has_stored; /* to a window, with no full barrier since */
} thread;

/* Gives this thread a slot until it ends, if one is free. */
void thread_take_slot(void);
