/* Walks the data of a datatype and moves it. layout.Plan has the format, and the rules of the loop. */
#pragma once

#include <string.h>

#include "base.h"

struct frame {
    const struct layout_step *loop, *part;
    int64_t pass;
    uintptr_t address; /* of this pass */
};

/* A place in the data, which only moves forward. */
struct walker {
    const struct layout_step *leaf;
    uintptr_t address; /* from which the leaf's blocks count */
    int64_t index;     /* of the block, or the leaf's count once that is used up */
    int64_t cut;       /* bytes of the block that are behind */
    int64_t depth;
    struct frame *frames;
};

FAST_PATH const struct layout_plan *plan_of(const struct shmrma_type *type)
{
    return type->plan;
}

/* Declares a walker at the start of a type's data, of which there must be some. */
#define WALKER(name, type, address)                      \
    struct frame name##_frames[plan_of(type)->depth + 1]; \
    struct walker name;                                  \
    walker_start(&(name), name##_frames, &plan_of(type)->root, address)

/* Declares a walker that goes on by itself from where another, of that type, is. */
#define WALKER_COPY(name, type, original)                \
    struct frame name##_frames[plan_of(type)->depth + 1]; \
    struct walker name;                                  \
    walker_copy(&(name), name##_frames, original)

FAST_PATH const void *step_link(const struct layout_step *step)
{
    return (const char *)step + step->link;
}

/* Goes to the first leaf of a step, whose offset counts from address. */
FAST_PATH void walker_enter(struct walker *w, const struct layout_step *step, uintptr_t address)
{
    address += step->offset;
    while (step->form == LAYOUT_LOOP) {
        const struct layout_step *first = step_link(step);
        w->frames[w->depth++] = (struct frame){step, first, 0, address};
        step = first;
        address += step->offset;
    }
    w->leaf = step;
    w->address = address;
    w->index = 0;
}

FAST_PATH void walker_start(struct walker *w, struct frame *frames, const struct layout_step *root, uintptr_t address)
{
    w->frames = frames;
    w->depth = w->cut = 0;
    walker_enter(w, root, address);
}

FAST_PATH void walker_copy(struct walker *w, struct frame *frames, const struct walker *original)
{
    *w = *original;
    w->frames = memcpy(frames, original->frames, original->depth * sizeof *frames);
}

FAST_PATH struct walker walker_of_block(const void *block)
{
    static const struct layout_step endless = {.form = LAYOUT_STRIDED, .count = 1, .block = INT64_MAX};
    return (struct walker){.leaf = &endless, .address = (uintptr_t)block};
}

/* Blocks that one kernel call can move. */
struct run {
    uintptr_t address;
    int64_t count, block, stride;
    const int64_t *offsets, *lengths; /* unless NULL, they replace the stride and the block */
    int64_t bytes;                    /* in all */
};

FAST_PATH uintptr_t run_address(const struct run *r, int64_t i)
{
    return r->address + (r->offsets != NULL ? r->offsets[i] : i * r->stride);
}

FAST_PATH int64_t run_length(const struct run *r, int64_t i)
{
    return r->lengths != NULL ? r->lengths[i] : r->block;
}

/* Passes the next run, of 1 to limit bytes. It splits a block only if that is longer. */
struct run walker_next(struct walker *w, int64_t limit);

/* Copies or combines the next bytes, as the kernels do, and passes them on both sides. */
void layout_move(struct walker *to, struct walker *from, int64_t bytes, const struct shmrma_kernels *kernels);

/* These copy the first bytes, at least one, of the data. */
void layout_copy(const struct shmrma_type *to_type, uintptr_t to, const struct shmrma_type *from_type, uintptr_t from, int64_t bytes);
void layout_pack(void *packed, struct shmrma_data from, int64_t bytes);

#define COPY_KERNELS (&engine.machine.kernels[ELEMENT_UINT8][ELEMENT_REPLACE])

FAST_PATH const struct shmrma_kernels *kernels_of(const struct shmrma_type *type, unsigned op)
{
    return op == ELEMENT_REPLACE ? COPY_KERNELS : &engine.machine.kernels[type->kind][op];
}

/* The size of a buffer on the stack. Elements of every size fill it. */
enum { STAGE_BYTES = LAYOUT_STAGE_BYTES / (3 * 5 * 32) * (3 * 5 * 32) };

FAST_PATH int64_t least(int64_t a, int64_t b)
{
    return a < b ? a : b;
}
