/*
 * The origin's end. It cuts an operation into requests, and fills one lane while the owner
 * serves another. The engine has the cases that need no speed or another method, and explains errors.
 */
#include "queue.h"

#include <errno.h>
#include <sched.h>

#include "clock.h"
#include "cma.h"
#include "lane.h"
#include "stripe.h"
#include "transfer.h"

enum {
    POLLS_PER_ROUND = 16,
    MOST_PENDING = 3,
    /* C holds the gate and the stripes throughout, and one system call moves less than 2 GiB. */
    MOST_BYTES = 64 << 20,
    /* Elements of every size fill a request, and a lane has a run for each byte of a scattered one. */
    SCATTERED_BYTES = ARENA_LANE_RUNS / (3 * 5 * 32) * (3 * 5 * 32),
    DENSE_BYTES = 2 * SCATTERED_BYTES,
};

/* An operation, as it is being run. */
struct job {
    struct route_target *target;
    const struct shmrma_transfer *x;
    const struct shapes *shapes;
    uint64_t address;            /* the owner's, of the lowest byte */
    struct arena_request action; /* with no size */
    int64_t left;                /* bytes that are in no request yet */
    struct walker *far, *operand, *result;
};

/* A request in a lane that this origin holds. */
struct pending {
    struct arena_lane *lane;
    struct arena_request request;
    uint32_t turn; /* odd if it was offered */
    int64_t blocks;
};

static void use_lane(struct arena_queue *queue, uint32_t index)
{
    if (unlikely(!(PEEK(queue->used) >> index & 1))) {
        __atomic_fetch_or(&queue->used, 1U << index, __ATOMIC_SEQ_CST);
    }
}

/* Whether a server seems to be polling. From then on, servers do. */
static bool is_polled(const struct arena_client *client)
{
    use_lane(&client->arena->queue, client->id % ARENA_LANES);
    return PEEK(client->arena->queue.presence) == ARENA_PRESENT;
}

/* Returns how many it has found free. */
static unsigned hold_lanes(const struct arena_client *client, struct pending *requests, unsigned wanted)
{
    struct arena_queue *queue = &client->arena->queue;
    unsigned held = 0;
    for (uint32_t i = 0; i < ARENA_LANES && held < wanted; i++) {
        uint32_t index = (client->id + i) % ARENA_LANES;
        uint32_t nobody = 0;
        if (__atomic_compare_exchange_n(&queue->lanes[index].holder, &nobody, client->id, false, __ATOMIC_ACQUIRE, __ATOMIC_RELAXED)) {
            use_lane(queue, index);
            requests[held++].lane = &queue->lanes[index];
        }
    }
    return held;
}

static bool copy_by_cma(const struct job *job, uintptr_t local, int64_t bytes, bool write)
{
    struct iovec near = {(void *)local, bytes};
    struct iovec far = {(void *)job->address, bytes};
    return cma_copy(job->target->pid, near, &far, 1, write);
}

static void list_runs(struct walker *far, struct pending *p)
{
    struct arena_run *runs = lane_runs(p->lane);
    uint32_t n = 0;
    p->blocks = 0;
    for (int64_t left = p->request.size; left > 0;) {
        struct run run = walker_next(far, left);
        if (run.offsets == NULL) {
            runs[n++] = (struct arena_run){run.address, run.stride, (uint32_t)run.block, (uint32_t)run.count};
        }
        for (int64_t i = 0; run.offsets != NULL && i < run.count; i++) {
            runs[n++] = (struct arena_run){run_address(&run, i), 0, (uint32_t)run_length(&run, i), 1};
        }
        p->blocks += run.count;
        left -= run.bytes;
    }
    p->request.runs = n;
}

/* Puts the next request into the lane, and offers it if that is worth trying. */
static void submit(struct job *job, struct pending *p)
{
    p->request = job->action;
    p->request.size = (uint32_t)least(job->left, job->shapes->target.dense ? DENSE_BYTES : SCATTERED_BYTES);
    job->left -= p->request.size;
    list_runs(job->far, p);
    uint8_t *data = (uint8_t *)(lane_runs(p->lane) + p->request.runs);
    if (request_operand_size(p->request) != 0 && job->shapes->origin.dense) {
        /* Unlike a kernel, the C library can overwrite a line without first fetching it from the server's cache. */
        memcpy(data, (const void *)walker_next(job->operand, p->request.size).address, p->request.size);
    } else if (request_operand_size(p->request) != 0) {
        struct walker packed = walker_of_block(data);
        layout_move(&packed, job->operand, p->request.size, COPY_KERNELS);
    }
    if (p->request.mode == TRANSFER_COMPARE) {
        memcpy(data + p->request.size, (const void *)job->x->expected, p->request.size);
    }
    p->lane->request = p->request;
    p->turn = 0;
    if (is_polled(&job->target->client)) {
        p->turn = PEEK(p->lane->turn) + 1;
        RELEASE(p->lane->turn, p->turn);
    }
}

static uint8_t await_or_withdraw(const struct job *job, const struct pending *p, int64_t patience)
{
    int64_t deadline = 0;
    char byte = 0;
    for (unsigned polls = 1; ACQUIRE(p->lane->turn) == p->turn; polls++) {
        spin_pause();
        if (polls % POLLS_PER_ROUND != 0) {
            continue;
        }
        queue_serve(); /* the owner may be waiting for us in the same way */
        deadline = deadline != 0 ? deadline : now() + patience;
        if (now() < deadline) {
            continue;
        }
        if (lane_decide(p->lane, p->turn, 0)) {
            RELEASE(p->lane->turn, p->turn + 1);
            RELEASE(job->target->client.arena->queue.presence, 0);
            return ARENA_DECLINED;
        }
        if (!copy_by_cma(job, (uintptr_t)&byte, 1, false) && errno == ESRCH) {
            return ARENA_FAULTED;
        }
        sched_yield(); /* the server may need this core */
    }
    return p->lane->request.outcome;
}

/* Completes a request. If the owner does not, the first of a scattered operation is left to the engine. */
static uint8_t finish(struct job *job, const struct pending *p, bool first)
{
    /* A later one may be behind the other pending ones, at about a nanosecond for each of its own bytes. */
    int64_t patience = ROUTE_PATIENCE + (first ? least(p->blocks, ROUTE_BLOCKS_FOR_AGENT) : p->blocks) * ROUTE_PATIENCE_PER_BLOCK;
    uint8_t outcome = p->turn != 0 ? await_or_withdraw(job, p, patience + (first ? 0 : p->request.size)) : ARENA_DECLINED;
    if (outcome == ARENA_DECLINED && (!first || p->blocks == 1)) {
        request_run(p->lane, job->target->pid, &outcome);
    }
    if (outcome == ARENA_SERVED && request_result_size(p->request) != 0) {
        struct walker packed = walker_of_block((uint8_t *)(lane_runs(p->lane) + p->request.runs) + request_operand_size(p->request));
        layout_move(job->result, &packed, p->request.size, COPY_KERNELS);
    }
    return outcome;
}

/* The first request goes alone, so that the operation can still be declined as a whole. */
static uint8_t through_lanes(struct job *job)
{
    struct pending requests[MOST_PENDING];
    const struct arena_client *client = &job->target->client;
    if (hold_lanes(client, requests, 1) == 0) {
        return ARENA_DECLINED;
    }
    submit(job, requests);
    uint8_t outcome = finish(job, requests, true);
    size_t held = 1;
    if (outcome == ARENA_SERVED && job->left > 0 && is_polled(client)) {
        held += hold_lanes(client, requests + 1, MOST_PENDING - 1);
    }
    for (unsigned submitted = 0, finished = 0; finished < submitted || (outcome == ARENA_SERVED && job->left > 0);) {
        if (outcome == ARENA_SERVED && job->left > 0 && submitted - finished < held) {
            submit(job, &requests[submitted++ % held]);
        } else if (finish(job, &requests[finished++ % held], false) != ARENA_SERVED) {
            outcome = ARENA_FAULTED;
        }
    }
    while (held > 0) {
        RELEASE(requests[--held].lane->holder, 0);
    }
    return outcome;
}

/* Declares a walker of some data, which may be absent. */
#define DATA_WALKER(name, data, shape, start)                                  \
    struct frame name##_frames[(shape).dense ? 1 : plan_of((data).type)->depth + 1]; \
    struct walker name = walker_of_block((const void *)((start) + (shape).low));  \
    if (!(shape).dense) {                                                      \
        walker_start(&(name), name##_frames, &plan_of((data).type)->root, start); \
    }

static uint8_t by_best_means(struct job *job)
{
    const struct shmrma_transfer *x = job->x;
    const struct shapes *s = job->shapes;
    bool offers = is_polled(&job->target->client);
    bool writes = request_only_writes(job->action);
    if (s->target.dense && s->origin.dense && s->result.dense && (writes || request_only_reads(job->action)) &&
        (!offers || (s->bytes > ROUTE_LONGEST_COPY_OFFERED && s->bytes < ROUTE_SHORTEST_COPY_PIPELINED))) {
        uintptr_t local = writes ? x->origin.address + s->origin.low : x->result.address + s->result.low;
        return copy_by_cma(job, local, s->bytes, writes) ? ARENA_SERVED : ARENA_DECLINED;
    }
    if (!offers && !s->target.dense) {
        return ARENA_DECLINED;
    }
    DATA_WALKER(far, x->target, s->target, job->address - s->target.low)
    DATA_WALKER(operand, x->origin, s->origin, x->origin.address)
    DATA_WALKER(result, x->result, s->result, x->result.address)
    struct job walking = *job;
    walking.far = &far;
    walking.operand = &operand;
    walking.result = &result;
    return through_lanes(&walking);
}

/* internal/arena/gate.go has the ordering. The engine waits at a shut gate. */
static uint8_t within_gate(struct job *job)
{
    const struct arena_client *client = &job->target->client;
    __atomic_fetch_add(&client->state->in_gate, 1, __ATOMIC_SEQ_CST);
    uint8_t outcome = __atomic_load_n(&client->arena->swapping, __ATOMIC_SEQ_CST) == 0 ? by_best_means(job) : ARENA_DECLINED;
    __atomic_fetch_sub(&client->state->in_gate, 1, __ATOMIC_SEQ_CST);
    return outcome;
}

/* One request's result could overwrite the operand of the next. */
static bool fetches_over_operand(const struct shmrma_transfer *x, const struct shapes *s)
{
    return s->bytes > SCATTERED_BYTES && s->result.size > 0 && result_covers_origin(x, s);
}

/* Finds the owner's address of the lowest byte, if one region that the engine has sent by CMA holds them all. */
static bool locate_copied(const struct window_target *t, int64_t disp, struct shape shape, uint64_t *address)
{
    int64_t offset = 0;
    void *unmapped = NULL;
    return disp >= 0 && !__builtin_mul_overflow(disp, (int64_t)t->unit, &offset) && !__builtin_add_overflow(offset, shape.low, &offset) &&
           offset >= 0 &&
           view_search(&t->target.copied, *address = t->target.description.address + offset, shape.span, &unmapped, &(struct lease){0});
}

bool queue_transfer(struct window_target *target, const struct shmrma_transfer *x, const struct shapes *s, struct shmrma_outcome *outcome)
{
    struct route_target *t = &target->target;
    uint64_t address = 0;
    uint32_t credit = ACQUIRE(t->credit);
    uint64_t cost = 1 + (uint64_t)s->bytes / ROUTE_CREDIT_UNIT;
    if (cost > credit || s->bytes != s->target.size || s->bytes > MOST_BYTES || PEEK(t->flush_work) != 0 ||
        fetches_over_operand(x, s) || !locate_copied(target, (int64_t)x->target.address, s->target, &address)) {
        return false;
    }
    bool atomic = x->mode >= TRANSFER_ACCUMULATE;
    uint64_t stripes = atomic ? stripes_of(address, s->target.span) : 0;
    *outcome = atomic ? stripes_lock(t, stripes) : (struct shmrma_outcome){SHMRMA_OK, NULL};
    if (outcome->cause != SHMRMA_OK) {
        return true;
    }
    struct job job = {t, x, s, address, {.mode = x->mode, .op = x->op, .kind = x->target.type->kind}, .left = s->bytes};
    uint8_t result = within_gate(&job);
    stripes_unlock(t, stripes);
    if (result == ARENA_DECLINED || (result == ARENA_FAULTED && !atomic)) {
        return false;
    }
    if (result == ARENA_FAULTED) {
        *outcome = (struct shmrma_outcome){SHMRMA_RANGE, strdup("the target's memory there is gone, or cannot be read and written")};
    }
    if (credit != ROUTE_ENDLESS_CREDIT) {
        RELEASE(t->credit, credit - (uint32_t)cost);
    }
    return true;
}
