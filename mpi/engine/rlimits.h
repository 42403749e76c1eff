/* What the Go runtime takes of a process's limits: rlimits.c keeps it to that, and the glue checks before it loads Go. */
#pragma once

#include <link.h>
#include <pthread.h>
#include <stdint.h>
#include <sys/resource.h>

enum {
    GO_RESERVE = 96 << 20,  /* set aside for the runtime's next arena, its tables and its threads */
    GO_SPACE = 384 << 20,   /* all that it takes at first, with that reserve */
    GO_TABLES = 1088 << 20, /* further sparse tables, which describe every possible address */
    GO_DATA = 160 << 20,    /* what of GO_SPACE counts against ulimit -d */
    GO_THREADS = 8,
    FEW_THREADS = 4096,     /* a ulimit -u below this may well be reached */
};

static inline rlim_t soft_limit(int resource)
{
    struct rlimit limit;
    return getrlimit(resource, &limit) == 0 ? limit.rlim_cur : RLIM_INFINITY;
}

static inline int add_thread_locals(struct dl_phdr_info *object, size_t size, void *sum)
{
    (void)size;
    for (int i = 0; i < object->dlpi_phnum; i++) {
        if (object->dlpi_phdr[i].p_type == PT_TLS) {
            *(size_t *)sum += object->dlpi_phdr[i].p_memsz + object->dlpi_phdr[i].p_align;
        }
    }
    return 0;
}

/* Goroutines have their own stacks, but the C library carves the program's thread-local variables out of this one. */
static inline size_t go_stack_size(void)
{
    enum { UNIT = 1 << 19 };
    size_t locals = 0;
    dl_iterate_phdr(add_thread_locals, &locals);
    return (locals / UNIT + 2) * UNIT;
}

/* Is pthread_create, for the runtime. */
__attribute__((visibility("hidden"))) int create_thread(pthread_t *thread, const pthread_attr_t *attributes, void *(*routine)(void *),
                                                        void *argument);

/*
 * Returns an address that no mapping will reach, or zero if ulimit -v does not see to that.
 * The kernel places mappings beside the libraries, and hwloc picks the middle of the largest gap.
 */
static inline uintptr_t remote_address(void)
{
    enum { ALIGNMENT = 1 << 30 };
    uintptr_t eighth = (uintptr_t)&soft_limit / 8;
    return soft_limit(RLIMIT_AS) < eighth / 2 ? 3 * eighth & ~(uintptr_t)(ALIGNMENT - 1) : 0;
}
