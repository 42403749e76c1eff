/* MPI's arguments and errors for locks and flushes. */
#pragma once

#include "../core/locks.h"
#include "window.h"

int passive_lock(struct window *w, int type, int rank, int assertions);
int passive_unlock(struct window *w, int rank);
int passive_lock_all(struct window *w, int assertions);
int passive_unlock_all(struct window *w);
int passive_flush_all(struct window *w, bool local);
int passive_sync(struct window *w);

int flush_in_full(struct window *w, int rank, bool local);

FAST_PATH int passive_flush(struct window *w, int rank, bool local)
{
    return epochs_flush_at_once(&w->epochs, rank, local) ? count_poll(&w->epochs) : flush_in_full(w, rank, local);
}
