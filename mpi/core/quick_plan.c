#include "quick_plan.h"

enum { MOST_DIMENSIONS = 8, ENDLESS_BITS = 62 };

/* Steps are written from the end of the array, each around the one before. */
struct memory {
    struct layout_plan plan;
    struct layout_step steps[MOST_DIMENSIONS];
    int64_t lists[];
};

struct planner {
    struct memory *memory;
    struct layout_step *outermost;
    int64_t unit;            /* the part's size and extent */
    int64_t size, low, high; /* of the outermost step's data */
    bool overflow;
};

/* A large-count constructor has its counts and addresses in one list of their own. */
struct numbers {
    const int *narrow;
    const int64_t *wide; /* unless NULL, it replaces the other */
};

FAST_PATH int64_t at(struct numbers list, int64_t i)
{
    /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): a constructor has the lists that it is read from */
    return list.wide != NULL ? list.wide[i] : list.narrow[i];
}

FAST_PATH struct numbers after(struct numbers list, int64_t count)
{
    return list.wide != NULL ? (struct numbers){NULL, list.wide + count} : (struct numbers){list.narrow + count, NULL};
}

FAST_PATH int64_t times(struct planner *d, int64_t a, int64_t b)
{
    d->overflow |= __builtin_mul_overflow(a, b, &a);
    return a;
}

FAST_PATH int64_t plus(struct planner *d, int64_t a, int64_t b)
{
    d->overflow |= __builtin_add_overflow(a, b, &a);
    return a;
}

FAST_PATH bool is_block(const struct layout_step *step)
{
    return step->form == LAYOUT_STRIDED && step->count == 1;
}

FAST_PATH void start_with_block(struct planner *d, int64_t length)
{
    d->size = d->high = times(d, length, d->unit);
    *d->outermost = (struct layout_step){.form = LAYOUT_STRIDED, .count = 1, .block = d->size};
}

FAST_PATH void repeat(struct planner *d, int64_t count, int64_t stride)
{
    if (count == 1) {
        return;
    }
    struct layout_step *step = d->outermost;
    int64_t reach = times(d, count - 1, stride);
    int64_t size = times(d, count, d->size);
    if (!is_block(step)) {
        *--d->outermost = (struct layout_step){
            .form = LAYOUT_LOOP, .parts = 1, .count = count, .block = d->size, .stride = stride, .link = sizeof *step,
        };
    } else if (stride == step->block) {
        step->block = size;
    } else {
        step->count = count;
        step->stride = stride;
    }
    d->size = size;
    d->low = plus(d, d->low, reach < 0 ? reach : 0);
    d->high = plus(d, d->high, reach > 0 ? reach : 0);
}

FAST_PATH void subarray(struct planner *d, int dimensions, struct numbers sizes, bool row_major)
{
    int64_t stride = d->unit;
    int64_t offset = 0;
    start_with_block(d, 1);
    for (int i = 0; i < dimensions; i++) {
        int axis = row_major ? dimensions - 1 - i : i;
        repeat(d, at(sizes, dimensions + axis), stride);
        offset = plus(d, offset, times(d, at(sizes, 2 * dimensions + axis), stride));
        stride = times(d, stride, at(sizes, axis));
    }
    d->outermost->offset = offset;
    d->low = plus(d, d->low, offset);
    d->high = plus(d, d->high, offset);
}

/* Block i has length i * step of the lengths, and lies at scale times its place. */
FAST_PATH void list(struct planner *d, int64_t count, struct numbers lengths, int64_t step, struct numbers places, int64_t scale)
{
    int64_t blocks = 0;
    for (int64_t i = 0; i < count; i++) {
        blocks += at(lengths, i * step) > 0;
    }
    int64_t *offsets = d->memory->lists;
    int64_t origin = 0;
    int64_t longest = 0;
    d->low = INT64_MAX;
    d->high = INT64_MIN;
    for (int64_t i = 0, block = 0; i < count; i++) {
        int64_t length = times(d, at(lengths, i * step), d->unit);
        if (length <= 0) {
            continue;
        }
        int64_t low = times(d, at(places, i), scale);
        int64_t high = plus(d, low, length);
        origin = block == 0 ? low : origin;
        offsets[block] = (int64_t)((uint64_t)low - (uint64_t)origin); /* it fits if the span does */
        offsets[blocks + block++] = length;
        longest = length > longest ? length : longest;
        d->low = low < d->low ? low : d->low;
        d->high = high > d->high ? high : d->high;
        d->size = plus(d, d->size, length);
    }
    bool even = times(d, blocks, longest) == d->size;
    *d->outermost = (struct layout_step){
        .form = even ? LAYOUT_LISTED : LAYOUT_RAGGED, .offset = origin, .count = blocks,
        .block = even ? longest : d->size, .stride = even ? 0 : longest, .link = (char *)offsets - (char *)d->outermost,
    };
}

/* Follows the tables of MPI 4.1, section 5.1.13. It adds no data for a constructor that it does not know. */
FAST_PATH void construct(struct planner *d, const struct shmrma_recipe *r)
{
    bool large = r->large_count > 0;
    struct numbers counts = {r->integers, large ? r->large_counts : NULL};
    struct numbers addresses = {NULL, r->addresses};
    bool in_bytes = r->combiner == SHMRMA_HVECTOR || r->combiner == SHMRMA_HINDEXED || r->combiner == SHMRMA_HINDEXED_BLOCK;
    bool in_addresses = in_bytes && !large;
    int64_t scale = in_bytes ? 1 : d->unit;
    switch (r->combiner) {
    case SHMRMA_CONTIGUOUS: start_with_block(d, at(counts, 0)); break;
    case SHMRMA_VECTOR:
    case SHMRMA_HVECTOR:
        start_with_block(d, at(counts, 1));
        repeat(d, at(counts, 0), times(d, at(in_addresses ? addresses : after(counts, 2), 0), scale));
        break;
    case SHMRMA_INDEXED:
    case SHMRMA_HINDEXED:
        list(d, at(counts, 0), after(counts, 1), 1, in_addresses ? addresses : after(counts, 1 + at(counts, 0)), scale);
        break;
    case SHMRMA_INDEXED_BLOCK:
    case SHMRMA_HINDEXED_BLOCK: list(d, at(counts, 0), after(counts, 1), 0, in_addresses ? addresses : after(counts, 2), scale); break;
    case SHMRMA_SUBARRAY:
        if (r->integers[0] <= MOST_DIMENSIONS) {
            subarray(d, r->integers[0], large ? counts : after(counts, 1), r->integers[r->integer_count - 1] == r->order_c);
        }
        break;
    default: break;
    }
}

size_t quick_plan_bytes(const struct shmrma_recipe *r)
{
    return sizeof(struct memory) + 2 * sizeof(int64_t) * (r->integer_count + r->address_count + r->large_count);
}

bool quick_plan_make(const struct shmrma_recipe *r, const struct shmrma_type *part, void *memory, struct shmrma_type *type)
{
    struct memory *m = memory;
    struct planner d = {m, &m->steps[MOST_DIMENSIONS - 1], .unit = (int64_t)part->dense_size};
    construct(&d, r);
    if (d.overflow || d.size != r->size || d.size >> (ENDLESS_BITS - 1) != 0 || __builtin_sub_overflow(d.high, d.low, &(int64_t){0})) {
        return false;
    }
    int64_t instances = (int64_t)1 << (ENDLESS_BITS - (64 - __builtin_clzll(d.size)));
    bool endless_block = is_block(d.outermost) && r->extent == d.size;
    m->plan = (struct layout_plan){
        .size = d.size, .extent = r->extent, .low = d.low, .high = d.high,
        .depth = &m->steps[MOST_DIMENSIONS] - d.outermost, .bytes = (int64_t)quick_plan_bytes(r),
        .root = {.form = LAYOUT_LOOP, .parts = 1, .count = instances, .block = d.size, .stride = r->extent,
                 .link = (char *)d.outermost - (char *)&m->plan.root},
    };
    if (endless_block) {
        m->plan.root = (struct layout_step){.form = LAYOUT_STRIDED, .offset = d.low, .count = 1, .block = instances * d.size};
    }
    *type = (struct shmrma_type){
        .dense_size = endless_block && d.low == 0 ? d.size : 0, .dense_count = endless_block ? INT64_MAX : is_block(d.outermost),
        .size = d.size, .extent = r->extent, .low = d.low, .high = d.high,
        .kind = part->kind, .element_size = part->element_size, .ops = part->ops, .plan = &m->plan,
    };
    return true;
}
