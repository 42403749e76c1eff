// What serial builds of MPI programs link. Each call has a result of its own.
int MPI_Alloc_mem(long size, int info, void *base) {
    return base == 0 && size == 1 && info == 2 ? 101 : 0;
}

int MPI_Win_fence(int assertions, int win) {
    return assertions + win;
}

int MPI_Finalize(void) {
    return 103;
}
