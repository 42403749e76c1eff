/* The owner's end of its queue. */
#include "guard.h"
#include "lane.h"
#include "queue.h"

static struct arena_queue *own_queue;

void queue_set_own(struct arena_queue *own)
{
    RELEASE(own_queue, own);
}

/* A region need not be mapped, or writable. */
__attribute__((noinline)) static uint8_t run_guarded(struct arena_lane *lane)
{
    volatile uint8_t outcome = ARENA_DECLINED;
    sigjmp_buf landing;
    if (sigsetjmp(landing, 0) == 0) {
        guard_landing = &landing;
        __atomic_signal_fence(__ATOMIC_SEQ_CST);
        request_run(lane, THIS_PROCESS, &outcome);
    }
    guard_landing = NULL;
    return outcome;
}

bool queue_is_wanted(void)
{
    struct arena_queue *queue = ACQUIRE(own_queue);
    return queue != NULL && PEEK(queue->used) != 0;
}

bool queue_serve(void)
{
    struct arena_queue *queue = ACQUIRE(own_queue);
    uint32_t used = queue != NULL ? PEEK(queue->used) : 0;
    if (used == 0) {
        return false;
    }
    uint32_t polls = PEEK(queue->presence);
    if (unlikely(polls < ARENA_PRESENT) && guard_works()) {
        RELEASE(queue->presence, polls + 1);
    }
    bool served = false;
    for (; used != 0; used &= used - 1) {
        struct arena_lane *lane = &queue->lanes[__builtin_ctz(used)];
        uint32_t turn = ACQUIRE(lane->turn);
        if (turn % 2 != 0 && guard_works() && lane_decide(lane, turn, ARENA_BY_SERVER)) {
            lane->request.outcome = run_guarded(lane);
            RELEASE(lane->turn, turn + 1);
            served = true;
        }
    }
    return served;
}
