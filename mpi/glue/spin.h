/* The short spin before a wait enters Go, which costs tens of microseconds after a long absence. */
#pragma once

#include <time.h>

#include "window.h"

/* A pause takes as long as a line takes to arrive from the next core, so a spin starts without any. */
enum { EAGER_POLLS = 256, PAUSES_PER_ROUND = 32 };

struct spin {
    unsigned polls;
    int64_t deadline;
};

/* Takes one step, or returns false once the spin has lasted long enough. */
FAST_PATH bool spin_again(struct window *w, struct spin *spin)
{
    if (w->spin_ns == 0 || ++spin->polls < EAGER_POLLS) {
        return w->spin_ns != 0;
    }
    spin_pause();
    if (spin->polls % PAUSES_PER_ROUND != PAUSES_PER_ROUND - 1) {
        return true;
    }
    window_drive_host(w);
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    int64_t now = time.tv_sec * 1000000000 + time.tv_nsec;
    if (spin->deadline == 0) {
        spin->deadline = now + w->spin_ns;
    }
    return now < spin->deadline;
}
