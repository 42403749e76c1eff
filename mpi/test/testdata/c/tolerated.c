// Erroneous programs that run on some MPI today.
#include "cases.h"

#include <sys/mman.h>

static void lock_and_put(struct window *w, int value) {
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, right, 0, w->win);
    MPI_Put(&value, 1, MPI_INT, right, w->at[right], 1, MPI_INT, w->win);
    MPI_Win_unlock(right, w->win);
}

CASE(tolerated_lock_against_an_unchecked_lock_all, ENGINE) {
    struct window w = open_window(CREATE, 4);
    if (rank == 0) {
        MPI_Win_lock_all(MPI_MODE_NOCHECK, w.win);
    }
    barrier();
    if (rank != 0) {
        lock_and_put(&w, 5);
    }
    barrier();
    if (rank == 0) {
        MPI_Win_unlock_all(w.win);
        EQUAL(*(int *)w.base, 5);
    }
    close_window(&w);
}

CASE(tolerated_false_promises, ENGINE) {
    struct window w = open_window_with(CREATE, 4, info_of("no_locks", "true"));
    SERVED(w.win);
    int got = 0;
    *(int *)w.base = 4;
    MPI_Win_fence(MPI_MODE_NOSTORE, w.win);
    MPI_Get(&got, 1, MPI_INT, right, 0, 1, MPI_INT, w.win);
    MPI_Win_fence(0, w.win);
    EQUAL(got, 4);
    lock_and_put(&w, 5);
    barrier();
    EQUAL(*(int *)w.base, 5);
    close_window(&w);
}

// Open MPI's bindings refuse this, so it also shows that a call has gone round them.
CASE(a_lock_on_no_process, ENGINE | NAMED) {
    struct window w = open_window(CREATE, 4);
    EQUAL(MPI_Win_lock(MPI_LOCK_EXCLUSIVE, MPI_PROC_NULL, 0, w.win), MPI_SUCCESS);
    EQUAL(MPI_Win_flush(MPI_PROC_NULL, w.win), MPI_SUCCESS);
    EQUAL(MPI_Win_unlock(MPI_PROC_NULL, w.win), MPI_SUCCESS);
    close_window(&w);
}

CASE(tolerated_flush_of_no_process, ENGINE) {
    struct window w = open_window(CREATE, 4);
    MPI_Win_lock_all(0, w.win);
    EQUAL(MPI_Win_flush(MPI_PROC_NULL, w.win), MPI_SUCCESS);
    MPI_Win_unlock_all(w.win);
    close_window(&w);
}

// The address has a new owner by the time that the window lets go of it.
CASE(tolerated_memory_freed_before_its_window, ENGINE | POINTERS) {
    enum { BYTES = 1 << 18 };
    char *memory = mmap(NULL, BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memset(memory, 1, BYTES);
    MPI_Win win = create_window(memory, BYTES, 1, MPI_COMM_WORLD);
    peer_memory(win, right, BYTES);
    barrier();
    CHECK(mmap(memory, BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) == memory);
    memset(memory, 2, BYTES);
    MPI_Win_free(&win);
    CHECK(memory[0] == 2 && memory[BYTES - 1] == 2);

    win = create_window(memory, BYTES, 1, MPI_COMM_WORLD);
    EQUAL(*(char *)peer_memory(win, right, BYTES), 2);
    barrier();
    munmap(memory, BYTES);
    MPI_Win_free(&win);
}

CASE(tolerated_free_while_attached_and_locked, ENGINE) {
    struct window w = open_window(DYNAMIC, 4);
    MPI_Win_lock_all(0, w.win);
    MPI_Put(&rank, 1, MPI_INT, right, w.at[right], 1, MPI_INT, w.win);
    MPI_Win_free(&w.win);
    EQUAL(*(int *)w.base, left);
    free(w.base);
}

// The other ranks get to their free only if rank 0's gives its locks back.
CASE(tolerated_free_while_others_wait_for_a_lock, ENGINE) {
    for (int all = 0; all <= 1; all++) {
        struct window w = open_window(CREATE, 4);
        if (rank == 0) {
            all ? MPI_Win_lock_all(0, w.win) : MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, w.win);
        }
        barrier();
        if (rank != 0) {
            lock_and_put(&w, 5);
        }
        MPI_Win_free(&w.win);
        EQUAL(*(int *)w.base, rank == 1 ? 0 : 5);
        free(w.base);
    }
}

CASE(tolerated_finalize_without_free, ENGINE) {
    EACH_FLAVOR(flavor) {
        struct window w = open_window_with(flavor, 4, info_of("shmrma_adopt", "always"));
        SERVED(w.win);
        pass_ranks_round(&w);
    }
}

CASE(tolerated_replace_with_a_mixed_struct, ENGINE) {
    enum { ITEMS = 9000 }; // more than one hold of the stripes takes
    struct item {
        int key, gap;
        double value;
    } *sent = zeroes(ITEMS * sizeof *sent), *old = zeroes(ITEMS * sizeof *old);
    MPI_Datatype type;
    MPI_Type_create_struct(2, (int[]){1, 1}, (MPI_Aint[]){0, 8}, (MPI_Datatype[]){MPI_INT, MPI_DOUBLE}, &type);
    MPI_Type_commit(&type);
    EACH_FLAVOR(flavor) {
        struct window w = open_window(flavor, ITEMS * sizeof *sent);
        const struct item *mine = w.base;
        for (int i = 0; i < ITEMS; i++) {
            sent[i] = (struct item){i, -1, i + 0.5};
        }
        MPI_Win_fence(0, w.win);
        MPI_Accumulate(sent, ITEMS, type, right, w.at[right], ITEMS, type, MPI_REPLACE, w.win);
        MPI_Win_fence(0, w.win);
        MPI_Get_accumulate(sent + 1, 1, type, old, 1, type, right, w.at[right], 1, type, MPI_REPLACE, w.win);
        MPI_Get_accumulate(NULL, 0, type, old + 1, ITEMS - 1, type, right, w.at[right] + 16, ITEMS - 1, type, MPI_NO_OP, w.win);
        MPI_Win_fence(0, w.win);
        for (int i = 0; i < ITEMS; i++) {
            CHECK(old[i].key == i && old[i].value == i + 0.5);
            CHECK(mine[i].key == i + (i == 0) && mine[i].gap == 0 && mine[i].value == mine[i].key + 0.5);
        }
        close_window(&w);
    }
    MPI_Type_free(&type);
    free(sent);
    free(old);
}
