#include "access.h"

/* Below this size the C library's copy, which has no loop to set up, is as fast as a kernel. */
enum { KERNEL_CUTOFF = 512 };

static bool overlap(const void *a, const void *b, size_t bytes)
{
    return (uintptr_t)a - (uintptr_t)b < bytes || (uintptr_t)b - (uintptr_t)a < bytes;
}

int copy_block(void *to, const void *from, size_t bytes)
{
    shmrma_kernel kernel = bytes < engine.machine.stream_cutoff ? engine.machine.copy : engine.machine.stream;
    if (bytes < KERNEL_CUTOFF || kernel == NULL || overlap(to, from, bytes)) {
        memmove(to, from, bytes);
    } else {
        kernel(to, from, bytes);
    }
    return MPI_SUCCESS;
}

uint64_t reduce_word(shmrma_kernel kernel, uint64_t old, uint64_t operand, size_t bytes)
{
    kernel(&old, &operand, bytes);
    return old;
}

/* No floating-point kind is this narrow. */
DEFINE_ATOMICS(8, uint8_t, uint8_t)
DEFINE_ATOMICS(16, uint16_t, uint16_t)

static bool is_one_narrow(const struct spot *spot)
{
    return spot->bytes <= 2 && spot->bytes == spot->type->element_size && (spot->address & (spot->bytes - 1)) == 0;
}

/* These two return false with nothing done. */
static bool update_narrow(struct spot spot, const void *operand, void *result, unsigned op)
{
    uint32_t *hold = stripe_enter_single(spot.guest, spot.address);
    if (hold == NULL) {
        return false;
    }
    if (spot.bytes == 1) {
        update8(spot.local, operand, result, op, spot.type);
    } else {
        update16(spot.local, operand, result, op, spot.type);
    }
    stripe_leave(hold);
    return true;
}

static bool swap_narrow(const struct window *w, const struct operation *o)
{
    struct spot spot;
    if (o->mode != ROUTE_COMPARE || o->origin.address == NULL || o->expected == NULL || o->result.address == NULL ||
        !locate(w, o->target, o->rank, &spot) || !is_one_narrow(&spot) || !spot.type->comparable) {
        return false;
    }
    uint32_t *hold = stripe_enter_single(spot.guest, spot.address);
    if (hold == NULL) {
        return false;
    }
    if (spot.bytes == 1) {
        swap8(spot.local, o->origin.address, o->expected, (void *)o->result.address);
    } else {
        swap16(spot.local, o->origin.address, o->expected, (void *)o->result.address);
    }
    stripe_leave(hold);
    return true;
}

bool update_vector(struct spot spot, const void *operand, void *result, unsigned op)
{
    if (is_one_narrow(&spot)) {
        return update_narrow(spot, operand, result, op);
    }
    bool reads_operand = op != ELEMENT_NO_OP;
    if (spot.address >> ARENA_STRIPE_SHIFT != (spot.address + spot.bytes - 1) >> ARENA_STRIPE_SHIFT ||
        (reads_operand && (overlap(operand, spot.local, spot.bytes) || overlap(operand, result, spot.bytes)))) {
        return false;
    }
    uint32_t *hold = stripe_lock_plain(spot.guest, spot.address);
    if (hold == NULL) {
        return false;
    }
    if (result != NULL) {
        memmove(result, spot.local, spot.bytes);
    }
    if (reads_operand) {
        spot.type->reduce[op](spot.local, operand, spot.bytes);
        thread.has_stored = true;
    }
    stripe_leave(hold);
    return true;
}

static struct failure describe(struct data data, struct shmrma_data *into, const struct datatype **type)
{
    if (data.count < 0) {
        return failure(MPI_ERR_COUNT, "a count of %lld", (long long)data.count);
    }
    struct failure failed = datatype_decode(data.type, type);
    if (failed.class == MPI_SUCCESS) {
        *into = (struct shmrma_data){(uintptr_t)data.address, data.count, (*type)->engine.layout};
    }
    return failed;
}

static struct failure check_op(const struct operation *o, unsigned op, const struct datatype *type)
{
    if (op == NOT_AN_OP) {
        return failure(MPI_ERR_OP, "the operation is not a predefined one");
    }
    if (o->mode == ROUTE_COMPARE && !type->engine.comparable) {
        return failure(MPI_ERR_TYPE, "the datatype is not a predefined one without padding");
    }
    if (type->opaque && !(type->engine.ops >> op & 1)) {
        return failure(MPI_ERR_OP, "the datatype allows only MPI_REPLACE and MPI_NO_OP");
    }
    return NO_FAILURE;
}

static struct failure transfer(struct window *w, const struct operation *o)
{
    bool atomic = o->mode >= ROUTE_ACCUMULATE;
    struct shmrma_transfer x = {
        .mode = o->mode, .op = atomic ? (uint8_t)op_of(o->op) : ELEMENT_REPLACE, .rank = engine_rank(o->rank),
        .wait = o->request != NULL, .expected = (uintptr_t)o->expected,
    };
    const struct datatype *type = NULL;
    struct failure failed = describe(o->target, &x.target, &type);
    if (failed.class == MPI_SUCCESS && atomic) {
        failed = check_op(o, x.op, type);
    }
    if (failed.class == MPI_SUCCESS && o->mode != ROUTE_GET && x.op != ELEMENT_NO_OP) {
        failed = describe(o->origin, &x.origin, &type);
    }
    if (failed.class == MPI_SUCCESS && o->mode != ROUTE_PUT && o->mode != ROUTE_ACCUMULATE) {
        failed = describe(o->result, &x.result, &type);
    }
    if (failed.class != MPI_SUCCESS || o->rank == MPI_PROC_NULL) {
        return failed;
    }
    thread.has_stored = true;
    struct shmrma_outcome allowed = epochs_check_access(&w->epochs, x.rank);
    return failure_of(allowed.cause != SHMRMA_OK ? allowed : engine.transfer(w->words, &x));
}

/* Puts or gets one instance of evenly spaced blocks, or returns false with nothing done. */
static bool copy_blocks(const struct window *w, const struct operation *o)
{
    bool put = o->mode == ROUTE_PUT;
    struct data local = put ? o->origin : o->result;
    if ((!put && o->mode != ROUTE_GET) || !mirrors(local, o->target) || local.count != 1) {
        return false;
    }
    const struct datatype *type = datatype_find(local.type);
    if (type == NULL) {
        return false;
    }
    const struct shmrma_blocks *blocks = &type->engine.blocks;
    struct spot spot;
    char *near = (char *)local.address + blocks->low;
    if (blocks->copy == NULL ||
        !locate_span(w, o->rank, (MPI_Aint)o->target.address, (int64_t)blocks->low, blocks->high - blocks->low, WHOLE_VIEW, &spot) ||
        overlap(near, spot.local, spot.bytes)) {
        return false;
    }
    char *far = spot.local;
    thread.has_stored |= put;
    blocks->copy(put ? far : near, put ? near : far, blocks->length, blocks->pattern, blocks->pattern);
    return true;
}

int access_otherwise(struct window *w, const struct operation *o)
{
    if (swap_narrow(w, o) || copy_blocks(w, o)) {
        return finish(w, o->request, MPI_SUCCESS);
    }
    if (o->request != NULL) {
        *o->request = MPI_REQUEST_NULL;
    }
    return finish(w, o->request, window_fail(w, o->call, transfer(w, o)));
}
