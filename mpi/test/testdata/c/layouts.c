// Derived datatypes, against the host's MPI_Pack and MPI_Unpack.
#include "cases.h"

// Buffers are addressed from their middle, since layouts may reach backwards.
enum { INTS = 2048, MIDDLE = INTS / 2 };

struct layout {
    const char *name;
    MPI_Datatype type;
};

// Makes one layout of ints or more with each constructor, and returns how many.
static int make_layouts(struct layout *all) {
    int n = 0;
#define MAKE(constructor, ...) (all[n].name = #constructor "(" #__VA_ARGS__ ")", MPI_Type_##constructor(__VA_ARGS__, &all[n].type), all[n++].type)
    const int lengths[] = {2, 0, 3, 1}, places[] = {9, 4, 0, 6}, sizes[] = {4, 5, 6}, subsizes[] = {2, 3, 2}, starts[] = {1, 2, 3};
    const int spreads[] = {MPI_DISTRIBUTE_CYCLIC, MPI_DISTRIBUTE_BLOCK, MPI_DISTRIBUTE_NONE}, grid[] = {2, 2, 1};
    const int blocks[] = {1, MPI_DISTRIBUTE_DFLT_DARG, MPI_DISTRIBUTE_DFLT_DARG};
    const MPI_Aint offsets[] = {200, 400, -160, 40};
    MPI_Datatype row = MAKE(contiguous, 7, MPI_INT), column = MAKE(vector, 5, 2, 3, MPI_INT);
    MAKE(vector, 4, 1, -3, MPI_INT);
    MAKE(create_hvector, 3, 1, 60, column);
    MAKE(indexed, 4, lengths, places, MPI_INT);
    MAKE(create_hindexed, 4, lengths, offsets, MPI_INT);
    MAKE(create_indexed_block, 4, 2, places, row);
    MAKE(create_hindexed_block, 4, 3, offsets, MPI_INT);
    const MPI_Datatype members[] = {MPI_INT, row, row, column};
    MAKE(create_struct, 4, lengths, offsets, members);
    MAKE(create_subarray, 3, sizes, subsizes, starts, MPI_ORDER_C, MPI_INT);
    MAKE(create_subarray, 3, sizes, subsizes, starts, MPI_ORDER_FORTRAN, MPI_INT);
    MAKE(create_darray, 4, 3, 3, sizes, spreads, blocks, grid, MPI_ORDER_C, MPI_INT);
    MAKE(create_darray, 4, 1, 3, sizes, spreads, blocks, grid, MPI_ORDER_FORTRAN, MPI_INT);
    MPI_Datatype padded = MAKE(create_resized, MPI_INT, -8, 20), tall = MAKE(vector, 6, 1, 8, MPI_INT);
    MPI_Datatype transposed = MAKE(create_resized, tall, 0, sizeof(int));
    MAKE(contiguous, 2, transposed);
    MAKE(vector, 3, 2, 4, padded);
    MAKE(vector, 70, 1, 2, MPI_INT);
    MAKE(create_subarray, 2, (int[]){40, 4}, (int[]){37, 3}, (int[]){2, 1}, MPI_ORDER_C, MPI_INT);
    MAKE(create_subarray, 2, (int[]){9, 7}, (int[]){6, 1}, (int[]){2, 5}, MPI_ORDER_C, MPI_INT);
    MAKE(dup, column);
    MAKE(dup, MPI_INT);
#if MPI_VERSION >= 4
    const MPI_Count wide_lengths[] = {2, 0, 3, 1}, wide_places[] = {9, 4, 0, 6}, wide_offsets[] = {200, 400, -160, 40};
    const MPI_Count wide_sizes[] = {4, 5, 6}, wide_subsizes[] = {2, 3, 2}, wide_starts[] = {1, 2, 3};
    MAKE(contiguous_c, 2, column);
    MPI_Datatype wide = MAKE(vector_c, 5, 2, 3, MPI_INT);
    MAKE(create_hvector_c, 3, 1, 60, wide);
    MAKE(indexed_c, 4, wide_lengths, wide_places, MPI_INT);
    MAKE(create_hindexed_c, 4, wide_lengths, wide_offsets, MPI_INT);
    MAKE(create_indexed_block_c, 4, 2, wide_places, row);
    MAKE(create_hindexed_block_c, 4, 3, wide_offsets, MPI_INT);
    MAKE(create_struct_c, 4, wide_lengths, wide_offsets, members);
    MAKE(create_subarray_c, 3, wide_sizes, wide_subsizes, wide_starts, MPI_ORDER_C, MPI_INT);
    MAKE(create_darray_c, 4, 3, 3, wide_sizes, spreads, blocks, grid, MPI_ORDER_C, MPI_INT);
    MAKE(create_resized_c, MPI_INT, -8, 20);
    MAKE(contiguous, 2, wide);
#endif
    for (int i = 0; i < n; i++) {
        MPI_Type_commit(&all[i].type);
    }
    return n;
}

struct ints {
    int at[INTS];
};

static struct ints numbered(int first) {
    struct ints b;
    for (int i = 0; i < INTS; i++) {
        b.at[i] = first + i;
    }
    return b;
}

static struct ints pack(const struct ints *from, int count, MPI_Datatype type) {
    struct ints packed = {{0}};
    MPI_Pack(from->at + MIDDLE, count, type, &packed, sizeof packed, &(int){0}, MPI_COMM_SELF);
    return packed;
}

static struct ints unpack(struct ints packed, struct ints into, int count, MPI_Datatype type) {
    MPI_Unpack(&packed, sizeof packed, &(int){0}, into.at + MIDDLE, count, type, MPI_COMM_SELF);
    return into;
}

static void set_target(struct window *w, const struct ints *to) {
    MPI_Put(to, INTS, MPI_INT, right, w->at[right], INTS, MPI_INT, w->win);
    MPI_Win_flush(right, w->win);
}

static struct ints get_target(struct window *w) {
    struct ints got;
    MPI_Win_flush(right, w->win);
    MPI_Get(&got, INTS, MPI_INT, right, w->at[right], INTS, MPI_INT, w->win);
    MPI_Win_flush(right, w->win);
    return got;
}

static MPI_Aint middle(struct window *w) { return w->at[right] + MIDDLE * (MPI_Aint)sizeof(int); }

static void same(struct ints got, struct ints want, const char *what, const char *name) {
    for (int i = 0; i < INTS && CHECKF(got.at[i] == want.at[i], "%s, %s: [%d] is %d, want %d", name, what, i - MIDDLE, got.at[i], want.at[i]); i++) {
    }
}

// A side is the layout of one of an operation's three buffers.
struct side {
    int count;
    MPI_Datatype type;
};

static void try_sides(struct window *w, const char *name, struct side o, struct side t, struct side r) {
    const struct ints origin = numbered(10000), target = numbered(20000), blank = numbered(30000);
    struct ints result = blank, sums = pack(&origin, o.count, o.type), old = pack(&target, t.count, t.type);
    set_target(w, &target);
    MPI_Get(result.at + MIDDLE, r.count, r.type, right, middle(w), t.count, t.type, w->win);
    MPI_Win_flush(right, w->win);
    same(result, unpack(old, blank, r.count, r.type), "get", name);

    MPI_Put(origin.at + MIDDLE, o.count, o.type, right, middle(w), t.count, t.type, w->win);
    same(get_target(w), unpack(sums, target, t.count, t.type), "put", name);

    for (int i = 0; i < INTS; i++) {
        sums.at[i] += old.at[i];
    }
    set_target(w, &target);
    MPI_Accumulate(origin.at + MIDDLE, o.count, o.type, right, middle(w), t.count, t.type, MPI_SUM, w->win);
    same(get_target(w), unpack(sums, target, t.count, t.type), "accumulate", name);

    result = blank;
    set_target(w, &target);
    MPI_Get_accumulate(origin.at + MIDDLE, o.count, o.type, result.at + MIDDLE, r.count, r.type, right, middle(w), t.count, t.type, MPI_SUM, w->win);
    same(get_target(w), unpack(sums, target, t.count, t.type), "get_accumulate's target", name);
    same(result, unpack(old, blank, r.count, r.type), "get_accumulate's result", name);
}

CASE(layouts_of_every_constructor, PORTABLE) {
    struct layout all[40];
    int n = make_layouts(all);
    MPI_Datatype spaced;
    MPI_Type_create_resized(MPI_INT, 0, 2 * sizeof(int), &spaced);
    MPI_Type_commit(&spaced);
    EACH_FLAVOR(flavor) {
        struct window w = open_window(flavor, sizeof(struct ints));
        MPI_Win_lock_all(0, w.win);
        for (int i = 0; i < n; i++) {
            for (int count = 1; count <= 3; count += 2) {
                int bytes;
                MPI_Type_size(all[i].type, &bytes);
                struct side derived = {count, all[i].type}, plain = {count * bytes / 4, MPI_INT}, sparse = {plain.count, spaced};
                try_sides(&w, all[i].name, plain, derived, sparse);
                try_sides(&w, all[i].name, derived, plain, derived);
                try_sides(&w, all[i].name, sparse, derived, derived);
                try_sides(&w, all[i].name, derived, derived, derived);
            }
        }
        MPI_Win_unlock_all(w.win);
        close_window(&w);
    }
    MPI_Type_free(&spaced);
    for (int i = 0; i < n; i++) {
        MPI_Type_free(&all[i].type);
    }
}

CASE(layouts_leave_padding_alone, PORTABLE) {
    MPI_Datatype types[] = {MPI_DATATYPE_NULL, MPI_SHORT_INT, MPI_DOUBLE_INT, MPI_LONG_DOUBLE_INT};
    MPI_Type_create_struct(3, (int[]){3, 1, 2}, (MPI_Aint[]){0, 8, 18}, (MPI_Datatype[]){MPI_CHAR, MPI_DOUBLE, MPI_SHORT}, &types[0]);
    MPI_Type_commit(&types[0]);
    const struct ints origin = numbered(0x11111111), target = numbered(0x22222222);
    struct window w = open_window(CREATE, sizeof target);
    MPI_Win_lock_all(0, w.win);
    for (int i = 0; i < COUNT(types); i++) {
        set_target(&w, &target);
        MPI_Put(origin.at + MIDDLE, 5, types[i], right, middle(&w), 5, types[i], w.win);
        same(get_target(&w), unpack(pack(&origin, 5, types[i]), target, 5, types[i]), "put", i ? "a pair" : "a struct");
    }
    MPI_Win_unlock_all(w.win);
    close_window(&w);
    MPI_Type_free(&types[0]);
}

// MPI gives each new type the handle of the one just freed.
CASE(layouts_freed_before_the_flush, PORTABLE) {
    const struct ints origin = numbered(1), target = numbered(5000);
    struct window w = open_window(CREATE, sizeof target);
    MPI_Win_lock_all(0, w.win);
    for (int stride = 1; stride < 20; stride++) {
        MPI_Datatype type;
        MPI_Type_vector(9, 1, stride, MPI_INT, &type);
        MPI_Type_commit(&type);
        struct ints want = unpack(origin, target, 1, type);
        set_target(&w, &target);
        MPI_Put(&origin, 9, MPI_INT, right, middle(&w), 1, type, w.win);
        MPI_Type_free(&type);
        same(get_target(&w), want, "put", "a reused handle");
    }
    MPI_Win_unlock_all(w.win);
    close_window(&w);
}

CASE(layouts_from_bottom, PORTABLE) {
    static int far = 7;
    int near = 8;
    MPI_Aint addresses[2];
    MPI_Datatype type;
    MPI_Get_address(&far, &addresses[0]);
    MPI_Get_address(&near, &addresses[1]);
    MPI_Type_create_hindexed_block(2, 1, addresses, MPI_INT, &type);
    MPI_Type_commit(&type);
    struct window w = open_window(CREATE, 8);
    MPI_Win_fence(0, w.win);
    MPI_Put(MPI_BOTTOM, 1, type, right, 0, 2, MPI_INT, w.win);
    MPI_Win_fence(0, w.win);
    EQUAL(((int *)w.base)[0], 7);
    EQUAL(((int *)w.base)[1], 8);
    close_window(&w);
    MPI_Type_free(&type);
}
