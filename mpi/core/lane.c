#include "lane.h"

#include "cma.h"
#include "layout.h"

enum { SPANS_PER_CALL = 128 };

static bool move_by_cma(pid_t owner, const struct arena_run *run, uint32_t runs, uint8_t *packed, bool write)
{
    struct iovec near = {packed, 0};
    struct iovec far[SPANS_PER_CALL];
    unsigned spans = 0;
    for (const struct arena_run *last = run + runs - 1; run <= last; run++) {
        for (uint32_t i = 0; i < run->count; i++) {
            far[spans++] = (struct iovec){(void *)(run->address + i * run->stride), run->block};
            near.iov_len += run->block;
            if (spans < SPANS_PER_CALL && (run < last || i < run->count - 1)) {
                continue;
            }
            if (!cma_copy(owner, near, far, spans, write)) {
                return false;
            }
            near = (struct iovec){(char *)near.iov_base + near.iov_len, 0};
            spans = 0;
        }
    }
    return true;
}

static bool move(pid_t owner, const struct arena_run *run, uint32_t runs, uint8_t *packed, bool write)
{
    if (owner != THIS_PROCESS) {
        return move_by_cma(owner, run, runs, packed, write);
    }
    for (const struct arena_run *end = run + runs; run < end; packed += (size_t)run->block * run->count, run++) {
        char *to = write ? (char *)run->address : (char *)packed;
        const char *from = write ? (char *)packed : (char *)run->address;
        int64_t to_stride = write ? run->stride : run->block;
        int64_t from_stride = write ? run->block : run->stride;
        if (run->count > 1 && COPY_KERNELS->rows != NULL) {
            COPY_KERNELS->rows(to, from, run->block, run->count, to_stride, from_stride);
            continue;
        }
        for (int64_t i = 0; i < run->count; i++) {
            memcpy(to + i * to_stride, from + i * from_stride, run->block);
        }
    }
    return true;
}

/* Returns whether the values have changed. */
static bool update(struct arena_request r, void *values, uint8_t *operand)
{
    memcpy(operand + request_operand_size(r), values, request_result_size(r));
    if (r.mode == TRANSFER_COMPARE ? memcmp(values, operand + r.size, r.size) != 0 : r.op == ELEMENT_NO_OP) {
        return false;
    }
    if (r.mode == TRANSFER_COMPARE || r.op == ELEMENT_REPLACE) {
        memcpy(values, operand, r.size);
    } else {
        engine.machine.kernels[r.kind][r.op].dense(values, operand, r.size);
    }
    return true;
}

static void set_outcome(volatile uint8_t *outcome, uint8_t value)
{
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    *outcome = value;
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
}

void request_run(struct arena_lane *lane, pid_t owner, volatile uint8_t *outcome)
{
    struct arena_request r = lane->request;
    const struct arena_run *runs = lane_runs(lane);
    uint8_t *data = (uint8_t *)(runs + r.runs);
    bool done = true;
    if (request_only_writes(r) || request_only_reads(r)) {
        done = move(owner, runs, r.runs, data, request_only_writes(r));
    } else if (owner == THIS_PROCESS && runs->block == r.size) {
        set_outcome(outcome, ARENA_FAULTED);
        update(r, (void *)runs->address, data);
    } else if ((done = move(owner, runs, r.runs, lane->scratch, false)) && update(r, lane->scratch, data)) {
        set_outcome(outcome, ARENA_FAULTED);
        done = move(owner, runs, r.runs, lane->scratch, true);
    }
    if (done) {
        set_outcome(outcome, ARENA_SERVED);
    }
}
