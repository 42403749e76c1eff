// Epoch calls enter Go only to connect, to nap or to drain, and none keeps the host from its messages.
#include "cases.h"

#include <sched.h>

// More than the calls between two turns of the host.
enum { CALLS = 300 };

#define STAYS_IN_C(call)                                                  \
    do {                                                                  \
        long before = entries_into_go();                                  \
        call;                                                             \
        CHECKF(entries_into_go() == before, "%s entered Go", #call);      \
    } while (0)

static void flush_in_every_way(MPI_Win win) {
    STAYS_IN_C(MPI_Win_flush(right, win));
    STAYS_IN_C(MPI_Win_flush_local(right, win));
    STAYS_IN_C(MPI_Win_flush_all(win));
    STAYS_IN_C(MPI_Win_flush_local_all(win));
    STAYS_IN_C(MPI_Win_sync(win));
}

// Its put may be queued, but a flush leaves no trace of that.
static struct window open_connected(void) {
    struct window w = open_window(ALLOCATE, 8);
    MPI_Win_lock_all(0, w.win);
    MPI_Put(&rank, 1, MPI_INT, right, 4, 1, MPI_INT, w.win);
    MPI_Win_unlock_all(w.win);
    barrier();
    return w;
}

CASE(epochs_of_free_locks_stay_in_c, ENGINE) {
    struct window w = open_connected();
    for (int i = 0; i < CALLS; i++) {
        STAYS_IN_C(MPI_Win_lock(i & 1 ? MPI_LOCK_SHARED : MPI_LOCK_EXCLUSIVE, right, i & 2 ? MPI_MODE_NOCHECK : 0, w.win));
        flush_in_every_way(w.win);
        STAYS_IN_C(MPI_Win_unlock(right, w.win));
    }
    barrier();
    for (int i = 0; i < CALLS; i++) {
        STAYS_IN_C(MPI_Win_lock_all(i & 1 ? MPI_MODE_NOCHECK : 0, w.win));
        flush_in_every_way(w.win);
        STAYS_IN_C(MPI_Win_unlock_all(w.win));
    }
    close_window(&w);
}

CASE(epochs_of_ready_groups_stay_in_c, ENGINE) {
    struct window w = open_connected();
    MPI_Group from = group_of(1, &left), to = group_of(1, &right);
    for (int i = 0, done; i < 4; i++) {
        STAYS_IN_C(MPI_Win_post(from, 0, w.win));
        STAYS_IN_C(MPI_Win_test(w.win, &done));
        CHECK(!done);
        barrier();
        STAYS_IN_C(MPI_Win_start(to, 0, w.win));
        STAYS_IN_C(MPI_Win_complete(w.win));
        barrier();
        STAYS_IN_C(i & 1 ? MPI_Win_wait(w.win) : MPI_Win_test(w.win, &done));
        CHECK(done || i & 1);
        barrier();
    }
    MPI_Group_free(&from);
    MPI_Group_free(&to);
    close_window(&w);
}

// Rank 0 can match rank 1's message only once it waits in the fence, so rank 1 need not wait there.
CASE(epochs_of_a_late_fence_stay_in_c, ENGINE | POINTERS) {
    MPI_Comm pair;
    MPI_Comm_split(MPI_COMM_WORLD, rank < 2 ? 0 : MPI_UNDEFINED, rank, &pair);
    if (pair == MPI_COMM_NULL) {
        return;
    }
    MPI_Win win;
    void *own;
    MPI_Win_allocate_shared(sizeof(int), 1, MPI_INFO_NULL, pair, &own, &win);
    SERVED(win);
    volatile int *round = peer_memory(win, 0, sizeof(int));
    for (int i = 1; i <= 4; i++) {
        if (rank == 0) {
            MPI_Request request;
            MPI_Irecv(NULL, 0, MPI_INT, 1, 0, pair, &request);
            *round = i;
            MPI_Win_fence(0, win);
            wait_for(1, &request);
        } else {
            while (*round != i) {
                sched_yield();
            }
            MPI_Ssend(NULL, 0, MPI_INT, 0, 0, pair);
            STAYS_IN_C(MPI_Win_fence(0, win));
        }
    }
    MPI_Win_free(&win);
    MPI_Comm_free(&pair);
}

enum poll { FENCE, GROUPS, LOCK, LOCK_ALL, QUERY, FLUSH, FLUSH_LOCAL, FLUSH_ALL, SYNC, RPUT, RGET, RACCUMULATE, RGET_ACCUMULATE, POLLS };

// The window has one rank, so none of these waits.
static void poll_once(enum poll poll, MPI_Win win, MPI_Group self) {
    MPI_Request request = MPI_REQUEST_NULL;
    int value = 0, old;
    switch (poll) {
    case FENCE: MPI_Win_fence(MPI_MODE_NOSUCCEED, win); break;
    case GROUPS: MPI_Win_post(self, 0, win), MPI_Win_start(self, 0, win), MPI_Win_complete(win), MPI_Win_wait(win); break;
    case LOCK: MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, win), MPI_Win_unlock(0, win); break;
    case LOCK_ALL: MPI_Win_lock_all(0, win), MPI_Win_unlock_all(win); break;
    case QUERY: MPI_Win_shared_query(win, 0, &(MPI_Aint){0}, &old, &(void *){NULL}); break;
    case FLUSH: MPI_Win_flush(0, win); break;
    case FLUSH_LOCAL: MPI_Win_flush_local(0, win); break;
    case FLUSH_ALL: MPI_Win_flush_all(win); break;
    case SYNC: MPI_Win_sync(win); break;
    case RPUT: MPI_Rput(&value, 1, MPI_INT, 0, 0, 1, MPI_INT, win, &request); break;
    case RGET: MPI_Rget(&old, 1, MPI_INT, 0, 0, 1, MPI_INT, win, &request); break;
    case RACCUMULATE: MPI_Raccumulate(&value, 1, MPI_INT, 0, 0, 1, MPI_INT, MPI_SUM, win, &request); break;
    default: MPI_Rget_accumulate(&value, 1, MPI_INT, &old, 1, MPI_INT, 0, 0, 1, MPI_INT, MPI_NO_OP, win, &request);
    }
    if (poll >= RPUT) {
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
}

// Rank 1 repeats one call until rank 0 says that its synchronous send is done.
CASE(progress_in_every_poll, ENGINE | POINTERS) {
    struct window w = open_window(SHARED, 2 * sizeof(int));
    volatile int *receiving = peer_memory(w.win, 0, 2 * sizeof(int)), *sent = receiving + 1;
    MPI_Group self = group_of(1, &rank);
    MPI_Win alone;
    MPI_Win_allocate_shared(sizeof(int), 1, MPI_INFO_NULL, MPI_COMM_SELF, &(void *){NULL}, &alone);
    SERVED(alone);
    for (int poll = 0; poll < POLLS; poll++) {
        if (poll == FLUSH) {
            MPI_Win_lock_all(0, alone);
        }
        if (rank == 0) {
            while (*receiving <= poll) {
                sched_yield();
            }
            MPI_Ssend(NULL, 0, MPI_INT, 1, 0, MPI_COMM_WORLD);
            *sent = poll + 1;
        } else if (rank == 1) {
            MPI_Request request;
            MPI_Irecv(NULL, 0, MPI_INT, 0, 0, MPI_COMM_WORLD, &request);
            for (*receiving = poll + 1; *sent <= poll;) {
                poll_once((enum poll)poll, alone, self);
            }
            wait_for(1, &request);
        }
    }
    MPI_Win_unlock_all(alone);
    MPI_Win_free(&alone);
    MPI_Group_free(&self);
    barrier();
    EQUAL(*sent, POLLS);
    close_window(&w);
}
