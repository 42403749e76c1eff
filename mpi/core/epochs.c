#include "epochs.h"

#include <stdlib.h>

#include "drain.h"
#include "locks.h"

void epochs_open(struct epochs *e, const struct shmrma_opening *opened)
{
    struct window_window *engine_window = opened->window;
    size_t ranks = engine_window->targets.length;
    struct epochs_peer *peers = calloc(ranks, sizeof *peers + 2 * sizeof(int));
    if (peers == NULL) {
        abort();
    }
    int *groups = (int *)(peers + ranks);
    *e = (struct epochs){
        .ranks = (unsigned)ranks, .peers = peers, .targets = engine_window->targets.items, .engine_window = engine_window,
        .accessed = {0, groups}, .exposed = {0, groups + ranks},
        .id = engine_window->common.id, .spin_ns = opened->spin_ns, .awake_ns = opened->awake_ns,
        .drive_host = opened->progress, .host = opened->host,
    };
}

struct shmrma_outcome epochs_close(struct epochs *e)
{
    if (PEEK(e->access) & CLOSED) {
        return SUCCEEDED;
    }
    struct shmrma_outcome outcome = drain(e, ALL_RANKS, false);
    if (PEEK(e->access) & IN_LOCK_ALL) {
        outcome = first_failure(outcome, epochs_unlock_all(e));
    }
    for (int rank = first_locked(e); (unsigned)rank < e->ranks; rank++) {
        if (epochs_within(e, rank, IN_LOCK)) {
            outcome = first_failure(outcome, epochs_unlock(e, rank));
        }
    }
    free(e->peers);
    *e = (struct epochs){.access = CLOSED, .id = e->id};
    return outcome;
}
