// Memory that the host writes to, or that only the host can reach.
#include "cases.h"

#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

static char *pages(int count, int protection) {
    return mmap(NULL, count * (size_t)getpagesize(), protection, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

static bool is_private(const void *address) {
    char line[4096];
    bool found = false;
    FILE *maps = fopen("/proc/self/maps", "r");
    while (fgets(line, sizeof line, maps)) {
        char *rest;
        uintptr_t start = strtoul(line, &rest, 16), end = strtoul(rest + 1, &rest, 16);
        found |= start <= (uintptr_t)address && (uintptr_t)address < end && rest[4] == 'p';
    }
    fclose(maps);
    return found;
}

static MPI_Win window_with(void *base, MPI_Aint bytes, const char *key, const char *value) {
    MPI_Win win;
    MPI_Info info = info_of(key, value);
    if (base) {
        MPI_Win_create(base, bytes, 1, info, MPI_COMM_WORLD, &win);
    } else {
        MPI_Win_create_dynamic(info, MPI_COMM_WORLD, &win);
    }
    MPI_Info_free(&info);
    return win;
}

static MPI_Win hosts_window(void *base) { return window_with(base, 8, "shmrma_disable", "true"); }
static MPI_Win adopting_window(void *base) { return window_with(base, 8, "shmrma_adopt", "always"); }

static void pass_ranks(MPI_Win win, void *base) { pass_ranks_round(&(struct window){.win = win, .base = base}); }

static bool gets_adopted(char *base) {
    MPI_Win win = adopting_window(base);
    bool adopted = !is_private(base);
    pass_ranks(win, base);
    MPI_Win_free(&win);
    return adopted;
}

// The first of these windows may be made before Go is loaded.
CASE(declined_windows_keep_their_pages, ENGINE | NAMED) {
    char *page = pages(2, PROT_READ | PROT_WRITE), *next = page + getpagesize();
    for (int round = 0; round < 2; round++) {
        MPI_Win host = hosts_window(page);
        CHECK(!gets_adopted(page + 64));
        CHECK(gets_adopted(next));
        pass_ranks(host, page);
        void *base;
        MPI_Win_get_attr(host, MPI_WIN_BASE, &base, &(int){0});
        CHECK(base == page);
        MPI_Win_free(&host);
        CHECK(gets_adopted(page + 64));
    }
    MPI_Win dynamic = hosts_window(NULL);
    MPI_Win_attach(dynamic, page, 8);
    MPI_Win_attach(dynamic, next, 8);
    CHECK(!gets_adopted(page + 64));
    MPI_Win_detach(dynamic, page);
    CHECK(gets_adopted(page + 64));
    CHECK(!gets_adopted(next + 64));
    MPI_Win_free(&dynamic);
    CHECK(gets_adopted(next + 64));
}

CASE(declined_windows_put_off_a_release, ENGINE | NAMED) {
    char *page = pages(1, PROT_READ | PROT_WRITE);
    MPI_Win ours = adopting_window(page + 64), host = hosts_window(page);
    MPI_Win_free(&ours);
    CHECK(!is_private(page));
    pass_ranks(host, page);
    MPI_Win_free(&host);
    CHECK(is_private(page));
    EQUAL(*(int *)page, 100 + left);
}

// The host's puts fill an array while the engine's windows come and go on its first page.
CASE(declined_windows_lose_no_put, ENGINE | NAMED) {
    enum { WORDS = 400, ROUNDS = 30, MARGIN = 16 };
    long *all = zeroes((WORDS + MARGIN) * sizeof(long)), *array = all + MARGIN, *source = zeroes(WORDS * sizeof(long));
    MPI_Win host = window_with(array, WORDS * sizeof(long), "shmrma_disable", "true");
    MPI_Info always = info_of("shmrma_adopt", "always");
    MPI_Win_lock_all(0, host);
    for (long round = 1; round <= ROUNDS; round++) {
        barrier();
        if (rank == 0) {
            for (int i = 0; i < WORDS; i++) {
                source[i] = round;
                MPI_Put(source + i, 1, MPI_LONG, 1, i * (MPI_Aint)sizeof(long), 1, MPI_LONG, host);
            }
            MPI_Win_flush(1, host);
        } else {
            MPI_Win ours;
            MPI_Win_create(all, MARGIN * sizeof(long), 1, always, MPI_COMM_SELF, &ours);
            MPI_Win_free(&ours);
        }
        barrier();
        MPI_Win_sync(host);
        for (int i = 0; rank == 1 && i < WORDS; i++) {
            EQUAL(array[i], round);
        }
    }
    MPI_Win_unlock_all(host);
    MPI_Info_free(&always);
    MPI_Win_free(&host);
    free(all), free(source);
}

CASE(nothing_is_swapped_under_senders_that_write, ENGINE | NAMED) {
    CHECK(!gets_adopted(pages(1, PROT_READ | PROT_WRITE)));
}

CASE(declined_for_memory_without_access, ENGINE | NAMED) {
    MPI_Win win;
    MPI_Win_create(pages(1, rank == 0 ? PROT_NONE : PROT_READ | PROT_WRITE), 64, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    CHECK(!served(win));
    MPI_Win_free(&win);
}

static bool serves_with_kinds(const char *kinds) {
    MPI_Win win = window_with(NULL, 0, kinds ? "mpi_assert_memory_alloc_kinds" : "other", kinds ? kinds : "1");
    bool is_served = served(win);
    MPI_Win_free(&win);
    return is_served;
}

// GPU_DRIVER names an empty library. It stays loaded, so this case comes last.
CASE(declined_beside_a_gpu_driver, ENGINE | NAMED) {
    CHECK(serves_with_kinds(NULL));
    CHECK(rank != 0 || dlopen(getenv("GPU_DRIVER"), RTLD_NOW) != NULL);
    EQUAL(serves_with_kinds(NULL), getenv("SHMRMA_GPU_BUFFERS") != NULL);
    EQUAL(serves_with_kinds("system,cuda:device"), getenv("SHMRMA_GPU_BUFFERS") != NULL);
    CHECK(serves_with_kinds("system"));
    CHECK(serves_with_kinds("mpi:alloc_mem, System"));
}
