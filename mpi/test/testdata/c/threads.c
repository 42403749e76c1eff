#include "cases.h"

#include <pthread.h>

enum { THREAD_COUNT = 4, STEPS = 300 };

struct task {
    int index;
    struct window *w;
    MPI_Comm comm;
};

static void in_threads(void *(*body)(void *), struct window *w) {
    pthread_t threads[THREAD_COUNT];
    struct task tasks[THREAD_COUNT];
    for (int i = 0; i < THREAD_COUNT; i++) {
        tasks[i] = (struct task){i, w, MPI_COMM_NULL};
        MPI_Comm_dup(MPI_COMM_WORLD, &tasks[i].comm);
    }
    for (int i = 0; i < THREAD_COUNT; i++) {
        EQUAL(pthread_create(&threads[i], NULL, body, &tasks[i]), 0);
    }
    for (int i = 0; i < THREAD_COUNT; i++) {
        pthread_join(threads[i], NULL);
    }
    for (int i = 0; i < THREAD_COUNT; i++) {
        MPI_Comm_free(&tasks[i].comm);
    }
}

static void *make_windows(void *argument) {
    struct task *task = argument;
    for (int round = 1; round <= 3; round++) {
        int mine = 0, value = 10 * task->index + round;
        MPI_Win win = create_window(&mine, sizeof mine, 1, task->comm);
        MPI_Win_fence(0, win);
        MPI_Put(&value, 1, MPI_INT, right, 0, 1, MPI_INT, win);
        MPI_Win_fence(0, win);
        MPI_Win_free(&win);
        EQUAL(mine, value);
    }
    return NULL;
}

CASE(threads_make_windows_at_once, THREADS) { in_threads(make_windows, NULL); }

static void *count_up(void *argument) {
    struct window *w = ((struct task *)argument)->w;
    const int ones[] = {1, 1};
    for (int i = 0, old, last = -1; i < STEPS; i++, last = old) {
        MPI_Datatype ends;
        MPI_Request request;
        MPI_Type_vector(2, 1, 3, MPI_INT, &ends);
        MPI_Type_commit(&ends);
        MPI_Raccumulate(ones, 2, MPI_INT, 0, w->at[0], 1, ends, MPI_SUM, w->win, &request);
        MPI_Type_free(&ends);
        wait_for(1, &request);
        MPI_Fetch_and_op(ones, &old, MPI_INT, 0, w->at[0], MPI_SUM, w->win);
        MPI_Win_flush(0, w->win);
        CHECK(old > last);
    }
    return NULL;
}

CASE(threads_share_an_epoch, THREADS) {
    EACH_FLAVOR(flavor) {
        struct window w = open_window(flavor, 16);
        MPI_Win_lock_all(0, w.win);
        in_threads(count_up, &w);
        MPI_Win_unlock_all(w.win);
        barrier();
        int total = rank == 0 ? STEPS * THREAD_COUNT * ranks : 0;
        EQUAL(((int *)w.base)[0], 2 * total);
        EQUAL(((int *)w.base)[3], total);
        close_window(&w);
    }
}

static void *lock_own_target(void *argument) {
    struct task *task = argument;
    for (int i = 0, value; i < STEPS && task->index < ranks; i++) {
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, task->index, 0, task->w->win);
        MPI_Get(&value, 1, MPI_INT, task->index, 0, 1, MPI_INT, task->w->win);
        MPI_Win_flush(task->index, task->w->win);
        value++;
        MPI_Put(&value, 1, MPI_INT, task->index, 0, 1, MPI_INT, task->w->win);
        MPI_Win_unlock(task->index, task->w->win);
    }
    return NULL;
}

CASE(threads_lock_different_targets, THREADS | ENGINE) {
    for (enum flavor flavor = CREATE; flavor <= ALLOCATE; flavor++) {
        struct window w = open_window(flavor, 4);
        in_threads(lock_own_target, &w);
        barrier();
        EQUAL(*(int *)w.base, rank < THREAD_COUNT ? STEPS * ranks : 0);
        close_window(&w);
    }
}
