// Makes ten puts into memory from MPI_Alloc_mem, and prints who served them. It is a library too, for late.c.
#include <mpi.h>
#include <stdio.h>
#include <string.h>

enum { PUTS = 10 };

static int is_shared(const void *address) {
    FILE *maps = fopen("/proc/self/maps", "r");
    const char *start, *end;
    char access[8] = "";
    while (fscanf(maps, "%p-%p %4s%*[^\n]", (void **)&start, (void **)&end, access) == 3 &&
           ((const char *)address < start || (const char *)address >= end)) {
    }
    fclose(maps);
    return access[3] == 's';
}

int main(void) {
    int rank, size, served, wrong = 0, *mine;
    MPI_Win win;
    MPI_Info info;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Alloc_mem(PUTS * sizeof *mine, MPI_INFO_NULL, &mine);
    memset(mine, 0, PUTS * sizeof *mine);
    int shared = is_shared(mine);
    MPI_Win_create(mine, PUTS * sizeof *mine, sizeof *mine, MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    for (int i = 0; i < PUTS; i++) {
        int value = 100 + i;
        MPI_Win_fence(0, win);
        MPI_Put(&value, 1, MPI_INT, (rank + 1) % size, i, 1, MPI_INT, win);
        MPI_Win_fence(0, win);
        wrong += mine[i] != value;
    }
    MPI_Win_get_info(win, &info);
    MPI_Info_get_valuelen(info, "shmrma_adopt", &(int){0}, &served);
    MPI_Info_free(&info);
    MPI_Win_free(&win);
    MPI_Free_mem(mine);
#ifdef MPI_SESSION_NULL
    MPI_Session session;
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
    MPI_Session_finalize(&session);
#endif
    printf("rank %d: %d wrong, window of the %s, %s memory\n", rank, wrong, served ? "engine" : "host", shared ? "shared" : "private");
    fflush(stdout);
    return MPI_Finalize() + wrong;
}
