#include "copy.h"

#include <errno.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "raw.h"

struct mapping {
    long start, size, offset;
    int protection;
    bool shared;
    uint64_t major, minor, inode;
};

_Noreturn void abandon_child(void)
{
    static const char message[] =
        "shmrma: a forked child cannot get its own copy of window memory; check vm.max_map_count, ulimit -v, ulimit -n and /proc\n";
    RAW(SYS_write, STDERR_FILENO, message, sizeof message - 1);
    for (;;) {
        RAW(SYS_exit_group, EXIT_FAILURE);
    }
}

static long must(long result)
{
    if (result < 0) {
        abandon_child();
    }
    return result;
}

/* Reads a field of a line, and steps over the character that ends it. */
static uint64_t next_number(const char **text, unsigned base)
{
    for (uint64_t number = 0;;) {
        char c = *(*text)++;
        unsigned digit = c >= 'a' ? (unsigned)(c - 'a' + 10) : c <= '9' ? (unsigned)(c - '0') : base;
        if (digit >= base) {
            return number;
        }
        number = number * base + digit;
    }
}

static struct mapping parse(const char *line)
{
    struct mapping m;
    m.start = (long)next_number(&line, 16);
    m.size = (long)next_number(&line, 16) - m.start;
    m.protection = (line[0] == 'r' ? PROT_READ : 0) | (line[1] == 'w' ? PROT_WRITE : 0) | (line[2] == 'x' ? PROT_EXEC : 0);
    m.shared = line[3] == 's';
    line += sizeof "rwxs";
    m.offset = (long)next_number(&line, 16);
    m.major = next_number(&line, 16);
    m.minor = next_number(&line, 16);
    m.inode = next_number(&line, 10);
    return m;
}

static bool is_of(const struct mapping *m, int segment)
{
    struct stat file = {0};
    must(RAW(SYS_fstat, segment, &file));
    return file.st_ino == m->inode && major(file.st_dev) == m->major && minor(file.st_dev) == m->minor;
}

/* Leaves out the holes, so that untouched memory stays untouched in both processes. */
static void load(const struct mapping *m, int segment, long to)
{
    enum { WORTH_SEEKING = 64 << 10 }; /* The search for a hole runs on through any neighbours. */
    long end = m->offset + m->size;
    for (long at = m->offset; at < end;) {
        at = RAW(SYS_lseek, segment, at, SEEK_DATA);
        if (at == -ENXIO || must(at) >= end) {
            return;
        }
        long hole = end - at > WORTH_SEEKING ? must(RAW(SYS_lseek, segment, at, SEEK_HOLE)) : end;
        for (hole = hole < end ? hole : end; at < hole;) {
            long count = must(RAW(SYS_pread64, segment, to + at - m->offset, hole - at, at));
            if (count == 0) {
                return;
            }
            at += count;
        }
    }
}

static void replace(const struct mapping *m, int segment, bool copy_on_write)
{
    if (copy_on_write) {
        must(RAW(SYS_mmap, m->start, m->size, m->protection, MAP_PRIVATE | MAP_FIXED | MAP_NORESERVE, segment, m->offset));
        return;
    }
    long copy = must(RAW(SYS_mmap, NULL, m->size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
    load(m, segment, copy);
    must(RAW(SYS_mprotect, copy, m->size, m->protection));
    must(RAW(SYS_mremap, copy, m->size, m->size, MREMAP_MAYMOVE | MREMAP_FIXED, m->start));
}

static void replace_if_planned(struct mapping m, const struct shmrma_fork_plan *plans, size_t count)
{
    for (size_t p = 0; m.shared && p < count; p++) {
        for (size_t i = 0; i < plans[p].segment_count; i++) {
            if (is_of(&m, plans[p].segments[i])) {
                replace(&m, plans[p].segments[i], plans[p].copy_on_write);
                return;
            }
        }
    }
}

static void copy_withheld(const struct shmrma_fork_plan *plan)
{
    for (size_t i = 0; i < plan->withheld_count; i++) {
        const struct shmrma_withheld *w = &plan->withheld[i];
        struct mapping m = {.start = (long)w->start, .size = (long)w->size, .offset = (long)w->start, .protection = w->protection};
        replace(&m, w->segment, false);
    }
}

/* The kernel's list is right even if another thread unmapped or moved a buffer just before the fork. */
void copy_segments(const struct shmrma_fork_plan *plans, size_t count)
{
    for (size_t p = 0; p < count; p++) {
        copy_withheld(&plans[p]);
    }
    char text[1024] = "";
    char line[128] = ""; /* enough for all but the name */
    size_t length = 0;
    long maps = must(RAW(SYS_openat, AT_FDCWD, "/proc/thread-self/maps", O_RDONLY));
    for (long got; (got = must(RAW(SYS_read, maps, text, sizeof text))) > 0;) {
        for (long i = 0; i < got; i++) {
            if (length < sizeof line) {
                line[length++] = text[i];
            }
            if (text[i] == '\n') {
                replace_if_planned(parse(line), plans, count);
                length = 0;
            }
        }
    }
    RAW(SYS_close, maps);
}
