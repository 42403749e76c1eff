#include "rlimits.h"

#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "../engine/rlimits.h"

enum {
    MIB = 1 << 20,
    SHARE = 4, /* The engine takes at most this part of the space that is left. The program may yet need the rest. */
    DESCRIPTORS = 24,
    THREADS = 16,
    STATM_SIZE = 0,
    STATM_DATA = 5,
};

static struct failure check_descriptors(void)
{
    rlim_t limit = soft_limit(RLIMIT_NOFILE);
    int unused = 0;
    for (int fd = limit < INT_MAX ? (int)limit : INT_MAX; fd-- > 0 && unused < DESCRIPTORS;) {
        unused += fcntl(fd, F_GETFD) < 0;
    }
    return unused == DESCRIPTORS ? NO_FAILURE : failure(MPI_ERR_OTHER, "ulimit -n leaves %d descriptors, and it wants %d", unused, DESCRIPTORS);
}

/* Returns a field of /proc/thread-self/statm in bytes, or the most possible if it cannot. */
static rlim_t in_use(int field)
{
    char text[256] = "";
    int file = open("/proc/thread-self/statm", O_RDONLY | O_CLOEXEC);
    if (file < 0) {
        return RLIM_INFINITY;
    }
    (void)!read(file, text, sizeof text - 1);
    close(file);
    rlim_t pages = 0;
    for (char *rest = text; field >= 0; field--) {
        pages = strtoull(rest, &rest, 10);
    }
    return pages * (rlim_t)getpagesize();
}

static struct failure check_space(int resource, char option, int field, rlim_t taken)
{
    rlim_t limit = soft_limit(resource);
    rlim_t used = limit != RLIM_INFINITY ? in_use(field) : 0;
    rlim_t left = used < limit ? limit - used : 0;
    if (left / SHARE >= taken) {
        return NO_FAILURE;
    }
    return failure(MPI_ERR_NO_MEM, "ulimit -%c leaves %lu MiB, and it wants %lu so as to take %lu", option,
                   (unsigned long)(left / MIB), (unsigned long)(SHARE * taken / MIB), (unsigned long)(taken / MIB));
}

static void *pass_through(void *gate)
{
    pthread_mutex_lock(gate);
    pthread_mutex_unlock(gate);
    return NULL;
}

/* The limit is on all of a user's threads, so only a trial tells how many are left. */
static struct failure check_threads(void)
{
    if (soft_limit(RLIMIT_NPROC) >= FEW_THREADS) {
        return NO_FAILURE;
    }
    sigset_t all;
    sigset_t before;
    pthread_attr_t small;
    pthread_mutex_t gate = PTHREAD_MUTEX_INITIALIZER;
    pthread_t threads[THREADS];
    int started = 0;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, go_stack_size());
    pthread_mutex_lock(&gate);
    while (started < THREADS && pthread_create(&threads[started], &small, pass_through, &gate) == 0) {
        started++;
    }
    pthread_mutex_unlock(&gate);
    for (int i = 0; i < started; i++) {
        pthread_join(threads[i], NULL);
    }
    pthread_attr_destroy(&small);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return started == THREADS ? NO_FAILURE : failure(MPI_ERR_OTHER, "ulimit -u leaves %d threads, and it wants %d", started, THREADS);
}

struct failure check_rlimits_for_go(void)
{
    rlim_t stacks = GO_THREADS * go_stack_size();
    struct failure failed = check_descriptors();
    if (failed.class == MPI_SUCCESS) {
        failed = check_space(RLIMIT_AS, 'v', STATM_SIZE, GO_SPACE + stacks + (remote_address() == 0 ? GO_TABLES : 0));
    }
    if (failed.class == MPI_SUCCESS) {
        failed = check_space(RLIMIT_DATA, 'd', STATM_DATA, GO_DATA + stacks);
    }
    return failed.class == MPI_SUCCESS ? check_threads() : failed;
}
