/*
 * shmrma-probe, an ordinary MPI program that `shmrma doctor` runs in place of each rank. It makes a
 * window of each flavor within every node, and two across them. A node's first rank writes its findings on standard
 * error, as "probe KEY VALUE", so that they stay in order with the engine's lines.
 */
#include <mpi.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* The buffer can hold whole transparent huge pages, and its message is long enough for a host to register it. */
enum { BUFFER_BYTES = 8 << 20, WINDOW_BYTES = 4096 };

enum memory { ALLOCATE, SHARED, ALLOC_MEM, MALLOC, ATTACHED };

static bool tells_user, has_engine;

__attribute__((format(printf, 2, 3))) static void tell(const char *key, const char *format, ...)
{
    char text[MPI_MAX_LIBRARY_VERSION_STRING];
    va_list values;
    va_start(values, format);
    (void)vsnprintf(text, sizeof text, format, values);
    va_end(values);
    if (tells_user) {
        (void)fprintf(stderr, "probe %s %.*s\n", key, (int)strcspn(text, "\n"), text);
    }
}

/* Returns a number of KiB from a file of /proc: the first, or that of the mapping which holds an address. */
static long kibibytes(const char *path, const void *address, const char *field)
{
    FILE *file = fopen(path, "re");
    long value = 0;
    char line[512];
    for (bool inside = address == NULL; file != NULL && fgets(line, sizeof line, file) != NULL;) {
        char *rest = NULL;
        uintptr_t start = strtoull(line, &rest, 16);
        if (address != NULL && *rest == '-') {
            inside = (uintptr_t)address >= start && (uintptr_t)address < strtoull(rest + 1, NULL, 16);
        } else if (inside && strncmp(line, field, strlen(field)) == 0) {
            value = strtol(line + strlen(field), NULL, 10);
        }
    }
    if (file != NULL) {
        (void)fclose(file);
    }
    return value;
}

static void tell_most(MPI_Comm node, const char *key, long value)
{
    MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_LONG, MPI_MAX, node);
    tell(key, "%ld", value);
}

static void tell_libraries(void)
{
    FILE *maps = fopen("/proc/self/maps", "re");
    char line[4200];
    while (maps != NULL && fgets(line, sizeof line, maps) != NULL) {
        const char *path = strchr(line, '/');
        if (path != NULL && strstr(strrchr(path, '/'), "shmrma") != NULL && strstr(line, " r-xp ") != NULL) {
            tell("library", "%s", path);
        }
    }
    if (maps != NULL) {
        (void)fclose(maps);
    }
}

/* Each rank has the next as its target. */
struct ring {
    MPI_Comm comm;
    int rank, next, previous;
};

static struct ring ring_of(MPI_Comm comm)
{
    int rank = 0;
    int ranks = 0;
    MPI_Comm_rank(comm, &rank);
    MPI_Comm_size(comm, &ranks);
    return (struct ring){comm, rank, (rank + 1) % ranks, (rank + ranks - 1) % ranks};
}

static void check_put(struct ring ring, MPI_Win win, int *own, MPI_Aint disp)
{
    *own = -1;
    MPI_Win_fence(0, win);
    MPI_Put(&ring.rank, 1, MPI_INT, ring.next, disp, 1, MPI_INT, win);
    MPI_Win_fence(0, win);
    int right = *own == ring.previous;
    MPI_Allreduce(MPI_IN_PLACE, &right, 1, MPI_INT, MPI_LAND, ring.comm);
    tell("right", "%d", right);
}

static bool is_served(MPI_Win win)
{
    MPI_Info info = MPI_INFO_NULL;
    int keys = 0;
    bool served = false;
    MPI_Win_get_info(win, &info);
    MPI_Info_get_nkeys(info, &keys);
    for (int i = 0; i < keys; i++) {
        char key[MPI_MAX_INFO_KEY + 1];
        MPI_Info_get_nthkey(info, i, key);
        served |= strcmp(key, "shmrma_adopt") == 0;
    }
    MPI_Info_free(&info);
    return served;
}

static int make_window(enum memory memory, MPI_Comm comm, int **own, MPI_Win *win)
{
    switch (memory) {
    case ALLOCATE: return MPI_Win_allocate(WINDOW_BYTES, 1, MPI_INFO_NULL, comm, own, win);
    case SHARED: return MPI_Win_allocate_shared(WINDOW_BYTES, 1, MPI_INFO_NULL, comm, own, win);
    case ATTACHED: return MPI_Win_create_dynamic(MPI_INFO_NULL, comm, win);
    default: return MPI_Win_create(*own, WINDOW_BYTES, 1, MPI_INFO_NULL, comm, win);
    }
}

static void try_adoption(struct ring ring, MPI_Win win, int *own)
{
    MPI_Aint size = 0;
    int unit = 0;
    void *theirs = NULL;
    tell("trial", "adoption");
    MPI_Win_shared_query(win, ring.next, &size, &unit, &theirs);
    tell("pointer", "%d", size > 0);
    check_put(ring, win, own, 0);
}

/* mate is a node-mate's rank if the ring spans nodes and there is one, and otherwise MPI_PROC_NULL. */
static void try_window(const char *name, enum memory memory, struct ring ring, int *own, int mate)
{
    MPI_Win win = MPI_WIN_NULL;
    tell("trial", "%s", name);
    int code = make_window(memory, ring.comm, &own, &win);
    if (code != MPI_SUCCESS) {
        char text[MPI_MAX_ERROR_STRING];
        MPI_Error_string(code, text, &(int){0});
        tell("failed", "%s", text);
        return;
    }
    bool served = is_served(win);
    has_engine |= served;
    tell("served", "%d", served);
    MPI_Aint disp = 0;
    if (memory == ATTACHED) {
        MPI_Win_attach(win, own, WINDOW_BYTES);
        MPI_Get_address(own, &disp);
        MPI_Sendrecv_replace(&disp, 1, MPI_AINT, ring.previous, 0, ring.next, 0, ring.comm, MPI_STATUS_IGNORE);
    }
    check_put(ring, win, own, disp);
    if (memory == MALLOC && served && ring.next != ring.rank) {
        try_adoption(ring, win, own);
    }
    /* Without the engine, the host may fail the call or give a wrong answer. */
    if (mate != MPI_PROC_NULL && (served || (memory == ALLOCATE && has_engine))) {
        MPI_Aint size = 0;
        MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
        code = MPI_Win_shared_query(win, mate, &size, &(int){0}, &(void *){NULL});
        tell("mate", "%d", code == MPI_SUCCESS && size > 0);
    }
    MPI_Win_free(&win);
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Comm comm = MPI_COMM_NULL;
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &comm);
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    struct ring node = ring_of(comm);
    struct ring world = ring_of(MPI_COMM_WORLD);
    tells_user = node.rank == 0;

    char version[MPI_MAX_LIBRARY_VERSION_STRING];
    int ranks = 0;
    int ranks_here = 0;
    MPI_Get_library_version(version, &(int){0});
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    MPI_Comm_size(comm, &ranks_here);
    tell("host", "%s", version);
    tell("ranks", "%d", ranks);
    tell("ranks_here", "%d", ranks_here);
    tell_most(comm, "pinned_at_start", kibibytes("/proc/self/status", NULL, "VmPin:"));

    char *buffer = malloc(BUFFER_BYTES);
    if (buffer == NULL) {
        return MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
    }
    char *middle = buffer + BUFFER_BYTES / 2;
    memset(buffer, 0, BUFFER_BYTES);
    MPI_Sendrecv(buffer, BUFFER_BYTES / 2, MPI_BYTE, world.next, 0, middle, BUFFER_BYTES / 2, MPI_BYTE, world.previous, 0, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE);
    tell_most(comm, "pinned", kibibytes("/proc/self/status", NULL, "VmPin:"));
    tell("page", "%ld", kibibytes("/proc/self/smaps", middle, "KernelPageSize:"));
    tell("transparent", "%ld", kibibytes("/proc/self/smaps", middle, "AnonHugePages:"));

    int *block = NULL;
    MPI_Alloc_mem(WINDOW_BYTES, MPI_INFO_NULL, &block);
    try_window("allocate", ALLOCATE, node, NULL, MPI_PROC_NULL);
    try_window("shared", SHARED, node, NULL, MPI_PROC_NULL);
    try_window("create, MPI_Alloc_mem", ALLOC_MEM, node, block, MPI_PROC_NULL);
    try_window("dynamic, malloc", ATTACHED, node, (int *)middle, MPI_PROC_NULL);
    try_window("create, malloc", MALLOC, node, (int *)middle, MPI_PROC_NULL);
    if (ranks_here < ranks) {
        MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
        int mate = world.rank;
        MPI_Sendrecv_replace(&mate, 1, MPI_INT, node.previous, 0, node.next, 0, comm, MPI_STATUS_IGNORE);
        mate = mate != world.rank ? mate : MPI_PROC_NULL;
        try_window("across nodes", ALLOC_MEM, world, block, mate);
        try_window("across nodes, allocate", ALLOCATE, world, NULL, mate);
    }
    tell_libraries();
    MPI_Free_mem(block);
    free(buffer);
    MPI_Comm_free(&comm);
    return MPI_Finalize();
}
