/* Fences and post/start/complete/wait. */
#include "await.h"
#include "drain.h"
#include "epochs.h"
#include "rules.h"

FAST_PATH struct shmrma_outcome reach(struct epochs *e, struct wait_counter *counter, uint64_t goal, uint64_t fence)
{
    return ACQUIRE(counter->value) >= goal ? SUCCEEDED : await_counter(e, counter, goal, fence);
}

FAST_PATH struct shmrma_outcome barrier(struct epochs *e)
{
    uint64_t fence = ++e->fences;
    const struct window_step *step = e->engine_window->steps.items;
    for (const struct window_step *end = step + e->engine_window->steps.length; step < end; step++) {
        if (!step->wait) {
            raise_counter(step->counter, 1);
            continue;
        }
        struct shmrma_outcome outcome = reach(e, step->counter, fence, fence);
        if (has_failed(outcome)) {
            return outcome;
        }
    }
    return SUCCEEDED;
}

struct shmrma_outcome epochs_fence(struct epochs *e, bool closing)
{
    struct shmrma_outcome outcome = unlikely(PEEK(e->posted)) ? refuse(e, "Fence between Post and Wait") : check_unopened(e, "Fence");
    if (has_failed(outcome)) {
        return outcome;
    }
    /* A failed operation must not keep the others waiting, so the barrier runs anyway. */
    struct shmrma_outcome drained = drain(e, ALL_RANKS, false);
    outcome = barrier(e);
    RELEASE(e->access, closing ? 0 : IN_FENCE);
    return first_failure(outcome, drained);
}

/* A target's post and an origin's completion share a line of the target's: one that goes back and forth is quicker than two. */
static struct wait_counter *counter_of(const struct epochs *e, int target, int origin, int signal)
{
    struct syncblock_line *lines = (struct syncblock_line *)(control_of(e, target) + 1);
    return &lines[origin].counters[signal];
}

static int own_rank(const struct epochs *e)
{
    return (int)e->engine_window->rank;
}

struct shmrma_outcome epochs_post(struct epochs *e, const int *ranks, int count)
{
    if (unlikely(PEEK(e->posted) || (PEEK(e->access) & CLOSED))) {
        return refuse(e, "Post between Post and Wait");
    }
    for (int i = 0; i < count; i++) {
        int rank = e->exposed.ranks[i] = ranks[i];
        e->peers[rank].posts++;
        raise_counter(counter_of(e, own_rank(e), rank, SYNCBLOCK_POSTED), 1);
    }
    e->exposed.count = count;
    RELEASE(e->posted, true);
    return SUCCEEDED;
}

struct shmrma_outcome epochs_start(struct epochs *e, const int *ranks, int count)
{
    struct shmrma_outcome outcome = check_unopened(e, "Start");
    for (int i = 0; i < count && !has_failed(outcome); i++) {
        outcome = connect_to(e, ranks[i]);
        if (!has_failed(outcome)) {
            outcome = reach(e, counter_of(e, ranks[i], own_rank(e), SYNCBLOCK_POSTED), e->peers[ranks[i]].starts + 1, 0);
        }
    }
    if (has_failed(outcome)) {
        return outcome;
    }
    for (int i = 0; i < count; i++) {
        struct epochs_peer *peer = &e->peers[e->accessed.ranks[i] = ranks[i]];
        peer->starts++;
        RELEASE(peer->access, IN_START);
    }
    e->accessed.count = count;
    RELEASE(e->access, PEEK(e->access) | HAS_STARTED);
    return SUCCEEDED;
}

struct shmrma_outcome epochs_complete(struct epochs *e)
{
    uint32_t access = PEEK(e->access);
    if (unlikely(!(access & HAS_STARTED))) {
        return refuse(e, "Complete without Start");
    }
    struct shmrma_outcome drained = drain(e, ALL_RANKS, false);
    for (int i = 0; i < e->accessed.count; i++) {
        int rank = e->accessed.ranks[i];
        RELEASE(e->peers[rank].access, 0);
        raise_counter(counter_of(e, rank, own_rank(e), SYNCBLOCK_COMPLETED), 1);
    }
    RELEASE(e->access, access & IN_FENCE);
    return drained;
}

struct shmrma_outcome epochs_wait(struct epochs *e)
{
    if (unlikely(!PEEK(e->posted))) {
        return refuse(e, "Wait without Post");
    }
    for (int i = 0; i < e->exposed.count; i++) {
        int rank = e->exposed.ranks[i];
        struct shmrma_outcome outcome = reach(e, counter_of(e, own_rank(e), rank, SYNCBLOCK_COMPLETED), e->peers[rank].posts, 0);
        if (has_failed(outcome)) {
            return outcome;
        }
    }
    RELEASE(e->posted, false);
    return SUCCEEDED;
}

static bool have_completed(const struct epochs *e)
{
    for (int i = 0; i < e->exposed.count; i++) {
        int rank = e->exposed.ranks[i];
        if (ACQUIRE(counter_of(e, own_rank(e), rank, SYNCBLOCK_COMPLETED)->value) < e->peers[rank].posts) {
            return false;
        }
    }
    return true;
}

struct shmrma_outcome epochs_test(struct epochs *e, int *done)
{
    *done = false;
    if (unlikely(!PEEK(e->posted))) {
        return refuse(e, "Test without Post");
    }
    struct shmrma_outcome lost = check_loss(e); /* first: an origin that completed and then exited has not failed us */
    if (!have_completed(e)) {
        let_others_run(e);
        return lost;
    }
    __builtin_free(lost.text);
    RELEASE(e->posted, false);
    *done = true;
    return SUCCEEDED;
}
