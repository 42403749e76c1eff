// The engine's waits drive the host's messages, and its operations need nothing of their target.
#include "cases.h"

#include <sched.h>

enum { MESSAGE = 8 << 20 }; // far beyond any eager limit

// Rank 0 sends, and rank 1 only starts to receive: it is to block in the engine until the send is done.
static MPI_Request send_to_a_blocked_receiver(char *message) {
    MPI_Request request = MPI_REQUEST_NULL;
    message[MESSAGE - 1] = (char)(rank == 0);
    if (rank == 0) {
        MPI_Ssend(message, MESSAGE, MPI_CHAR, 1, 0, MPI_COMM_WORLD);
    } else if (rank == 1) {
        MPI_Irecv(message, MESSAGE, MPI_CHAR, 0, 0, MPI_COMM_WORLD, &request);
    }
    return request;
}

static void finish_receiving(const char *message, MPI_Request request) {
    wait_for(1, &request);
    EQUAL(message[MESSAGE - 1], rank <= 1);
}

CASE(progress_in_a_fence, PORTABLE) {
    char *message = zeroes(MESSAGE);
    EACH_FLAVOR(flavor) {
        struct window w = open_window(flavor, 4);
        MPI_Win_fence(0, w.win);
        MPI_Request request = send_to_a_blocked_receiver(message);
        MPI_Win_fence(0, w.win);
        finish_receiving(message, request);
        close_window(&w);
    }
    free(message);
}

CASE(progress_in_every_other_wait, PORTABLE) {
    char *message = zeroes(MESSAGE);
    struct window w = open_window(CREATE, 4);
    MPI_Group from = group_of(1, &left), to = group_of(1, &right);

    MPI_Request request = send_to_a_blocked_receiver(message);
    MPI_Win_post(from, 0, w.win);
    MPI_Win_start(to, 0, w.win);
    MPI_Put(&rank, 1, MPI_INT, right, 0, 1, MPI_INT, w.win);
    MPI_Win_complete(w.win);
    MPI_Win_wait(w.win);
    finish_receiving(message, request);

    MPI_Win_post(from, 0, w.win);
    barrier();
    request = send_to_a_blocked_receiver(message);
    MPI_Win_start(to, 0, w.win);
    MPI_Win_complete(w.win);
    for (int done = 0; !done; sched_yield()) {
        MPI_Win_test(w.win, &done);
    }
    finish_receiving(message, request);

    if (rank == 0) {
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, w.win);
    }
    barrier();
    request = send_to_a_blocked_receiver(message);
    if (rank != 0) {
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, w.win);
    }
    MPI_Win_unlock(0, w.win);
    finish_receiving(message, request);

    request = send_to_a_blocked_receiver(message);
    close_window(&w);
    finish_receiving(message, request);
    MPI_Group_free(&from);
    MPI_Group_free(&to);
    free(message);
}

// Rank 1 polls a flag that rank 0 sets once its send is done.
CASE(progress_while_polling, ENGINE) {
    char *message = zeroes(MESSAGE);
    struct window w = open_window(ALLOCATE, 4);
    MPI_Win_lock_all(0, w.win);
    MPI_Request request = send_to_a_blocked_receiver(message);
    for (int flag = 0; !flag; sched_yield()) {
        MPI_Fetch_and_op(&(int){1}, &flag, MPI_INT, 0, 0, rank == 0 ? MPI_REPLACE : MPI_NO_OP, w.win);
        MPI_Win_flush(0, w.win);
    }
    MPI_Win_unlock_all(w.win);
    finish_receiving(message, request);
    close_window(&w);
    free(message);
}

CASE(progress_without_the_target, ENGINE) {
    EACH_FLAVOR(flavor) {
        struct window w = open_window(flavor, 4);
        if (rank == 0) {
            while (*(volatile int *)w.base < ranks - 1) {
                sched_yield();
            }
        } else {
            MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, w.win);
            MPI_Accumulate(&(int){1}, 1, MPI_INT, 0, w.at[0], 1, MPI_INT, MPI_SUM, w.win);
            MPI_Win_unlock(0, w.win);
        }
        EQUAL(*(int *)w.base, rank == 0 ? ranks - 1 : 0);
        close_window(&w);
    }
}

// The host reads the buffer from outside while the engine swaps its pages back, or afterwards.
CASE(progress_of_a_send_from_adopted_memory, ENGINE | POINTERS) {
    char *buffer = zeroes(MESSAGE), *received = zeroes(MESSAGE);
    for (int round = 1; round <= 4; round++) {
        MPI_Request requests[2];
        memset(buffer, round, MESSAGE);
        MPI_Win win = create_window(buffer, MESSAGE, 1, MPI_COMM_WORLD);
        EQUAL(*(char *)peer_memory(win, right, MESSAGE), round);
        barrier();
        MPI_Isend(buffer, MESSAGE, MPI_CHAR, right, 0, MPI_COMM_WORLD, &requests[0]);
        if (round % 2) {
            MPI_Win_free(&win);
        }
        MPI_Irecv(received, MESSAGE, MPI_CHAR, left, 0, MPI_COMM_WORLD, &requests[1]);
        if (win != MPI_WIN_NULL) {
            MPI_Win_free(&win);
        }
        wait_for(COUNT(requests), requests);
        CHECK(buffer[0] == round && memcmp(buffer, received, MESSAGE) == 0);
    }
    free(buffer);
    free(received);
}
