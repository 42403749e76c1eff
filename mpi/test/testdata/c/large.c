// Offsets and counts beyond 32 bits, in mappings that take little real memory.
#include "cases.h"

#include <sys/mman.h>
#include <unistd.h>

static void *reserve(size_t bytes) {
    void *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (!CHECK(memory != MAP_FAILED)) {
        exit(1);
    }
    return memory;
}

CASE(large_subarray_of_4_gib, PORTABLE) {
    enum { ROWS = 129, COLUMNS = 1 << 22 }; // the last row starts at 4 GiB
    const size_t bytes = sizeof(double) * ROWS * COLUMNS;
    double(*grid)[COLUMNS] = reserve(bytes), edge[ROWS][2], back[ROWS][2];
    for (int i = 0; i < ROWS; i++) {
        edge[i][0] = edge[i][1] = i + 1;
    }
    MPI_Datatype type;
    MPI_Type_create_subarray(2, (int[]){ROWS, COLUMNS}, (int[]){ROWS, 2}, (int[]){0, COLUMNS - 2}, MPI_ORDER_C, MPI_DOUBLE, &type);
    MPI_Type_commit(&type);
    MPI_Win win = create_window(grid, (MPI_Aint)bytes, sizeof(double), MPI_COMM_WORLD);
    MPI_Win_fence(0, win);
    MPI_Put(edge, 2 * ROWS, MPI_DOUBLE, right, 0, 1, type, win);
    MPI_Win_fence(0, win);
    MPI_Accumulate(edge, 2 * ROWS, MPI_DOUBLE, right, 0, 1, type, MPI_SUM, win);
    MPI_Put(edge, 1, MPI_DOUBLE, right, (MPI_Aint)(ROWS - 1) * COLUMNS, 1, MPI_DOUBLE, win);
    MPI_Win_fence(0, win);
    MPI_Get(back, 2 * ROWS, MPI_DOUBLE, right, 0, 1, type, win);
    MPI_Win_fence(0, win);
    for (int i = 0; i < ROWS; i++) {
        EQUAL(grid[i][0], i == ROWS - 1);
        EQUAL(grid[i][COLUMNS - 3], 0);
        EQUAL(grid[i][COLUMNS - 1], 2 * (i + 1));
        EQUAL(back[i][0], 2 * (i + 1));
    }
    MPI_Win_free(&win);
    MPI_Type_free(&type);
    munmap(grid, bytes);
}

CASE(large_put_of_over_2_gib, NAMED) {
    const size_t mib = 1 << 20, piece = 16 * mib, bytes = 2049 * mib;
    char *memory = reserve(bytes);
    int file = memfd_create("piece", 0);
    if (rank == 1) { // all but the last MiB is one piece, over and over
        EQUAL(ftruncate(file, (off_t)piece), 0);
        for (size_t at = 0; at + piece < bytes; at += piece) {
            CHECK(mmap(memory + at, piece, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, file, 0) != MAP_FAILED);
        }
    }
    memory[piece - 1] = (char)(rank == 1);
    memory[bytes - 1] = (char)(rank == 0);
    MPI_Win win = create_window(memory, rank == 1 ? (MPI_Aint)bytes : 0, 1, MPI_COMM_WORLD);
    MPI_Win_fence(0, win);
    if (rank == 0) {
#if MPI_VERSION >= 4
        MPI_Put_c(memory, (MPI_Count)bytes, MPI_BYTE, 1, 0, (MPI_Count)bytes, MPI_BYTE, win);
#else
        MPI_Put(memory, (int)(bytes / 8), MPI_INT64_T, 1, 0, (int)(bytes / 8), MPI_INT64_T, win);
#endif
    }
    MPI_Win_fence(0, win);
    EQUAL(memory[piece - 1], 0);
    EQUAL(memory[bytes - 1], rank <= 1);
    MPI_Win_free(&win);
    munmap(memory, bytes);
    close(file);
}

#if MPI_VERSION >= 4
CASE(large_count_calls, POINTERS) {
    int own[2] = {0}, *bases[3] = {own};
    MPI_Win wins[3];
    MPI_Win_create_c(own, sizeof own, sizeof(int), MPI_INFO_NULL, MPI_COMM_WORLD, &wins[0]);
    MPI_Win_allocate_c(sizeof own, sizeof(int), MPI_INFO_NULL, MPI_COMM_WORLD, &bases[1], &wins[1]);
    MPI_Win_allocate_shared_c(sizeof own, sizeof(int), MPI_INFO_NULL, MPI_COMM_WORLD, &bases[2], &wins[2]);
    for (int i = 0; i < COUNT(wins); i++) {
        MPI_Win win = wins[i];
        MPI_Request requests[4];
        int one = 1, got[4], *theirs;
        SERVED(win);
        MPI_Win_lock_all(0, win);
        MPI_Put_c(&one, 1, MPI_INT, right, 0, 1, MPI_INT, win);
        MPI_Rput_c(&one, 1, MPI_INT, right, 1, 1, MPI_INT, win, &requests[0]);
        MPI_Win_flush(right, win);
        MPI_Accumulate_c(&one, 1, MPI_INT, right, 1, 1, MPI_INT, MPI_SUM, win);
        MPI_Raccumulate_c(&one, 1, MPI_INT, right, 1, 1, MPI_INT, MPI_SUM, win, &requests[1]);
        MPI_Get_accumulate_c(&one, 1, MPI_INT, &got[0], 1, MPI_INT, right, 1, 1, MPI_INT, MPI_SUM, win);
        MPI_Rget_accumulate_c(&one, 1, MPI_INT, &got[1], 1, MPI_INT, right, 1, 1, MPI_INT, MPI_SUM, win, &requests[2]);
        MPI_Win_flush(right, win);
        MPI_Get_c(&got[2], 1, MPI_INT, right, 1, 1, MPI_INT, win);
        MPI_Rget_c(&got[3], 1, MPI_INT, right, 0, 1, MPI_INT, win, &requests[3]);
        wait_for(COUNT(requests), requests);
        MPI_Win_unlock_all(win);
        CHECKF(got[0] == 3 && got[1] == 4 && got[2] == 5 && got[3] == 1, "got %d %d %d %d", got[0], got[1], got[2], got[3]);
        if (!bare || i == 2) {
            MPI_Aint size, unit;
            MPI_Win_shared_query_c(win, right, &size, &unit, &theirs);
            CHECK(size == sizeof own && unit == sizeof(int) && theirs[1] == 5);
        }
        MPI_Win_free(&win);
    }
}
#endif
