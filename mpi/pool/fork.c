/* A shared mapping would let a forked child write to its parent, so the child gets a copy in its place. */
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "../fork/copy.h"
#include "chunk.h"

static size_t available_memory(void)
{
    static const char field[] = "MemAvailable:";
    char text[256] = "";
    int fd = open("/proc/meminfo", O_RDONLY | O_CLOEXEC);
    if (fd >= 0) {
        (void)!read(fd, text, sizeof text - 1);
        close(fd);
    }
    const char *line = strstr(text, field);
    return line != NULL ? strtoul(line + strlen(field), NULL, 10) * KIB : SIZE_MAX;
}

/* The call is made directly, since whoever hooks mmap may be locked for the fork. */
static long map_private(size_t size)
{
    return syscall(SYS_mmap, NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0L);
}

/* A fork that only leads to an exec must not run the machine out of memory, or fail under ulimit -v. */
static bool has_room_for_copy(const struct store *store)
{
    size_t largest = 0;
    for (const struct chunk *c = store->chunks; c != NULL; c = c->next) {
        largest = c->size > largest ? c->size : largest;
    }
    struct stat file;
    long trial = map_private(largest);
    return trial != -1 && syscall(SYS_munmap, trial, largest) == 0 && fstat(store->fd, &file) == 0 &&
           (size_t)file.st_blocks * S_BLKSIZE <= available_memory() / 2;
}

static void before_fork(struct shmrma_fork_plan *plan)
{
    static int segments[STORES];
    static bool warned;
    pthread_mutex_lock(&pool_lock);
    plan->segments = segments;
    for (const struct store *store = stores; store < stores + STORES; store++) {
        if (store->chunks != NULL && store_is_open(store)) {
            segments[plan->segment_count++] = store->fd;
            plan->copy_on_write |= !has_room_for_copy(store);
        }
    }
    if (plan->copy_on_write && !warned) {
        static const char message[] = "shmrma: there is no room to copy the memory of MPI_Alloc_mem for a forked child, which may "
                                      "therefore see its parent's later writes; set SHMRMA_HOST_ALLOC_MEM=1\n";
        warned = write(STDERR_FILENO, message, sizeof message - 1) > 0;
    }
}

static void after_fork(void)
{
    pthread_mutex_unlock(&pool_lock);
}

/* If the program has closed the memfd, only the mappings are left to copy from. */
static void copy_without_file(const struct store *store)
{
    for (const struct chunk *c = store->chunks; c != NULL; c = c->next) {
        long copy = map_private(c->size);
        for (size_t i = 0; copy != -1 && (i = next_with(c->used, 1, i, c->unit_count)) < c->unit_count; i++) {
            memcpy((char *)copy + i * store->unit, c->base + i * store->unit, store->unit);
        }
        if (copy == -1 || syscall(SYS_mremap, copy, c->size, c->size, MREMAP_MAYMOVE | MREMAP_FIXED, c->base) == -1) {
            abandon_child();
        }
    }
}

static void in_child(void)
{
    for (struct store *store = stores; store < stores + STORES; store++) {
        if (store_is_open(store)) {
            close(store->fd);
        } else if (!store->private_copy) {
            copy_without_file(store);
        }
        store->private_copy = true;
    }
    pthread_mutex_unlock(&pool_lock);
}

bool pool_handle_forks(void)
{
    return shmrma_fork_join(&(struct shmrma_fork_client){before_fork, after_fork, in_child, NULL}) == 0;
}
