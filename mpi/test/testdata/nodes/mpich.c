// Preloaded into MPICH under two-nodes, in front of UCX.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <sched.h>
#include <stddef.h>

#if YIELD
// MPICH never yields while it waits, so more ranks than cores would take turns by the time slice.
unsigned ucp_worker_progress(void *worker) {
    static _Thread_local unsigned (*progress)(void *);
    if (!progress) {
        progress = (unsigned (*)(void *))dlsym(RTLD_NEXT, "ucp_worker_progress");
    }
    unsigned events = progress(worker);
    if (events == 0) {
        sched_yield();
    }
    return events;
}
#endif

// Over TCP, MPI_Finalize may wait here for good, for a peer that has stopped answering. Exit closes the sockets.
void *ucp_disconnect_nb(void *endpoint) {
    (void)endpoint;
    return NULL;
}
