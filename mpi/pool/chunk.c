#include "chunk.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#define LEAST_CHUNK (4 * MIB)
#define USUAL_CHUNK (64 * MIB) /* chunks double up to this, unless one block needs more */
#define LEAST_KEPT (8 * MIB)
#define USUAL_KEPT (64 * MIB) /* what glibc's malloc comes to keep */

enum {
    HUGE_SIZE_SHIFT = 26, /* MFD_HUGE_SHIFT, which glibc lacks */
    MOST_CHUNKS = 8192,   /* with two mappings each, a quarter of the usual vm.max_map_count */
};

struct store stores[STORES];
size_t pool_most_kept;
pthread_mutex_t pool_lock = PTHREAD_MUTEX_INITIALIZER;

static struct {
    struct chunk *items[MOST_CHUNKS];
    size_t count;
} by_address;

/* Freed units keep their pages up to a limit, which rises by what the program asks for again. */
static struct {
    size_t bytes, limit, discarded;
    unsigned outsized; /* blocks above the limit that were asked for after a discard */
} kept = {.limit = LEAST_KEPT};

static size_t least(size_t a, size_t b)
{
    return a < b ? a : b;
}

size_t next_with(const unsigned char *flags, int value, size_t from, size_t count)
{
    const unsigned char *found = from < count ? memchr(flags + from, value, count - from) : NULL;
    return found != NULL ? (size_t)(found - flags) : count;
}

static size_t first_ending_after(uintptr_t address)
{
    size_t low = 0;
    for (size_t high = by_address.count; low < high;) {
        size_t middle = (low + high) / 2;
        if ((uintptr_t)by_address.items[middle]->base + by_address.items[middle]->size > address) {
            high = middle;
        } else {
            low = middle + 1;
        }
    }
    return low;
}

struct run unit_at(uintptr_t address)
{
    size_t index = first_ending_after(address);
    if (index == by_address.count || address < (uintptr_t)by_address.items[index]->base) {
        return (struct run){0};
    }
    struct chunk *c = by_address.items[index];
    return (struct run){c, (address - (uintptr_t)c->base) >> __builtin_ctzl(c->store->unit)};
}

bool store_is_open(const struct store *store)
{
    struct stat file;
    return !store->private_copy && store->inode != 0 && fstat(store->fd, &file) == 0 && file.st_dev == store->device &&
           file.st_ino == store->inode;
}

static bool open_store(struct store *store)
{
    unsigned pages = store->hugetlb ? MFD_HUGETLB | (unsigned)__builtin_ctzl(store->unit) << HUGE_SIZE_SHIFT : 0;
    int fd = memfd_create("shmrma-pool", MFD_CLOEXEC | MFD_ALLOW_SEALING | pages);
    if (fd < 0) {
        return false;
    }
    struct stat file;
    if (fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_SEAL) != 0 || fstat(fd, &file) != 0) {
        close(fd);
        return false;
    }
    store->fd = fd;
    store->device = file.st_dev;
    store->inode = file.st_ino;
    return true;
}

/* Returns why the memfd cannot reach to end, or NULL. */
static const char *grow_store(struct store *store, uint64_t end)
{
    if (store->private_copy) {
        return "the process is a forked child";
    }
    if (store->inode == 0 && !open_store(store)) {
        return "no memfd can be made (ulimit -n)";
    }
    if (!store_is_open(store)) {
        return "the program has closed the pool's descriptor";
    }
    struct rlimit limit;
    if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && end > limit.rlim_cur) {
        return "the pool would exceed RLIMIT_FSIZE (ulimit -f)"; /* which raises SIGXFSZ */
    }
    /* The seal refuses when the file is longer already. */
    return ftruncate(store->fd, (off_t)end) == 0 || errno == EPERM ? NULL : "the pool's memfd cannot grow";
}

static char *map_aligned(const struct store *store, uint64_t offset, size_t size, size_t alignment)
{
    char *room = mmap(NULL, size + alignment, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (room == MAP_FAILED) {
        return NULL;
    }
    size_t before = -(uintptr_t)room & (alignment - 1);
    char *base = mmap(room + before, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED | MAP_NORESERVE, store->fd, (off_t)offset);
    if (base == MAP_FAILED) {
        munmap(room, size + alignment);
        return NULL;
    }
    if (before > 0) {
        munmap(room, before);
    }
    munmap(base + size, alignment - before);
    if (store->wants_huge) {
        madvise(base, size, MADV_HUGEPAGE);
    }
    return base;
}

static size_t description_size(size_t units)
{
    return sizeof(struct chunk) + units * (sizeof(struct unit) + sizeof(struct slab) + 2);
}

/* Takes the lowest offsets that are free, since peers keep whatever they have mapped. */
static struct chunk *add_chunk(struct store *store, size_t size, size_t alignment, const char **reason)
{
    uint64_t offset = 0;
    struct chunk **link = &store->chunks;
    for (; *link != NULL && (*link)->offset - offset < size; link = &(*link)->next) {
        offset = (*link)->offset + (*link)->size;
    }
    if ((*reason = grow_store(store, offset + size)) != NULL) {
        return NULL;
    }
    *reason = "the process is out of address space (ulimit -v, vm.max_map_count)";
    size_t count = size / store->unit;
    struct chunk *c = MAP_FAILED;
    if (by_address.count == MOST_CHUNKS ||
        (c = mmap(NULL, description_size(count), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)) == MAP_FAILED) {
        return NULL;
    }
    char *base = map_aligned(store, offset, size, round_up(alignment, store->chunk_step));
    if (base == NULL) {
        munmap(c, description_size(count));
        return NULL;
    }
    struct slab *slabs = (struct slab *)(c->units + count);
    unsigned char *flags = (unsigned char *)(slabs + count);
    *c = (struct chunk){store, *link, base, size, offset, .unit_count = count, .used = flags, .kept = flags + count, .slabs = slabs};
    *link = c;
    store->mapped += size;
    struct chunk **items = by_address.items;
    size_t index = first_ending_after((uintptr_t)base);
    memmove(items + index + 1, items + index, (by_address.count++ - index) * sizeof(struct chunk *));
    items[index] = c;
    return c;
}

static void remove_if_empty(struct chunk *c)
{
    if (c->used_count + c->kept_count > 0) {
        return;
    }
    struct chunk **link = &c->store->chunks;
    while (*link != c) {
        link = &(*link)->next;
    }
    *link = c->next;
    c->store->mapped -= c->size;
    size_t index = first_ending_after((uintptr_t)c->base);
    memmove(by_address.items + index, by_address.items + index + 1, (--by_address.count - index) * sizeof(struct chunk *));
    munmap(c->base, c->size);
    munmap(c, description_size(c->unit_count));
}

static int allocate_in_file(struct run run, size_t count, int mode)
{
    const struct store *store = run.chunk->store;
    int result = -1;
    while (store_is_open(store) &&
           (result = fallocate(store->fd, mode, (off_t)(run.chunk->offset + run.first * store->unit), (off_t)(count * store->unit))) != 0 &&
           errno == EINTR) {
    }
    return result;
}

/* The host's registration caches hook the C library's madvise, so that call must come first. */
static void discard(struct run run, size_t count)
{
    size_t size = count * run.chunk->store->unit;
    if (madvise(run_address(run), size, MADV_REMOVE) != 0 &&                              /* which refuses locked pages */
        allocate_in_file(run, count, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE) != 0) { /* and a child has no file */
        madvise(run_address(run), size, MADV_DONTNEED);
    }
    size_t step = run.chunk->store->chunk_step / run.chunk->store->unit;
    for (size_t i = run.first / step * step; i < run.first + count; i += step) {
        run.chunk->units[i].collapsed = false;
    }
    kept.discarded = least(kept.discarded + size, USUAL_KEPT);
}

static void discard_kept(void)
{
    for (size_t index = by_address.count; index-- > 0;) {
        struct chunk *c = by_address.items[index];
        for (size_t first = 0, end = 0; c->kept_count > 0; c->kept_count -= end - first) {
            first = next_with(c->kept, 1, end, c->unit_count);
            end = next_with(c->kept, 0, first, c->unit_count);
            discard((struct run){c, first}, end - first);
            memset(c->kept + first, 0, end - first);
        }
        remove_if_empty(c);
    }
    kept.bytes = 0;
}

/* Taking the first run that fits reuses kept pages, and lets later chunks fall empty. */
static struct run find_free(const struct store *store, size_t count, size_t alignment)
{
    for (struct chunk *c = store->chunks; c != NULL; c = c->next) {
        for (size_t first = 0; c->unit_count - c->used_count >= count;) {
            first = next_with(c->used, 0, first, c->unit_count);
            first += (-(uintptr_t)run_address((struct run){c, first}) & (alignment - 1)) / store->unit;
            if (first + count > c->unit_count) {
                break;
            }
            size_t end = next_with(c->used, 1, first, first + count);
            if (end == first + count) {
                return (struct run){c, first};
            }
            first = end;
        }
    }
    return (struct run){0};
}

static struct chunk *extend(struct store *store, size_t size, size_t alignment, const char **reason)
{
    /* The kernel would grant this, and kill the process when it touched the pages. */
    struct sysinfo machine;
    if (sysinfo(&machine) == 0 && size / machine.mem_unit > machine.totalram + machine.totalswap) {
        *reason = "it exceeds the machine's memory";
        return NULL;
    }
    size_t needed = round_up(size, store->chunk_step);
    size_t ample = round_up(least(store->mapped + LEAST_CHUNK, USUAL_CHUNK), store->chunk_step);
    struct chunk *c = add_chunk(store, needed > ample ? needed : ample, alignment, reason);
    if (c == NULL) {
        discard_kept();
        c = add_chunk(store, needed, alignment, reason);
    }
    return c;
}

static bool space_is_limited(void)
{
    struct rlimit limit;
    return getrlimit(RLIMIT_AS, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY;
}

/* Shared pages cost more to touch than malloc's, so even an outsized block is kept if it comes back again and again. */
static void learn_from_miss(size_t size)
{
    size_t missed = least(size, kept.discarded);
    kept.discarded -= missed;
    if (kept.limit < USUAL_KEPT) {
        kept.limit = least(kept.limit + missed, USUAL_KEPT);
    }
    if (missed == USUAL_KEPT && size > kept.limit && size <= pool_most_kept && !space_is_limited() && ++kept.outsized == 2) {
        kept.outsized = 0;
        kept.limit = least(kept.limit + size, pool_most_kept);
    }
}

/* Unlike fallocate, a reservation takes all or nothing. An empty pool, even for a moment, kills forked children. */
static bool has_huge_pages(const struct store *store, size_t count)
{
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_HUGETLB | __builtin_ctzl(store->unit) << HUGE_SIZE_SHIFT;
    void *trial = mmap(NULL, count * store->unit, PROT_READ | PROT_WRITE, flags, -1, 0);
    return trial != MAP_FAILED && munmap(trial, count * store->unit) == 0;
}

struct run run_take(struct store *store, size_t size, size_t alignment, const char **reason)
{
    size_t count = round_up(size, store->unit) / store->unit;
    struct run run = find_free(store, count, alignment);
    if (run.chunk == NULL && (run.chunk = extend(store, size, alignment, reason)) == NULL) {
        return run;
    }
    struct chunk *c = run.chunk;
    size_t reused = 0;
    for (size_t first = run.first, end = run.first + count; (first = next_with(c->kept, 1, first, end)) < end;) {
        size_t length = next_with(c->kept, 0, first, end) - first;
        reused += length;
        first += length;
    }
    memset(c->kept + run.first, 0, count);
    c->kept_count -= reused;
    kept.bytes -= reused * store->unit;
    /* A fault would raise SIGBUS where this merely fails. */
    if (store->hugetlb && reused < count && (!has_huge_pages(store, count - reused) || allocate_in_file(run, count, 0) != 0)) {
        discard(run, count);
        remove_if_empty(c);
        *reason = "there are too few huge pages";
        return (struct run){0};
    }
    learn_from_miss((count - reused) * store->unit);
    memset(c->used + run.first, 1, count);
    c->used_count += count;
    c->units[run.first].run = count;
    return run;
}

void run_give_back(struct run run)
{
    struct chunk *c = run.chunk;
    size_t count = c->units[run.first].run;
    size_t size = count * c->store->unit;
    if (size > kept.limit) {
        discard(run, count);
    } else {
        if (kept.bytes + size > kept.limit) {
            discard_kept();
        }
        memset(c->kept + run.first, 1, count);
        c->kept_count += count;
        kept.bytes += size;
    }
    c->units[run.first].run = 0;
    memset(c->used + run.first, 0, count);
    c->used_count -= count;
    remove_if_empty(c);
}
