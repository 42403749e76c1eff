/* Times windows that span two nodes, through standard MPI calls only. Ranks 0 and 1 are on one
 * node, and 2 and 3 on the other. Ranks that a cell does not need are asleep.
 *
 *   spanning operations|halo
 *   spanning alloc_mem|malloc|dynamic|allocate     the job's first window of that kind, and later ones
 *
 * Prints "cell,nanoseconds". A cell checks its data, and a wrong value ends the job. */
#define _GNU_SOURCE
#include <mpi.h>
#include <sched.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { ORIGIN = 0, MATE = 1, REMOTE = 2, RANKS = 4, BATCHES = 15, WINDOWS = 31, SIDE = 256, ROW = SIDE + 2 };
enum { BYTES = ROW * ROW * sizeof(int64_t) };
static const double BATCH_NS = 2e6;

static int rank, target, beside, above;
static MPI_Win win;
static int64_t *grid, value, fetched;
static MPI_Group neighbours;
static MPI_Datatype column;

static double now(void) {
    struct timespec t;
    clock_gettime(CLOCK_MONOTONIC, &t);
    return t.tv_sec * 1e9 + t.tv_nsec;
}

static void check(bool holds, const char *what) {
    if (holds) return;
    fprintf(stderr, "spanning: rank %d: wrong %s\n", rank, what);
    MPI_Abort(MPI_COMM_WORLD, 1);
}

static int ascending(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static void print_median(const char *cell, const char *suffix, double *times, int count) {
    qsort(times, count, sizeof *times, ascending);
    if (rank == ORIGIN) printf("%s%s,%.1f\n", cell, suffix, times[count / 2]);
}

/* A barrier, in which a rank that is not needed looks up only every few milliseconds. */
static void meet(bool needed) {
    MPI_Request request;
    MPI_Ibarrier(MPI_COMM_WORLD, &request);
    for (int done = 0; MPI_Test(&request, &done, MPI_STATUS_IGNORE), !done;)
        if (!needed) nanosleep(&(struct timespec){0, 3000000}, NULL);
}

static double batch(void (*step)(void), long steps) {
    double start = now();
    for (long i = 0; i < steps; i++) step();
    return now() - start;
}

static void time_steps(const char *cell, void (*step)(void), long steps) {
    double times[BATCHES];
    for (int i = 0; i < BATCHES; i++) times[i] = batch(step, steps) / steps;
    print_median(cell, "", times, BATCHES);
}

static void put(void) {
    value++;
    MPI_Put(&value, 1, MPI_INT64_T, target, 0, 1, MPI_INT64_T, win);
    MPI_Win_flush(target, win);
}
static void get(void) {
    MPI_Get(&fetched, 1, MPI_INT64_T, target, 0, 1, MPI_INT64_T, win);
    MPI_Win_flush(target, win);
}
static void accumulate(void) {
    static const int64_t one = 1;
    value++;
    MPI_Accumulate(&one, 1, MPI_INT64_T, target, 0, 1, MPI_INT64_T, MPI_SUM, win);
    MPI_Win_flush(target, win);
}
static void fetch_add(void) {
    static const int64_t one = 1;
    MPI_Fetch_and_op(&one, &fetched, MPI_INT64_T, target, 0, MPI_SUM, win);
    MPI_Win_flush(target, win);
    check(fetched == value++, "sum");
}
static void flush(void) { MPI_Win_flush(target, win); }

/* The target stays inside MPI, as a host may need it to. The first put obtains a lock that is granted lazily. */
static void passive_cell(const char *cell, void (*step)(void), int to, int assertion) {
    target = to;
    if (rank == ORIGIN) {
        MPI_Win_lock_all(assertion, win);
        put();
        long steps = 1;
        while (batch(step, steps) < BATCH_NS || batch(step, steps) < BATCH_NS) steps *= 2;
        time_steps(cell, step, steps);
        get();
        check(fetched == value, cell);
        MPI_Win_unlock_all(win);
    }
    meet(rank == ORIGIN || rank == target);
}

static void time_operations(MPI_Comm node) {
    MPI_Win_create(grid, BYTES, sizeof *grid, MPI_INFO_NULL, node, &win);
    passive_cell("one_node_put", put, MATE, 0);
    MPI_Win_free(&win);

    MPI_Win_create(grid, BYTES, sizeof *grid, MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    passive_cell("mate_put", put, MATE, 0);
    passive_cell("mate_put_nocheck", put, MATE, MPI_MODE_NOCHECK);
    passive_cell("mate_fetch_add", fetch_add, MATE, 0);
    passive_cell("remote_put", put, REMOTE, 0);
    passive_cell("remote_get", get, REMOTE, 0);
    passive_cell("remote_accumulate", accumulate, REMOTE, 0);
    passive_cell("remote_fetch_add", fetch_add, REMOTE, 0);
    passive_cell("remote_idle_flush", flush, REMOTE, 0);
    MPI_Win_free(&win);
}

/* The ranks form a periodic grid. Each puts two edges of its part into the halo of a neighbour. */
static void exchange(void) {
    grid[ROW + 1] = ++value * RANKS + rank;
    MPI_Win_post(neighbours, 0, win);
    MPI_Win_start(neighbours, 0, win);
    MPI_Put(&grid[ROW + 1], 1, column, beside, ROW + SIDE + 1, 1, column, win);
    MPI_Put(&grid[ROW + SIDE], 1, column, beside, ROW, 1, column, win);
    MPI_Put(&grid[ROW + 1], SIDE, MPI_INT64_T, above, (SIDE + 1) * ROW + 1, SIDE, MPI_INT64_T, win);
    MPI_Put(&grid[SIDE * ROW + 1], SIDE, MPI_INT64_T, above, 1, SIDE, MPI_INT64_T, win);
    MPI_Win_complete(win);
    MPI_Win_wait(win);
    check(beside == MPI_PROC_NULL || grid[ROW + SIDE + 1] == value * RANKS + beside, "column");
    check(above == MPI_PROC_NULL || grid[(SIDE + 1) * ROW + 1] == value * RANKS + above, "row");
}

/* The ranks that get the columns and the rows are this one's with these bits flipped. 0 means none. */
static void halo_cell(const char *cell, int columns_to, int rows_to) {
    beside = columns_to ? rank ^ columns_to : MPI_PROC_NULL;
    above = rows_to ? rank ^ rows_to : MPI_PROC_NULL;
    bool both_nodes = (columns_to | rows_to) & REMOTE, needed = both_nodes || rank < REMOTE;
    MPI_Group world;
    MPI_Comm_group(MPI_COMM_WORLD, &world);
    MPI_Group_incl(world, both_nodes ? 2 : 1, (int[]){rank ^ MATE, rank ^ REMOTE}, &neighbours);
    MPI_Win_create(grid, BYTES, sizeof *grid, MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    value = 0;
    if (needed) time_steps(cell, exchange, both_nodes ? 10 : 100);
    meet(needed);
    MPI_Win_free(&win);
    MPI_Group_free(&neighbours);
    MPI_Group_free(&world);
}

static void time_halos(void) {
    MPI_Type_vector(SIDE, 1, ROW, MPI_INT64_T, &column);
    MPI_Type_commit(&column);
    halo_cell("halo_mate_rows", 0, MATE);
    halo_cell("halo_mate_columns", MATE, 0);
    halo_cell("halo_all", MATE, REMOTE);
    MPI_Type_free(&column);
}

/* Each time is the slowest rank's. */
static void time_windows(const char *kind) {
    check(!strcmp(kind, "alloc_mem") || !strcmp(kind, "malloc") || !strcmp(kind, "dynamic") || !strcmp(kind, "allocate"), "argument");
    void *own = malloc(BYTES), *memory = strcmp(kind, "malloc") ? grid : own, *allocated;
    check(own, "allocation");
    memset(own, 0, BYTES);
    MPI_Alltoall((int[RANKS]){0}, 1, MPI_INT, (int[RANKS]){0}, 1, MPI_INT, MPI_COMM_WORLD); /* connects the ranks */

    double opening[WINDOWS], life[WINDOWS];
    for (int i = 0; i < WINDOWS; i++) {
        MPI_Barrier(MPI_COMM_WORLD);
        double start = now();
        if (!strcmp(kind, "allocate")) {
            MPI_Win_allocate(BYTES, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &allocated, &win);
        } else if (!strcmp(kind, "dynamic")) {
            MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &win);
            MPI_Win_attach(win, memory, BYTES);
        } else {
            MPI_Win_create(memory, BYTES, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &win);
        }
        opening[i] = now() - start;
        if (!strcmp(kind, "dynamic")) MPI_Win_detach(win, memory);
        MPI_Win_free(&win);
        life[i] = now() - start;
    }
    MPI_Allreduce(MPI_IN_PLACE, opening, WINDOWS, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    MPI_Allreduce(MPI_IN_PLACE, life, WINDOWS, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    print_median(kind, "_open_first", opening, 1);
    print_median(kind, "_open", opening + 1, WINDOWS - 1);
    print_median(kind, "_open_close", life + 1, WINDOWS - 1);
    free(own);
}

/* On two cores, the origin has one and both of its targets the other. */
static void bind_to_core(void) {
    cpu_set_t cores;
    check(sched_getaffinity(0, sizeof cores, &cores) == 0 && CPU_COUNT(&cores) >= 2, "number of cores");
    int place = CPU_COUNT(&cores) >= RANKS ? rank : rank == MATE || rank == REMOTE;
    for (int core = 0; core < CPU_SETSIZE; core++)
        if (CPU_ISSET(core, &cores) && place-- != 0) CPU_CLR(core, &cores);
    check(sched_setaffinity(0, sizeof cores, &cores) == 0, "core");
}

static MPI_Comm split_by_node(void) {
    MPI_Comm node;
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
    int mates, last;
    MPI_Comm_size(node, &mates);
    MPI_Allreduce(&rank, &last, 1, MPI_INT, MPI_MAX, node);
    check(mates == 2 && last == (rank | MATE), "placement of the ranks");
    return node;
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    int ranks;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    check(ranks == RANKS && argc == 2, "number of ranks or arguments");
    bind_to_core();
    MPI_Comm node = split_by_node();
    MPI_Alloc_mem(BYTES, MPI_INFO_NULL, &grid);
    memset(grid, 0, BYTES);

    if (!strcmp(argv[1], "operations")) time_operations(node);
    else if (!strcmp(argv[1], "halo")) time_halos();
    else time_windows(argv[1]);

    MPI_Free_mem(grid);
    MPI_Comm_free(&node);
    MPI_Finalize();
    return 0;
}
