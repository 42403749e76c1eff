/*
 * A window that the engine serves, for both fronts: the Open MPI component and the
 * preload library. The calls return an MPI error class.
 */
#pragma once

#include <mpi.h>

#include "../core/await.h"
#include "../host/failure.h"
#include "../loader/load.h"
#include "../vote/vote.h"
#include "generated.h"
#include "hints.h"

struct window;
typedef struct failure handle_maker(struct window *w, MPI_Comm comm);

struct window {
    struct window_window *engine_window;
    struct window_target *targets; /* these three repeat fields of engine_window, to save a load */
    unsigned ranks;
    bool dynamic;
    struct epochs epochs;

    bool counted; /* for the job's report; targets is then blank */

    bool is_node_part; /* it is a node's part of a window that spans nodes, and has no handle */

    MPI_Win handle; /* set by the front: beforehand, or else by make_handle, which is not collective */
    handle_maker *make_handle;
    void *base;
    MPI_Aint size, unit;
    int flavor;
    struct hints hints;

    MPI_Group group;
    int *ascending, *accessed, *exposed; /* room for all ranks in each, to translate groups */
    MPI_Request never_done;              /* polled to drive the host */
};

/* What window_open returns, on all ranks, for a window that the host MPI is to serve. */
enum { LEFT_TO_HOST = -1 };

/*
 * Is collective. The caller has zeroed w, and set its flavor, size, unit and, for a
 * create window, base. An error is for the caller to raise on comm.
 */
int window_open(struct window *w, MPI_Comm comm, MPI_Info info);

/* Is window_open for a node's part of a window that spans nodes. The vote tells how it went, and nobody has been told. */
void window_open_node_part(struct window *w, struct vote *v, MPI_Info info);

const char *window_opening_call(const struct window *w);

/* Is collective. After an error it may be called again, and then succeeds. */
struct failure window_close(struct window *w);

int window_attach(struct window *w, const void *base, MPI_Aint size);
int window_detach(struct window *w, const void *base);
int window_shared_query(struct window *w, int rank, MPI_Aint *size, MPI_Aint *unit, void *base);
int window_shared_query_int(struct window *w, int rank, MPI_Aint *size, int *unit, void *base);

/* Lets the host move its messages: a rank that we wait for may itself be waiting for one. */
void window_drive_host(void *w);

/* Returns the class of a failure, if there is one, after passing it to front_raise. */
int window_fail(struct window *w, const char *call, struct failure failed);

static inline int window_report(struct window *w, const char *call, struct shmrma_outcome outcome)
{
    return likely(outcome.cause == SHMRMA_OK) ? MPI_SUCCESS : window_fail(w, call, failure_of(outcome));
}

/* Is window_report for a call that a program may repeat until a peer acts. */
FAST_PATH int window_report_poll(struct window *w, const char *call, struct shmrma_outcome outcome)
{
    return likely(outcome.cause == SHMRMA_OK) ? count_poll(&w->epochs) : window_report(w, call, outcome);
}

/* Each front defines these two. The first sees to it that the window's error handler runs. */
void front_raise(struct window *w, int class);
int front_done_request(struct window *w, MPI_Request *request);

static inline int engine_rank(int rank)
{
    if (rank == WINDOW_PROC_NULL) {
        return rank + 1; /* as wrong, but not special */
    }
    return rank == MPI_PROC_NULL ? (int)WINDOW_PROC_NULL : rank;
}
