// Counts Fortran's calls by their own names, as profilers must: not every binding goes through those of C.
#include <stdio.h>

typedef void *P;
void pmpi_put_(P, P, P, P, P, P, P, P, P);
void pmpi_win_get_attr_(P, P, P, P, P);

static int puts_seen, attributes;

void mpi_put_(P origin, P count, P type, P rank, P disp, P target_count, P target_type, P win, P error) {
    puts_seen++;
    pmpi_put_(origin, count, type, rank, disp, target_count, target_type, win, error);
}

void mpi_win_get_attr_(P win, P key, P value, P found, P error) {
    attributes++;
    pmpi_win_get_attr_(win, key, value, found, error);
}

__attribute__((destructor)) static void report(void) {
    printf("profiled %d puts, %d attribute\n", puts_seen, attributes);
}
