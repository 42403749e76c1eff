#include "fork.h"

#include <errno.h>
#include <linux/mman.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

static pthread_mutex_t one_fork = PTHREAD_MUTEX_INITIALIZER;
static void (*call_before)(struct shmrma_fork_plan *);
static void (*call_after)(void);
static struct shmrma_fork_plan plan;
static bool is_child; /* which has no adopted pages, so its own forks need nothing */

static void prepare(void)
{
    if (is_child) {
        return;
    }
    pthread_mutex_lock(&one_fork);
    plan = (struct shmrma_fork_plan){0};
    call_before(&plan);
}

static void resume_parent(void)
{
    if (is_child) {
        return;
    }
    int fork_error = errno;
    call_after();
    pthread_mutex_unlock(&one_fork);
    errno = fork_error;
}

static void start_child(void)
{
    if (is_child) {
        return;
    }
    for (size_t i = 0; i < plan.range_count; i++) {
        struct shmrma_fork_range range = plan.ranges[i];
        /* UCX replaces the C library's mremap with one that drops the address. */
        if (syscall(SYS_mremap, range.copy, range.size, range.size, MREMAP_MAYMOVE | MREMAP_FIXED, range.address) == -1) {
            static const char message[] =
                "shmrma: a forked child cannot get its own copy of window memory (vm.max_map_count?); "
                "set SHMRMA_ADOPT=never\n";
            (void)!write(STDERR_FILENO, message, sizeof message - 1);
            _exit(EXIT_FAILURE); /* rather than write to the parent's memory */
        }
    }
    for (size_t i = 0; i < plan.descriptor_count; i++) {
        close(plan.descriptors[i]);
    }
    is_child = true;
}

int shmrma_fork_install(void (*before)(struct shmrma_fork_plan *), void (*after)(void))
{
    static atomic_flag installed = ATOMIC_FLAG_INIT;
    if (before == NULL || after == NULL) {
        return EINVAL;
    }
    if (atomic_flag_test_and_set(&installed)) {
        return EALREADY;
    }
    call_before = before;
    call_after = after;
    int error = pthread_atfork(prepare, resume_parent, start_child);
    if (error != 0) {
        atomic_flag_clear(&installed);
    }
    return error;
}
