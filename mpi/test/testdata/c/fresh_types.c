// Datatypes that live for one operation, beside others that live on.
#include "cases.h"

#include <malloc.h>
#include <pthread.h>

// A shape is compiled at its 16th use, a handle is bound some hundred later, and a thread keeps about 2,000 shapes.
enum { WORDS = 1 << 20, RECURRING = 20, LONG_LIFE = 400, MORE_THAN_FIT = 3000 };

// Three ints, at 0, step and 2 * step, by one of several constructors.
enum form { VECTOR, INDEXED, SUBARRAY, NESTED, STRUCT, FORMS };

static MPI_Datatype spaced(enum form form, int step) {
    MPI_Datatype type, part;
    if (form == VECTOR) {
        MPI_Type_vector(3, 1, step, MPI_INT, &type);
    } else if (form == INDEXED) {
        MPI_Type_create_indexed_block(3, 1, (int[]){0, step, 2 * step}, MPI_INT, &type);
    } else if (form == SUBARRAY) {
        MPI_Type_create_subarray(2, (int[]){3, step}, (int[]){3, 1}, (int[]){0, 0}, MPI_ORDER_C, MPI_INT, &type);
    } else if (form == NESTED) { // only the part tells one step from another
        MPI_Datatype vector;
        MPI_Type_vector(3, 1, step, MPI_INT, &vector);
        MPI_Type_create_resized(vector, 0, 4, &part);
        MPI_Type_contiguous(1, part, &type);
        MPI_Type_free(&vector);
        MPI_Type_free(&part);
    } else {
        MPI_Type_vector(2, 1, step, MPI_INT, &part);
        MPI_Type_create_struct(2, (int[]){1, 1}, (MPI_Aint[]){0, 4L * step}, (MPI_Datatype[]){MPI_INT, part}, &type);
        MPI_Type_free(&part);
    }
    MPI_Type_commit(&type);
    return type;
}

// Each word holds its index, so a get shows the layout that it used.
static struct window open_numbered(void) {
    struct window w = open_window(ALLOCATE, WORDS * sizeof(int));
    MPI_Win_lock_all(0, w.win);
    for (int i = 0; i < WORDS; i++) {
        ((int *)w.base)[i] = i;
    }
    MPI_Win_sync(w.win);
    barrier();
    return w;
}

static void close_numbered(struct window *w) {
    MPI_Win_unlock_all(w->win);
    close_window(w);
}

static void expect_step(MPI_Win win, MPI_Datatype type, int step) {
    int got[3] = {-1, -1, -1};
    MPI_Get(got, 3, MPI_INT, right, 0, 1, type, win);
    MPI_Win_flush(right, win);
    CHECKF(got[0] == 0 && got[1] == step && got[2] == 2 * step, "a step of %d got %d %d %d", step, got[0], got[1], got[2]);
}

static void use_fresh(MPI_Win win, enum form form, int step, int uses) {
    MPI_Datatype type = spaced(form, step);
    while (uses-- > 0) {
        expect_step(win, type, step);
    }
    MPI_Type_free(&type);
}

CASE(fresh_types_reuse_handles, PORTABLE) {
    struct window w = open_numbered();
    for (enum form form = 0; form < FORMS; form++) {
        for (int step = 1; step < 12; step++) {
            use_fresh(w.win, form, step, step % 3 == 0 ? LONG_LIFE : 1);
        }
    }
    close_numbered(&w);
}

// The contents differ only in the element's type.
CASE(fresh_types_keep_their_arithmetic, PORTABLE) {
    struct window w = open_window(ALLOCATE, 16);
    MPI_Win_fence(0, w.win);
    for (int i = 0; i < 4; i++) {
        MPI_Datatype type;
        MPI_Type_vector(2, 1, 2, i % 2 ? MPI_FLOAT : MPI_INT, &type);
        MPI_Type_commit(&type);
        const void *ones = i % 2 ? (void *)(float[]){1, 1, 1} : (void *)(int[]){1, 1, 1};
        MPI_Accumulate(ones, 1, type, right, i % 2 * 4L, 1, type, MPI_SUM, w.win);
        MPI_Type_free(&type);
    }
    MPI_Win_fence(0, w.win);
    EQUAL(((int *)w.base)[2], 2);
    CHECK(((float *)w.base)[3] == 2);
    close_window(&w);
}

// A sighting may be forgotten, so the round in which the last shape is compiled varies.
CASE(fresh_types_that_recur_enter_no_go, ENGINE) {
    struct window w = open_numbered();
    int quiet_rounds = 0;
    for (int round = 0; round < 10 * RECURRING && quiet_rounds < RECURRING; round++) {
        long before = entries_into_go();
        for (int shape = 0; shape < 500; shape++) {
            use_fresh(w.win, shape % FORMS, 1 + shape / FORMS, 1);
        }
        quiet_rounds = entries_into_go() == before ? quiet_rounds + 1 : 0;
    }
    EQUAL(quiet_rounds, RECURRING);
    close_numbered(&w);
}

CASE(fresh_types_of_new_shapes_enter_no_go, ENGINE) {
    struct window w = open_numbered();
    use_fresh(w.win, VECTOR, 1, 1);
    long before = entries_into_go();
    for (int step = 1000; step < 2000; step++) {
        use_fresh(w.win, step % (SUBARRAY + 1), step, 2);
    }
    EQUAL(entries_into_go() - before, 0);
    close_numbered(&w);
}

// The second is too large for the cache of shapes.
CASE(fresh_types_of_many_blocks_are_compiled_once, ENGINE) {
    struct window w = open_numbered();
    int *places = zeroes(WORDS * sizeof(int)), *got = zeroes(WORDS * sizeof(int));
    use_fresh(w.win, VECTOR, 1, 1);
    for (int blocks = 100000; blocks <= 400000; blocks *= 4) {
        for (int i = 0; i < blocks; i++) {
            places[i] = (int)((long)i * i % (WORDS - 1));
        }
        MPI_Datatype type;
        MPI_Type_create_indexed_block(blocks, 1, places, MPI_INT, &type);
        MPI_Type_commit(&type);
        int uses_in_go = 0;
        for (int use = 0; use < 2 * RECURRING; use++) {
            long before = entries_into_go();
            memset(got, -1, blocks * sizeof(int));
            MPI_Get(got, blocks, MPI_INT, right, 0, 1, type, w.win);
            uses_in_go += entries_into_go() != before;
            MPI_Win_flush(right, w.win);
            CHECK(memcmp(got, places, blocks * sizeof(int)) == 0);
        }
        EQUAL(uses_in_go, 1);
        MPI_Type_free(&type);
    }
    free(places);
    free(got);
    close_numbered(&w);
}

static int random_in(unsigned *seed, int least, int most) { return least + rand_r(seed) % (most - least + 1); }

// Of ints or of pairs of them, with empty, adjacent, repeated and backward blocks.
static MPI_Datatype random_type(unsigned *seed, MPI_Datatype part) {
    enum { MOST = 9 };
    int lengths[MOST], places[MOST], sizes[MOST], subsizes[MOST], starts[MOST];
    MPI_Aint offsets[MOST];
    for (int i = 0; i < MOST; i++) {
        lengths[i] = random_in(seed, i == 0, 3);
        places[i] = random_in(seed, 2, 9) * (rand_r(seed) % 3 ? 1 : -1);
        offsets[i] = 4L * places[i];
        sizes[i] = random_in(seed, 1, 3);
        subsizes[i] = random_in(seed, 1, sizes[i]);
        starts[i] = random_in(seed, 0, sizes[i] - subsizes[i]);
    }
    MPI_Datatype type;
    int n = random_in(seed, 1, MOST);
    switch (rand_r(seed) % 8) {
    case 0: MPI_Type_contiguous(n, part, &type); break;
    case 1: MPI_Type_vector(n, lengths[0], places[0], part, &type); break;
    case 2: MPI_Type_create_hvector(n, lengths[0], offsets[0], part, &type); break;
    case 3: MPI_Type_indexed(n, lengths, places, part, &type); break;
    case 4: MPI_Type_create_hindexed(n, lengths, offsets, part, &type); break;
    case 5: MPI_Type_create_indexed_block(n, lengths[0], places, part, &type); break;
    case 6: MPI_Type_create_hindexed_block(n, lengths[0], offsets, part, &type); break;
    default: MPI_Type_create_subarray(n, sizes, subsizes, starts, rand_r(seed) % 2 ? MPI_ORDER_C : MPI_ORDER_FORTRAN, part, &type);
    }
    MPI_Type_commit(&type);
    return type;
}

// Every rank's window holds the same, so the host can pack its own. The window's ends test the bounds.
CASE(fresh_types_match_the_host, ENGINE) {
    struct window w = open_numbered();
    MPI_Win_set_errhandler(w.win, MPI_ERRORS_RETURN);
    MPI_Datatype pair;
    MPI_Type_contiguous(2, MPI_INT, &pair);
    int *got = zeroes(WORDS * sizeof(int)), *want = zeroes(WORDS * sizeof(int));
    unsigned seed = 1;
    for (int i = 0; i < 3000; i++) {
        MPI_Datatype type = random_type(&seed, i % 2 ? pair : MPI_INT), all;
        int count = random_in(&seed, 1, 3), bytes = 0;
        MPI_Aint low, span;
        MPI_Type_contiguous(count, type, &all);
        MPI_Type_get_true_extent(all, &low, &span);
        MPI_Aint first = low < 0 ? -low : 0, last = WORDS * (MPI_Aint)sizeof(int) - low - span;
        MPI_Aint at = i % 4 < 2 ? first : last;
        MPI_Pack((char *)w.base + at, count, type, want, WORDS * sizeof(int), &bytes, MPI_COMM_SELF);
        EQUAL(MPI_Get(got, bytes / 4, MPI_INT, right, at, count, type, w.win), MPI_SUCCESS);
        MPI_Win_flush(right, w.win);
        CHECKF(memcmp(got, want, bytes) == 0, "type %d", i);
        CHECKF(MPI_Get(got, bytes / 4, MPI_INT, right, at == first ? at - 4 : at + 4, count, type, w.win) != MPI_SUCCESS,
               "type %d reaches outside the window", i);
        MPI_Type_free(&all);
        MPI_Type_free(&type);
    }
    MPI_Type_free(&pair);
    free(got);
    free(want);
    close_numbered(&w);
}

// Three new types an operation, so that finding the last evicts while the others are in use.
static void fetch_by_new_shapes(MPI_Win win, int first, int count) {
    int *got = zeroes(WORDS * sizeof(int)), *nothing = zeroes(WORDS * sizeof(int));
    for (int step = first; step < first + count; step++) {
        MPI_Datatype origin = spaced(step % 2 ? STRUCT : SUBARRAY, step), result = spaced(STRUCT, step + 1), target = spaced(NESTED, step);
        int *second = &got[step + 1], *third = &got[2L * step + 2];
        *second = *third = -1;
        MPI_Get_accumulate(nothing, 1, origin, got, 1, result, right, 0, 1, target, MPI_SUM, win);
        MPI_Win_flush(right, win);
        CHECKF(*second == step && *third == 2 * step, "a step of %d got %d %d", step, *second, *third);
        MPI_Type_free(&origin);
        MPI_Type_free(&result);
        MPI_Type_free(&target);
    }
    free(got);
    free(nothing);
}

CASE(fresh_types_that_never_recur_are_evicted, ENGINE) {
    struct window w = open_numbered();
    MPI_Datatype lasting = spaced(NESTED, 7);
    for (int use = 0; use < LONG_LIFE; use++) {
        expect_step(w.win, lasting, 7);
    }
    mallopt(M_PERTURB, 0x5A); // spoils a record that is freed too early
    fetch_by_new_shapes(w.win, 1, MORE_THAN_FIT);
    long before = (long)mallinfo2().uordblks;
    fetch_by_new_shapes(w.win, MORE_THAN_FIT, MORE_THAN_FIT);
    long growth = (long)mallinfo2().uordblks - before;
    // Keeping every shape takes over 1,000 bytes a step, and MPICH 4.0 by itself may leak 200.
    CHECKF(growth < 600L * MORE_THAN_FIT, "the heap grew by %ld bytes", growth);
    expect_step(w.win, lasting, 7);
    mallopt(M_PERTURB, 0);
    MPI_Type_free(&lasting);
    close_numbered(&w);
}

enum { THREAD_COUNT = 3 };

static struct {
    MPI_Win win;
    MPI_Datatype shared, left_behind[THREAD_COUNT];
} team;

// All threads use one handle, and make and free types equal to it and to each other's.
static void *churn(void *left_behind) {
    for (int i = 1; i < MORE_THAN_FIT; i++) {
        expect_step(team.win, team.shared, 5);
        use_fresh(team.win, VECTOR, 5, 1);
        use_fresh(team.win, i % FORMS, i, i % 500 == 0 ? LONG_LIFE : 1);
    }
    *(MPI_Datatype *)left_behind = spaced(STRUCT, 9);
    for (int use = 0; use < LONG_LIFE; use++) {
        expect_step(team.win, *(MPI_Datatype *)left_behind, 9);
    }
    return NULL;
}

CASE(fresh_types_in_threads, THREADS | ENGINE) {
    struct window w = open_numbered();
    team.win = w.win;
    for (int round = 0; round < 2; round++) { // the second takes over the caches of the first
        team.shared = spaced(VECTOR, 5);
        pthread_t threads[THREAD_COUNT];
        for (int i = 0; i < THREAD_COUNT; i++) {
            EQUAL(pthread_create(&threads[i], NULL, churn, &team.left_behind[i]), 0);
        }
        for (int i = 0; i < THREAD_COUNT; i++) {
            pthread_join(threads[i], NULL);
            expect_step(w.win, team.left_behind[i], 9);
            MPI_Type_free(&team.left_behind[i]);
        }
        MPI_Type_free(&team.shared);
    }
    close_numbered(&w);
}
