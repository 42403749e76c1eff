// Calls stubs.c. With ONLY_FINALIZE it makes no one-sided call, as sequential MUMPS beside mpi4py.
#include <stdio.h>

int MPI_Alloc_mem(long size, int info, void *base);
int MPI_Win_fence(int assertions, int win);
int MPI_Finalize(void);

int main(void) {
#ifndef ONLY_FINALIZE
    for (int i = 0; i < 2; i++) {
        printf("%d %d ", MPI_Alloc_mem(1, 2, NULL), MPI_Win_fence(100, 2));
    }
#endif
    printf("stub gave %d\n", MPI_Finalize());
    return 0;
}
