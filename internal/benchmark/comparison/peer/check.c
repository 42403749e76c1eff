/* Describes a job before anything is timed in it. With an argument, it also tells who serves a window. */
#include "peer.h"

int main(int argc, char **argv) {
    start_job(&argc, &argv);
    if (argc > 1) {
        void *base;
        MPI_Win win;
        MPI_Win_allocate(8, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &base, &win);
        tell_server(win);
        MPI_Win_free(&win);
    }
    return MPI_Finalize();
}
