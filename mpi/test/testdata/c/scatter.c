#include "scatter.h"

static unsigned state;

void random_restart(unsigned seed) { state = seed; }

int random_below(int limit) { return (rand_r(&state) >> 4) % limit; }

static int random_divisor(int n) {
    int divisor = 1 + random_below(random_below(2) && n > 8 ? 8 : n);
    while (n % divisor != 0) {
        divisor++;
    }
    return divisor;
}

static MPI_Aint extent_of(MPI_Datatype type) {
    MPI_Aint lower_bound, extent;
    MPI_Type_get_extent(type, &lower_bound, &extent);
    return extent;
}

static struct scatter room_for(int elements) {
    return (struct scatter){1, MPI_DATATYPE_NULL, 0, zeroes(elements * sizeof(MPI_Aint)), INT64_MAX, INT64_MIN};
}

// Lists count instances of part, a step apart from an offset on.
static void add(struct scatter *s, const struct scatter *part, MPI_Aint offset, int count, MPI_Aint step) {
    for (; count > 0; count--, offset += step) {
        for (int i = 0; i < part->elements; i++) {
            s->offsets[s->elements++] = offset + part->offsets[i];
        }
        s->low = s->low < offset + part->low ? s->low : offset + part->low;
        s->high = s->high > offset + part->high ? s->high : offset + part->high;
    }
}

void free_scatter(struct scatter *s) {
    MPI_Type_free(&s->type);
    free(s->offsets);
}

static void resize(MPI_Datatype *type, MPI_Aint lower_bound, MPI_Aint extent) {
    MPI_Datatype old = *type;
    MPI_Type_create_resized(old, lower_bound, extent, type);
    MPI_Type_free(&old);
}

// The constructors below make s of n instances of part.

static void make_vector(struct scatter *s, const struct scatter *part, int n, MPI_Aint unit) {
    int length = random_divisor(n), stride = (length + random_below(3)) * (random_below(4) ? 1 : -1);
    MPI_Aint bytes = stride * (unit + (MPI_Aint)random_below(2) * (1 + random_below(8)));
    if (bytes == stride * unit && stride != -1) { // Open MPI 4 takes a stride of -1 byte for the extent
        MPI_Type_vector(n / length, length, stride, part->type, &s->type);
    } else {
        bytes -= bytes == -1;
        MPI_Type_create_hvector(n / length, length, bytes, part->type, &s->type);
    }
    for (int i = 0; i < n / length; i++) {
        add(s, part, i * bytes, length, unit);
    }
}

static void make_indexed(struct scatter *s, const struct scatter *part, int n, MPI_Aint unit) {
    int *lengths = zeroes(n * sizeof *lengths), *places = zeroes(n * sizeof *places);
    int blocks = 0, longest = (int[]){1, 3, 3, 40}[random_below(4)];
    for (int rest = n, at = -random_below(5); rest > 0; blocks++) {
        lengths[blocks] = 1 + random_below(longest < rest ? longest : rest);
        places[blocks] = at;
        at += lengths[blocks] + random_below(3);
        rest -= lengths[blocks];
    }
    for (int i = random_below(2) * (blocks - 1); i > 0; i--) {
        int j = random_below(i + 1), length = lengths[i], place = places[i];
        lengths[i] = lengths[j], places[i] = places[j];
        lengths[j] = length, places[j] = place;
    }
    MPI_Type_indexed(blocks, lengths, places, part->type, &s->type);
    for (int i = 0; i < blocks; i++) {
        add(s, part, places[i] * unit, lengths[i], unit);
    }
    free(lengths);
    free(places);
}

static void make_subarray(struct scatter *s, const struct scatter *part, int n, MPI_Aint unit) {
    int width = random_divisor(n), subsizes[] = {n / width, width}, starts[] = {random_below(2), random_below(2)};
    int sizes[] = {subsizes[0] + starts[0], width + starts[1] + random_below(2)};
    MPI_Type_create_subarray(2, sizes, subsizes, starts, MPI_ORDER_C, part->type, &s->type);
    for (int row = starts[0]; row < sizes[0]; row++) {
        add(s, part, (row * sizes[1] + starts[1]) * unit, width, unit);
    }
}

// Its columns interleave.
static void make_transposed(struct scatter *s, const struct scatter *part, int n, MPI_Aint unit) {
    int width = random_divisor(n);
    MPI_Datatype column;
    MPI_Type_vector(n / width, 1, width, part->type, &column);
    resize(&column, 0, unit);
    MPI_Type_contiguous(width, column, &s->type);
    MPI_Type_free(&column);
    for (int i = 0; i < width; i++) {
        add(s, part, i * unit, n / width, width * unit);
    }
}

// The instances of the result do not overlap.
// NOLINTNEXTLINE(misc-no-recursion)
static struct scatter make(MPI_Datatype element, int elements, int depth, MPI_Aint gap) {
    struct scatter s = room_for(elements);
    MPI_Aint unit = extent_of(element);
    if (depth == 0) {
        MPI_Type_contiguous(elements, element, &s.type);
        add(&s, &(struct scatter){.elements = 1, .offsets = (MPI_Aint[]){0}, .high = unit}, 0, elements, unit);
    } else if (elements > 1 && (gap > 0 || random_below(5) == 0)) {
        int first = 1 + random_below(elements - 1);
        struct scatter parts[] = {make(element, first, depth - 1, 0), make(element, elements - first, depth - 1, 0)};
        gap += random_below(3) * unit;
        MPI_Aint offsets[] = {0, random_below(2) ? parts[0].high + gap - parts[1].low : parts[0].low - gap - parts[1].high};
        MPI_Type_create_struct(2, (int[]){1, 1}, offsets, (MPI_Datatype[]){parts[0].type, parts[1].type}, &s.type);
        for (int i = 0; i < 2; i++) {
            add(&s, &parts[i], offsets[i], 1, 0);
            free_scatter(&parts[i]);
        }
    } else {
        int n = elements / random_divisor(elements);
        struct scatter part = make(element, elements / n, depth - 1, 0);
        void (*const constructors[])(struct scatter *, const struct scatter *, int, MPI_Aint) = {
            make_vector, make_vector, make_indexed, make_indexed, make_subarray, make_transposed,
        };
        constructors[random_below(COUNT(constructors))](&s, &part, n, extent_of(part.type));
        free_scatter(&part);
    }
    // Hosts differ in the bounds that they derive, so all are given.
    resize(&s.type, s.low, s.high - s.low + (random_below(4) == 0) * unit);
    return s;
}

struct scatter random_scatter(MPI_Datatype element, int elements, MPI_Aint wide_gap) {
    int count = wide_gap == 0 && random_below(2) ? random_divisor(elements) : 1;
    struct scatter one = make(element, elements / count, random_below(3) + (wide_gap > 0 || random_below(2)), wide_gap);
    struct scatter all = room_for(elements);
    if (count > 1 && one.high - one.low > 1 && random_below(4) == 0) {
        resize(&one.type, 0, -extent_of(one.type));
    }
    add(&all, &one, 0, count, extent_of(one.type));
    free(one.offsets);
    all.count = count;
    all.type = one.type;
    MPI_Type_commit(&all.type);
    return all;
}
