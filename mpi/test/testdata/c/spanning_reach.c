// Usual programs that must get to shared memory in a window that spans nodes.
#include "spanning.h"

// Only a load has its result before the flush.
static void expect_load(struct window *w, int peer) {
    long got = -1;
    MPI_Get(&got, 1, MPI_LONG, peer, w->at[peer], 1, MPI_LONG, w->win);
    EQUAL(got, 0);
    MPI_Win_flush(peer, w->win);
}

CASE(spanning_local_flush_proves_a_lock_on_all, SPANNING | ENGINE) {
    const int mate = mate_of(rank);
    struct window w = open_spanning(CREATE, FROM_MPI, 8);
    for (int of_all = 0; of_all < 2; of_all++) {
        long got = -1;
        MPI_Win_lock_all(0, w.win);
        MPI_Get(&got, 1, MPI_LONG, mate, 0, 1, MPI_LONG, w.win);
        of_all ? MPI_Win_flush_local_all(w.win) : MPI_Win_flush_local(mate, w.win);
        EQUAL(got, 0);
        expect_load(&w, mate);
        MPI_Win_unlock_all(w.win);
        barrier();
    }
    close_spanning(&w, FROM_MPI);
}

// The second buffer starts in a page that the host already has, as the next one from malloc does.
CASE(spanning_neighbours_in_memory_are_both_adopted, SPANNING | ENGINE) {
    enum { BYTES = (1 << 16) + 64 };
    EACH_FLAVOR(flavor) {
        char *base = zeroes(2L * BYTES);
        struct window first = window_over(MPI_COMM_WORLD, flavor, base, BYTES, info_of("shmrma_adopt", "always"));
        struct window second = window_over(MPI_COMM_WORLD, flavor, base + BYTES, BYTES, info_of("shmrma_adopt", "always"));
        expect_shared_memory(&second);
        free_window(&first);
        expect_shared_memory(&second);
        free_window(&second);
        free(base);
    }
}
