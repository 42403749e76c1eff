#include "declined.h"

#include "handle.h"

static struct calls unwatched;

int note_declined(struct declined *memory, int code, MPI_Comm comm, const MPI_Win *win)
{
    if (code != MPI_SUCCESS) {
        declined_close(memory);
        return code;
    }
    void *base = NULL;
    MPI_Aint *size = NULL;
    int *unit = NULL;
    int *flavor = NULL;
    host.Win_get_attr(*win, MPI_WIN_BASE, &base, &(int){0});
    host.Win_get_attr(*win, MPI_WIN_SIZE, &size, &(int){0});
    host.Win_get_attr(*win, MPI_WIN_DISP_UNIT, &unit, &(int){0});
    host.Win_get_attr(*win, MPI_WIN_CREATE_FLAVOR, &flavor, &(int){0});
    declined_opened(memory, *win, base, *size, parts_open(*flavor, base, *size, *unit, comm));
    return handle_disown(code, win);
}

static int attach(MPI_Win win, void *base, MPI_Aint size)
{
    return declined_attach(win, base, size, unwatched.Win_attach);
}

static int detach(MPI_Win win, const void *base)
{
    return declined_detach(win, base, unwatched.Win_detach);
}

static int shared_query(MPI_Win win, int rank, MPI_Aint *size, int *unit, void *base)
{
    bool answered = parts_query_int(declined_parts(win), rank, size, unit, base);
    return answered ? MPI_SUCCESS : unwatched.Win_shared_query(win, rank, size, unit, base);
}

static int shared_query_c(MPI_Win win, int rank, MPI_Aint *size, MPI_Aint *unit, void *base)
{
    bool answered = parts_query(declined_parts(win), rank, size, unit, base);
    return answered ? MPI_SUCCESS : unwatched.Win_shared_query_c(win, rank, size, unit, base);
}

static int free_window(MPI_Win *win)
{
    return declined_free(win, unwatched.Win_free);
}

void watch_declined_windows(void)
{
    unwatched = host;
    host.Win_attach = attach;
    host.Win_detach = detach;
    host.Win_shared_query = shared_query;
    host.Win_shared_query_c = shared_query_c;
    host.Win_free = free_window;
}
