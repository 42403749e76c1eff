/* A request in a lane of a queue. internal/arena/queue.go has the format, the protocol and its ordering. */
#pragma once

#include <sys/types.h>

#include "base.h"

/* Returns whether the caller has won the request of an odd turn. */
FAST_PATH bool lane_decide(struct arena_lane *lane, uint32_t turn, uint32_t by)
{
    uint32_t old = PEEK(lane->decided);
    return (old & ~ARENA_BY_SERVER) == turn - 1 &&
           __atomic_compare_exchange_n(&lane->decided, &old, turn + 1 + by, false, __ATOMIC_SEQ_CST, __ATOMIC_RELAXED);
}

FAST_PATH struct arena_run *lane_runs(struct arena_lane *lane)
{
    return (struct arena_run *)lane->body;
}

/* The bytes that travel to the owner, and back. They follow the runs, in this order. */
FAST_PATH size_t request_operand_size(struct arena_request r)
{
    if (r.mode == TRANSFER_COMPARE) {
        return 2 * (size_t)r.size;
    }
    return r.mode == TRANSFER_PUT || (r.mode != TRANSFER_GET && r.op != ELEMENT_NO_OP) ? r.size : 0;
}

FAST_PATH size_t request_result_size(struct arena_request r)
{
    return r.mode == TRANSFER_PUT || r.mode == TRANSFER_ACCUMULATE ? 0 : r.size;
}

FAST_PATH bool request_only_writes(struct arena_request r)
{
    return r.mode == TRANSFER_PUT || (r.mode == TRANSFER_ACCUMULATE && r.op == ELEMENT_REPLACE);
}

FAST_PATH bool request_only_reads(struct arena_request r)
{
    return r.mode == TRANSFER_GET || (r.mode == TRANSFER_FETCH && r.op == ELEMENT_NO_OP);
}

enum { THIS_PROCESS = 0 };

/*
 * Runs a lane's request on this process's memory, or by CMA on another's. It keeps
 * outcome, which starts as ARENA_DECLINED, at what that would be if the next access failed.
 */
void request_run(struct arena_lane *lane, pid_t owner, volatile uint8_t *outcome);
