/* Finds an owner's bytes among those that this process has mapped. route.View has the ordering argument. */
#pragma once

#include "base.h"

/* The attachment in which some bytes were found. It lasts while the word equals the generation. */
struct lease {
    const uint64_t *current;
    uint64_t generation;
};

/*
 * Whether the bytes just read were the attachment's. Programs do get from memory that its owner is detaching,
 * and the owner then empties the shared pages, but only after it has raised the word.
 */
FAST_PATH bool lease_has_lasted(struct lease lease)
{
    __atomic_thread_fence(__ATOMIC_ACQUIRE);
    return likely(PEEK(*lease.current) == lease.generation);
}

/* Whether the span holds the bytes, at least one, and the view has not changed since sequence was acquired. */
FAST_PATH bool span_holds(const struct route_view *view, uint64_t sequence, const struct route_span *span, uint64_t address,
                          uint64_t bytes, void **local, struct lease *lease)
{
    uint64_t limit = ACQUIRE(span->size);
    uint64_t offset = address - ACQUIRE(span->start);
    if (unlikely(offset >= limit) || unlikely(bytes - 1 >= limit - offset)) {
        return false;
    }
    *local = (void *)(ACQUIRE(span->base) + offset);
    lease->current = PEEK(span->current);
    lease->generation = ACQUIRE(span->generation);
    return likely(lease->generation == ACQUIRE(*lease->current)) && likely((sequence & ~1ULL) == ACQUIRE(view->sequence));
}

FAST_PATH bool view_static(const struct route_view *view, uint64_t offset, uint64_t bytes, void **local)
{
    uint64_t limit = ACQUIRE(view->front.size);
    if (unlikely(offset >= limit) || unlikely(bytes - 1 >= limit - offset)) {
        return false;
    }
    *local = (void *)(view->front.base + offset);
    return true;
}

FAST_PATH bool view_search(const struct route_view *view, uint64_t address, uint64_t bytes, void **local, struct lease *lease)
{
    uint64_t sequence = ACQUIRE(view->sequence);
    uint64_t count = ACQUIRE(view->count);
    if (count == 0) {
        return false;
    }
    const struct route_span *span = ACQUIRE(view->spans);
    while (count > 1) {
        uint64_t half = count / 2;
        span += half & -(uint64_t)(PEEK(span[half].start) <= address); /* no branch, which scattered operations would mispredict */
        count -= half;
    }
    return span_holds(view, sequence, span, address, bytes, local, lease);
}

/* Some bytes of a target. */
struct spot {
    uint64_t address; /* the owner's */
    void *local;
};

/* How much of a view to try. Searching its list takes more registers than a function without a frame has. */
enum reach { FRONT_ONLY, WHOLE_VIEW };

/*
 * Finds the bytes that start low bytes after a displacement. A negative displacement
 * or count makes a number that no window reaches. Finding them is an acquire, after which the target's field client is valid.
 * Only in a dynamic window is there always a lease.
 */
FAST_PATH bool view_lease(const struct window_target *t, bool dynamic, int64_t disp, int64_t low, uint64_t bytes, enum reach reach,
                          struct spot *spot, struct lease *lease)
{
    const struct route_view *view = &t->target.view;
    int64_t offset = disp;
    if ((!dynamic && unlikely(__builtin_mul_overflow(disp, (int64_t)t->unit, &offset))) ||
        (low != 0 && unlikely(disp < 0 || __builtin_add_overflow(offset, low, &offset)))) {
        return false;
    }
    bool found = false;
    if (dynamic) {
        found = span_holds(view, ACQUIRE(view->sequence), &view->front, offset, bytes, &spot->local, lease);
        spot->address = offset;
    } else {
        found = view_static(view, offset, bytes, &spot->local);
        spot->address = t->target.description.address + offset;
    }
    return likely(found) || (reach == WHOLE_VIEW && view_search(view, spot->address, bytes, &spot->local, lease));
}

FAST_PATH bool view_locate(const struct window_target *t, bool dynamic, int64_t disp, int64_t low, uint64_t bytes, enum reach reach,
                           struct spot *spot)
{
    struct lease unused;
    return view_lease(t, dynamic, disp, low, bytes, reach, spot, &unused);
}
