// Looks for an MPI as libraries do that work with or without one.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>

__attribute__((weak)) int MPI_Init(int *, char ***), MPI_Initialized(int *), PMPI_Comm_rank(int, int *), MPI_Finalize(void);

int main(void) {
    int found = MPI_Init || MPI_Initialized || PMPI_Comm_rank;
    int ended = MPI_Finalize ? MPI_Finalize() : 0;
    const char *error = dlerror();
    const char *names[] = {"MPI_Init", "PMPI_Init", "MPI_Init_thread", "MPI_Initialized", "MPI_Finalized", "MPI_Abort",
                           "MPI_Comm_size", "MPI_Get_version", "MPI_Get_library_version", "mpi_init_", "ompi_mpi_comm_world"};
    for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
        found += dlsym(RTLD_DEFAULT, names[i]) != NULL;
    }
    printf("found %d, ended with %d, %s\n", found, ended, error ? error : "no error");
    return 0;
}
