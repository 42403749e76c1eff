// Random datatypes, unlike on every side, against plain lists of offsets.
#include "scatter.h"

#include <complex.h>
#include <float.h>

enum { WINDOW_BYTES = 8 << 20, MARGIN = 72, LARGEST_ELEMENT = 16, ROUNDS = 60 };

struct element {
    MPI_Datatype type;
    MPI_Op op;
    int size, index_at; // of the value, and where a pair has its int
    int padding;        // at the value's end, which an operation may change
};

// Stores a small number, on which all arithmetic is exact.
static void set_element(const struct element *e, char *p, int number) {
    union {
        int64_t integer;
        double real;
        double complex pair;
        long double wide;
    } value;
    memset(&value, 0, sizeof value);
    if (e->type == MPI_LONG_DOUBLE) {
        value.wide = number;
    } else if (e->type == MPI_C_DOUBLE_COMPLEX) {
        value.pair = number + (number % 3 + 1) * I;
    } else if (e->type == MPI_DOUBLE || e->type == MPI_DOUBLE_INT) {
        value.real = number;
    } else {
        value.integer = number;
    }
    memcpy(p, &value, e->size);
    if (e->index_at != 0) {
        memcpy(p + e->index_at, &(int){random_below(1 << 20)}, sizeof(int));
    }
}

static void copy_element(const struct element *e, void *to, const void *from) {
    memcpy(to, from, e->size);
    if (e->index_at != 0) {
        memcpy((char *)to + e->index_at, (const char *)from + e->index_at, sizeof(int));
    }
}

static void combine_element(const struct element *e, char *to, const char *from, MPI_Op op) {
    _Alignas(16) char operand[LARGEST_ELEMENT] = {0}, value[LARGEST_ELEMENT] = {0};
    copy_element(e, operand, from);
    copy_element(e, value, to);
    if (op != MPI_REPLACE && op != MPI_NO_OP) {
        MPI_Reduce_local(operand, value, 1, e->type, op);
    }
    copy_element(e, to, op == MPI_REPLACE ? operand : value);
}

// The bytes of one side with a margin, and what they should become.
struct image {
    struct scatter s;
    int bytes;
    char *got, *want;
    MPI_Aint zero; // the index of the type's offset 0
};

static struct image random_image(const struct element *e, int elements, MPI_Aint wide_gap) {
    struct scatter s = random_scatter(e->type, elements, wide_gap);
    int bytes = (int)(s.high - s.low) + 2 * MARGIN;
    struct image m = {s, bytes, zeroes(bytes), zeroes(bytes), MARGIN - s.low};
    memset(m.got, 0x80 + random_below(0x80), bytes);
    for (int i = 0; i < elements; i++) {
        set_element(e, m.got + m.zero + s.offsets[i], 1 + random_below(11));
    }
    memcpy(m.want, m.got, bytes);
    return m;
}

static char *wanted(const struct image *m, int i) { return m->want + m->zero + m->s.offsets[i]; }

static void check_and_free(struct image *m, const struct element *e, const char *side, int round) {
    for (int i = 0; i < m->s.elements; i++) {
        char *padding = wanted(m, i) + e->size - e->padding;
        memcpy(padding, m->got + (padding - m->want), e->padding);
    }
    CHECKF(memcmp(m->got, m->want, m->bytes) == 0, "round %d, of %d elements: the %s is wrong", round, m->s.elements, side);
    free(m->got);
    free(m->want);
    free_scatter(&m->s);
}

// Returns the address to pass for an image, which is sometimes MPI_BOTTOM with a type that holds addresses.
static void *address_of(struct image *m) {
    if (random_below(4) != 0) {
        return m->got + m->zero;
    }
    MPI_Aint address;
    MPI_Datatype relative = m->s.type;
    MPI_Get_address(m->got, &address);
    MPI_Type_create_hindexed(1, &m->s.count, (MPI_Aint[]){address + m->zero}, relative, &m->s.type);
    MPI_Type_commit(&m->s.type);
    MPI_Type_free(&relative);
    m->s.count = 1;
    return MPI_BOTTOM;
}

enum call { PUT, GET, ACCUMULATE, FETCH };

static void try_round(struct window *w, const struct element *e, int round) {
    int n = 1 + random_below(round % 15 == 0 ? 20000 : round % 2 ? 1200 : 24);
    enum call call = (enum call[]){PUT, GET, ACCUMULATE, ACCUMULATE, FETCH, FETCH}[random_below(6)];
    MPI_Op op = call == PUT ? MPI_REPLACE : call == GET ? MPI_NO_OP : (MPI_Op[]){e->op, e->op, MPI_REPLACE, MPI_NO_OP}[random_below(3 + (call == FETCH))];
    struct image o = random_image(e, n, 0), r = random_image(e, n, 0), t = random_image(e, n, round % 5 == 1 ? 300000 : 0);
    if (!CHECK(t.bytes + labs(t.zero) < WINDOW_BYTES / 2)) {
        exit(1);
    }
    for (int i = 0; i < n; i++) {
        if (call == GET || call == FETCH) {
            copy_element(e, wanted(&r, i), wanted(&t, i));
        }
        combine_element(e, wanted(&t, i), wanted(&o, i), op);
    }
    MPI_Aint start = w->at[right] + (t.zero < 0 ? -t.zero : 0) + random_below(1 << 17), disp = start + t.zero;
    const void *origin = address_of(&o);
    void *result = address_of(&r);
    MPI_Put(t.got, t.bytes, MPI_BYTE, right, start, t.bytes, MPI_BYTE, w->win);
    MPI_Win_flush(right, w->win);
    if (call == PUT) {
        MPI_Put(origin, o.s.count, o.s.type, right, disp, t.s.count, t.s.type, w->win);
    } else if (call == GET) {
        MPI_Get(result, r.s.count, r.s.type, right, disp, t.s.count, t.s.type, w->win);
    } else if (call == ACCUMULATE) {
        MPI_Accumulate(origin, o.s.count, o.s.type, right, disp, t.s.count, t.s.type, op, w->win);
    } else {
        MPI_Get_accumulate(origin, o.s.count, o.s.type, result, r.s.count, r.s.type, right, disp, t.s.count, t.s.type, op, w->win);
    }
    MPI_Win_flush(right, w->win);
    MPI_Get(t.got, t.bytes, MPI_BYTE, right, start, t.bytes, MPI_BYTE, w->win);
    MPI_Win_flush(right, w->win);
    check_and_free(&o, e, "origin", round);
    check_and_free(&r, e, "result", round);
    check_and_free(&t, e, "target", round);
}

CASE(layouts_at_random, ENGINE) {
    const struct element elements[] = {
        {MPI_UINT8_T, MPI_BXOR, 1, 0, 0},
        {MPI_SHORT, MPI_MAX, 2, 0, 0},
        {MPI_INT, MPI_PROD, 4, 0, 0},
        {MPI_DOUBLE, MPI_SUM, 8, 0, 0},
        {MPI_INT64_T, MPI_SUM, 8, 0, 0},
        {MPI_C_DOUBLE_COMPLEX, MPI_PROD, 16, 0, 0},
        {MPI_LONG_DOUBLE, MPI_SUM, 16, 0, LDBL_MANT_DIG == 64 ? 6 : 0},
        {MPI_SHORT_INT, MPI_MAXLOC, 2, 4, 0},
        {MPI_DOUBLE_INT, MPI_MINLOC, 8, 8, 0},
    };
    const char *rounds = getenv("ROUNDS"); // for a longer search
    EACH_FLAVOR(flavor) {
        struct window w = open_window(flavor, WINDOW_BYTES);
        random_restart(flavor * MAX_RANKS + rank);
        MPI_Win_lock_all(0, w.win);
        for (int round = 0; round < (rounds ? strtol(rounds, NULL, 10) : ROUNDS); round++) {
            try_round(&w, &elements[random_below(COUNT(elements))], round);
        }
        MPI_Win_unlock_all(w.win);
        close_window(&w);
    }
}

// Each rank adds to the same elements of rank 0, which lie under many stripes, by layouts that begin at different ones.
CASE(layouts_under_contention, PORTABLE) {
    enum { PLACES = 12, WIDTH = 300, STEP = 9000, WORDS = PLACES * STEP, TIMES = 600 };
    static int64_t ones[PLACES * WIDTH];
    int places[PLACES];
    for (int i = 0; i < PLACES * WIDTH; i++) {
        ones[i] = 1;
        places[i % PLACES] = (i * 5 + rank) % PLACES * STEP;
    }
    MPI_Datatype types[2];
    MPI_Type_vector(PLACES, WIDTH, STEP, MPI_INT64_T, &types[0]);
    MPI_Type_create_indexed_block(PLACES, WIDTH, places, MPI_INT64_T, &types[1]);
    MPI_Type_commit(&types[0]);
    MPI_Type_commit(&types[1]);
    struct window w = open_window(ALLOCATE, WORDS * sizeof *ones);
    MPI_Win_lock_all(0, w.win);
    barrier();
    for (int i = 0; i < TIMES; i++) {
        MPI_Accumulate(ones, COUNT(ones), MPI_INT64_T, 0, 0, 1, types[i % 2], MPI_SUM, w.win);
        for (MPI_Aint at = 0; at < WORDS * 8L; at += STEP * 8L) {
            MPI_Accumulate(ones, WIDTH - 1, MPI_INT64_T, 0, at, WIDTH - 1, MPI_INT64_T, MPI_SUM, w.win);
            MPI_Accumulate(ones, 1, MPI_INT64_T, 0, at + (WIDTH - 1) * 8L, 1, MPI_INT64_T, MPI_SUM, w.win);
        }
    }
    MPI_Win_unlock_all(w.win);
    barrier();
    for (int i = 0; rank == 0 && i < WORDS && EQUAL(((int64_t *)w.base)[i], i % STEP < WIDTH ? 2 * TIMES * ranks : 0); i++) {
    }
    close_window(&w);
    MPI_Type_free(&types[0]);
    MPI_Type_free(&types[1]);
}
