// Once memory is mapped, no valid operation enters Go. Other cases check the data.
#include "scatter.h"

enum { WINDOW_BYTES = 2 << 20, GRANULE = 1 << 16, SHAPES = 24, ATTACHMENTS = 40, PATIENCE_SECONDS = 30 };

static _Alignas(64) char origin[WINDOW_BYTES], result[WINDOW_BYTES];

struct side {
    void *address;
    int count;
    MPI_Datatype type;
};

static void every_call(MPI_Win win, int peer, MPI_Aint disp, struct side o, struct side r, struct side t, MPI_Op op) {
    MPI_Request requests[4];
    MPI_Put(o.address, o.count, o.type, peer, disp, t.count, t.type, win);
    MPI_Get(r.address, r.count, r.type, peer, disp, t.count, t.type, win);
    MPI_Accumulate(o.address, o.count, o.type, peer, disp, t.count, t.type, op, win);
    MPI_Get_accumulate(o.address, o.count, o.type, r.address, r.count, r.type, peer, disp, t.count, t.type, op, win);
    MPI_Get_accumulate(NULL, 0, o.type, r.address, r.count, r.type, peer, disp, t.count, t.type, MPI_NO_OP, win);
    MPI_Rput(o.address, o.count, o.type, peer, disp, t.count, t.type, win, &requests[0]);
    MPI_Rget(r.address, r.count, r.type, peer, disp, t.count, t.type, win, &requests[1]);
    MPI_Raccumulate(o.address, o.count, o.type, peer, disp, t.count, t.type, op, win, &requests[2]);
    MPI_Rget_accumulate(o.address, o.count, o.type, r.address, r.count, r.type, peer, disp, t.count, t.type, op, win, &requests[3]);
    wait_for(4, requests);
    MPI_Win_flush(right, win);
}

static void alike(MPI_Win win, int peer, MPI_Aint disp, int count, MPI_Datatype type, MPI_Op op) {
    every_call(win, peer, disp, (struct side){origin, count, type}, (struct side){result, count, type}, (struct side){NULL, count, type}, op);
}

static void sweep_elements(struct window *w) {
    const MPI_Op ops[] = {MPI_BAND, MPI_BOR, MPI_BXOR, MPI_LAND, MPI_LOR, MPI_LXOR, MPI_MIN, MPI_MAX, MPI_SUM, MPI_PROD, MPI_MINLOC, MPI_MAXLOC};
    enum { BITWISE = 0, LOGICAL = 3, ORDER = 6, ARITHMETIC = 8, LOCATION = 10, END = 12 };
    const struct {
        MPI_Datatype type;
        int first_op, end_op;
    } kinds[] = {
        {MPI_INT8_T, BITWISE, LOCATION}, {MPI_UINT16_T, BITWISE, LOCATION}, {MPI_INT, BITWISE, LOCATION},
        {MPI_UINT64_T, BITWISE, LOCATION}, {MPI_C_BOOL, LOGICAL, ORDER}, {MPI_FLOAT, ORDER, LOCATION},
        {MPI_DOUBLE, ORDER, LOCATION}, {MPI_LONG_DOUBLE, ORDER, LOCATION}, {MPI_C_FLOAT_COMPLEX, ARITHMETIC, LOCATION},
        {MPI_C_DOUBLE_COMPLEX, ARITHMETIC, LOCATION}, {MPI_C_LONG_DOUBLE_COMPLEX, ARITHMETIC, LOCATION},
        {MPI_2INT, LOCATION, END}, {MPI_SHORT_INT, LOCATION, END}, {MPI_DOUBLE_INT, LOCATION, END},
        {MPI_LONG_DOUBLE_INT, LOCATION, END},
    };
    // Aligned, misaligned, and with an element across two stripes. Only the owner's address counts.
    MPI_Aint base = w->flavor == DYNAMIC ? w->at[right] : 0, boundary = base + GRANULE - base % GRANULE;
    const MPI_Aint places[] = {base, base + 3, boundary - 1};
    for (int k = 0; k < COUNT(kinds); k++) {
        for (int p = 0; p < COUNT(places); p++) {
            for (int i = kinds[k].first_op; i <= kinds[k].end_op; i++) {
                MPI_Op op = i < kinds[k].end_op ? ops[i] : MPI_REPLACE;
                MPI_Fetch_and_op(origin, result, kinds[k].type, right, places[p], op, w->win);
                alike(w->win, right, places[p], 1, kinds[k].type, op);
                alike(w->win, right, places[p], 7, kinds[k].type, op);
            }
            if (kinds[k].first_op < ORDER) {
                MPI_Compare_and_swap(origin, origin + 8, result, kinds[k].type, right, places[p], w->win);
            }
        }
    }
    alike(w->win, right, base + 4, GRANULE / 2, MPI_DOUBLE, MPI_SUM);
    alike(w->win, right, base, 0, MPI_DOUBLE, MPI_SUM);
    alike(w->win, MPI_PROC_NULL, 0, 1, MPI_DOUBLE, MPI_SUM);
    // Enough single elements to open a stripe, which no vector uses.
    for (int i = 0; i < 2000; i++) {
        MPI_Fetch_and_op(origin, result, MPI_INT64_T, right, base + WINDOW_BYTES - 8, MPI_SUM, w->win);
    }
}

static struct scatter shapes[SHAPES][3];
static MPI_Datatype absolute;

static void sweep_shapes(struct window *w) {
    for (int i = 0; i < SHAPES; i++) {
        const struct scatter *o = &shapes[i][0], *r = &shapes[i][1], *t = &shapes[i][2];
        every_call(w->win, right, w->at[right] + (t->low < 0 ? -t->low : 0), (struct side){origin - o->low, o->count, o->type},
                   (struct side){result - r->low, r->count, r->type}, (struct side){NULL, t->count, t->type}, i % 2 ? MPI_SUM : MPI_REPLACE);
    }
    every_call(w->win, right, w->at[right], (struct side){MPI_BOTTOM, 1, absolute}, (struct side){result, 2, MPI_INT},
               (struct side){NULL, 2, MPI_INT}, MPI_MAX);
}

// Adoption and the choice of a stripe's mode may take some rounds, but a lost fast path enters Go in every one.
static void expect_no_entries(void (*sweep)(struct window *), struct window *w, const char *what) {
    MPI_Win_lock_all(0, w->win);
    long entries = 1;
    for (double end = MPI_Wtime() + PATIENCE_SECONDS; entries != 0 && MPI_Wtime() < end;) {
        long before = entries_into_go();
        sweep(w);
        entries = entries_into_go() - before;
    }
    MPI_Win_unlock_all(w->win);
    if (!CHECKF(entries == 0, "flavor %d: a sweep of %s still enters Go %ld times", w->flavor, what, entries)) {
        exit(1);
    }
}

CASE(entries_by_any_shape, ENGINE | POINTERS) {
    MPI_Aint addresses[2];
    MPI_Get_address(origin + 40, &addresses[0]);
    MPI_Get_address(origin, &addresses[1]);
    MPI_Type_create_hindexed_block(2, 1, addresses, MPI_INT, &absolute);
    MPI_Type_commit(&absolute);
    random_restart(rank);
    for (int i = 0; i < SHAPES; i++) {
        int elements = 1 + random_below(i % 2 ? 1000 : 30);
        for (int side = 0; side < 3; side++) {
            shapes[i][side] = random_scatter(i % 3 ? MPI_DOUBLE : MPI_SHORT, elements, i % 4 == 1 ? 5 * GRANULE : 0);
            CHECK(labs(shapes[i][side].low) + labs(shapes[i][side].high) < WINDOW_BYTES - 2 * GRANULE);
        }
    }
    EACH_FLAVOR(flavor) {
        long before = flavor == CREATE ? 0 : entries_into_go();
        struct window w = open_window(flavor, WINDOW_BYTES);
        CHECKF(entries_into_go() > before, "entries are not counted");
        expect_no_entries(sweep_elements, &w, "elements and operations");
        expect_no_entries(sweep_shapes, &w, "shapes");
        close_window(&w);
    }
    for (int i = 0; i < SHAPES * 3; i++) {
        free_scatter(&shapes[i / 3][i % 3]);
    }
    MPI_Type_free(&absolute);
}

static MPI_Datatype across;

static void sweep_attachments(struct window *w) {
    for (int i = 0; i < ATTACHMENTS; i++) {
        alike(w->win, right, w->at[right] + i * 7 % ATTACHMENTS * 2L * GRANULE, 1 + i % 2, MPI_INT, MPI_SUM);
    }
    every_call(w->win, right, w->at[right], (struct side){origin, ATTACHMENTS, MPI_INT}, (struct side){result, ATTACHMENTS, MPI_INT},
               (struct side){NULL, 1, across}, MPI_SUM);
}

CASE(entries_by_many_attachments, ENGINE | POINTERS) {
    struct window w = {.flavor = DYNAMIC};
    MPI_Aint at;
    MPI_Alloc_mem(2L * GRANULE * ATTACHMENTS, MPI_INFO_NULL, &w.base);
    MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &w.win);
    for (int i = 0; i < ATTACHMENTS; i++) {
        MPI_Win_attach(w.win, (char *)w.base + 2L * GRANULE * i, GRANULE);
        ((int *)origin)[i] = i;
    }
    MPI_Get_address(w.base, &at);
    MPI_Allgather(&at, 1, MPI_AINT, w.at, 1, MPI_AINT, MPI_COMM_WORLD);
    MPI_Type_create_hvector(ATTACHMENTS, 1, 2L * GRANULE, MPI_INT, &across);
    MPI_Type_commit(&across);
    expect_no_entries(sweep_attachments, &w, "attachments");
    barrier();
    for (int i = 0; i < ATTACHMENTS; i++) {
        char *attachment = (char *)w.base + 2L * GRANULE * i;
        EQUAL(*(int *)attachment, 3 * i); // the last put, and two sums
        MPI_Win_detach(w.win, attachment);
    }
    MPI_Win_free(&w.win);
    MPI_Free_mem(w.base);
    MPI_Type_free(&across);
}
