/* Gives E the puts and gets that are loads and stores, and keeps track of what H gets. */
#include <stdlib.h>

#include "../core/order.h"
#include "../observe/sanitizer.h"
#include "state.h"

/* Whether the operation that this thread is passing to H goes there only because nobody asked for adoption. */
static _Thread_local bool passes_unasked;

/* Of data that the host has accepted. */
static int64_t bytes_of(MPI_Count count, MPI_Datatype type)
{
    const struct datatype *known = datatype_find(type);
    MPI_Count size = known != NULL ? known->engine.size : 0;
    if (known == NULL && count > 0 && type && type != MPI_DATATYPE_NULL) {
        PMPI_Type_size_x(type, &size);
    }
    int64_t bytes = 0;
    return count > 0 && __builtin_mul_overflow(count, size, &bytes) ? INT64_MAX : bytes;
}

static bool describe(const void *address, MPI_Count count, MPI_Datatype handle, struct shmrma_data *into)
{
    const struct datatype *type = datatype_find(handle);
    if (type == NULL) {
        struct failure failed = datatype_decode(handle, &type);
        free(failed.text);
        if (failed.class != MPI_SUCCESS) {
            return false;
        }
    }
    *into = (struct shmrma_data){(uintptr_t)address, count, &type->engine};
    return count >= 0;
}

/* Whether the engine has found that it cannot map the memory at a displacement. */
static bool is_unmappable(const struct window_target *t, bool dynamic, MPI_Aint disp)
{
    uint64_t address = dynamic ? (uint64_t)disp : t->target.description.address;
    return view_search(&t->target.copied, address, 1, &(void *){NULL}, &(struct lease){0});
}

static bool transfer_in_c(const struct window_target *t, bool dynamic, const struct shmrma_transfer *x, const struct shapes *shapes)
{
    struct spot spot;
    struct lease lease = {0};
    if (view_lease(t, dynamic, (int64_t)x->target.address, shapes->target.low, shapes->target.span, WHOLE_VIEW, &spot, &lease)) {
        transfer_mapped(&t->target, x, x->mode == TRANSFER_PUT ? TRANSFER_PUT : TRANSFER_GET, shapes, spot);
        return x->mode == TRANSFER_PUT || !dynamic || lease_has_lasted(lease);
    }
    return transfer_by_blocks(t, dynamic, x, shapes, &(struct shmrma_outcome){0});
}

/* The engine maps memory on its first use. */
static bool transfer_in_engine(struct span *s, struct shmrma_transfer *x)
{
    struct shmrma_outcome outcome = datatype_compile_operands(x);
    if (outcome.cause == SHMRMA_OK) {
        thread.has_stored = true;
        outcome = engine.transfer(s->window.engine_window, x);
    }
    free(outcome.text);
    return outcome.cause == SHMRMA_OK;
}

/* Returns false. */
static bool begin(const struct span *s)
{
    if (unlikely(s->tally != NULL)) {
        tally_span_begin();
    }
    return false;
}

/* Returns false. */
static bool note_unmapped(const struct span *s)
{
    if (s->tally != NULL && s->unasked) {
        passes_unasked = true;
    }
    return false;
}

static void count_shared(struct span *s, const struct window_target *t, int64_t bytes)
{
    __atomic_fetch_add(&s->shared, 1, __ATOMIC_RELAXED);
    if (s->tally != NULL) {
        bool by_xpmem = PEEK(t->target.mapped_by) == WAY_XPMEM || PEEK(t->target.reached_by) == WAY_XPMEM;
        tally_span_operation(s->tally, by_xpmem ? WAY_XPMEM : WAY_SHM, bytes);
    }
}

__attribute__((noinline)) static void count_passed(struct span *s, struct mate *m, int64_t bytes)
{
    __atomic_fetch_add(&s->passed, 1, __ATOMIC_RELAXED);
    if (s->tally != NULL) {
        tally_span_operation(s->tally, passes_unasked ? WAY_UNASKED : WAY_HOST, bytes);
        if (!passes_unasked) {
            RELEASE(s->needs_host, true);
        }
        if (m != NULL && !passes_unasked) {
            RELEASE(m->needs_host, true);
        }
        passes_unasked = false;
    }
}

/* Takes a mate whose epoch is open. */
__attribute__((noinline)) static bool transfer(ORIGIN_PARAMETERS(MPI_Count), TARGET_PARAMETERS(MPI_Count), struct span *s, uint8_t mode)
{
    begin(s);
    if (!s->unified) {
        return false;
    }
    if (!s->served) {
        return rank != s->rank && note_unmapped(s);
    }
    struct shmrma_transfer x = {.mode = mode, .op = ELEMENT_REPLACE, .rank = (int)(mate_at(s, rank) - s->mates)};
    const struct window_target *t = &s->window.targets[x.rank];
    if (is_unmappable(t, s->window.dynamic, disp)) {
        return note_unmapped(s);
    }
    struct shapes shapes;
    if (!describe((void *)disp, target_count, target_type, &x.target) ||
        !describe(ORIGIN_ARGUMENTS, mode == TRANSFER_PUT ? &x.origin : &x.result) || !transfer_measure(&x, mode, &shapes) || shapes.bytes == 0) {
        return false;
    }
    if (s->counted) {
        sanitizer_check(&x);
    }
    if (!transfer_in_c(t, s->window.dynamic, &x, &shapes) &&
        (is_unmappable(t, s->window.dynamic, disp + shapes.target.low) || !transfer_in_engine(s, &x))) {
        return is_unmappable(t, s->window.dynamic, disp + shapes.target.low) && note_unmapped(s);
    }
    if (s->counted) {
        count_shared(s, t, shapes.bytes);
    }
    return true;
}

bool span_put(PUT_PARAMETERS, struct span *s)
{
    const struct mate *m = mate_at(s, rank);
    if (m == NULL || unlikely(!is_open(m))) {
        return begin(s);
    }
    struct spot spot;
    int64_t bytes = 0;
    if (IS_ALIKE(origin) && is_dense(target_type, target_count, &bytes) &&
        view_locate(m->target, s->window.dynamic, disp, 0, bytes, FRONT_ONLY, &spot)) {
        thread.has_stored = true;
        copy(spot.local, origin, bytes);
        return true;
    }
    return transfer(ORIGIN_ARGUMENTS, TARGET_ARGUMENTS, s, TRANSFER_PUT);
}

bool span_get(GET_PARAMETERS, struct span *s)
{
    const struct mate *m = mate_at(s, rank);
    if (m == NULL || unlikely(!is_open(m))) {
        return begin(s);
    }
    struct spot spot;
    struct lease lease = {0};
    int64_t bytes = 0;
    bool dynamic = s->window.dynamic;
    if (IS_ALIKE(result) && is_dense(target_type, target_count, &bytes) &&
        view_lease(m->target, dynamic, disp, 0, bytes, FRONT_ONLY, &spot, &lease)) {
        copy(result, spot.local, bytes);
        return !dynamic || lease_has_lasted(lease);
    }
    return transfer(RESULT_ARGUMENTS, TARGET_ARGUMENTS, s, TRANSFER_GET);
}

void span_complete_request(struct span *s)
{
    order_after_loads();
    count_poll(&s->window.epochs);
}

int span_passed(struct span *s, int rank, MPI_Count count, MPI_Datatype type, int code)
{
    if (unlikely(code != MPI_SUCCESS)) {
        return code;
    }
    struct mate *m = mate_at(s, rank);
    if (m != NULL && bytes_of(count, type) > 0) { /* H need not take a lock for an empty one. */
        __atomic_fetch_add(&m->backlog.issued, 1, __ATOMIC_RELEASE);
    }
    RELEASE(s->all, DIRTY);
    if (unlikely(s->counted) && rank != MPI_PROC_NULL) {
        count_passed(s, m, bytes_of(count, type));
    }
    return code;
}
