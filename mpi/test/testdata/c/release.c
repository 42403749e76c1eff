// A buffer is ordinary private memory once its window is freed.
#include "cases.h"

#include <dlfcn.h>
#include <errno.h>
#include <linux/capability.h>
#include <linux/io_uring.h>
#include <malloc.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MIB = 1 << 20 };

static size_t count_other(const char *bytes, size_t size, char value) {
    size_t count = 0;
    for (size_t i = 0; i < size; i++) {
        count += bytes[i] != value;
    }
    return count;
}

static char *filled(size_t size, char value) { return memset(zeroes(size), value, size); }

// With CAP_SYS_NICE, a page can be tested although a peer maps it. The engine's threads inherit the loss.
static void give_up_privilege(void) {
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
    struct __user_cap_data_struct sets[2];
    EQUAL(syscall(SYS_capget, &header, sets), 0);
    sets[0].effective &= ~(1U << CAP_SYS_NICE);
    EQUAL(syscall(SYS_capset, &header, sets), 0);
}

static bool is_shared(const void *address) {
    char line[4096];
    bool shared = false;
    FILE *maps = fopen("/proc/self/maps", "r");
    while (fgets(line, sizeof line, maps)) {
        char *rest;
        uintptr_t start = strtoull(line, &rest, 16), end = strtoull(rest + 1, &rest, 16);
        shared |= start <= (uintptr_t)address && (uintptr_t)address < end && rest[4] == 's';
    }
    fclose(maps);
    return shared;
}

// The buffer is filled with one value, the same on every rank. The peer maps its pages.
static MPI_Win adopted_window(char *base, MPI_Aint size) {
    give_up_privilege();
    MPI_Win win;
    MPI_Info info = info_of("shmrma_adopt", "always");
    MPI_Win_create(base, size, 1, info, MPI_COMM_WORLD, &win);
    MPI_Info_free(&info);
    char *theirs = zeroes(size);
    MPI_Win_lock_all(0, win);
    for (int adopted = 0, last = 0; !last;) {
        last = adopted;
        MPI_Get(theirs, (int)size, MPI_BYTE, right, 0, (int)size, MPI_BYTE, win);
        MPI_Win_flush(right, win);
        adopted = is_shared(base) && is_shared(base + size - 1);
        MPI_Allreduce(MPI_IN_PLACE, &adopted, 1, MPI_INT, MPI_LAND, MPI_COMM_WORLD);
    }
    MPI_Win_unlock_all(win);
    EQUAL(count_other(theirs, size, *base), 0);
    free(theirs);
    barrier();
    return win;
}

// Returns an io_uring that holds the bytes until it is closed, or -1 if there is none to be had.
static int pin(void *base, size_t size) {
    struct io_uring_params parameters = {0};
    int ring = (int)syscall(SYS_io_uring_setup, 1, &parameters);
    if (ring >= 0 && syscall(SYS_io_uring_register, ring, IORING_REGISTER_BUFFERS, &(struct iovec){base, size}, 1) != 0) {
        close(ring);
        return -1;
    }
    return ring;
}

CASE(release_then_realloc_with_a_page_pinned, ENGINE | POINTERS | NAMED) {
    const size_t size = (size_t)6 * MIB;
    static char unrelated[64];
    mallopt(M_MMAP_THRESHOLD, MIB); // as for all blocks above 32 MiB
    for (int own_pages = 0; own_pages < 2; own_pages++) {
        char *above = filled(size, 1), *buffer = filled(size, 2);
        MPI_Win other = adopted_window(above, (MPI_Aint)size), win = adopted_window(buffer, (MPI_Aint)size);
        int ring = own_pages ? pin(buffer, size) : pin(unrelated, sizeof unrelated);
        MPI_Win_free(&win);
        char *larger = realloc(buffer, 3 * size);
        memset(larger + size, 3, 2 * size);
        EQUAL(count_other(above, size, 1), 0);
        close(ring);
        MPI_Win_free(&other);
        EQUAL(count_other(larger, size, 2), 0);
        EQUAL(count_other(larger + size, 2 * size, 3), 0);
        free(larger);
        free(above);
    }
}

static void await_private(const char *address) {
    while (is_shared(address)) {
        usleep(1000);
    }
}

CASE(release_waits_for_a_holder, ENGINE | POINTERS | NAMED) {
    const size_t page = (size_t)getpagesize(), size = 8 * page;
    char *buffer = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    MPI_Win win = adopted_window(memset(buffer, 1, size), (MPI_Aint)size);
    int ring = pin(buffer, size - page);
    MPI_Win_free(&win);
    CHECK(is_shared(buffer) == (ring >= 0));
    await_private(buffer + size - 1);

    EQUAL(madvise(buffer + page, page - 1, MADV_DONTNEED), 0);
    EQUAL(count_other(buffer + page, page, 0), 0);
    EQUAL(madvise(buffer + page, page, MADV_FREE), 0);
    EQUAL(madvise(buffer + 1, page, MADV_DONTNEED), -1);
    memset(buffer + page, 1, page);

    pid_t child = fork();
    if (child == 0) {
        bool intact = count_other(buffer, size, 1) == 0;
        memset(buffer, 2, size);
        _exit(!intact);
    }
    int status = -1;
    while (waitpid(child, &status, 0) < 0 && errno == EINTR) {
    }
    EQUAL(status, 0);

    close(ring);
    for (size_t at = 0; at < size; at += page) {
        await_private(buffer + at);
    }
    EQUAL(count_other(buffer, size, 1), 0);
    munmap(buffer, size);
}

CASE(release_leaves_other_madvise_alone, ENGINE | POINTERS | NAMED) {
    const size_t page = (size_t)getpagesize();
    char *three = mmap(NULL, 3 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(mmap(three, page, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS | MAP_FIXED, -1, 0) == three);
    MPI_Win win = adopted_window((char *)memset(three, 1, 3 * page) + page, (MPI_Aint)page);
    EQUAL(madvise(three, 3 * page, MADV_DONTNEED), 0);
    MPI_Win_free(&win);
    EQUAL(count_other(three, page, 1), 0);
    EQUAL(count_other(three + page, 2 * page, 0), 0);
    munmap(three, 3 * page);
    // The host's registration caches hook what they find so, and malloc calls only the C library's.
    CHECK(dlsym(RTLD_DEFAULT, "madvise") == dlsym(dlopen("libc.so.6", RTLD_LAZY), "madvise"));
}

// jemalloc purges so large a block when it is freed, and takes it for zeros from then on.
CASE(release_after_free_under_jemalloc, ENGINE | POINTERS | NAMED) {
    const size_t size = (size_t)9 * MIB;
    CHECK(dlsym(RTLD_DEFAULT, "mallctl") != NULL);
    char *buffer = filled(size, 1);
    MPI_Win win = adopted_window(buffer, (MPI_Aint)size);
    free(buffer);
    MPI_Win_free(&win);
    buffer = zeroes(size);
    EQUAL(count_other(buffer, size, 0), 0);
    free(buffer);
}
