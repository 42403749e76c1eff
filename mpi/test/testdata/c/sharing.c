// MPI_Win_shared_query on every kind of memory, and fork once it has been adopted.
#include "cases.h"

#include <sys/wait.h>
#include <unistd.h>

// Loads and stores through the peer's pointer must meet the owner's own, and the window's operations.
static void share(MPI_Win win, float *mine, int count) {
    for (int i = 0; i < count; i++) {
        mine[i] = (float)(rank + i);
    }
    MPI_Win_fence(0, win);
    float *theirs = peer_memory(win, right, count * (MPI_Aint)sizeof(float)), got = 0;
    CHECK(peer_memory(win, rank, count * (MPI_Aint)sizeof(float)) == mine);
    for (int i = 0; i < count; i++) {
        EQUAL(theirs[i], right + i);
        theirs[i] = (float)-i;
    }
    MPI_Win_fence(0, win);
    MPI_Get(&got, 1, MPI_FLOAT, right, count - 1, 1, MPI_FLOAT, win);
    mine[0] = 42;
    MPI_Win_fence(0, win);
    EQUAL(got, 1 - count);
    EQUAL(theirs[0], 42);
    EQUAL(mine[count - 1], 1 - count);
}

static void share_own(float *mine, int count) {
    MPI_Win win = create_window(mine, count * (MPI_Aint)sizeof(float), sizeof(float), MPI_COMM_WORLD);
    share(win, mine, count);
    MPI_Win_free(&win);
    EQUAL(mine[0], 42);
    EQUAL(mine[count - 1], 1 - count);
}

CASE(sharing_ten_floats_from_calloc, ENGINE | POINTERS) {
    float *floats = calloc(10, sizeof(float));
    share_own(floats, 10);
    free(floats);
}

CASE(sharing_every_kind_of_memory, ENGINE | POINTERS) {
    enum { MANY = 1 << 18 };
    static float initialised[3000] = {1}, zeroed[3000];
    float stack[3000], *large = malloc(MANY * sizeof(float)), *from_mpi;
    MPI_Alloc_mem(400, MPI_INFO_NULL, &from_mpi);
    share_own(initialised, COUNT(initialised));
    share_own(zeroed, COUNT(zeroed));
    share_own(stack, COUNT(stack));
    share_own(large, MANY);
    share_own(from_mpi, 100);
    MPI_Free_mem(from_mpi);
    free(large);

    MPI_Win win;
    MPI_Win_allocate(400, sizeof(float), MPI_INFO_NULL, MPI_COMM_WORLD, &from_mpi, &win);
    SERVED(win);
    share(win, from_mpi, 100);
    MPI_Win_free(&win);
}

CASE(sharing_a_page_between_windows, ENGINE | POINTERS) {
    _Alignas(128) float both[20];
    MPI_Win first = create_window(both, 40, sizeof(float), MPI_COMM_WORLD);
    share(first, both, 10);
    share_own(both + 5, 15);
    share(first, both, 10);
    MPI_Win_free(&first);
}

CASE(sharing_allocations_of_unequal_size, POINTERS) {
    char *mine, *first, *theirs;
    MPI_Aint size;
    int unit;
    MPI_Win win;
    MPI_Win_allocate_shared(24L * rank, rank + 1, MPI_INFO_NULL, MPI_COMM_WORLD, &mine, &win);
    SERVED(win);
    MPI_Win_shared_query(win, MPI_PROC_NULL, &size, &unit, &first);
    EQUAL(size, 24); // the first that is not empty
    for (int peer = 1; peer < ranks; first += 24L * peer++) {
        MPI_Win_shared_query(win, peer, &size, &unit, &theirs);
        CHECK(theirs == first && size == 24L * peer && unit == peer + 1 && (peer != rank || theirs == mine));
    }
    MPI_Win_free(&win);
}

static void expect_no_pointer(struct window *w) {
    MPI_Aint size = -1;
    int unit;
    void *theirs;
    SERVED(w->win);
    MPI_Win_shared_query(w->win, right, &size, &unit, &theirs);
    EQUAL(size, 0);
    pass_ranks_round(w);
    close_window(w);
}

CASE(sharing_forbidden_by_info, ENGINE) {
    struct window w = open_window_with(CREATE, 4, info_of("shmrma_adopt", "never"));
    expect_no_pointer(&w);
}

CASE(no_pointer_is_given, ENGINE | NAMED) {
    struct window w = open_window(CREATE, 4);
    expect_no_pointer(&w);
}

enum { SPAN = 5000 }; // ints: whole pages, and two edges

static bool holds(const int *memory, int from, int to, int value) {
    while (from < to && memory[from] == value) {
        from++;
    }
    return from == to;
}

// The window leaves out the first and last int, and its own first is a counter that a peer raises meanwhile.
static void fork_over(int *memory) {
    enum { FORKS = 3, STEPS = 2000 };
    for (int i = 0; i < SPAN; i++) {
        memory[i] = 7;
    }
    const MPI_Aint bytes = (SPAN - 2) * sizeof(int);
    MPI_Win win = create_window(memory + 1, bytes, sizeof(int), MPI_COMM_WORLD);
    int *theirs = peer_memory(win, right, bytes), old, status;
    MPI_Win_lock_all(0, win);
    for (int i = 0; i < FORKS; i++) {
        for (int step = 0; step < STEPS; step++) {
            MPI_Fetch_and_op(&(int){1}, &old, MPI_INT, right, 0, MPI_SUM, win);
        }
        pid_t child = fork();
        if (child == 0) {
            bool inherited = memory[0] == 7 && holds(memory, 2, SPAN, 7);
            memset(memory, 0xff, SPAN * sizeof(int));
            for (size_t size = 16; size < 100000; size *= 2) {
                free(memset(malloc(size), 0xff, size));
            }
            _exit(!inherited);
        }
        CHECK(waitpid(child, &status, 0) == child);
        EQUAL(status, 0);
    }
    MPI_Win_unlock_all(win);
    MPI_Win_fence(0, win);
    CHECK(memory[0] == 7 && holds(memory, 2, SPAN, 7));
    EQUAL(memory[1], 7 + FORKS * STEPS);
    EQUAL(theirs[0], 7 + FORKS * STEPS);
    MPI_Win_fence(0, win);
    theirs[SPAN - 3] = 8;
    MPI_Win_fence(0, win);
    EQUAL(memory[SPAN - 2], 8);
    MPI_Win_free(&win);
}

CASE(sharing_survives_fork, ENGINE | POINTERS) {
    static int data[SPAN];
    int stack[SPAN], *heap = zeroes(sizeof stack);
    fork_over(heap);
    fork_over(data);
    fork_over(stack);
    free(heap);
}
