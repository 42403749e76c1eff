#include "fork.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <unistd.h>

#include "copy.h"
#include "handlers.h"
#include "tracer.h"

enum { MOST_CLIENTS = 4 };

static pthread_mutex_t one_fork = PTHREAD_MUTEX_INITIALIZER;
static struct shmrma_fork_client clients[MOST_CLIENTS];
static struct shmrma_fork_plan plans[MOST_CLIENTS];
static size_t client_count;
static _Atomic pthread_t forker; /* which holds one_fork */
static int cancellation;

/* Who makes the child copy the segments. */
static enum { NOBODY, TRACER, HANDLER } copier;
static int copied[2]; /* a pipe on which the parent waits for the HANDLER */

static void copy(void)
{
    copy_segments(plans, client_count);
    copier = NOBODY;
}

void fork_prepare(void)
{
    pthread_mutex_lock(&one_fork);
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancellation); /* fork is no cancellation point */
    forker = pthread_self();
    bool shares = false;
    uintptr_t stop_threads = 0;
    for (size_t i = 0; i < client_count; i++) {
        plans[i] = (struct shmrma_fork_plan){0};
        clients[i].before(&plans[i]);
        shares |= plans[i].segment_count > 0;
        stop_threads = stop_threads != 0 ? stop_threads : plans[i].stop_threads;
    }
    copier = shares ? HANDLER : NOBODY;
    if (stop_threads != 0 && tracer_start(stop_threads, copy)) {
        copier = TRACER;
    }
    if (copier != HANDLER) {
        return;
    }
    for (size_t i = 0; i < client_count; i++) {
        if (plans[i].segment_count > 0 && clients[i].borrow != NULL) {
            clients[i].borrow(&plans[i]);
        }
    }
    if (pipe2(copied, O_CLOEXEC) != 0) {
        copied[0] = copied[1] = -1;
    }
}

static void end_fork(void)
{
    forker = 0;
    pthread_setcancelstate(cancellation, NULL);
    pthread_mutex_unlock(&one_fork);
}

/* The early handlers also run for a fork that began before any client had joined. */
static bool is_prepared(void)
{
    return pthread_equal(forker, pthread_self());
}

void fork_await_child(void)
{
    if (!is_prepared()) {
        return;
    }
    int fork_error = errno;
    if (copier == TRACER) {
        tracer_finish();
    } else if (copier == HANDLER) {
        close(copied[1]);
        (void)TEMP_FAILURE_RETRY(read(copied[0], &(char){0}, 1));
        close(copied[0]);
    }
    errno = fork_error;
}

void fork_resume_parent(void)
{
    int fork_error = errno;
    for (size_t i = client_count; i-- > 0;) {
        clients[i].after();
    }
    end_fork();
    errno = fork_error;
}

void fork_start_child(void)
{
    if (!is_prepared()) {
        return;
    }
    if (copier == TRACER || (copier == HANDLER && copied[1] < 0)) {
        abandon_child(); /* The tracer was killed, or the parent cannot wait. */
    }
    if (copier == HANDLER) {
        copy();
        (void)!write(copied[1], "", 1); /* Another thread's vfork may hold the pipe open. */
        close(copied[0]);
        close(copied[1]);
    }
    size_t kept = 0;
    for (size_t i = 0; i < client_count; i++) {
        for (size_t d = 0; d < plans[i].descriptor_count; d++) {
            close(plans[i].descriptors[d]);
        }
        if (clients[i].in_child != NULL) {
            clients[i].in_child();
            clients[kept++] = clients[i];
        }
    }
    client_count = kept;
    end_fork();
}

int fork_register_early(void)
{
    static atomic_flag registered = ATOMIC_FLAG_INIT;
    int error = atomic_flag_test_and_set(&registered) ? 0 : pthread_atfork(NULL, fork_await_child, fork_start_child);
    if (error != 0) {
        atomic_flag_clear(&registered);
    }
    return error;
}

static int registration_error;

/* An allocator's handlers are registered by now. They take its locks after ours has run, so clients may call malloc. */
static void register_late(void)
{
    registration_error = fork_register_early();
    if (registration_error == 0) {
        registration_error = pthread_atfork(fork_prepare, fork_resume_parent, NULL);
    }
}

int shmrma_fork_join(const struct shmrma_fork_client *client)
{
    static pthread_once_t registered = PTHREAD_ONCE_INIT;
    pthread_once(&registered, register_late);
    int error = registration_error;
    pthread_mutex_lock(&one_fork);
    if (error == 0 && client_count == MOST_CLIENTS) {
        error = ENOSPC;
    }
    if (error == 0) {
        clients[client_count++] = *client;
    }
    pthread_mutex_unlock(&one_fork);
    return error;
}
