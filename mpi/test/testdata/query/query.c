// On two nodes. "mapped" and "private" check MPI_Win_shared_query on windows that the host has alone, and say
// whether it maps node-mates' parts. The other arguments make traffic for the report.
#define _GNU_SOURCE // NOLINT(bugprone-reserved-identifier)
#include <mpi.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

enum { RANKS = 4, ROUNDS = 20 };

#define CHECK(ok) check(ok, __LINE__, #ok)

static void check(bool ok, int line, const char *text) {
    if (!ok) {
        (void)fprintf(stderr, "FAIL line %d: %s\n", line, text);
        MPI_Abort(MPI_COMM_WORLD, 1);
    }
}

struct team {
    MPI_Comm comm;
    int rank;
    bool is_near[RANKS];
};

static struct team team_by(int key) {
    struct team t;
    char names[RANKS][64] = {{0}};
    MPI_Comm_split(MPI_COMM_WORLD, 0, key, &t.comm);
    MPI_Comm_rank(t.comm, &t.rank);
    gethostname(names[t.rank], sizeof *names - 1);
    MPI_Allgather(MPI_IN_PLACE, 0, MPI_CHAR, names, sizeof *names, MPI_CHAR, t.comm);
    for (int r = 0; r < RANKS; r++) {
        t.is_near[r] = strcmp(names[r], names[t.rank]) == 0;
    }
    return t;
}

struct answer {
    MPI_Aint size;
    int unit;
    unsigned char *base;
};

static struct answer ask(MPI_Win win, int rank) {
    struct answer a = {-1, -1, NULL};
    CHECK(MPI_Win_shared_query(win, rank, &a.size, &a.unit, &a.base) == MPI_SUCCESS);
    return a;
}

static unsigned char byte_of(int window, int rank, MPI_Aint at) { return (unsigned char)(window * 64 + rank * 16 + at % 13); }

static void query_allocated(const struct team *t, bool mapped) {
    enum { WINDOWS = 4 };
    MPI_Aint page = sysconf(_SC_PAGESIZE);
    MPI_Aint sizes[WINDOWS][RANKS] = {{1, 77, 5 * page + 3, 8}, {0, 100, 9, 0}, {4 * page, 4 * page, 4 * page, 4 * page}, {0}};
    MPI_Win wins[WINDOWS];
    unsigned char *own[WINDOWS];
    for (int w = 0; w < WINDOWS; w++) {
        MPI_Win_allocate(sizes[w][t->rank], t->rank + 1, MPI_INFO_NULL, t->comm, &own[w], &wins[w]);
        MPI_Win_set_errhandler(wins[w], MPI_ERRORS_RETURN);
        for (MPI_Aint at = 0; at < sizes[w][t->rank]; at++) {
            own[w][at] = byte_of(w, t->rank, at);
        }
    }
    // This splits the mapping in three.
    CHECK(madvise(own[2] + page - (uintptr_t)own[2] % page, page, MADV_DONTDUMP) == 0);
    MPI_Barrier(t->comm);
    for (int w = 0; w < WINDOWS; w++) {
        struct answer first = {0};
        for (int r = RANKS - 1; r >= 0; r--) {
            struct answer a = ask(wins[w], r);
            CHECK(a.size == (r == t->rank || (mapped && t->is_near[r]) ? sizes[w][r] : 0));
            if (a.size > 0) {
                first = a;
                CHECK(a.unit == r + 1 && (r != t->rank || a.base == own[w]));
            }
            for (MPI_Aint at = 0; at < a.size; at++) {
                CHECK(a.base[at] == byte_of(w, r, at));
            }
        }
        struct answer lowest = ask(wins[w], MPI_PROC_NULL);
        int version[2];
        MPI_Get_version(&version[0], &version[1]);
        bool host_answers = version[0] * 10 + version[1] >= 41; // and MPICH then gives nothing for MPI_PROC_NULL
        CHECK((host_answers && lowest.size == 0) || (lowest.size == first.size && (first.size == 0 || lowest.base == first.base)));
    }
    CHECK(MPI_Win_shared_query(wins[0], RANKS, &(MPI_Aint){0}, &(int){0}, &(void *){NULL}) != MPI_SUCCESS);
    for (int w = 0; w < WINDOWS; w++) {
        MPI_Win_free(&wins[w]);
    }
}

// The host's lock protects stores through the pointer, and its gets see them from any node.
static void count_under_locks(const struct team *t, bool mapped) {
    MPI_Win win = MPI_WIN_NULL;
    int *own = NULL;
    MPI_Win_allocate(64, sizeof(int), MPI_INFO_NULL, t->comm, &own, &win);
    *own = 0;
    MPI_Barrier(t->comm);
    volatile int *counter = ask(win, 0).size > 0 ? (int *)ask(win, 0).base : NULL;
    int writers = counter != NULL;
    for (int i = 0; counter != NULL && i < ROUNDS; i++) {
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, win);
        int seen = *counter;
        usleep(100);
        *counter = seen + 1;
        MPI_Win_unlock(0, win);
    }
    MPI_Allreduce(MPI_IN_PLACE, &writers, 1, MPI_INT, MPI_SUM, t->comm);
    int sum = 0;
    MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, win);
    MPI_Get(&sum, 1, MPI_INT, 0, 0, 1, MPI_INT, win);
    MPI_Win_unlock(0, win);
    CHECK(sum == writers * ROUNDS && (writers > 1) == mapped);
    MPI_Win_free(&win);
}

static void query_created(const struct team *t) {
    static _Alignas(64) unsigned char own[64];
    MPI_Win win = MPI_WIN_NULL;
    MPI_Win_create(own, sizeof own, 1, MPI_INFO_NULL, t->comm, &win);
    for (int r = 0; r < RANKS; r++) {
        struct answer a = ask(win, r);
        CHECK(r == t->rank ? a.size == sizeof own && a.base == own : a.size == 0);
    }
    MPI_Win_free(&win);
}

static bool has_loaded_go(void) {
    FILE *maps = fopen("/proc/self/maps", "re");
    char line[4200];
    bool found = false;
    while (fgets(line, sizeof line, maps) != NULL) {
        found |= strstr(line, "libshmrma-engine") != NULL;
    }
    (void)fclose(maps);
    return found;
}

static void query(int rank, bool mapped) {
    for (int order = 0; order < 2; order++) {
        struct team t = team_by(order == 0 ? rank : rank % 2 * RANKS - rank);
        prctl(PR_SET_DUMPABLE, order == 0 || rank != 1); // so that its mate may not read its list of mappings
        query_allocated(&t, mapped);
        count_under_locks(&t, mapped);
        query_created(&t);
        MPI_Comm_free(&t.comm);
    }
    CHECK(!has_loaded_go());
}

// Rank 0 puts 8 bytes at a time to one target, for at least some rounds and seconds.
static void put(int rank, void *memory, int target, int rounds, double seconds) {
    MPI_Win win = MPI_WIN_NULL;
    double spent = 0;
    MPI_Win_create(memory, 64, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    MPI_Win_lock_all(MPI_MODE_NOCHECK, win);
    for (int64_t i = 0; rank == 0 && (i < rounds || spent < seconds); i++) {
        double start = MPI_Wtime();
        MPI_Put(&i, 1, MPI_INT64_T, target, 0, 1, MPI_INT64_T, win);
        if (i % 2 == 0) {
            MPI_Win_flush(target, win);
        } else {
            MPI_Win_flush_all(win);
        }
        spent += MPI_Wtime() - start;
    }
    MPI_Win_unlock_all(win);
    MPI_Win_free(&win);
}

static void work(int rank, const char *name, double seconds) {
    enum { MATE = 1, FAR = 3 };
    static _Alignas(64) char own[64];
    void *shared = NULL;
    MPI_Alloc_mem(64, MPI_INFO_NULL, &shared);
    put(rank, shared, MATE, 100, 0);
    put(rank, shared, FAR, 7, 0);
    put(rank, own, strcmp(name, "near") == 0 ? MATE : FAR, 10, seconds);
    MPI_Free_mem(shared);
}

int main(int argc, char **argv) {
    int rank = 0;
    time_t start = time(NULL);
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (argc == 2) {
        query(rank, strcmp(argv[1], "mapped") == 0);
    } else {
        // On a slow machine too, the traffic takes a good share of the run.
        work(rank, argv[1], strtod(argv[2], NULL) * (1 + difftime(time(NULL), start) / 2));
    }
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0) {
        (void)fputs("PASS\n", stderr);
    }
    return MPI_Finalize();
}
