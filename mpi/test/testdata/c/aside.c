// Whatever keeps the engine from a window, the program runs.
#include "cases.h"

#include <sys/resource.h>
#include <unistd.h>

// Returns whether the engine served it.
static bool use_a_window_on(MPI_Comm comm) {
    int me, size, *mine;
    MPI_Win win;
    MPI_Comm_rank(comm, &me);
    MPI_Comm_size(comm, &size);
    MPI_Win_allocate(64, sizeof(int), MPI_INFO_NULL, comm, &mine, &win);
    *mine = -1;
    MPI_Win_fence(0, win);
    MPI_Put(&me, 1, MPI_INT, (me + 1) % size, 0, 1, MPI_INT, win);
    MPI_Win_fence(0, win);
    EQUAL(*mine, (me + size - 1) % size);
    bool was_served = served(win);
    MPI_Win_free(&win);
    return was_served;
}

// The last rank starts late and comes late, and must be awaited whether or not it has the engine.
__attribute__((constructor)) static void start_late(void) {
    if (getenv("START_LATE")) {
        usleep(200000);
    }
}

// Rank 0 waits for the last rank's answer, which waits for rank 0 to take its message.
static bool use_a_window_after_a_message(void) {
    MPI_Request request = MPI_REQUEST_NULL;
    int got = -1;
    if (rank == 0) {
        MPI_Irecv(&got, 1, MPI_INT, left, 0, MPI_COMM_WORLD, &request);
    }
    if (right == 0) {
        usleep(100000);
        MPI_Ssend(&rank, 1, MPI_INT, 0, 0, MPI_COMM_WORLD);
    }
    bool was_served = use_a_window_on(MPI_COMM_WORLD);
    wait_for(1, &request);
    EQUAL(got, rank == 0 ? left : -1);
    return was_served;
}

CASE(aside_from_no_window, NAMED) {
    CHECK(use_a_window_after_a_message());
    CHECK(use_a_window_on(MPI_COMM_WORLD));
    CHECK(use_a_window_on(MPI_COMM_SELF));
}

CASE(aside_from_every_window, NAMED) {
    CHECK(!use_a_window_on(MPI_COMM_SELF));
    CHECK(!use_a_window_after_a_message());
    CHECK(!use_a_window_on(MPI_COMM_WORLD));
}

CASE(aside_from_the_world, NAMED) {
    CHECK(!use_a_window_on(MPI_COMM_WORLD));
    CHECK(!use_a_window_on(MPI_COMM_WORLD));
}

CASE(aside_from_the_last_rank, NAMED) {
    MPI_Comm others;
    MPI_Comm_split(MPI_COMM_WORLD, right == 0, 0, &others);
    CHECK(!use_a_window_after_a_message());
    EQUAL(use_a_window_on(others), right != 0);
    CHECK(!use_a_window_on(MPI_COMM_WORLD));
    MPI_Comm_free(&others);
}

CASE(aside_without_go, NAMED) {
    void *memory;
    MPI_Alloc_mem(1 << 20, MPI_INFO_NULL, &memory);
    char line[4096];
    FILE *maps = fopen("/proc/self/maps", "r");
    while (fgets(line, sizeof line, maps)) {
        CHECKF(!strstr(line, "libshmrma-engine") && !strstr(line, "memfd:shmrma"), "%s", line);
    }
    fclose(maps);
    MPI_Free_mem(memory);
}

// Only the last rank lacks them, and only for a while.
CASE(aside_while_descriptors_lack, NAMED) {
    CHECK(use_a_window_on(MPI_COMM_SELF));
    struct rlimit usual;
    getrlimit(RLIMIT_NOFILE, &usual);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){right == 0 ? 0 : usual.rlim_cur, usual.rlim_max});
    struct window w = open_window_with(DYNAMIC, 8, info_of("no_locks", "false"));
    setrlimit(RLIMIT_NOFILE, &usual);
    CHECK(!served(w.win));
    pass_ranks_round(&w);
    close_window(&w);
    CHECK(use_a_window_on(MPI_COMM_WORLD));
}

CASE(aside_from_no_empty_part_with_a_unit_of_zero, NAMED) {
    MPI_Win win;
    int *mine, *unit, found, got_unit;
    MPI_Aint size = rank == 0 ? sizeof(int) : 0;
    MPI_Win_allocate_shared(size, (int)size, MPI_INFO_NULL, MPI_COMM_WORLD, &mine, &win);
    SERVED(win);
    MPI_Win_get_attr(win, MPI_WIN_DISP_UNIT, &unit, &found);
    EQUAL(*unit, size);
    MPI_Win_shared_query(win, 1, &size, &got_unit, &mine);
    CHECK(size == 0 && got_unit == 0);
    MPI_Win_shared_query(win, 0, &size, &got_unit, &mine);
    MPI_Win_fence(0, win);
    if (rank == 1) {
        MPI_Put(&ranks, 1, MPI_INT, 0, 0, 1, MPI_INT, win);
    }
    MPI_Win_fence(0, win);
    EQUAL(*mine, ranks);
    MPI_Win_free(&win);
}

CASE(aside_from_all_of_memory, NAMED) {
    MPI_Win win;
    int mine = -1;
    MPI_Aint here, addresses[MAX_RANKS];
    MPI_Get_address(&mine, &here);
    MPI_Allgather(&here, 1, MPI_AINT, addresses, 1, MPI_AINT, MPI_COMM_WORLD);
    MPI_Win_create(MPI_BOTTOM, PTRDIFF_MAX, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    MPI_Win_fence(0, win);
    MPI_Put(&rank, 1, MPI_INT, right, addresses[right], 1, MPI_INT, win);
    MPI_Win_fence(0, win);
    EQUAL(mine, left);
    MPI_Win_free(&win);
}

static void use_windows_across(MPI_Comm inter, bool high) {
    MPI_Comm merged;
    MPI_Intercomm_merge(inter, high, &merged);
    CHECK(!use_a_window_on(merged));
    MPI_Comm_free(&merged);
}

// Runs in the parents and, through SPAWN, in their children. Both have a rank 0.
CASE(aside_from_other_worlds, NAMED) {
    MPI_Comm inter, connected;
    MPI_Comm_get_parent(&inter);
    bool child = inter != MPI_COMM_NULL;
    if (!child) {
        MPI_Comm_spawn("/bin/sh", (char *[]){"-c", getenv("SPAWN"), NULL}, 1, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &inter, MPI_ERRCODES_IGNORE);
    }
    use_windows_across(inter, child);
    EQUAL(use_a_window_on(MPI_COMM_WORLD), getenv("LD_PRELOAD") != NULL);

    char port[MPI_MAX_PORT_NAME] = "";
    if (child) {
        MPI_Open_port(MPI_INFO_NULL, port);
        MPI_Bcast(port, sizeof port, MPI_CHAR, MPI_ROOT, inter);
        MPI_Comm_accept(port, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &connected);
    } else {
        MPI_Bcast(port, sizeof port, MPI_CHAR, 0, inter);
        MPI_Comm_connect(port, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &connected);
    }
    use_windows_across(connected, child);
    MPI_Comm_disconnect(&connected);
    MPI_Comm_disconnect(&inter);
}

CASE(aside_from_no_kinds_of_memory, NAMED) {
    char hosts[MPI_MAX_INFO_VAL + 1] = "";
    struct window theirs = open_window_with(ALLOCATE, 8, info_of("shmrma_disable", "true"));
    const char *kinds = info_value(theirs.win, "mpi_memory_alloc_kinds");
    snprintf(hosts, sizeof hosts, "%s", kinds ? kinds : "");
    close_window(&theirs);
    struct window ours = open_window(ALLOCATE, 8);
    kinds = info_value(ours.win, "mpi_memory_alloc_kinds");
    CHECKF(hosts[0] == '\0' || (kinds && strcmp(kinds, hosts) == 0), "\"%s\", and the host has \"%s\"", kinds ? kinds : "", hosts);
    close_window(&ours);
}
