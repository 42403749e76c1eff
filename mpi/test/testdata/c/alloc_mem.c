// MPI_Alloc_mem, and other memory that needs no adoption. The launches forbid adoption, so only such memory gives pointers.
#include "cases.h"

#include <pthread.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#define MIB (1L << 20)

static const long sizes[] = {1, 64, 1000, 4096, 100000, 131073, 3 * MIB + 5};

static char *alloc_with(long size, MPI_Info info) {
    char *block;
    MPI_Alloc_mem(size, info, &block);
    if (info != MPI_INFO_NULL) {
        MPI_Info_free(&info);
    }
    return block;
}

static char *alloc(long size) { return alloc_with(size, MPI_INFO_NULL); }

static char *filled(long size, int value) { return memset(alloc(size), value, size); }

static bool holds_only(const char *block, long size, int value) {
    return block[0] == (char)value && memcmp(block, block + 1, size - 1) == 0;
}

// Returns a field of /proc/self/smaps, in KiB, for the mapping at an address; -1 unless that is the pool's.
static long pool_field(const void *address, const char *field) {
    char line[4096], *rest;
    long value = -1;
    FILE *smaps = fopen("/proc/self/smaps", "r");
    for (bool inside = false; value < 0 && fgets(line, sizeof line, smaps);) {
        uintptr_t start = strtoul(line, &rest, 16);
        if (*rest == '-') {
            inside = start <= (uintptr_t)address && (uintptr_t)address < strtoul(rest + 1, NULL, 16) && strstr(line, "shmrma-pool");
        } else if (inside && strncmp(line, field, strlen(field)) == 0) {
            value = strtol(line + strlen(field), NULL, 10);
        }
    }
    fclose(smaps);
    return value;
}

static bool in_pool(const void *address) { return pool_field(address, "Size:") > 0; }

// Returns the lowest descriptor of the pool's memfd.
static int pool_descriptor(void) {
    for (int fd = 0; fd < 1024; fd++) {
        char path[64], target[256] = "";
        snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
        if (readlink(path, target, sizeof target - 1) > 0 && strstr(target, "shmrma-pool")) {
            return fd;
        }
    }
    return -1;
}

static long pool_bytes(void) {
    struct stat file = {0};
    CHECK(fstat(pool_descriptor(), &file) == 0);
    return file.st_blocks * 512;
}

static void expect_mapped(char *mine, long size) {
    memset(mine, rank + 1, size);
    MPI_Win win = create_window(mine, size, 1, MPI_COMM_WORLD);
    MPI_Win_fence(0, win);
    char *theirs = peer_memory(win, right, size);
    CHECK(holds_only(theirs, size, right + 1));
    memset(theirs, 50 + rank, size);
    MPI_Win_fence(0, win);
    CHECK(holds_only(mine, size, 50 + left));
    MPI_Win_free(&win);
}

CASE(alloc_mem_is_mapped_in_whole_or_part, ENGINE | POINTERS) {
    for (int i = 0; i < COUNT(sizes); i++) {
        char *block = alloc(sizes[i]);
        expect_mapped(block, sizes[i]);
        expect_mapped(block + sizes[i] / 3, (sizes[i] + 1) / 2);
        MPI_Free_mem(block);
    }
    char *large = alloc(100 * MIB);
    expect_mapped(large + 99 * MIB + 1, MIB - 1);
    MPI_Free_mem(large);
}

// Each round's block may take the address and the offset of the one before.
CASE(alloc_mem_is_attached, ENGINE) {
    MPI_Win win;
    MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    SERVED(win);
    MPI_Win_lock_all(0, win);
    for (char round = 1; round < 15; round++) {
        long size = round % 3 ? sizes[round % COUNT(sizes)] : (70 + round) * MIB;
        char *block = alloc(size);
        MPI_Aint last = (MPI_Aint)block + size - 1, theirs;
        MPI_Win_attach(win, block, size);
        MPI_Sendrecv(&last, 1, MPI_AINT, left, 0, &theirs, 1, MPI_AINT, right, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        MPI_Put(&round, 1, MPI_CHAR, right, theirs, 1, MPI_CHAR, win);
        MPI_Win_flush(right, win);
        barrier();
        EQUAL(block[size - 1], round);
        MPI_Win_detach(win, block);
        MPI_Free_mem(block);
    }
    MPI_Win_unlock_all(win);
    MPI_Win_free(&win);
}

// Vectors and single elements meet on rank 0's window, which is another rank's part of the shared one.
CASE(alloc_mem_like_a_peers_shared_part_is_mapped, ENGINE | POINTERS) {
    enum { WORDS = 20000, ROUNDS = 300 };
    static long ones[WORDS];
    for (int i = 0; i < WORDS; i++) {
        ones[i] = 1;
    }
    for (int apart = 0; apart < 2; apart++) {
        long *mine, old;
        MPI_Win shared;
        MPI_Info info = info_of("alloc_shared_noncontig", apart ? "true" : "false");
        MPI_Win_allocate_shared(sizeof ones, 1, info, MPI_COMM_WORLD, &mine, &shared);
        MPI_Info_free(&info);
        long *theirs = peer_memory(shared, right, sizeof ones);
        expect_mapped((char *)theirs, sizeof ones);
        memset(theirs, 0, sizeof ones);
        MPI_Win win = create_window(theirs, sizeof ones, sizeof(long), MPI_COMM_WORLD);
        MPI_Win_lock_all(0, win);
        for (int i = 0; i < ROUNDS; i++) {
            MPI_Accumulate(ones, WORDS, MPI_LONG, 0, 0, WORDS, MPI_LONG, MPI_SUM, win);
            for (int word = 0; word < WORDS; word += 100) {
                MPI_Fetch_and_op(ones, &old, MPI_LONG, 0, word, MPI_SUM, win);
            }
        }
        MPI_Win_unlock_all(win);
        MPI_Win_free(&win);
        for (int word = 0; rank == 1 && word < WORDS; word++) {
            EQUAL(mine[word], ranks * ROUNDS * (word % 100 ? 1 : 2));
        }
        MPI_Win_free(&shared);
    }
}

CASE(alloc_mem_serves_messages_and_the_hosts_windows, PORTABLE) {
    enum { LONGEST_PUT = 50000 }; // MPICH takes turns with its peer for every few KiB, which is slow on a busy machine
    for (int i = 0; i < COUNT(sizes); i++) {
        int size = (int)sizes[i], length = size < LONGEST_PUT ? size : LONGEST_PUT;
        char *out = filled(size, rank + i), *in = alloc(size);
        MPI_Sendrecv(out, size, MPI_CHAR, right, 0, in, size, MPI_CHAR, left, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        CHECK(holds_only(in, size, left + i));
        MPI_Win win;
        MPI_Info info = info_of("shmrma_disable", "true");
        MPI_Win_create(in, size, 1, info, MPI_COMM_WORLD, &win);
        MPI_Info_free(&info);
        CHECK(!served(win));
        MPI_Win_fence(0, win);
        MPI_Put(memset(out, 100 + rank, length), length, MPI_CHAR, right, size - length, length, MPI_CHAR, win);
        MPI_Win_fence(0, win);
        CHECK(holds_only(in + size - length, length, 100 + left));
        MPI_Win_free(&win);
        MPI_Free_mem(out);
        MPI_Free_mem(in);
    }
}

CASE(alloc_mem_follows_its_info, ENGINE) {
    for (long alignment = 1; alignment <= 1024 * MIB; alignment *= 4) {
        char text[32], *blocks[COUNT(sizes)];
        snprintf(text, sizeof text, "%ld", alignment);
        for (int i = 0; i < COUNT(sizes); i++) {
            blocks[i] = alloc_with(sizes[i], info_of("mpi_minimum_memory_alignment", text));
            EQUAL((uintptr_t)blocks[i] % alignment, 0);
            blocks[i][sizes[i] - 1] = 1;
        }
        CHECK(in_pool(blocks[0]));
        for (int i = 0; i < COUNT(sizes); i++) {
            MPI_Free_mem(blocks[i]);
        }
    }
    const struct {
        const char *key, *value;
        bool pooled;
    } infos[] = {{"alloc_shm", "true", true},   {"shmrma_disable", "false", true},           {"shmrma_disable", "true", false},
                 {"mpool_hints", "any", false}, {"mpi_memory_alloc_kinds", "system", false}};
    for (int i = 0; i < COUNT(infos); i++) {
        char *block = memset(alloc_with(100, info_of(infos[i].key, infos[i].value)), 1, 100);
        CHECKF(in_pool(block) == infos[i].pooled, "%s=%s", infos[i].key, infos[i].value);
        EQUAL(MPI_Free_mem(block), MPI_SUCCESS);
    }
}

static int class_of(int code) {
    MPI_Error_class(code, &code);
    return code;
}

static void handle_errors_by(MPI_Errhandler handler) {
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, handler);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, handler);
}

CASE(alloc_mem_refuses_bad_input, ENGINE) {
    char *block;
    handle_errors_by(MPI_ERRORS_RETURN);
    EQUAL(class_of(MPI_Alloc_mem(-1, MPI_INFO_NULL, &block)), MPI_ERR_ARG);
    EQUAL(class_of(MPI_Alloc_mem(8, MPI_INFO_NULL, NULL)), MPI_ERR_ARG);
    MPI_Info by_host = info_of("shmrma_disable", "true");
    int hosts_class = class_of(MPI_Alloc_mem(1L << 45, by_host, &block)); // MPICH 4.0 reports success
    MPI_Info_free(&by_host);
    block = NULL;
    EQUAL(class_of(MPI_Alloc_mem(1L << 45, MPI_INFO_NULL, &block)), hosts_class);
    CHECK(!in_pool(block));
    EQUAL(MPI_Free_mem(alloc(0)), MPI_SUCCESS);
    for (int i = 1; i < COUNT(sizes); i++) {
        block = alloc(sizes[i]);
        EQUAL(class_of(MPI_Free_mem(block + sizes[i] / 2)), MPI_ERR_BASE);
        char *neighbour = alloc(sizes[i]); // which keeps the mapping
        EQUAL(MPI_Free_mem(block), MPI_SUCCESS);
        if (in_pool(block)) {
            EQUAL(class_of(MPI_Free_mem(block)), MPI_ERR_BASE);
        }
        MPI_Free_mem(neighbour);
    }
    handle_errors_by(MPI_ERRORS_ARE_FATAL);
}

// It needs a pool that has not learnt to keep more.
CASE(the_pool_holds_only_touched_pages, ENGINE | NAMED) {
    enum { BLOCKS = 1200, SIZE = 100000 };
    MPI_Free_mem(alloc(1));
    long before = pool_bytes();
    char *untouched = alloc(512 * MIB), *blocks[BLOCKS];
    CHECK(in_pool(untouched) && pool_bytes() <= before);
    memset(untouched, 1, 20 * MIB);
    MPI_Free_mem(untouched);
    CHECK(pool_bytes() <= before);
    for (int i = 0; i < BLOCKS; i++) {
        blocks[i] = filled(SIZE, 1);
    }
    CHECK(pool_bytes() >= (long)BLOCKS * SIZE);
    for (int i = 0; i < BLOCKS; i++) {
        MPI_Free_mem(blocks[i]);
    }
    CHECKF(pool_bytes() < 80 * MIB, "%ld bytes are held", pool_bytes());
}

static atomic_bool churned_enough;

// Blocks that overlapped, or pages that were discarded while in use, would lose their marks.
static void *churn(void *number) {
    enum { SLOTS = 40, STEPS = 3000, STRIDE = 4000 };
    unsigned seed = (unsigned)(uintptr_t)number;
    struct {
        char *block, mark;
        long size;
    } slots[SLOTS] = {0};
    for (int step = 0, closing = 0; closing < SLOTS; step++) {
        bool goes_on = closing == 0 && (step < STEPS || !churned_enough);
        int i = goes_on ? rand_r(&seed) % SLOTS : closing++;
        for (long at = slots[i].size - 1; at >= 0; at -= STRIDE) {
            EQUAL(slots[i].block[at], slots[i].mark);
        }
        if (slots[i].block) {
            MPI_Free_mem(slots[i].block);
        }
        if (goes_on) {
            slots[i].size = 1 + rand_r(&seed) % (1 << rand_r(&seed) % 22);
            slots[i].block = alloc(slots[i].size);
            slots[i].mark = (char)(1 + rand_r(&seed) % 127);
            for (long at = slots[i].size - 1; at >= 0; at -= STRIDE) {
                slots[i].block[at] = slots[i].mark;
            }
        }
    }
    return NULL;
}

static bool ended_well(pid_t child) {
    int status;
    return waitpid(child, &status, 0) == child && status == 0;
}

// The parent writes before the child looks, and the child before the parent does.
static void fork_over_blocks(int generations) {
    char *blocks[COUNT(sizes)], token;
    int written[2];
    for (int i = 0; i < COUNT(sizes); i++) {
        blocks[i] = filled(sizes[i], 7);
    }
    CHECK(pipe(written) == 0);
    pid_t child = fork();
    if (child == 0) {
        bool good = read(written[0], &token, 1) == 1;
        for (int i = 0; i < COUNT(sizes); i++) {
            good &= holds_only(blocks[i], sizes[i], 7);
            memset(blocks[i], 9, sizes[i]);
        }
        pid_t grandchild = generations > 1 ? fork() : -1;
        if (grandchild == 0) {
            _exit(!holds_only(blocks[2], sizes[2], 9) || !memset(blocks[2], 10, sizes[2]));
        }
        good &= generations == 1 || (ended_well(grandchild) && holds_only(blocks[2], sizes[2], 9));
        for (int i = 0; i < COUNT(sizes); i++) {
            MPI_Free_mem(blocks[i]);
        }
        _exit(!good);
    }
    for (int i = 0; i < COUNT(sizes); i++) {
        memset(blocks[i], 8, sizes[i]);
    }
    CHECK(write(written[1], "", 1) == 1 && ended_well(child));
    for (int i = 0; i < COUNT(sizes); i++) {
        CHECK(holds_only(blocks[i], sizes[i], 8));
        MPI_Free_mem(blocks[i]);
    }
    close(written[0]);
    close(written[1]);
}

CASE(alloc_mem_is_private_to_a_child, PORTABLE) { fork_over_blocks(2); }

CASE(alloc_mem_serves_threads_while_one_forks, THREADS) {
    pthread_t threads[3];
    churned_enough = false;
    for (int i = 0; i < COUNT(threads); i++) {
        pthread_create(&threads[i], NULL, churn, (void *)(uintptr_t)(i + 1)); // NOLINT(performance-no-int-to-ptr)
    }
    for (int i = 0; i < 3; i++) {
        fork_over_blocks(1);
    }
    churned_enough = true;
    for (int i = 0; i < COUNT(threads); i++) {
        pthread_join(threads[i], NULL);
    }
}

CASE(alloc_mem_yields_to_the_file_size_limit, ENGINE) {
    struct rlimit before;
    getrlimit(RLIMIT_FSIZE, &before);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){100 * MIB, before.rlim_max});
    char *block = alloc(600 * MIB);
    setrlimit(RLIMIT_FSIZE, &before);
    block[600 * MIB - 1] = 1;
    CHECK(!in_pool(block));
    MPI_Free_mem(block);
}

CASE(a_file_in_place_of_the_pool_is_left_alone, ENGINE | NAMED) {
    char *early = filled(MIB, 3);
    int fd = pool_descriptor(), file = memfd_create("the program's", 0);
    CHECK(dup2(file, fd) == fd);
    char *late = alloc(600 * MIB);
    CHECK(!in_pool(late) && lseek(file, 0, SEEK_END) == 0 && holds_only(early, MIB, 3));
    pid_t child = fork();
    if (child == 0) {
        _exit(!holds_only(early, MIB, 3) || !holds_only(memset(early, 4, MIB), MIB, 4));
    }
    CHECK(ended_well(child) && holds_only(early, MIB, 3));
    MPI_Free_mem(late);
    MPI_Free_mem(early);
}

// With no address space for a copy, the child still keeps its writes to itself.
CASE(the_address_space_is_nearly_full, ENGINE | NAMED) {
    char *block = memset(alloc(300 * MIB), 3, MIB), text[64] = "", *more;
    FILE *statm = fopen("/proc/self/statm", "r");
    CHECK(fgets(text, sizeof text, statm));
    fclose(statm);
    struct rlimit before;
    getrlimit(RLIMIT_AS, &before);
    setrlimit(RLIMIT_AS, &(struct rlimit){strtol(text, NULL, 10) * getpagesize() + 50 * MIB, before.rlim_max});
    CHECK(in_pool(more = filled(10 * MIB, 1)));
    pid_t child = fork();
    if (child == 0) {
        _exit(!holds_only(block, MIB, 3) || !holds_only(memset(block, 4, MIB), MIB, 4));
    }
    setrlimit(RLIMIT_AS, &before);
    CHECK(ended_well(child) && holds_only(block, MIB, 3));
    MPI_Free_mem(more);
    MPI_Free_mem(block);
}

CASE(the_host_gives_all_memory, ENGINE | NAMED) {
    char *block = alloc(1000);
    CHECK(!in_pool(block) && pool_descriptor() < 0);
    MPI_Free_mem(block);
}

// For a launch in which malloc has hugetlb pages.
CASE(the_pool_has_hugetlb_pages, ENGINE | NAMED) {
    const long size = 3 * MIB + 5;
    char *block = alloc(size), *too_many = alloc(600 * MIB);
    CHECK(pool_field(block, "KernelPageSize:") * 1024 > getpagesize());
    EQUAL(pool_field(too_many, "KernelPageSize:") * 1024, getpagesize());
    expect_mapped(block + 5, size - 5);
    fork_over_blocks(1);
    MPI_Free_mem(too_many);
    MPI_Free_mem(block);
}

// For a launch in which malloc has transparent huge pages. Only what is touched may get any.
CASE(the_pool_gets_transparent_huge_pages, ENGINE | NAMED) {
    char *block = memset(alloc(200 * MIB), 5, 8 * MIB);
    while (pool_field(block, "ShmemPmdMapped:") == 0 && holds_only(block, 8 * MIB, 5)) {
        usleep(20000);
        MPI_Free_mem(alloc(4 * MIB)); // which makes the pool try again, if the kernel had no huge page
    }
    CHECK(holds_only(block, 8 * MIB, 5) && pool_field(block, "ShmemPmdMapped:") > 0 && pool_bytes() <= 16 * MIB);
    expect_mapped(block, 8 * MIB);
    MPI_Free_mem(block);
}
