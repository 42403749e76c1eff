// Windows under ulimit. Each case needs its limits before the first window, and so has a launch of its own.
#include "cases.h"

#include <dirent.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <pthread.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

static const long MIB = 1L << 20;

static long status(const char *field) {
    char line[256];
    long value = 0;
    FILE *file = fopen("/proc/self/status", "r");
    while (fgets(line, sizeof line, file)) {
        if (strncmp(line, field, strlen(field)) == 0) {
            value = strtol(line + strlen(field), NULL, 10);
        }
    }
    fclose(file);
    return value;
}

static long address_space(void) { return status("VmSize:") << 10; }

static long mapped_segments(void) {
    char line[4096], *rest;
    long sum = 0;
    FILE *maps = fopen("/proc/self/maps", "r");
    while (fgets(line, sizeof line, maps)) {
        if (strstr(line, "memfd:shmrma")) {
            long start = strtol(line, &rest, 16);
            sum += strtol(rest + 1, NULL, 16) - start;
        }
    }
    fclose(maps);
    return sum;
}

static long file_sizes(void) {
    long sum = 0;
    DIR *folder = opendir("/proc/self/fd");
    for (const struct dirent *entry; (entry = readdir(folder));) {
        char name[256] = "";
        struct stat file;
        if (readlinkat(dirfd(folder), entry->d_name, name, sizeof name - 1) > 0 && strstr(name, "memfd:shmrma") &&
            fstatat(dirfd(folder), entry->d_name, &file, 0) == 0) {
            sum += file.st_size;
        }
    }
    closedir(folder);
    return sum;
}

static rlim_t limit(int resource, rlim_t value) {
    struct rlimit before;
    getrlimit(resource, &before);
    EQUAL(setrlimit(resource, &(struct rlimit){value, before.rlim_max}), 0);
    return before.rlim_cur;
}

static void use_window(enum flavor flavor, bool on_the_engine) {
    struct window w = open_window_with(flavor, 64, MPI_INFO_NULL);
    EQUAL(served(w.win), on_the_engine);
    pass_ranks_round(&w);
    close_window(&w);
}

// Touches only the last byte.
static void use_large_window(enum flavor flavor, MPI_Aint size, MPI_Info info) {
    const long slack = 128 * MIB; // what is kept for the next window
    long space = mapped_segments(), files = file_sizes(), allocated = ranks * size;
    char *base, mine = (char)(1 + rank);
    MPI_Win win;
    if (flavor == CREATE) {
        MPI_Alloc_mem(size, MPI_INFO_NULL, &base);
        MPI_Win_create(base, size, 1, info, MPI_COMM_WORLD, &win);
    } else {
        (flavor == SHARED ? MPI_Win_allocate_shared : MPI_Win_allocate)(size, 1, info, MPI_COMM_WORLD, &base, &win);
    }
    SERVED(win);
    base[size - 1] = 0;
    MPI_Win_fence(0, win);
    MPI_Put(&mine, 1, MPI_CHAR, right, size - 1, 1, MPI_CHAR, win);
    MPI_Win_fence(0, win);
    EQUAL(base[size - 1], 1 + left);
    EQUAL(((char *)peer_memory(win, right, size))[size - 1], mine);
    CHECKF(mapped_segments() - space < allocated + slack, "%ld bytes take %ld of address space", allocated, mapped_segments() - space);
    long growth = file_sizes() - files;
    MPI_Win_free(&win);
    if (flavor == CREATE) {
        MPI_Free_mem(base);
    } else {
        CHECKF(growth < allocated + slack, "%ld bytes take %ld in files", allocated, growth);
        CHECKF(file_sizes() - files < slack, "%ld bytes leave %ld in files", allocated, file_sizes() - files);
    }
    CHECKF(mapped_segments() - space < slack, "%ld bytes leave %ld of address space", allocated, mapped_segments() - space);
}

CASE(large_windows_fit_their_limits, ENGINE | NAMED) {
    limit(RLIMIT_AS, 4096 * MIB);
    limit(RLIMIT_FSIZE, 2048 * MIB);
    use_window(ALLOCATE, true);
    MPI_Info apart = info_of("alloc_shared_noncontig", "true");
    const long sizes[] = {1100 * MIB, 17 * MIB, 600 * MIB + 1, 40 * MIB, 1024 * MIB, 31 * MIB, 300 * MIB - 1};
    for (int i = 0; i < COUNT(sizes); i++) {
        use_large_window(SHARED, sizes[i] / ranks, MPI_INFO_NULL);
        use_large_window(SHARED, sizes[i], apart);
        use_large_window(ALLOCATE, sizes[i], MPI_INFO_NULL);
        use_large_window(CREATE, sizes[i], MPI_INFO_NULL);
    }
    MPI_Info_free(&apart);
}

// The last rank alone has the limit. A window that is made after it has been lifted is served.
static void steps_aside(int resource, rlim_t value) {
    rlim_t before = rank == ranks - 1 ? limit(resource, value) : 0;
    use_window(ALLOCATE, false);
    use_window(SHARED, false);
    if (rank == ranks - 1) {
        limit(resource, before);
    }
    use_window(ALLOCATE, true);
}

CASE(a_limit_from_the_start, ENGINE | NAMED) { use_window(ALLOCATE, false); }
CASE(too_little_address_space, ENGINE | NAMED) { steps_aside(RLIMIT_AS, 1000000L << 10); }
CASE(too_little_data, ENGINE | NAMED) { steps_aside(RLIMIT_DATA, (status("VmData:") << 10) + 30 * MIB); }
CASE(too_small_files, ENGINE | NAMED) { steps_aside(RLIMIT_FSIZE, 512L << 10); }

CASE(too_few_descriptors, ENGINE | NAMED) {
    int lowest = open("/proc/self/status", O_RDONLY);
    close(lowest);
    steps_aside(RLIMIT_NOFILE, lowest + 6);
}

// ulimit -u binds neither root's processes nor the threads that have these capabilities. The effective user stays.
static void obey_thread_limit(void) {
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
    struct __user_cap_data_struct sets[2];
    const uid_t nobody = 65534;
    EQUAL(getuid() == 0 ? setresuid(nobody, -1, -1) : 0, 0);
    EQUAL(syscall(SYS_capget, &header, sets), 0);
    sets[0].effective &= ~(1U << CAP_SYS_RESOURCE | 1U << CAP_SYS_ADMIN);
    EQUAL(syscall(SYS_capset, &header, sets), 0);
}

// Several threads enter Go at once. Each needs a stack there, and Go collects garbage on threads of its own.
enum { CROWD = 6, ATTACHMENTS = 2000 };
static struct {
    struct window w;
    pthread_barrier_t line;
    pthread_t threads[CROWD];
    char bytes[CROWD][ATTACHMENTS];
} crowd;

static void *attach_many(void *bytes) {
    pthread_barrier_wait(&crowd.line);
    for (int i = 0; i < ATTACHMENTS; i++) {
        MPI_Win_attach(crowd.w.win, (char *)bytes + i, 1);
        MPI_Win_detach(crowd.w.win, (char *)bytes + i);
    }
    pthread_barrier_wait(&crowd.line);
    return NULL;
}

static void gather_crowd(void) {
    crowd.w = open_window(DYNAMIC, 64);
    pass_ranks_round(&crowd.w);
    pthread_barrier_init(&crowd.line, NULL, CROWD + 1);
    for (int i = 0; i < CROWD; i++) {
        EQUAL(pthread_create(&crowd.threads[i], NULL, attach_many, crowd.bytes[i]), 0);
    }
}

static void let_crowd_in(void) {
    pthread_barrier_wait(&crowd.line);
    pthread_barrier_wait(&crowd.line);
    pass_ranks_round(&crowd.w);
    for (int i = 0; i < CROWD; i++) {
        pthread_join(crowd.threads[i], NULL);
    }
    close_window(&crowd.w);
}

CASE(too_few_threads, ENGINE | NAMED | THREADS) {
    obey_thread_limit();
    rlim_t before = limit(RLIMIT_NPROC, 1);
    use_window(ALLOCATE, false);
    limit(RLIMIT_NPROC, before < 4000 ? before : 4000);
    gather_crowd();
    limit(RLIMIT_NPROC, 1);
    let_crowd_in();
    limit(RLIMIT_NPROC, before);
}

CASE(the_program_uses_up_its_address_space, ENGINE | NAMED | THREADS) {
    long before = address_space();
    rlim_t old = limit(RLIMIT_AS, before + 2048 * MIB);
    use_window(ALLOCATE, true);
    long taken = address_space() - before;
    CHECKF(taken < 1024 * MIB, "the engine takes %ld MiB", taken / MIB);
    gather_crowd();
    limit(RLIMIT_AS, address_space() + 16 * MIB); // for the host
    let_crowd_in();
    limit(RLIMIT_AS, old);
}
