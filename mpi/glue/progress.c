#include "progress.h"

#include <dlfcn.h>
#include <mpi.h>
#include <pthread.h>
#include <stdatomic.h>

#include "../core/queue.h"

#ifdef OPEN_MPI

static int poll_queue(void)
{
    return queue_serve();
}

static void hook(void)
{
    /* The program may have loaded its MPI privately, so look where that lies. */
    Dl_info host;
    void *library = dladdr((void *)PMPI_Comm_rank, &host) != 0 ? dlopen(host.dli_fname, RTLD_LAZY | RTLD_NOLOAD) : NULL;
    int (*add)(int (*)(void)) = dlsym(RTLD_DEFAULT, "opal_progress_register");
    if (add == NULL && library != NULL) {
        add = dlsym(library, "opal_progress_register");
    }
    if (add != NULL) {
        add(poll_queue);
    }
}

#elif defined(MPICH_NUMVERSION) && MPICH_NUMVERSION >= 40300000 && defined(MPIX_STREAM_NULL)

/* Another MPI with this ABI may lack it. */
#pragma weak PMPIX_Async_start

static atomic_bool finalizing;

static int poll_queue(MPIX_Async_thing unused)
{
    (void)unused;
    queue_serve();
    return finalizing ? MPIX_ASYNC_DONE : MPIX_ASYNC_NOPROGRESS;
}

/* MPI_Finalize waits for the hook to end, after it has deleted the attributes of MPI_COMM_SELF. */
static int end_polling(MPI_Comm comm, int key, void *value, void *state)
{
    (void)comm, (void)key, (void)value, (void)state;
    finalizing = true;
    return MPI_SUCCESS;
}

static void hook(void)
{
    int has_self = 0; /* a program that uses only sessions has not */
    int key = MPI_KEYVAL_INVALID;
    if (PMPIX_Async_start == NULL || PMPI_Initialized(&has_self) != MPI_SUCCESS || !has_self ||
        PMPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, end_polling, &key, NULL) != MPI_SUCCESS) {
        return;
    }
    if (PMPI_Comm_set_attr(MPI_COMM_SELF, key, NULL) == MPI_SUCCESS) {
        PMPIX_Async_start(poll_queue, NULL, MPIX_STREAM_NULL);
    }
    PMPI_Comm_free_keyval(&key);
}

#else

static void hook(void) {}

#endif

void serve_while_waiting(const struct window_target *self)
{
    static pthread_once_t hooked = PTHREAD_ONCE_INIT;
    queue_attend(&self->target.guest.arena->queue);
    pthread_once(&hooked, hook);
}
