#include "transfer.h"

#include "reduce.h"

/* Below this size the C library's copy, which has no loop to set up, is as fast as a kernel. */
enum { KERNEL_CUTOFF = 512 };

int copy_block(void *to, const void *from, size_t bytes)
{
    shmrma_kernel kernel = bytes < engine.machine.stream_cutoff ? engine.machine.copy : engine.machine.stream;
    if (bytes < KERNEL_CUTOFF || kernel == NULL || overlap((uintptr_t)to, (int64_t)bytes, (uintptr_t)from, (int64_t)bytes)) {
        memmove(to, from, bytes);
    } else {
        kernel(to, from, bytes);
    }
    return 0;
}

static void copy_as_kernel(void *to, const void *from, size_t bytes)
{
    copy(to, from, bytes);
}

void transfer_prepare(void)
{
    for (unsigned kind = 0; kind < SHMRMA_MAX_KINDS; kind++) {
        for (unsigned op = 0; op < ELEMENT_REPLACE; op++) {
            shmrma_kernel *dense = &engine.machine.kernels[kind][op].dense;
            *dense = *dense != NULL ? *dense : reduce_dense_in_c(op, kind);
        }
    }
    COPY_KERNELS->dense = copy_as_kernel;
}

struct search {
    const struct window_target *target;
    bool dynamic;
    int64_t disp;
    bool found;
    struct spot zero; /* where the type's offset 0 lies, by the bytes found so far */
};

/* Whether the bytes are mapped as all before them were. It looks for each half of what it cannot find whole. */
/* NOLINTNEXTLINE(misc-no-recursion): at most 63 deep */
static bool find_bytes(struct search *s, int64_t low, int64_t bytes)
{
    struct spot spot;
    if (!view_locate(s->target, s->dynamic, s->disp, low, bytes, WHOLE_VIEW, &spot)) {
        return bytes > 1 && find_bytes(s, low, 1) && find_bytes(s, low, bytes / 2) && find_bytes(s, low + bytes / 2, bytes - bytes / 2);
    }
    struct spot zero = {spot.address - low, (void *)((uintptr_t)spot.local - low)};
    bool agrees = !s->found || zero.local == s->zero.local;
    s->found = true;
    s->zero = zero;
    return agrees;
}

static bool locate_blocks(const struct window_target *t, bool dynamic, const struct shmrma_data *target, struct shape shape,
                          struct spot *spot)
{
    struct search s = {t, dynamic, (int64_t)target->address, .found = false};
    WALKER(walker, target->type, 0);
    for (int64_t left = shape.size; left > 0;) {
        struct run r = walker_next(&walker, left);
        for (int64_t i = 0; i < r.count; i++) {
            if (!find_bytes(&s, (int64_t)run_address(&r, i), run_length(&r, i))) {
                return false;
            }
        }
        left -= r.bytes;
    }
    *spot = (struct spot){s.zero.address + shape.low, (void *)((uintptr_t)s.zero.local + shape.low)};
    return true;
}

bool transfer_by_blocks(const struct window_target *t, bool dynamic, const struct shmrma_transfer *x, const struct shapes *s,
                        struct shmrma_outcome *outcome)
{
    if (ACQUIRE(t->target.view.count) == 0) {
        return false;
    }
    /* It stands for the leases of all the blocks: a detach raises it before their generations, and again after. */
    const uint32_t *changes = &t->target.control->regions.sequence;
    uint32_t before = ACQUIRE(*changes) & ~1U;
    struct spot spot;
    if (!locate_blocks(t, dynamic, &x->target, s->target, &spot)) {
        return false;
    }
    *outcome = transfer_mapped(&t->target, x, x->mode, s, spot);
    __atomic_thread_fence(__ATOMIC_ACQUIRE);
    return x->mode != TRANSFER_GET || PEEK(*changes) == before || locate_blocks(t, dynamic, &x->target, s->target, &spot);
}
