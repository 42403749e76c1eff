// Datatypes that live for one operation, beside others that live on.
#include "cases.h"

#include <malloc.h>
#include <pthread.h>

// A handle is watched after a few hundred uses at most, and a thread keeps about 2,000 shapes.
enum { WORDS = 1 << 18, LONG_LIFE = 400, MORE_THAN_FIT = 6000 };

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

CASE(fresh_types_that_recur_enter_no_go, ENGINE | NAMED) {
    struct window w = open_numbered();
    long before = 0;
    for (int round = 0; round < 3; round++) {
        before = round == 1 ? entries_into_go() : before;
        for (int shape = 0; shape < 500; shape++) {
            use_fresh(w.win, shape % FORMS, 1 + shape / FORMS, 1);
        }
    }
    EQUAL(entries_into_go() - before, 0);
    close_numbered(&w);
}

// The second is too large for the cache of shapes.
CASE(fresh_types_of_many_blocks_are_compiled_once, ENGINE | NAMED) {
    struct window w = open_numbered();
    int *places = zeroes(2 * WORDS * sizeof(int)), *got = zeroes(2 * WORDS * sizeof(int));
    for (int blocks = 100000; blocks <= 300000; blocks += 200000) {
        for (int i = 0; i < blocks; i++) {
            places[i] = (int)((long)i * i % (WORDS - 1));
        }
        MPI_Datatype type;
        MPI_Type_create_indexed_block(blocks, 1, places, MPI_INT, &type);
        MPI_Type_commit(&type);
        long before = 0;
        for (int use = 0; use < 3; use++) {
            before = use == 1 ? entries_into_go() : before;
            memset(got, -1, blocks * sizeof(int));
            MPI_Get(got, blocks, MPI_INT, right, 0, 1, type, w.win);
            MPI_Win_flush(right, w.win);
            CHECK(memcmp(got, places, blocks * sizeof(int)) == 0);
        }
        EQUAL(entries_into_go() - before, 0);
        MPI_Type_free(&type);
    }
    free(places);
    free(got);
    close_numbered(&w);
}

// Three new types an operation, so that finding the last evicts while the others are in use.
static void fetch_by_new_shapes(MPI_Win win, int first, int count) {
    int *got = zeroes(WORDS * sizeof(int)), *nothing = zeroes(WORDS * sizeof(int));
    for (int step = first; step < first + count; step++) {
        MPI_Datatype origin = spaced(SUBARRAY, step), result = spaced(INDEXED, step), target = spaced(VECTOR, step);
        got[step] = got[2L * step] = -1;
        MPI_Get_accumulate(nothing, 1, origin, got, 1, result, right, 0, 1, target, MPI_SUM, win);
        MPI_Win_flush(right, win);
        CHECKF(got[step] == step && got[2L * step] == 2 * step, "a step of %d got %d %d", step, got[step], got[2L * step]);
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
    CHECKF(growth < 100L * MORE_THAN_FIT, "the heap grew by %ld bytes", growth);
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
    for (int i = 1; i < MORE_THAN_FIT / 2; i++) {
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
