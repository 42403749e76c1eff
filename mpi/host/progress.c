#include "progress.h"

#include <mpi.h>
#include <pthread.h>
#include <stdatomic.h>

#include "../core/queue.h"
#include "failure.h"
#include "identity.h"

static atomic_bool finalizing;

void stop_serving_in_host(void)
{
    finalizing = true;
}

static int poll_in_open_mpi(void)
{
    return queue_serve();
}

static void hook_open_mpi(void)
{
    int (*add)(int (*)(void)) = host_find("opal_progress_register");
    if (add != NULL) {
        add(poll_in_open_mpi);
    }
}

#if defined(MPICH_NUMVERSION) && MPICH_NUMVERSION >= 40300000 && defined(MPIX_STREAM_NULL)

/* Another MPI with this ABI may lack it. */
#pragma weak PMPIX_Async_start

enum { MOST_IN_A_ROW = 16, PAUSES_FOR_NEXT = 24 };

static int poll_in_mpich(MPIX_Async_thing unused)
{
    (void)unused;
    /* MPICH comes by only a few times in a microsecond, so stay for the requests that follow one closely. */
    for (int served = 0, pauses = 0; served < MOST_IN_A_ROW && pauses >= 0; pauses--) {
        if (queue_serve()) {
            served++;
            pauses = PAUSES_FOR_NEXT;
        }
        spin_pause();
    }
    return finalizing ? MPIX_ASYNC_DONE : MPIX_ASYNC_NOPROGRESS;
}

/* A program that uses only sessions never calls MPI_Finalize, which is what ends the hook. */
static void hook_mpich(void)
{
    if (PMPIX_Async_start != NULL && world_rank() >= 0) {
        PMPIX_Async_start(poll_in_mpich, NULL, MPIX_STREAM_NULL);
    }
}

#else

static void hook_mpich(void) {}

#endif

void serve_while_waiting(const struct window_target *self)
{
    static pthread_once_t hooked = PTHREAD_ONCE_INIT;
    queue_set_own(&self->target.client.arena->queue);
    pthread_once(&hooked, host_is_open_mpi() ? hook_open_mpi : hook_mpich);
}
