// Programs for tools_test.go, which runs them under sanitizers, valgrind, perf, gdb and strace.
#include "cases.h"

#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { WORDS = 1000, BYTES = WORDS * sizeof(int64_t) };

// Counts in its right neighbour's first word, and puts and reads back the others.
struct traffic {
    struct window w;
    int64_t rounds, wrong;
};

static void run_rounds(struct traffic *t, int rounds) {
    int64_t one = 1, old, *out = malloc(BYTES), *back = malloc(BYTES);
    MPI_Aint at = t->w.at[right];
    MPI_Win_lock_all(0, t->w.win);
    for (; rounds > 0; rounds--, t->rounds++) {
        for (int i = 1; i < WORDS; i++) {
            out[i] = t->rounds + i;
        }
        MPI_Fetch_and_op(&one, &old, MPI_INT64_T, right, at, MPI_SUM, t->w.win);
        MPI_Put(out + 1, WORDS - 1, MPI_INT64_T, right, at + 8, WORDS - 1, MPI_INT64_T, t->w.win);
        MPI_Win_flush(right, t->w.win);
        MPI_Get(back + 1, WORDS - 1, MPI_INT64_T, right, at + 8, WORDS - 1, MPI_INT64_T, t->w.win);
        MPI_Win_flush(right, t->w.win);
        t->wrong += old != t->rounds || memcmp(out + 1, back + 1, BYTES - 8) != 0;
    }
    MPI_Win_unlock_all(t->w.win);
    free(out);
    free(back);
}

static bool is_adopted(const void *address) {
    FILE *maps = fopen("/proc/self/maps", "r");
    char line[512];
    bool found = false;
    while (fgets(line, sizeof line, maps) != NULL) {
        char *dash;
        uintptr_t start = strtoul(line, &dash, 16), end = strtoul(dash + 1, NULL, 16);
        found |= strstr(line, "shmrma-adopted") != NULL && start <= (uintptr_t)address && (uintptr_t)address < end;
    }
    fclose(maps);
    return found;
}

static bool on_every_rank(bool holds) {
    int all = holds;
    MPI_Allreduce(MPI_IN_PLACE, &all, 1, MPI_INT, MPI_LAND, MPI_COMM_WORLD);
    return all;
}

static void run_until_adopted(struct traffic *t) {
    do {
        run_rounds(t, 50);
    } while (!on_every_rank(is_adopted(t->w.base)));
}

static void check_traffic(struct traffic *t) {
    const int64_t *words = t->w.base;
    barrier();
    MPI_Win_lock(MPI_LOCK_SHARED, rank, 0, t->w.win);
    EQUAL(t->wrong, 0);
    EQUAL(words[0], t->rounds);
    EQUAL(words[WORDS - 1], t->rounds - 1 + WORDS - 1);
    MPI_Win_unlock(rank, t->w.win);
    barrier();
}

// The child must see the whole buffer, and its writes must stay its own.
static void check_fork(struct traffic *t) {
    volatile int64_t *words = t->w.base;
    pid_t child = fork();
    if (child == 0) {
        bool sees = words[0] == t->rounds && words[WORDS - 1] == t->rounds - 1 + WORDS - 1;
        words[0] = words[WORDS - 1] = -1;
        _exit(!sees);
    }
    int status = -1;
    EQUAL(waitpid(child, &status, 0), child);
    EQUAL(status, 0);
    check_traffic(t);
}

// It asks nothing of the engine, so it also runs where the host serves the windows.
CASE(tools_see_a_correct_program, NAMED) {
    EACH_FLAVOR(flavor) {
        struct traffic t = {.w = open_window_with(flavor, BYTES, MPI_INFO_NULL)};
        run_rounds(&t, 5);
        check_traffic(&t);
        close_window(&t.w);
    }
    struct traffic t = {0};
    MPI_Alloc_mem(BYTES, MPI_INFO_NULL, &t.w.base);
    MPI_Win_create(t.w.base, BYTES, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &t.w.win); // on undefined bytes
    memset(t.w.base, 0, BYTES);
    barrier();
    run_rounds(&t, 5);
    check_traffic(&t);
    MPI_Win_free(&t.w.win);
    MPI_Free_mem(t.w.base);
}

CASE(tools_allow_adoption_and_fork, ENGINE | NAMED) {
    for (enum flavor flavor = CREATE; flavor <= DYNAMIC; flavor += DYNAMIC) {
        struct traffic t = {.w = open_window(flavor, BYTES)};
        run_until_adopted(&t);
        run_rounds(&t, 50);
        check_traffic(&t);
        check_fork(&t);
        close_window(&t.w);
    }
}

// MPI_Win_shared_query waits for the verdict on adoption.
CASE(tools_that_forbid_adoption_lose_nothing, ENGINE | NAMED) {
    struct traffic t = {.w = open_window(CREATE, BYTES)};
    MPI_Aint size;
    int unit;
    void *theirs;
    run_rounds(&t, 50);
    MPI_Win_shared_query(t.w.win, right, &size, &unit, &theirs);
    EQUAL(size, 0);
    run_rounds(&t, 50);
    check_traffic(&t);
    check_fork(&t);
    close_window(&t.w);
}

// The test attaches to the PID that rank 0 prints, and makes files in $TOOLS_FOLDER to let the job go on.
static bool is_told(const char *word) {
    char path[4096];
    snprintf(path, sizeof path, "%s/%s", getenv("TOOLS_FOLDER"), word);
    usleep(1000);
    return access(path, F_OK) == 0;
}

static void hold_back_others(const char *word) {
    while (rank != 0 && !is_told(word)) {
    }
}

CASE(tools_attach_to_a_hot_window, ENGINE | NAMED) {
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY); // gdb is no ancestor, which Yama may demand
    struct traffic t = {.w = open_window(CREATE, BYTES)};
    struct window other = open_window(ALLOCATE, BYTES);
    run_until_adopted(&t);
    if (rank == 0) {
        printf("attach to %d\n", getpid());
        fflush(stdout);
    }
    hold_back_others("seen_in_fence");
    pass_ranks_round(&other);
    hold_back_others("seen_in_free");
    close_window(&other);
    do {
        run_rounds(&t, 20);
    } while (!on_every_rank(is_told("attached")));
    check_traffic(&t);
    check_fork(&t);
    run_rounds(&t, 20);
    check_traffic(&t);
    close_window(&t.w);
}

__attribute__((noinline)) static void spin_after_adoption(void) {
    for (clock_t end = clock() + CLOCKS_PER_SEC / 10; clock() < end;) {
        for (volatile int i = 0; i < 100000; i++) {
        }
    }
}

CASE(tools_sample_across_adoption, ENGINE | NAMED) {
    struct traffic t = {.w = open_window(CREATE, BYTES)};
    run_until_adopted(&t);
    spin_after_adoption();
    int64_t nothing = 0, old;
    MPI_Win_lock_all(0, t.w.win);
    for (clock_t end = clock() + CLOCKS_PER_SEC / 10; clock() < end;) {
        for (int i = 0; i < 10000; i++) {
            MPI_Fetch_and_op(&nothing, &old, MPI_INT64_T, right, 0, MPI_SUM, t.w.win);
        }
    }
    MPI_Win_unlock_all(t.w.win);
    check_traffic(&t);
    close_window(&t.w);
}

// Only rank 0 errs, since the others may run unchecked.
CASE(tools_report_overflows, NAMED) {
    struct traffic t = {.w = open_window_with(CREATE, BYTES, MPI_INFO_NULL)};
    if (served(t.w.win)) {
        run_until_adopted(&t);
    }
    ((volatile char *)t.w.base)[BYTES - (rank != 0)] = 1;
    close_window(&t.w);
    void *block;
    MPI_Alloc_mem(BYTES, MPI_INFO_NULL, &block);
    ((volatile char *)block)[BYTES - (rank != 0)] = 1;
    MPI_Free_mem(block);
}

// Each buffer is a byte too short.
CASE(tools_report_short_buffers, ENGINE | NAMED) {
    struct window w = open_window(ALLOCATE, BYTES);
    char *word = zeroes(7), *rows = zeroes(799);
    MPI_Datatype ends;
    MPI_Type_vector(2, 1, 99, MPI_INT64_T, &ends);
    MPI_Type_commit(&ends);
    MPI_Win_fence(0, w.win);
    if (rank == 0) {
        MPI_Get(word, 1, MPI_INT64_T, right, 0, 1, MPI_INT64_T, w.win);
        MPI_Accumulate(rows, 1, ends, right, 8, 2, MPI_INT64_T, MPI_SUM, w.win);
        MPI_Put(word, 1, MPI_INT64_T, MPI_PROC_NULL, 0, 1, MPI_INT64_T, w.win); // is correct
    }
    MPI_Win_fence(0, w.win);
    MPI_Type_free(&ends);
    free(word);
    free(rows);
    close_window(&w);
}

static int make_a_window(MPI_Comm self, int key, void *value, void *state) {
    (void)self, (void)key, (void)value, (void)state;
    struct window w = open_window(CREATE, BYTES);
    pass_ranks_round(&w);
    if (*(int *)w.base == 100 + left && served(w.win) && rank == 0) {
        puts("served within MPI_Finalize");
    }
    close_window(&w);
    return MPI_SUCCESS;
}

// The engine tidies up for leak checkers in MPI_Finalize, before this callback.
CASE(tools_tidying_leaves_finalize_its_windows, ENGINE | NAMED) {
    int key;
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, make_a_window, &key, NULL);
    MPI_Comm_set_attr(MPI_COMM_SELF, key, NULL);
    MPI_Comm_free_keyval(&key);
    struct window w = open_window(CREATE, BYTES);
    close_window(&w);
}
