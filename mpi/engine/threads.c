//go:build cgo

/* A process exits when its last thread ends. Go's threads never do, so they must not count. */
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "interpose.h"
#include "rlimits.h"

/* Held while a thread is made, so that own_threads never exceeds those that the kernel lists. */
static pthread_mutex_t counting = PTHREAD_MUTEX_INITIALIZER;
static long own_threads;

struct start {
    void *(*routine)(void *);
    void *argument;
};

static void *run_own_thread(void *allocated)
{
    struct start start = *(struct start *)allocated;
    go_thread.is_gos = true;
    free(allocated);
    mask_float_traps();
    void *result = start.routine(start.argument);
    pthread_mutex_lock(&counting);
    own_threads--;
    pthread_mutex_unlock(&counting);
    return result;
}

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's names */

INTERNAL int __wrap_pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*routine)(void *), void *argument)
{
    struct start *start = malloc(sizeof *start);
    if (start == NULL) {
        return EAGAIN;
    }
    *start = (struct start){routine, argument};
    pthread_mutex_lock(&counting);
    int error = create_thread(thread, attributes, run_own_thread, start);
    own_threads += error == 0;
    pthread_mutex_unlock(&counting);
    if (error != 0) {
        free(start);
    }
    return error;
}

/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

/* Returns how many threads run on after the main one has ended, or else -1. */
static long threads_after_main(void)
{
    enum { STATE_FIELD = 3, THREADS_FIELD = 20 };
    char text[512] = "";
    int file = open("/proc/self/stat", O_RDONLY | O_CLOEXEC);
    if (file >= 0) {
        (void)!read(file, text, sizeof text - 1);
        close(file);
    }
    const char *field = strrchr(text, ')');
    if (field == NULL || strncmp(field, ") Z", 3) != 0) {
        return -1;
    }
    for (int i = STATE_FIELD; i <= THREADS_FIELD && field != NULL; i++) {
        field = strchr(field + 1, ' ');
    }
    return field != NULL ? strtol(field, NULL, 10) - 1 : -1;
}

static pid_t process; /* A forked child has none of Go's threads. */
static sigset_t programs_mask;
static pthread_key_t followed;
static atomic_int followed_threads;

static void *exit_after_last_thread(void *unused)
{
    for (bool alone = false; !alone;) {
        nanosleep(&(struct timespec){.tv_nsec = 100000000}, NULL);
        pthread_mutex_lock(&counting);
        alone = followed_threads == 0 && threads_after_main() == own_threads;
        pthread_mutex_unlock(&counting);
    }
    go_thread.is_gos = false; /* The program's exit handlers may free windows. */
    pthread_sigmask(SIG_SETMASK, &programs_mask, NULL);
    exit(0);
    return unused;
}

/* Nothing tells of the end of a thread that we have never seen, so from here on we poll. */
static void start_watching(void)
{
    sigset_t all;
    sigset_t before;
    pthread_t watcher;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    if (pthread_create(&watcher, NULL, exit_after_last_thread, NULL) == 0) {
        pthread_detach(watcher);
    }
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

/* Go's destructor has just taken the goroutine. A later one may enter Go afresh. */
static void end_thread(void *unused)
{
    static pthread_once_t watching = PTHREAD_ONCE_INIT;
    (void)unused;
    go_thread.has_entered = false;
    if (--followed_threads == 0 && getpid() == process) {
        pthread_once(&watching, start_watching);
    }
}

void follow_thread(const sigset_t *mask)
{
    pthread_mutex_lock(&counting);
    if (process == 0 && pthread_key_create(&followed, end_thread) == 0) {
        process = getpid();
        programs_mask = *mask;
    }
    if (process != 0 && pthread_setspecific(followed, &go_thread) == 0) {
        followed_threads++;
    }
    pthread_mutex_unlock(&counting);
}
