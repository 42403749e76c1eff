/*
 * MADV_DONTNEED zeroes private memory, and allocators rely on that, but it leaves adopted
 * pages as they are. This madvise takes them out of their segment first. It runs inside
 * malloc, so it takes no lock, allocates nothing and never enters Go.
 */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "export.h"

enum { DONTNEED_LOCKED = 24 }; /* of Linux 5.18 */

struct range {
    uintptr_t start, end;
};

static atomic_int segment = -1; /* in which a page's offset is its address */
static struct stat identity;

/* The engine calls this once, if the process has this library. */
EXPORT void shmrma_watch_adopted(int descriptor)
{
    if (fstat(descriptor, &identity) == 0) {
        segment = descriptor;
    }
}

/* A forked child may have another file under that descriptor. */
static bool segment_is_open(void)
{
    struct stat now;
    return segment >= 0 && fstat(segment, &now) == 0 && now.st_dev == identity.st_dev && now.st_ino == identity.st_ino;
}

static bool segment_has_data(struct range r)
{
    off_t data = lseek(segment, (off_t)r.start, SEEK_DATA);
    return data >= 0 && (uintptr_t)data < r.end;
}

/* Reads "start-end access offset major:minor inode", and tells whether those are adopted pages. */
static bool parse_mapping(char *line, struct range *mapping)
{
    mapping->start = strtoull(line, &line, 16);
    mapping->end = strtoull(line + 1, &line, 16);
    uintptr_t offset = strtoull(line + sizeof " rw-s", &line, 16);
    unsigned high = (unsigned)strtoul(line, &line, 16);
    unsigned low = (unsigned)strtoul(line + 1, &line, 16);
    return offset == mapping->start && makedev(high, low) == identity.st_dev && strtoull(line, NULL, 10) == identity.st_ino;
}

/* Zeroes the adopted pages in r, and tells whether there are any. Raw calls are no cancellation points. */
static bool zero_adopted(struct range r)
{
    long maps = syscall(SYS_openat, AT_FDCWD, "/proc/thread-self/maps", O_RDONLY | O_CLOEXEC);
    char text[1024];
    char line[128];
    size_t length = 0;
    bool found = false;
    struct range mapping = {0};
    for (long size = 0; mapping.end < r.end && (size = syscall(SYS_read, maps, text, sizeof text)) > 0;) {
        for (long i = 0; i < size; i++) {
            if (text[i] != '\n') {
                line[length] = text[i];
                length += length < sizeof line - 1;
                continue;
            }
            line[length] = '\0';
            length = 0;
            if (parse_mapping(line, &mapping) && mapping.start < r.end && mapping.end > r.start) {
                uintptr_t start = mapping.start > r.start ? mapping.start : r.start;
                uintptr_t end = mapping.end < r.end ? mapping.end : r.end;
                syscall(SYS_fallocate, segment, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, start, end - start);
                found = true;
            }
        }
    }
    syscall(SYS_close, maps);
    return found;
}

static int kernels_madvise(void *address, size_t size, int advice)
{
    return (int)syscall(SYS_madvise, address, size, advice);
}

/* The C library's, where the host's registration caches listen. An allocator may call before it is found. */
static int (*next_madvise)(void *, size_t, int) = kernels_madvise;

__attribute__((constructor)) static void find_next_madvise(void)
{
    void *next = dlsym(RTLD_NEXT, "madvise");
    if (next != NULL) {
        next_madvise = next;
    }
}

EXPORT int shmrma_madvise(void *address, size_t size, int advice)
{
    if (segment < 0 || (advice != MADV_DONTNEED && advice != DONTNEED_LOCKED && advice != MADV_FREE)) {
        return next_madvise(address, size, advice);
    }
    uintptr_t mask = (uintptr_t)getpagesize() - 1;
    struct range r = {(uintptr_t)address, ((uintptr_t)address + size + mask) & ~mask};
    if ((r.start & mask) != 0 || r.end <= r.start) {
        return next_madvise(address, size, advice);
    }
    /* MADV_FREE fails unless all is private. It does less than MADV_DONTNEED, so it serves as a test for that too. */
    int error = errno;
    if (advice == MADV_FREE) {
        if (next_madvise(address, size, advice) == 0) {
            return 0;
        }
        if (segment_is_open() && zero_adopted(r)) {
            advice = MADV_DONTNEED;
        }
    } else if (segment_is_open() && segment_has_data(r) && kernels_madvise(address, size, MADV_FREE) != 0) {
        zero_adopted(r);
    }
    errno = error;
    return next_madvise(address, size, advice);
}

/*
 * UCX and Open MPI overwrite the function that dlsym gives them. That must stay the C library's,
 * which its own malloc calls. Programs bind to a version that is not the default, and dlsym does not.
 */
#ifdef __x86_64__
__asm__(".symver shmrma_madvise, madvise@GLIBC_2.2.5");
#else
__asm__(".symver shmrma_madvise, madvise@GLIBC_2.17");
#endif
