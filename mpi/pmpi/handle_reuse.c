#include "handle_reuse.h"

#include <pthread.h>

#include "handle.h"

/* Each holds one of the host's communicators, of which MPICH has about 2,000. */
enum { MOST_KEPT = 16 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static MPI_Win kept[MOST_KEPT];
static int count, capacity;
static void (*after_freeing)(void);

static void set_capacity(int windows)
{
    pthread_mutex_lock(&lock);
    capacity = windows;
    pthread_mutex_unlock(&lock);
}

static int free_kept(MPI_Comm comm, int key, void *value, void *state)
{
    (void)comm, (void)key, (void)value, (void)state;
    set_capacity(0);
    for (MPI_Win win = reuse_take(); win != MPI_WIN_NULL; win = reuse_take()) {
        host.Win_free(&win);
    }
    after_freeing();
    return MPI_SUCCESS;
}

void reuse_until_finalize(void (*then)(void))
{
    if (after_freeing != NULL) { /* for a window that is made within MPI_Finalize */
        return;
    }
    after_freeing = then;
    int key = MPI_KEYVAL_INVALID;
    if (PMPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, free_kept, &key, NULL) == MPI_SUCCESS) {
        set_capacity(PMPI_Comm_set_attr(MPI_COMM_SELF, key, NULL) == MPI_SUCCESS ? MOST_KEPT : 0);
        PMPI_Comm_free_keyval(&key);
    }
}

MPI_Win reuse_take(void)
{
    pthread_mutex_lock(&lock);
    MPI_Win win = count > 0 ? kept[--count] : MPI_WIN_NULL;
    pthread_mutex_unlock(&lock);
    return win;
}

bool reuse_keep(MPI_Win win)
{
    PMPI_Win_set_name(win, "");
    PMPI_Win_set_errhandler(win, MPI_ERRORS_ARE_FATAL);
    pthread_mutex_lock(&lock);
    bool keeps = count < capacity;
    if (keeps) {
        kept[count++] = win;
    }
    pthread_mutex_unlock(&lock);
    return keeps;
}
