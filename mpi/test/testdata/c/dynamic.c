#include "cases.h"

// Returns the address of the right neighbour's memory. Both have finished attaching by then.
static MPI_Aint address_at_right(void *mine) {
    MPI_Aint own, theirs;
    MPI_Get_address(mine, &own);
    MPI_Sendrecv(&own, 1, MPI_AINT, left, 0, &theirs, 1, MPI_AINT, right, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    return theirs;
}

CASE(dynamic_tiny_attachments, ENGINE) {
    enum { CELLS = 2000 };
    struct window w = open_window(DYNAMIC, 4);
    int *cells = zeroes(CELLS * sizeof(int)), across[3] = {0};
    for (int i = 0; i < CELLS; i++) {
        MPI_Win_attach(w.win, &cells[i], sizeof(int));
    }
    MPI_Aint at = address_at_right(cells);
    MPI_Win_lock_all(0, w.win);
    for (int i = 0; i < CELLS; i++) {
        MPI_Accumulate(&i, 1, MPI_INT, right, at + 4L * i, 1, MPI_INT, MPI_SUM, w.win);
        MPI_Win_flush_local(right, w.win);
    }
    MPI_Win_flush(right, w.win);
    MPI_Get(across, 3, MPI_INT, right, at + 40, 3, MPI_INT, w.win);
    MPI_Win_unlock_all(w.win);
    CHECK(across[0] == 10 && across[2] == 12);
    barrier();
    for (int i = 0; i < CELLS; i++) {
        MPI_Win_detach(w.win, &cells[i]);
        EQUAL(cells[i], i);
    }
    close_window(&w);
    free(cells);
}

CASE(dynamic_overlapping_attachments, ENGINE) {
    struct window w = open_window(DYNAMIC, 4);
    int cells[8] = {0};
    MPI_Win_attach(w.win, cells, 24);
    MPI_Win_attach(w.win, cells, 24);
    MPI_Win_attach(w.win, cells + 4, 16);
    MPI_Win_detach(w.win, cells); // its duplicate stays
    MPI_Aint at = address_at_right(cells);
    MPI_Win_fence(0, w.win);
    MPI_Put((int[]){1, 2, 3, 4, 5, 6, 7, 8}, 8, MPI_INT, right, at, 8, MPI_INT, w.win);
    MPI_Win_fence(0, w.win);
    MPI_Win_detach(w.win, cells);
    MPI_Win_detach(w.win, cells + 4);
    CHECK(cells[0] == 1 && cells[7] == 8);
    close_window(&w);
}

// An origin must not keep writing to the pages of the attachment before.
CASE(dynamic_reattachment_in_one_epoch, PORTABLE) {
    struct window w = open_window(DYNAMIC, 4);
    MPI_Win_lock_all(0, w.win);
    for (int round = 1; round <= 10; round++) {
        int *cell = zeroes(sizeof(int));
        MPI_Win_attach(w.win, cell, sizeof(int));
        MPI_Put(&round, 1, MPI_INT, right, address_at_right(cell), 1, MPI_INT, w.win);
        MPI_Win_flush(right, w.win);
        barrier();
        MPI_Win_detach(w.win, cell);
        EQUAL(*cell, round);
        free(cell);
    }
    MPI_Win_unlock_all(w.win);
    close_window(&w);
}

CASE(dynamic_layout_over_two_attachments, ENGINE) {
    static int far;
    struct window w = open_window(DYNAMIC, 4);
    MPI_Win_attach(w.win, &far, sizeof far);
    MPI_Datatype both;
    MPI_Type_create_hindexed_block(2, 1, (MPI_Aint[]){w.at[right], address_at_right(&far)}, MPI_INT, &both);
    MPI_Type_commit(&both);
    MPI_Win_fence(0, w.win);
    MPI_Put((int[]){5, 6}, 2, MPI_INT, right, 0, 1, both, w.win);
    MPI_Win_fence(0, w.win);
    EQUAL(*(int *)w.base, 5);
    EQUAL(far, 6);
    MPI_Win_detach(w.win, &far);
    MPI_Type_free(&both);
    close_window(&w);
}
