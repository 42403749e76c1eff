#include "access.h"

#include "../core/order.h"
#include "../core/queue.h"
#include "../observe/sanitizer.h"
#include "../observe/tally.h"
#include "predefined.h"

struct data {
    const void *address; /* of the target: its displacement */
    MPI_Count count;
    MPI_Datatype type;
};

struct operation {
    const char *call;
    uint8_t mode;
    MPI_Op op;
    struct data origin, result, target;
    int rank;
    const void *expected;
    MPI_Request *request; /* NULL unless the call returns one */
};

FAST_PATH struct failure describe(struct data data, struct shmrma_data *into, const struct datatype **type)
{
    if (unlikely(data.count < 0)) {
        return failure(MPI_ERR_COUNT, "a count of %lld", (long long)data.count);
    }
    if (unlikely((*type = datatype_find(data.type)) == NULL)) {
        const struct datatype *decoded = NULL;
        struct failure failed = datatype_decode(data.type, &decoded);
        if (failed.class != MPI_SUCCESS) {
            return failed;
        }
        *type = decoded;
    }
    *into = (struct shmrma_data){(uintptr_t)data.address, data.count, &(*type)->engine};
    return NO_FAILURE;
}

FAST_PATH struct failure check_op(unsigned mode, unsigned op, const struct datatype *type)
{
    if (unlikely(op == NOT_AN_OP)) {
        return failure(MPI_ERR_OP, "the operation is not a predefined one");
    }
    if (mode == TRANSFER_COMPARE && unlikely(!type->engine.comparable)) {
        return failure(MPI_ERR_TYPE, "the datatype is not a predefined one without padding");
    }
    if (unlikely(type->opaque) && !(type->engine.ops >> op & 1)) {
        return failure(MPI_ERR_OP, "the datatype allows only MPI_REPLACE and MPI_NO_OP");
    }
    return NO_FAILURE;
}

FAST_PATH struct failure translate(const struct operation *o, struct shmrma_transfer *x)
{
    *x = (struct shmrma_transfer){
        .mode = o->mode, .op = o->mode >= TRANSFER_ACCUMULATE ? (uint8_t)op_of(o->op) : ELEMENT_REPLACE,
        .wait = o->request != NULL, .rank = o->rank, .expected = (uintptr_t)o->expected,
    };
    const struct datatype *type = NULL;
    struct failure failed = describe(o->target, &x->target, &type);
    if (failed.class == MPI_SUCCESS && o->mode >= TRANSFER_ACCUMULATE) {
        failed = check_op(o->mode, x->op, type);
    }
    if (failed.class == MPI_SUCCESS && reads_origin(o->mode, x->op)) {
        failed = describe(o->origin, &x->origin, &type);
    }
    if (failed.class == MPI_SUCCESS && writes_result(o->mode)) {
        failed = describe(o->result, &x->result, &type);
    }
    return failed;
}

/* Takes what is invalid, or not in one span of the view. x is a copy, so that the caller's may stay in registers. */
__attribute__((noinline)) static struct shmrma_outcome transfer_elsewhere(struct window *w, struct shmrma_transfer x)
{
    struct shapes shapes;
    if (x.rank == MPI_PROC_NULL) {
        return SUCCEEDED;
    }
    if (epochs_allow(&w->epochs, x.rank) && transfer_measure(&x, x.mode, &shapes)) {
        struct window_target *t = &w->engine_window->targets.items[x.rank];
        if (shapes.target.size == 0) {
            return SUCCEEDED;
        }
        struct shmrma_outcome outcome;
        if (transfer_by_blocks(t, w->dynamic, &x, &shapes, &outcome) || queue_transfer(t, &x, &shapes, &outcome)) {
            return outcome;
        }
    }
    struct shmrma_outcome compiled = datatype_compile_operands(&x);
    if (compiled.cause != SHMRMA_OK) {
        return compiled;
    }
    x.rank = engine_rank(x.rank);
    thread.has_stored = true;
    struct shmrma_outcome allowed = epochs_check_access(&w->epochs, x.rank);
    return allowed.cause != SHMRMA_OK ? allowed : engine.transfer(w->engine_window, &x);
}

__attribute__((noinline)) static struct shmrma_outcome transfer_counted(struct window *w, struct shmrma_transfer x)
{
    sanitizer_check(&x);
    return tally_transfer(&w->epochs, w->dynamic, &x, w, transfer_elsewhere);
}

FAST_PATH struct shmrma_outcome transfer(struct window *w, const struct shmrma_transfer *x, unsigned mode)
{
    struct shapes shapes;
    struct spot spot;
    if (likely(epochs_allow(&w->epochs, x->rank)) && likely(transfer_measure(x, mode, &shapes))) {
        const struct window_target *t = &w->targets[(unsigned)x->rank];
        struct lease lease = {0};
        bool dynamic = w->dynamic;
        if (likely(view_lease(t, dynamic, (int64_t)x->target.address, shapes.target.low, shapes.target.span, WHOLE_VIEW, &spot, &lease))) {
            struct shmrma_outcome outcome = transfer_mapped(&t->target, x, mode, &shapes, spot);
            if (mode != TRANSFER_GET || !dynamic || lease_has_lasted(lease)) {
                return outcome;
            }
        }
    }
    return unlikely(w->counted) ? transfer_counted(w, *x) : transfer_elsewhere(w, *x);
}

FAST_PATH int run(struct window *w, struct operation o)
{
    struct shmrma_transfer x;
    struct failure failed = translate(&o, &x);
    int class = likely(failed.class == MPI_SUCCESS) ? window_report(w, o.call, transfer(w, &x, o.mode)) : window_fail(w, o.call, failed);
    if (o.request == NULL) {
        return class;
    }
    if (unlikely(class != MPI_SUCCESS)) {
        *o.request = MPI_REQUEST_NULL;
        return class;
    }
    /* Ordering: as after a local flush, no later access may pass the loads of a completed request. */
    order_after_loads();
    count_poll(&w->epochs);
    return front_done_request(w, o.request);
}

/* Of the names in parameters.h. */
#define ORIGIN .origin = {origin, origin_count, origin_type}
#define RESULT .result = {result, result_count, result_type}
#define TARGET .target = {(void *)disp, target_count, target_type}, .rank = rank
#define ELEMENTS .origin = {origin, 1, type}, .result = {result, 1, type}, .target = {(void *)disp, 1, type}, .rank = rank

int general_put(PUT_PARAMETERS, struct window *w)
{
    return run(w, (struct operation){"MPI_Put", TRANSFER_PUT, ORIGIN, TARGET});
}

int general_get(GET_PARAMETERS, struct window *w)
{
    return run(w, (struct operation){"MPI_Get", TRANSFER_GET, RESULT, TARGET});
}

/* Is a get of dense data from a dynamic window. */
int attached_get(void *result, int64_t bytes, int rank, MPI_Aint disp, struct window *w)
{
    struct spot spot;
    struct lease lease;
    if (epochs_allow(&w->epochs, rank) && view_lease(&w->targets[(unsigned)rank], true, disp, 0, bytes, WHOLE_VIEW, &spot, &lease)) {
        copy(result, spot.local, bytes);
        if (lease_has_lasted(lease)) {
            return MPI_SUCCESS;
        }
    }
    return general_get(result, bytes, MPI_BYTE, rank, disp, bytes, MPI_BYTE, w);
}

__attribute__((noinline)) int general_accumulate(PUT_PARAMETERS, MPI_Op op, struct window *w)
{
    return run(w, (struct operation){"MPI_Accumulate", TRANSFER_ACCUMULATE, op, ORIGIN, TARGET});
}

/* Scattered updates wait for memory, and the processor overlaps their misses only if few instructions lie between them. */
int alike_accumulate(PUT_PARAMETERS, MPI_Op op, struct window *w)
{
    (void)origin_count, (void)origin_type; /* they are the target's */
    if (target_count == 1 && op == MPI_SUM && try_type(w, origin, NULL, NULL, target_type, rank, disp, WHOLE_VIEW)) {
        return MPI_SUCCESS;
    }
    const struct datatype *type = datatype_find(target_type);
    struct spot spot;
    int64_t bytes = 0;
    if (likely(type != NULL) && likely(!__builtin_mul_overflow(target_count, (int64_t)type->engine.dense_size, &bytes)) &&
        is_mapped(w, rank, disp, bytes, WHOLE_VIEW, &spot) &&
        try_reduce(&w->targets[(unsigned)rank].target.client, spot, origin, bytes, &type->engine, op_of(op))) {
        return MPI_SUCCESS;
    }
    return general_accumulate(ALIKE(origin), op, w);
}

int general_fetch(const void *origin, ELEMENT_PARAMETERS, MPI_Op op, struct window *w)
{
    if (try_fetch(origin, result, type, rank, disp, op, w, WHOLE_VIEW)) {
        return MPI_SUCCESS;
    }
    return run(w, (struct operation){"MPI_Fetch_and_op", TRANSFER_FETCH, op, ELEMENTS});
}

int general_compare(const void *origin, const void *expected, ELEMENT_PARAMETERS, struct window *w)
{
    return run(w, (struct operation){"MPI_Compare_and_swap", TRANSFER_COMPARE, MPI_REPLACE, ELEMENTS, .expected = expected});
}

int access_get_accumulate(ORIGIN_PARAMETERS(MPI_Count), GET_PARAMETERS, MPI_Op op, struct window *w)
{
    return run(w, (struct operation){"MPI_Get_accumulate", TRANSFER_FETCH, op, ORIGIN, RESULT, TARGET});
}

int access_rput(PUT_PARAMETERS, struct window *w, MPI_Request *request)
{
    return run(w, (struct operation){"MPI_Rput", TRANSFER_PUT, ORIGIN, TARGET, .request = request});
}

int access_rget(GET_PARAMETERS, struct window *w, MPI_Request *request)
{
    return run(w, (struct operation){"MPI_Rget", TRANSFER_GET, RESULT, TARGET, .request = request});
}

int access_raccumulate(PUT_PARAMETERS, MPI_Op op, struct window *w, MPI_Request *request)
{
    return run(w, (struct operation){"MPI_Raccumulate", TRANSFER_ACCUMULATE, op, ORIGIN, TARGET, .request = request});
}

int access_rget_accumulate(ORIGIN_PARAMETERS(MPI_Count), GET_PARAMETERS, MPI_Op op, struct window *w, MPI_Request *request)
{
    return run(w, (struct operation){"MPI_Rget_accumulate", TRANSFER_FETCH, op, ORIGIN, RESULT, TARGET, .request = request});
}
