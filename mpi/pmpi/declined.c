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
    handle_disown(*win);
    return code;
}

static int attach(MPI_Win win, void *base, MPI_Aint size)
{
    struct declined *memory = declined_find(win);
    if (memory != NULL) {
        declined_attach(memory, base, size);
    }
    int code = unwatched.Win_attach(win, base, size);
    if (memory != NULL && code != MPI_SUCCESS) {
        declined_detach(memory, base);
    }
    return code;
}

static int detach(MPI_Win win, const void *base)
{
    struct declined *memory = declined_find(win);
    int code = unwatched.Win_detach(win, base);
    if (memory != NULL && code == MPI_SUCCESS) {
        declined_detach(memory, base);
    }
    return code;
}

static int shared_query(MPI_Win win, int rank, MPI_Aint *size, int *unit, void *base)
{
    bool answered = parts_query_int(declined_parts(declined_find(win)), rank, size, unit, base);
    return answered ? MPI_SUCCESS : unwatched.Win_shared_query(win, rank, size, unit, base);
}

static int shared_query_c(MPI_Win win, int rank, MPI_Aint *size, MPI_Aint *unit, void *base)
{
    bool answered = parts_query(declined_parts(declined_find(win)), rank, size, unit, base);
    return answered ? MPI_SUCCESS : unwatched.Win_shared_query_c(win, rank, size, unit, base);
}

static int free_window(MPI_Win *win)
{
    struct declined *memory = win != NULL ? declined_find(*win) : NULL;
    if (memory == NULL) {
        return unwatched.Win_free(win);
    }
    declined_hide(memory);
    int code = unwatched.Win_free(win);
    if (code == MPI_SUCCESS) {
        declined_close(memory);
    } else {
        declined_show(memory);
    }
    return code;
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
