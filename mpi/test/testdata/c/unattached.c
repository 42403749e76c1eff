// Operations outside the attachments of a dynamic window, which some hosts carry out.
#include "cases.h"

#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/mman.h>

static MPI_Aint address_at(int peer, int other, const void *mine) {
    MPI_Aint own = (MPI_Aint)mine, theirs;
    MPI_Sendrecv(&own, 1, MPI_AINT, other, 0, &theirs, 1, MPI_AINT, peer, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    return theirs;
}

// The error of a queued operation comes with the flush.
static int outcome(int code, int peer, MPI_Win win) {
    int flushed = MPI_Win_flush(peer, win), class;
    MPI_Error_class(code != MPI_SUCCESS ? code : flushed, &class);
    return class;
}

CASE(unattached_memory_is_refused, ENGINE | NAMED) {
    static int outside = 7;
    struct window w = open_window(DYNAMIC, 4);
    MPI_Aint at = address_at(right, left, &outside);
    MPI_Win_set_errhandler(w.win, MPI_ERRORS_RETURN);
    MPI_Win_lock_all(0, w.win);
    EQUAL(outcome(MPI_Put(&rank, 1, MPI_INT, right, at, 1, MPI_INT, w.win), right, w.win), MPI_ERR_RMA_RANGE);
    MPI_Win_unlock_all(w.win);
    close_window(&w);
    EQUAL(outside, 7);
}

// As OpenCoarrays does with pointer components. The attachment in the middle may share their page.
CASE(unattached_memory_is_reached, ENGINE | NAMED) {
    struct window w = open_window(DYNAMIC, 4);
    int *cells = zeroes(6 * sizeof(int)), got[6] = {0}, old = -1;
    MPI_Win_attach(w.win, cells + 2, 2 * sizeof(int));
    MPI_Aint at = address_at(right, left, cells);
    MPI_Win_fence(0, w.win);
    MPI_Put((int[]){1, 2, 3, 4, 5, 6}, 6, MPI_INT, right, at, 6, MPI_INT, w.win);
    MPI_Win_fence(0, w.win);
    MPI_Accumulate((int[]){10, 10, 10}, 3, MPI_INT, right, at + 12, 3, MPI_INT, MPI_SUM, w.win);
    MPI_Fetch_and_op(&(int){20}, &old, MPI_INT, rank, (MPI_Aint)cells, MPI_SUM, w.win);
    MPI_Win_fence(0, w.win);
    MPI_Get(got, 6, MPI_INT, right, at, 6, MPI_INT, w.win);
    MPI_Win_fence(0, w.win);
    EQUAL(old, 1);
    CHECK(memcmp(got, (int[]){21, 2, 3, 14, 15, 16}, sizeof got) == 0 && memcmp(got, cells, sizeof got) == 0);
    close_window(&w);
    free(cells);
}

CASE(unattached_memory_that_is_not_mapped_is_an_error, ENGINE | NAMED) {
    struct window w = open_window(DYNAMIC, 4);
    void *closed = mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    const struct {
        int peer;
        MPI_Aint at;
    } places[] = {{right, address_at(right, left, closed)}, {right, 8}, {right, INT64_MAX - 15}, {rank, (MPI_Aint)closed}, {rank, 8}};
    MPI_Win_set_errhandler(w.win, MPI_ERRORS_RETURN);
    MPI_Win_lock_all(0, w.win);
    for (int i = 0; i < COUNT(places); i++) {
        int peer = places[i].peer, word = 1, old;
        EQUAL(outcome(MPI_Put(&word, 1, MPI_INT, peer, places[i].at, 1, MPI_INT, w.win), peer, w.win), MPI_ERR_RMA_RANGE);
        EQUAL(outcome(MPI_Get(&old, 1, MPI_INT, peer, places[i].at, 1, MPI_INT, w.win), peer, w.win), MPI_ERR_RMA_RANGE);
        EQUAL(outcome(MPI_Fetch_and_op(&word, &old, MPI_INT, peer, places[i].at, MPI_SUM, w.win), peer, w.win), MPI_ERR_RMA_RANGE);
    }
    MPI_Win_unlock_all(w.win);
    pass_ranks_round(&w);
    close_window(&w);
    munmap(closed, 1);
}

enum { BYTES = 1 << 20, HALF = BYTES / 2, QUARTER = BYTES / 4 };
enum { GETTING = 1, DETACHED };
static atomic_int *stage;
static char *got;

static void await_stage(int wanted) {
    while (*stage != wanted) {
        sched_yield();
    }
}

static void pause_the_get(int signal) {
    (void)signal;
    *stage = GETTING;
    await_stage(DETACHED);
    mprotect(got, BYTES, PROT_READ | PROT_WRITE);
}

// As PETSc does. Rank 1 detaches in the middle of rank 0's get, which takes each of its paths in turn.
CASE(unattached_memory_is_never_stale, ENGINE | NAMED) {
    struct window w = open_window(DYNAMIC, 4), flags = open_window(SHARED, sizeof *stage);
    char *memory = zeroes(BYTES);
    stage = peer_memory(flags.win, 0, sizeof *stage);
    got = mmap(NULL, BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    MPI_Aint at = address_at(right, left, memory);
    MPI_Datatype spaced;
    MPI_Type_vector(HALF / 64, 64, 128, MPI_BYTE, &spaced);
    MPI_Type_commit(&spaced);
    MPI_Win_lock_all(0, w.win);
    for (int round = 1; round <= 3; round++) {
        bool dense = round == 1, halves = round == 3;
        memset(memory, round, BYTES);
        if (rank == 1) {
            MPI_Win_attach(w.win, memory, halves ? HALF : BYTES);
            MPI_Win_attach(w.win, memory + HALF, halves ? HALF : 0);
            *stage = 0;
        }
        barrier();
        if (rank == 0) {
            struct sigaction before;
            MPI_Get(got, 1, MPI_BYTE, 1, at, 1, MPI_BYTE, w.win);
            MPI_Get(got, 1, MPI_BYTE, 1, at + HALF, 1, MPI_BYTE, w.win);
            sigaction(SIGSEGV, &(struct sigaction){.sa_handler = pause_the_get}, &before);
            mprotect(got + QUARTER, QUARTER, PROT_NONE);
            MPI_Get(got, HALF, MPI_BYTE, 1, at, dense ? HALF : 1, dense ? MPI_BYTE : spaced, w.win);
            MPI_Win_flush(1, w.win);
            sigaction(SIGSEGV, &before, NULL);
            CHECKF(memcmp(got, memory, HALF) == 0, "wrong bytes in round %d", round);
        } else if (rank == 1) {
            await_stage(GETTING);
            MPI_Win_detach(w.win, memory + HALF);
            MPI_Win_detach(w.win, memory);
            *stage = DETACHED;
        }
        barrier();
    }
    MPI_Win_unlock_all(w.win);
    MPI_Type_free(&spaced);
    close_window(&flags);
    close_window(&w);
    free(memory);
    munmap(got, BYTES);
}
