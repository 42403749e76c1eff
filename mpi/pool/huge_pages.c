#include "huge_pages.h"

#include <errno.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "chunk.h"

#define LEAST_UNIT (64 * KIB)
#define LARGE_BLOCK (2 * MIB) /* malloc has no cause to give huge pages to less */
#define LARGEST_PROBE (1024 * MIB)
#define LARGEST_TRANSPARENT (32 * MIB) /* larger ones would make every chunk too large */
#define THP_SETTINGS "/sys/kernel/mm/transparent_hugepage/"

enum {
    COLLAPSE = 25, /* MADV_COLLAPSE, of Linux 6.1 */
    TICK_NS = 20 * 1000 * 1000,
    LAST_TICK = 1024,
    YIELD_NS = 20 * 1000,
    LINE_SIZE = 256,
    KEPT_SHARE = 16,
};

static size_t page_size;
static bool can_collapse;

static void read_line(const char *path, char line[static LINE_SIZE])
{
    FILE *file = fopen(path, "re");
    if (file == NULL || fgets(line, LINE_SIZE, file) == NULL) {
        line[0] = '\0';
    }
    if (file != NULL) {
        (void)fclose(file);
    }
}

/* Returns the size of the transparent huge pages that malloc gets, or zero. */
static size_t transparent_size(void)
{
    char line[LINE_SIZE];
    const char *tunables = getenv("GLIBC_TUNABLES");
    bool asks = tunables != NULL && strstr(tunables, "glibc.malloc.hugetlb=1") != NULL;
    read_line(THP_SETTINGS "enabled", line);
    if (strstr(line, "[always]") == NULL && !(asks && strstr(line, "[madvise]") != NULL)) {
        return 0;
    }
    read_line(THP_SETTINGS "hpage_pmd_size", line);
    return strtoul(line, NULL, 10);
}

void pages_start(void)
{
    page_size = (size_t)sysconf(_SC_PAGESIZE);
    size_t transparent = transparent_size();
    struct store store = {.unit = round_up(LEAST_UNIT, page_size)};
    store.wants_huge = transparent > store.unit && transparent <= LARGEST_TRANSPARENT;
    store.chunk_step = store.wants_huge ? transparent : round_up(LARGE_BLOCK, page_size);
    can_collapse = store.wants_huge && syscall(SYS_madvise, NULL, 0, COLLAPSE) == 0;
    size_t memory_per_cpu = (size_t)(sysconf(_SC_PHYS_PAGES) / sysconf(_SC_NPROCESSORS_ONLN)) * page_size;
    pthread_mutex_lock(&pool_lock);
    stores[SMALL_PAGES] = store;
    pool_most_kept = memory_per_cpu / KEPT_SHARE;
    pthread_mutex_unlock(&pool_lock);
}

static size_t page_size_at(uintptr_t address)
{
    static const char field[] = "KernelPageSize:";
    FILE *smaps = fopen("/proc/thread-self/smaps", "re");
    if (smaps == NULL) {
        return 0;
    }
    char line[LINE_SIZE];
    size_t size = 0;
    for (bool inside = false; size == 0 && fgets(line, sizeof line, smaps) != NULL;) {
        char *rest = NULL;
        uintptr_t start = strtoul(line, &rest, 16);
        if (*rest == '-') {
            inside = start <= address && address < strtoul(rest + 1, NULL, 16);
        } else if (inside && strncmp(line, field, strlen(field)) == 0) {
            size = strtoul(line + strlen(field), NULL, 10) * KIB;
        }
    }
    (void)fclose(smaps);
    return size;
}

void pages_follow_malloc(size_t size)
{
    static atomic_bool asked;
    if (size < LARGE_BLOCK || asked || atomic_exchange(&asked, true)) {
        return;
    }
    size = size < LARGEST_PROBE ? size : LARGEST_PROBE;
    char *probe = malloc(size);
    size_t mallocs = probe != NULL ? page_size_at((uintptr_t)probe + size / 2) : 0;
    free(probe);
    if (mallocs > page_size) {
        pthread_mutex_lock(&pool_lock);
        struct store *store = &stores[HUGETLB_PAGES];
        store->unit = store->chunk_step = mallocs;
        store->hugetlb = true;
        pthread_mutex_unlock(&pool_lock);
    }
}

/*
 * Kernels give shared memory no transparent huge pages unless shmem_enabled says so, which it
 * rarely does, or MADV_COLLAPSE asks. That call fills holes, and so must come after the program's
 * first touch. A thread therefore does the work of khugepaged, at doubling intervals, and then ends.
 */

static atomic_int ticks; /* since the thread was last needed, plus one; zero if there is none */

static bool is_mostly_touched(char *address, size_t size)
{
    unsigned char resident[LARGEST_TRANSPARENT / (4 * KIB)];
    size_t touched = 0;
    if (size / page_size <= sizeof resident && mincore(address, size, resident) == 0) {
        for (size_t i = 0; i < size / page_size; i++) {
            touched += resident[i] & 1U;
        }
    }
    return 2 * touched * page_size >= size;
}

/* Finds the next would-be huge page from an offset on that is wholly in use, and moves the offset past it. */
static struct run next_uncollapsed(const struct store *store, uint64_t *offset)
{
    size_t units = store->chunk_step / store->unit;
    for (struct chunk *c = store->chunks; c != NULL; c = c->next) {
        for (size_t i = *offset > c->offset ? (*offset - c->offset) / store->unit : 0; i < c->unit_count; i += units) {
            if (!c->units[i].collapsed && next_with(c->used, 0, i, i + units) == i + units) {
                *offset = c->offset + (i + units) * store->unit;
                return (struct run){c, i};
            }
        }
    }
    return (struct run){0};
}

/* Returns whether any page is left for later. */
static bool collapse_touched(void)
{
    const struct store *store = &stores[SMALL_PAGES];
    bool left = false;
    for (uint64_t offset = 0;; nanosleep(&(struct timespec){.tv_nsec = YIELD_NS}, NULL)) {
        pthread_mutex_lock(&pool_lock);
        struct run page = next_uncollapsed(store, &offset);
        if (page.chunk != NULL) {
            /* No page changes for a device, as the kernel refuses pinned ones. So the host's hooks need not run. */
            page.chunk->units[page.first].collapsed =
                is_mostly_touched(run_address(page), store->chunk_step) &&
                (syscall(SYS_madvise, run_address(page), store->chunk_step, COLLAPSE) == 0 || errno == EINVAL);
            left |= !page.chunk->units[page.first].collapsed;
        }
        pthread_mutex_unlock(&pool_lock);
        if (page.chunk == NULL) {
            return left;
        }
    }
}

static void *collapse_for_a_while(void *unused)
{
    for (;;) {
        nanosleep(&(struct timespec){.tv_nsec = TICK_NS}, NULL);
        int tick = ++ticks;
        if (__builtin_popcount(tick) == 1 && (!collapse_touched() || tick >= LAST_TICK) &&
            atomic_compare_exchange_strong(&ticks, &tick, 0)) {
            return unused;
        }
    }
}

void pages_collapse_soon(size_t size)
{
    const struct store *store = &stores[SMALL_PAGES];
    if (!can_collapse || size < store->chunk_step || store->private_copy || atomic_exchange(&ticks, 1) != 0) {
        return;
    }
    sigset_t all;
    sigset_t before;
    pthread_t thread;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    if (pthread_create(&thread, NULL, collapse_for_a_while, NULL) == 0) {
        pthread_detach(thread);
    } else {
        ticks = 0;
    }
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}
