#include "layout.h"

static void next_leaf(struct walker *w)
{
    struct frame *f = &w->frames[w->depth - 1];
    for (;; f--, w->depth--) {
        /* NOLINTNEXTLINE(clang-analyzer-core.CallAndMessage): while bytes are left, so is a frame */
        const struct layout_step *first = step_link(f->loop);
        if (++f->part < first + f->loop->parts) {
            break;
        }
        if (++f->pass < f->loop->count) {
            f->part = first;
            f->address += f->loop->stride;
            break;
        }
    }
    walker_enter(w, f->part, f->address);
}

FAST_PATH const int64_t *offsets_of(const struct walker *w)
{
    return (const int64_t *)step_link(w->leaf) + w->index;
}

/* Returns the bytes that are left of the block, after moving on from a leaf that is used up. */
FAST_PATH int64_t head(struct walker *w)
{
    if (w->index == w->leaf->count) {
        next_leaf(w);
    }
    return (w->leaf->form == LAYOUT_RAGGED ? offsets_of(w)[w->leaf->count] : w->leaf->block) - w->cut;
}

/* Passes some bytes of the head, and returns their address. */
FAST_PATH uintptr_t take_bytes(struct walker *w, int64_t bytes, int64_t head)
{
    uintptr_t address = w->address + w->cut + (w->leaf->form == LAYOUT_STRIDED ? w->index * w->leaf->stride : *offsets_of(w));
    w->cut = bytes == head ? 0 : w->cut + bytes;
    w->index += bytes == head;
    return address;
}

/* Passes as many whole blocks of the leaf as fit in limit, which the first must. */
FAST_PATH struct run take_blocks(struct walker *w, int64_t limit)
{
    const struct layout_step *leaf = w->leaf;
    struct run r = {.address = w->address, .count = leaf->count - w->index, .block = leaf->block, .stride = leaf->stride};
    if (leaf->form == LAYOUT_STRIDED) {
        r.address += w->index * r.stride;
    } else {
        r.offsets = offsets_of(w);
    }
    if (leaf->form != LAYOUT_RAGGED) {
        r.count = r.count * r.block <= limit ? r.count : limit / r.block;
        r.bytes = r.count * r.block;
    } else if (r.lengths = r.offsets + leaf->count, w->index == 0 && leaf->block <= limit) {
        r.bytes = leaf->block;
    } else {
        int64_t left = r.count;
        for (r.count = 0; r.count < left && r.bytes + r.lengths[r.count] <= limit; r.count++) {
            r.bytes += r.lengths[r.count];
        }
    }
    w->index += r.count;
    return r;
}

struct run walker_next(struct walker *w, int64_t limit)
{
    int64_t left = head(w);
    if (w->cut == 0 && left <= limit) {
        return take_blocks(w, limit);
    }
    int64_t bytes = least(left, limit);
    return (struct run){.address = take_bytes(w, bytes, left), .count = 1, .block = bytes, .bytes = bytes};
}

enum side { PACKED_SOURCE, PACKED_DESTINATION };

/* Moves between a run and packed bytes. */
FAST_PATH void move_run(const struct run *r, uintptr_t packed, enum side side, const struct shmrma_kernels *k)
{
    bool packs = side == PACKED_DESTINATION;
    void *to = (void *)(packs ? packed : r->address);
    const void *from = (void *)(packs ? r->address : packed);
    shmrma_list_kernel list = packs ? k->gather : k->scatter;
    if (r->offsets == NULL && k->rows != NULL) {
        k->rows(to, from, r->block, r->count, packs ? r->block : r->stride, packs ? r->stride : r->block);
    } else if (r->offsets != NULL && list != NULL) {
        list(to, from, r->block, r->count, r->offsets, r->lengths);
    } else {
        for (int64_t i = 0; i < r->count; packed += run_length(r, i++)) {
            uintptr_t block = run_address(r, i);
            k->dense((void *)(packs ? packed : block), (void *)(packs ? block : packed), run_length(r, i));
        }
    }
}

/* Whether one kernel can follow both walkers, block by block. */
FAST_PATH bool in_step(const struct walker *to, const struct walker *from, const struct shmrma_kernels *k)
{
    if ((to->cut | from->cut) != 0) {
        return false;
    }
    if (to->leaf->form == LAYOUT_STRIDED) {
        return from->leaf->form == LAYOUT_STRIDED && k->rows != NULL;
    }
    return to->leaf == from->leaf && to->index == from->index && k->mirror != NULL;
}

FAST_PATH int64_t move_in_step(struct walker *to, struct walker *from, int64_t limit, const struct shmrma_kernels *k)
{
    const struct layout_step *source = from->leaf;
    struct run r;
    if (source->form == LAYOUT_STRIDED) {
        r = take_blocks(to, least(limit, (source->count - from->index) * source->block));
        k->rows((void *)r.address, (void *)(from->address + from->index * source->stride), r.block, r.count, r.stride, source->stride);
    } else {
        r = take_blocks(to, limit);
        k->mirror((void *)r.address, (void *)from->address, r.block, r.count, r.offsets, r.lengths);
    }
    from->index += r.count;
    return r.bytes;
}

/* Two passes by kernels beat one that stops at every block of either side. */
/* NOLINTNEXTLINE(misc-no-recursion): the stage is one long block, so it is never staged itself */
__attribute__((noinline)) static int64_t move_by_stage(struct walker *to, struct walker *from, int64_t limit,
                                                       const struct shmrma_kernels *k)
{
    _Alignas(64) char stage[STAGE_BYTES];
    int64_t bytes = least(limit, sizeof stage);
    struct walker writer = walker_of_block(stage);
    struct walker reader = writer;
    layout_move(&writer, from, bytes, COPY_KERNELS);
    layout_move(to, &reader, bytes, k);
    return bytes;
}

/* NOLINTNEXTLINE(misc-no-recursion): see move_by_stage */
void layout_move(struct walker *to, struct walker *from, int64_t bytes, const struct shmrma_kernels *k)
{
    for (int64_t moved = 0; bytes > 0; bytes -= moved) {
        int64_t to_head = head(to);
        int64_t from_head = head(from);
        int64_t short_block = least(bytes / 4, LAYOUT_SHORT_BLOCK);
        if (to_head == from_head && to_head < bytes && in_step(to, from, k)) {
            moved = move_in_step(to, from, bytes, k);
        } else if (from_head < short_block && (to_head < short_block || (from->leaf->form != LAYOUT_STRIDED && k != COPY_KERNELS))) {
            moved = move_by_stage(to, from, bytes, k);
        } else if (to->cut == 0 && to_head < least(from_head, bytes)) {
            struct run r = take_blocks(to, least(from_head, bytes));
            move_run(&r, take_bytes(from, moved = r.bytes, from_head), PACKED_SOURCE, k);
        } else if (from->cut == 0 && from_head < least(to_head, bytes)) {
            struct run r = take_blocks(from, least(to_head, bytes));
            move_run(&r, take_bytes(to, moved = r.bytes, to_head), PACKED_DESTINATION, k);
        } else {
            moved = least(least(to_head, from_head), bytes);
            k->dense((void *)take_bytes(to, moved, to_head), (void *)take_bytes(from, moved, from_head), moved);
        }
    }
}

void layout_copy(const struct shmrma_type *to_type, uintptr_t to, const struct shmrma_type *from_type, uintptr_t from, int64_t bytes)
{
    WALKER(writer, to_type, to);
    WALKER(reader, from_type, from);
    layout_move(&writer, &reader, bytes, COPY_KERNELS);
}

void layout_pack(void *packed, struct shmrma_data from, int64_t bytes)
{
    struct walker writer = walker_of_block(packed);
    WALKER(reader, from.type, from.address);
    layout_move(&writer, &reader, bytes, COPY_KERNELS);
}
