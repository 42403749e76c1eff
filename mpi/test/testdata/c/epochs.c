// The three kinds of synchronisation, and requests, on every flavor.
#include "cases.h"

#include <sched.h>

enum { ROUNDS = 20 };

CASE(epochs_of_fences, PORTABLE) {
    EACH_FLAVOR(flavor) {
        struct window w = open_window(flavor, 8);
        int *mine = w.base, got = 0, one = 1;
        for (int round = 1; round <= ROUNDS; round++) {
            mine[0] = round * 100 + rank;
            MPI_Win_fence(MPI_MODE_NOPRECEDE, w.win);
            MPI_Get(&got, 1, MPI_INT, right, w.at[right], 1, MPI_INT, w.win);
            MPI_Accumulate(&one, 1, MPI_INT, 0, w.at[0] + 4, 1, MPI_INT, MPI_SUM, w.win);
            MPI_Win_fence(round % 2 ? 0 : MPI_MODE_NOSTORE | MPI_MODE_NOPUT | MPI_MODE_NOSUCCEED, w.win);
            EQUAL(got, round * 100 + right);
            EQUAL(mine[1], rank == 0 ? round * ranks : 0);
        }
        close_window(&w);
    }
}

CASE(epochs_of_post_and_start, PORTABLE) {
    MPI_Group from = group_of(1, &left), to = group_of(1, &right);
    EACH_FLAVOR(flavor) {
        struct window w = open_window(flavor, 4);
        for (int round = 1; round <= ROUNDS; round++) {
            int value = round * 100 + rank, assertion = round % 10 ? 0 : MPI_MODE_NOCHECK;
            *(int *)w.base = -1; // would overwrite a put that did not wait for the post
            MPI_Win_post(from, assertion, w.win);
            if (assertion) {
                barrier();
            }
            MPI_Win_start(to, assertion, w.win);
            MPI_Put(&value, 1, MPI_INT, right, w.at[right], 1, MPI_INT, w.win);
            MPI_Win_complete(w.win);
            if (round % 2) {
                MPI_Win_wait(w.win);
            }
            for (int done = round % 2; !done; sched_yield()) {
                MPI_Win_test(w.win, &done);
            }
            EQUAL(*(int *)w.base, round * 100 + left);
        }
        close_window(&w);
    }
    MPI_Group_free(&from);
    MPI_Group_free(&to);
}

CASE(epochs_with_the_empty_group, PORTABLE) {
    EACH_FLAVOR(flavor) {
        struct window w = open_window(flavor, 4);
        if (rank == 0) {
            int done = 0;
            MPI_Win_start(MPI_GROUP_EMPTY, 0, w.win);
            MPI_Win_complete(w.win);
            MPI_Win_post(MPI_GROUP_EMPTY, 0, w.win);
            MPI_Win_wait(w.win);
            MPI_Win_post(MPI_GROUP_EMPTY, 0, w.win);
            MPI_Win_test(w.win, &done);
            CHECK(done);
        }
        pass_ranks_round(&w);
        close_window(&w);
    }
}

// A group names processes, whatever their ranks in the window. This one is freed while its epoch is open.
CASE(epochs_on_a_reversed_communicator, PORTABLE) {
    MPI_Comm reversed;
    MPI_Comm_split(MPI_COMM_WORLD, 0, -rank, &reversed);
    int mine = -1;
    MPI_Win win = create_window(&mine, sizeof mine, 1, reversed);
    MPI_Comm_free(&reversed);
    MPI_Group from = group_of(1, &left), to = group_of(1, &right);
    MPI_Win_post(from, 0, win);
    MPI_Win_start(to, 0, win);
    MPI_Group_free(&from);
    MPI_Group_free(&to);
    MPI_Put(&rank, 1, MPI_INT, ranks - 1 - right, 0, 1, MPI_INT, win);
    MPI_Win_complete(win);
    MPI_Win_wait(win);
    EQUAL(mine, left);
    MPI_Win_free(&win);
}

CASE(epochs_of_exclusive_locks, PORTABLE) {
    EACH_FLAVOR(flavor) {
        struct window w = open_window(flavor, 8);
        for (int round = 0; round < ROUNDS; round++) {
            int pair[2];
            MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, w.win);
            MPI_Get(pair, 2, MPI_INT, 0, w.at[0], 2, MPI_INT, w.win);
            MPI_Win_flush(0, w.win);
            for (int i = 0; i < 2; i++) {
                pair[i]++;
                MPI_Put(&pair[i], 1, MPI_INT, 0, w.at[0] + 4L * i, 1, MPI_INT, w.win);
                MPI_Win_flush(0, w.win);
                sched_yield();
            }
            MPI_Win_unlock(0, w.win);

            round % 2 ? MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, w.win) : MPI_Win_lock_all(0, w.win);
            MPI_Get(pair, 2, MPI_INT, 0, w.at[0], 2, MPI_INT, w.win);
            round % 2 ? MPI_Win_unlock(0, w.win) : MPI_Win_unlock_all(w.win);
            EQUAL(pair[0], pair[1]);
        }
        barrier();
        EQUAL(*(int *)w.base, rank == 0 ? ROUNDS * ranks : 0);
        close_window(&w);
    }
}

CASE(epochs_with_every_flush, PORTABLE) {
    EACH_FLAVOR(flavor) {
        struct window w = open_window(flavor, 16);
        MPI_Win_lock_all(MPI_MODE_NOCHECK, w.win);
        for (int i = 0; i < 4; i++) {
            int value = i + 1;
            MPI_Put(&value, 1, MPI_INT, right, w.at[right] + 4L * i, 1, MPI_INT, w.win);
            if (i < 2) {
                i ? MPI_Win_flush_local(right, w.win) : MPI_Win_flush_local_all(w.win);
            } else {
                i == 2 ? MPI_Win_flush(right, w.win) : MPI_Win_flush_all(w.win);
            }
            *(volatile int *)&value = -1;
        }
        barrier();
        MPI_Win_sync(w.win);
        CHECK(memcmp(w.base, (int[]){1, 2, 3, 4}, 16) == 0);
        MPI_Win_unlock_all(w.win);
        close_window(&w);
    }
}

CASE(epochs_with_requests, PORTABLE) {
    EACH_FLAVOR(flavor) {
        struct window w = open_window(flavor, 8);
        MPI_Request requests[4];
        MPI_Aint at = w.at[right];
        int five = 5, old = 0, got = 0, message = -1, index;
        MPI_Win_lock(MPI_LOCK_SHARED, right, 0, w.win);
        MPI_Rput(&five, 1, MPI_INT, right, at, 1, MPI_INT, w.win, &requests[0]);
        MPI_Waitany(1, requests, &index, MPI_STATUS_IGNORE);
        CHECK(index == 0 && requests[0] == MPI_REQUEST_NULL);
        MPI_Win_flush(right, w.win);
        MPI_Raccumulate(&five, 1, MPI_INT, right, at, 1, MPI_INT, MPI_SUM, w.win, &requests[0]);
        MPI_Rget_accumulate(&five, 1, MPI_INT, &old, 1, MPI_INT, right, at, 1, MPI_INT, MPI_PROD, w.win, &requests[1]);
        MPI_Irecv(&message, 1, MPI_INT, left, 0, MPI_COMM_WORLD, &requests[2]);
        MPI_Isend(&rank, 1, MPI_INT, right, 0, MPI_COMM_WORLD, &requests[3]);
        wait_for(COUNT(requests), requests);
        EQUAL(old, 10);
        EQUAL(message, left);
        MPI_Win_flush(right, w.win);
        MPI_Rget(&got, 1, MPI_INT, right, at, 1, MPI_INT, w.win, &requests[0]);
        for (int done = 0; !done;) {
            MPI_Test(&requests[0], &done, MPI_STATUS_IGNORE);
        }
        EQUAL(got, 50);
        MPI_Rget(&old, 1, MPI_INT, right, at, 1, MPI_INT, w.win, &requests[0]);
        MPI_Win_unlock(right, w.win);
        wait_for(1, requests); // a request outlives its epoch
        EQUAL(old, 50);
        close_window(&w);
    }
}

CASE(epochs_with_nothing_to_do, PORTABLE) {
    EACH_FLAVOR(flavor) {
        struct window w = open_window(flavor, 8);
        MPI_Request requests[2];
        int value = 9, old = 7;
        MPI_Win_lock_all(0, w.win);
        MPI_Put(NULL, 0, MPI_INT, right, w.at[right] + 8, 0, MPI_INT, w.win);
        MPI_Get(NULL, 0, MPI_INT, right, w.at[right], 0, MPI_INT, w.win);
        MPI_Accumulate(NULL, 0, MPI_INT, right, w.at[right], 0, MPI_INT, MPI_SUM, w.win);
        MPI_Put(&value, 1, MPI_INT, MPI_PROC_NULL, 0, 1, MPI_INT, w.win);
        MPI_Fetch_and_op(&value, &old, MPI_INT, MPI_PROC_NULL, 0, MPI_SUM, w.win);
        MPI_Compare_and_swap(&value, &value, &old, MPI_INT, MPI_PROC_NULL, 0, w.win);
        MPI_Rget(&old, 1, MPI_INT, MPI_PROC_NULL, 0, 1, MPI_INT, w.win, &requests[0]);
        MPI_Rput(NULL, 0, MPI_INT, right, w.at[right], 0, MPI_INT, w.win, &requests[1]);
        wait_for(COUNT(requests), requests);
        MPI_Fetch_and_op(NULL, &value, MPI_INT, right, w.at[right], MPI_NO_OP, w.win);
        MPI_Win_flush_all(w.win);
        EQUAL(old, 7);
        EQUAL(value, 0);
        MPI_Get_accumulate(NULL, 0, MPI_DATATYPE_NULL, &old, 1, MPI_INT, right, w.at[right], 1, MPI_INT, MPI_NO_OP, w.win);
        MPI_Win_unlock_all(w.win);
        EQUAL(old, 0);
        close_window(&w);
    }
}

// Single atomics, vector kernels and swaps meet on one word.
CASE(epochs_lose_no_update, PORTABLE) {
    enum { UPDATES = 300, WIDTH = 40 };
    long ones[WIDTH], old;
    for (int i = 0; i < WIDTH; i++) {
        ones[i] = 1;
    }
    EACH_FLAVOR(flavor) {
        struct window w = open_window(flavor, sizeof ones);
        MPI_Win_lock_all(0, w.win);
        for (int i = 0; i < UPDATES; i++) {
            MPI_Accumulate(ones, WIDTH, MPI_LONG, 0, w.at[0], WIDTH, MPI_LONG, MPI_SUM, w.win);
            MPI_Fetch_and_op(ones, &old, MPI_LONG, 0, w.at[0], MPI_SUM, w.win);
            MPI_Win_flush(0, w.win);
            for (long seen = -1; !bare && seen != old;) {
                seen = old;
                MPI_Compare_and_swap(&(long){seen + 1}, &seen, &old, MPI_LONG, 0, w.at[0], w.win);
                MPI_Win_flush(0, w.win);
            }
        }
        MPI_Win_unlock_all(w.win);
        barrier();
        if (rank == 0) {
            EQUAL(((long *)w.base)[0], (bare ? 2 : 3) * UPDATES * ranks);
            EQUAL(((long *)w.base)[WIDTH - 1], UPDATES * ranks);
        }
        close_window(&w);
    }
}

// Neighbours in one word: two counters that swaps raise, and a byte in which each rank flips its own bit.
CASE(epochs_lose_no_update_of_narrow_elements, ENGINE | POINTERS) {
    enum { UPDATES = 200001 };
    struct window w = open_window(ALLOCATE, 4);
    uint16_t half = 0, seen_half;
    uint8_t byte = 0, seen_byte, bit = (uint8_t)(1 << rank), bits;
    int wrong_bits = 0;
    MPI_Win_lock_all(0, w.win);
    for (int i = 0; i < UPDATES; i++) {
        do {
            seen_half = half;
            MPI_Compare_and_swap(&(uint16_t){(uint16_t)(half + 1)}, &seen_half, &half, MPI_UINT16_T, 0, w.at[0], w.win);
            MPI_Win_flush(0, w.win);
        } while (half != seen_half);
        do {
            seen_byte = byte;
            MPI_Compare_and_swap(&(uint8_t){(uint8_t)(byte + 1)}, &seen_byte, &byte, MPI_UINT8_T, 0, w.at[0] + 2, w.win);
            MPI_Win_flush(0, w.win);
        } while (byte != seen_byte);
        MPI_Fetch_and_op(&bit, &bits, MPI_UINT8_T, 0, w.at[0] + 3, MPI_BXOR, w.win);
        MPI_Win_flush(0, w.win);
        wrong_bits += ((bits & bit) != 0) != i % 2;
    }
    MPI_Win_unlock_all(w.win);
    barrier();
    EQUAL(wrong_bits, 0);
    if (rank == 0) {
        EQUAL(((uint16_t *)w.base)[0], (uint16_t)(UPDATES * ranks));
        EQUAL(((uint8_t *)w.base)[2], (uint8_t)(UPDATES * ranks));
        EQUAL(((uint8_t *)w.base)[3], (1 << ranks) - 1);
    }
    close_window(&w);
}

// Runs of single elements open the stripe, and each vector has to shut it against them.
CASE(epochs_lose_no_update_of_a_busy_word, ENGINE | POINTERS) {
    enum { ROUNDS = 6, SINGLES = 20000, VECTORS = 200, WIDTH = 512, APART = 320 << 10 };
    static int64_t wide[WIDTH] = {1};
    static int32_t narrow[WIDTH] = {1};
    static int16_t half[WIDTH] = {1};
    static double real[WIDTH] = {1};
    const struct {
        MPI_Datatype type;
        const void *one;
    } kinds[] = {{MPI_INT64_T, wide}, {MPI_INT32_T, narrow}, {MPI_INT16_T, half}, {MPI_DOUBLE, real}};
    for (int k = 0; k < COUNT(kinds); k++) {
        MPI_Datatype type = kinds[k].type;
        MPI_Aint at = (k + 1) * (MPI_Aint)APART; // a stripe that was often shut is slow to open
        struct window w = open_window(ALLOCATE, at + (MPI_Aint)sizeof wide);
        MPI_Win_lock_all(0, w.win);
        for (int round = 0; round < ROUNDS; round++) {
            for (int i = 0; i < SINGLES; i++) {
                int64_t old;
                MPI_Accumulate(kinds[k].one, 1, type, 0, at, 1, type, MPI_SUM, w.win);
                MPI_Fetch_and_op(kinds[k].one, &old, type, 0, at, MPI_SUM, w.win);
                MPI_Win_flush(0, w.win);
            }
            for (int i = 0; i < VECTORS * (rank + 1); i++) {
                MPI_Accumulate(kinds[k].one, WIDTH, type, 0, at, WIDTH, type, MPI_SUM, w.win);
            }
        }
        MPI_Win_unlock_all(w.win);
        barrier();
        if (rank == 0) {
            long want = (long)ROUNDS * ranks * (2 * SINGLES + VECTORS * (ranks + 1) / 2);
            void *word = (char *)w.base + at;
            if (type == MPI_DOUBLE) {
                EQUAL(*(double *)word, want);
            } else { // the other elements stay zero
                EQUAL(*(int64_t *)word, type == MPI_INT16_T ? (uint16_t)want : want);
            }
        }
        close_window(&w);
    }
}

// A writer keeps two words equal, so a reader under lock_all that sees them differ was not kept out.
CASE(epochs_of_lock_all_against_a_writer, ENGINE) {
    struct window w = open_window(ALLOCATE, 2 * sizeof(long));
    int last = ranks - 1;
    for (long i = 1; i <= (pointers ? 5000 : 100); i++) {
        if (rank == 0) {
            MPI_Win_lock(MPI_LOCK_EXCLUSIVE, last, 0, w.win);
            MPI_Put(&i, 1, MPI_LONG, last, 0, 1, MPI_LONG, w.win);
            MPI_Win_flush(last, w.win);
            MPI_Put(&i, 1, MPI_LONG, last, sizeof i, 1, MPI_LONG, w.win);
            MPI_Win_unlock(last, w.win);
        } else {
            long first, second;
            MPI_Win_lock_all(0, w.win);
            MPI_Get(&first, 1, MPI_LONG, last, 0, 1, MPI_LONG, w.win);
            MPI_Win_flush(last, w.win);
            MPI_Get(&second, 1, MPI_LONG, last, sizeof i, 1, MPI_LONG, w.win);
            MPI_Win_unlock_all(w.win);
            EQUAL(first, second);
        }
    }
    close_window(&w);
}
