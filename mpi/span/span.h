/*
 * A create or dynamic window that spans nodes, for both fronts. The program's handle is the
 * host's own window. Beside it, over the same bytes, is an engine window among this node's ranks,
 * which takes the puts and gets that can be loads and stores. Other nodes know nothing of it.
 *
 * A front that has got LEFT_TO_HOST from window_open goes on:
 *
 *     span_open, declined_open, the host makes its window, declined_opened, span_bind
 *     ...
 *     declined_free, span_close
 *
 * So pages are swapped only while the host does not have them.
 */
#pragma once

#include "../calls/calls.h"
#include "../glue/access.h"

struct span;

/* The host's calls on its window. Its attach and detach go through declined_attach and declined_detach. */
struct span_host {
    EPOCH_CALLS(CALL_FIELD)
    int (*Win_attach)(MPI_Win win, void *base, MPI_Aint size);
    int (*Win_detach)(MPI_Win win, const void *base);
    int (*Get)(RESULT_PARAMETERS(int), TARGET_PARAMETERS(int), MPI_Win win); /* to make it take a lock */
    /* Runs the window's error handler for an error of ours. Is NULL if returning the class does that. */
    int (*raise)(MPI_Win win, int class);
};

/*
 * Is collective among this node's ranks of comm, and is for every window that window_open has left
 * to the host. Returns NULL if the host is to have the window alone. It raises no error.
 */
struct span *span_open(int flavor, void *base, MPI_Aint size, MPI_Aint unit, MPI_Info info, MPI_Comm comm);

/* The host has made its window. The table outlives it. Unless its model is unified, the host gets every operation. */
void span_bind(struct span *s, const struct span_host *host, MPI_Win win, bool unified);

/* The host has freed its window, or failed to make it. Is collective like span_open. */
void span_close(struct span *s);

/* The value of the info key shmrma_adopt, or NULL if the span only counts operations for the report. */
const char *span_adoption(const struct span *s);

/* These return false with nothing done if the operation is the host's, as is every wrong one. */
bool span_put(PUT_PARAMETERS, struct span *s);
bool span_get(GET_PARAMETERS, struct span *s);

/* Follows a span_put or span_get that has returned true, if the front returns a completed request for it. */
void span_complete_request(struct span *s);

/*
 * Follows EVERY put, get and atomic operation that the host has been given, with or without
 * a request, and returns its code. The count and type are those of the side that sends the data.
 */
int span_passed(struct span *s, int rank, MPI_Count count, MPI_Datatype type, int code);

/* These call the host where they must, and return its code, or an MPI error class of ours. */
int span_fence(struct span *s, int assertions);
int span_post(struct span *s, MPI_Group group, int assertions);
int span_start(struct span *s, MPI_Group group, int assertions);
int span_complete(struct span *s);
int span_wait(struct span *s);
int span_test(struct span *s, int *done);
int span_lock(struct span *s, int type, int rank, int assertions);
int span_unlock(struct span *s, int rank);
int span_lock_all(struct span *s, int assertions);
int span_unlock_all(struct span *s);
int span_flush(struct span *s, int rank);
int span_flush_local(struct span *s, int rank);
int span_flush_all(struct span *s);
int span_flush_local_all(struct span *s);
int span_sync(struct span *s);
int span_attach(struct span *s, void *base, MPI_Aint size);
int span_detach(struct span *s, const void *base);

/* Gives size 0 for a rank on another node. Returns false with nothing done if the call is wrong, and so the host's. */
bool span_shared_query(struct span *s, int rank, MPI_Aint *size, MPI_Aint *unit, void *base);
