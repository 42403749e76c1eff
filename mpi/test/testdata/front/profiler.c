// Counts calls as a PMPI profiler does. With BYPASS it finds the host by dlsym instead of calling PMPI_Put.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <mpi.h>
#include <stdio.h>

static int puts_seen, windows, blocks, sessions;

int MPI_Put(const void *origin, int count, MPI_Datatype type, int rank, MPI_Aint disp, int target_count,
            MPI_Datatype target_type, MPI_Win win) {
    puts_seen++;
#ifdef BYPASS
    __typeof__(MPI_Put) *put = dlsym(RTLD_NEXT, "MPI_Put");
#else
    __typeof__(MPI_Put) *put = PMPI_Put;
#endif
    return put(origin, count, type, rank, disp, target_count, target_type, win);
}

int MPI_Win_create(void *base, MPI_Aint size, int unit, MPI_Info info, MPI_Comm comm, MPI_Win *win) {
    windows++;
    return PMPI_Win_create(base, size, unit, info, comm, win);
}

int MPI_Alloc_mem(MPI_Aint size, MPI_Info info, void *base) {
    blocks++;
    return PMPI_Alloc_mem(size, info, base);
}

int MPI_Free_mem(void *base) {
    blocks++;
    return PMPI_Free_mem(base);
}

#ifdef MPI_SESSION_NULL
int MPI_Session_init(MPI_Info info, MPI_Errhandler handler, MPI_Session *session) {
    sessions++;
    return PMPI_Session_init(info, handler, session);
}

int MPI_Session_finalize(MPI_Session *session) {
    sessions++;
    return PMPI_Session_finalize(session);
}
#define SESSION_CALLS 2
#else
#define SESSION_CALLS 0
#endif

int MPI_Finalize(void) {
    printf("profiled %d puts, %d window, %d calls for memory, %d for sessions missed\n", puts_seen, windows, blocks,
           SESSION_CALLS - sessions);
    fflush(stdout);
    return PMPI_Finalize();
}
