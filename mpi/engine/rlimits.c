//go:build cgo

/*
 * The Go runtime ends the process if it cannot map memory or start a thread. The linker sends its calls
 * here, where they take less of the program's limits, and draw on a reserve once those are used up.
 */
#include "rlimits.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "interpose.h"

enum {
    STEP = 1 << 20,
    SMALLEST_TABLE = 64 << 20,
    PROBE_SIZE = 16 << 20,
    UNUSED = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE,
};

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's names */

__typeof__(mmap) __real_mmap;
__typeof__(malloc) __real_malloc;
__typeof__(pthread_create) __real_pthread_create;
__typeof__(free) __real_free;
__typeof__(pthread_attr_init) __real_pthread_attr_init;

static char *reserve;
static atomic_long reserve_left; /* in steps; the last go first */
static atomic_uintptr_t tables_start, tables_end;
static size_t stack_size;

/* This runs before the runtime starts. */
__attribute__((constructor(101))) static void map_reserve(void)
{
    stack_size = go_stack_size();
    tables_start = tables_end = remote_address();
    reserve = __real_mmap(NULL, GO_RESERVE, soft_limit(RLIMIT_DATA) == RLIM_INFINITY ? PROT_NONE : PROT_READ | PROT_WRITE, UNUSED, -1, 0);
    reserve_left = reserve != MAP_FAILED ? GO_RESERVE / STEP : 0;
}

/* Gives up no more than is needed, since the program may be quick to take the rest. It is safe in a signal handler. */
static bool draw_on_reserve(size_t size)
{
    long wanted = (long)((size + STEP - 1) / STEP);
    long left = reserve_left;
    while (wanted <= left && !atomic_compare_exchange_weak(&reserve_left, &left, left - wanted)) {
    }
    return wanted <= left && munmap(reserve + (left - wanted) * STEP, wanted * STEP) == 0;
}

static bool is_vacant(uintptr_t start, size_t size)
{
    bool vacant = true;
    for (uintptr_t at = start; vacant && at < start + size; at += PROBE_SIZE) {
        void *probe = __real_mmap((void *)at, PROBE_SIZE, PROT_NONE, UNUSED, -1, 0);
        vacant = probe == (void *)at;
        if (probe != MAP_FAILED) {
            munmap(probe, PROBE_SIZE);
        }
    }
    return vacant;
}

/*
 * The runtime reserves a gigabyte for its tables, and later maps a few pages of them at fixed
 * addresses. Where nothing else will ever lie, the reservation can be left out.
 */
static void *place_table(size_t size)
{
    for (int tries = 0; tries < 4; tries++) {
        uintptr_t start = atomic_fetch_add(&tables_end, (size + PROBE_SIZE - 1) / PROBE_SIZE * PROBE_SIZE);
        if (is_vacant(start, size)) {
            return (void *)start;
        }
    }
    return NULL;
}

INTERNAL void *__wrap_mmap(void *address, size_t size, int protection, int flags, int fd, off_t offset)
{
    if (tables_start != 0 && protection == PROT_NONE && !(flags & MAP_FIXED)) {
        void *table = address == NULL && size >= SMALLEST_TABLE ? place_table(size) : NULL;
        if (table != NULL) {
            return table;
        }
        if ((uintptr_t)address < tables_end && (uintptr_t)address + size > tables_start) {
            errno = ENOMEM; /* The runtime picks its heap's address at random, and will pick another. */
            return MAP_FAILED;
        }
    }
    void *memory = NULL;
    do {
        memory = __real_mmap(address, size, protection, flags, fd, offset);
    } while (memory == MAP_FAILED && errno == ENOMEM && draw_on_reserve(size));
    return memory;
}

INTERNAL void *__wrap_malloc(size_t size)
{
    void *block = __real_malloc(size);
    return block == NULL && draw_on_reserve(size + STEP) ? __real_malloc(size) : block;
}

int create_thread(pthread_t *thread, const pthread_attr_t *attributes, void *(*routine)(void *), void *argument)
{
    int error = __real_pthread_create(thread, attributes, routine, argument);
    return error == EAGAIN && draw_on_reserve(stack_size + STEP) ? __real_pthread_create(thread, attributes, routine, argument) : error;
}

/* The default follows ulimit -s, which programs in Fortran raise to gigabytes. */
INTERNAL int __wrap_pthread_attr_init(pthread_attr_t *attributes)
{
    int error = __real_pthread_attr_init(attributes);
    return error != 0 ? error : pthread_attr_setstacksize(attributes, stack_size);
}

/* A thread's first free makes the C library reserve 64 MiB for it, so Go's threads leave theirs to the program's. */
INTERNAL void __wrap_free(void *block)
{
    static _Atomic(void *) postponed;
    if (!go_thread.is_gos) {
        __real_free(block);
        for (void *next = postponed != NULL ? atomic_exchange(&postponed, NULL) : NULL; (block = next) != NULL; __real_free(block)) {
            next = *(void **)block;
        }
    } else if (block != NULL) {
        void *first = postponed;
        do {
            *(void **)block = first;
        } while (!atomic_compare_exchange_weak(&postponed, &first, block));
    }
}

/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
