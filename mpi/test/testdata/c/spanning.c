// Which memory of a window that spans nodes is shared, and with whom.
#include "spanning.h"

#include <sys/mman.h>
#include <unistd.h>

void *take_memory(enum memory memory, MPI_Aint bytes) {
    void *base;
    if (memory != FROM_MPI) {
        return zeroes(bytes);
    }
    MPI_Alloc_mem(bytes, MPI_INFO_NULL, &base);
    return memset(base, 0, bytes);
}

void give_back(enum memory memory, void *base) { memory == FROM_MPI ? (void)MPI_Free_mem(base) : free(base); }

struct window window_over(MPI_Comm comm, enum flavor flavor, void *base, MPI_Aint bytes, MPI_Info info) {
    struct window w = {.flavor = flavor, .base = base};
    MPI_Aint at = 0;
    if (flavor == CREATE) {
        MPI_Win_create(base, bytes, 1, info, comm, &w.win);
    } else {
        MPI_Win_create_dynamic(info, comm, &w.win);
        MPI_Win_attach(w.win, base, bytes);
        MPI_Get_address(base, &at);
    }
    if (info != MPI_INFO_NULL) {
        MPI_Info_free(&info);
    }
    MPI_Allgather(&at, 1, MPI_AINT, w.at, 1, MPI_AINT, comm);
    return w;
}

void free_window(struct window *w) {
    if (w->flavor == DYNAMIC) {
        MPI_Win_fence(MPI_MODE_NOPRECEDE | MPI_MODE_NOSUCCEED, w->win);
        MPI_Win_detach(w->win, w->base);
    }
    MPI_Win_free(&w->win);
}

static MPI_Info asking(void) { return info_of("shmrma_adopt", "always"); }

struct window open_spanning(enum flavor flavor, enum memory memory, MPI_Aint bytes) {
    return window_over(MPI_COMM_WORLD, flavor, take_memory(memory, bytes), bytes, memory == ASKED ? asking() : MPI_INFO_NULL);
}

void close_spanning(struct window *w, enum memory memory) {
    if (memory != UNASKED) {
        expect_shared_memory(w);
    }
    free_window(w);
    give_back(memory, w->base);
}

int mate_of(int peer) {
    int mate = (peer + 1) % ranks;
    while (node_of[mate] != node_of[peer]) {
        mate = (mate + 1) % ranks;
    }
    return mate;
}

int stranger_to(int peer) {
    int stranger = peer;
    while (node_of[stranger] == node_of[peer]) {
        stranger = (stranger + 1) % ranks;
    }
    return stranger;
}

void dawdle(void) {
    for (int i = 0, found; i < 20; i++) {
        MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &found, MPI_STATUS_IGNORE);
        usleep(200);
    }
}

// By the kernel's account, which no bookkeeping of the engine's can flatter.
static bool is_shared(const void *address) {
    char line[4096];
    bool shared = false;
    FILE *maps = fopen("/proc/self/maps", "r");
    while (fgets(line, sizeof line, maps)) {
        char *next;
        uintptr_t from = strtoul(line, &next, 16), to = strtoul(next + 1, &next, 16);
        shared |= from <= (uintptr_t)address && (uintptr_t)address < to && next[4] == 's';
    }
    fclose(maps);
    return shared;
}

static MPI_Aint queried_size(MPI_Win win, int peer) {
    MPI_Aint size = -1;
    int unit;
    void *memory;
    MPI_Win_shared_query(win, peer, &size, &unit, &memory);
    return size;
}

// Every rank writes a word of its own at every rank.
static void exchange(struct window *w) {
    static long serial;
    long mine = ++serial * MAX_RANKS + rank;
    MPI_Win_fence(MPI_MODE_NOPRECEDE, w->win);
    for (int peer = 0; peer < ranks; peer++) {
        MPI_Put(&mine, 1, MPI_LONG, peer, w->at[peer] + 8L * rank, 1, MPI_LONG, w->win);
    }
    MPI_Win_fence(MPI_MODE_NOSUCCEED, w->win);
    for (int peer = 0; peer < ranks; peer++) {
        EQUAL(((long *)w->base)[peer], serial * MAX_RANKS + peer);
    }
    barrier();
}

enum { BYTES = 8 * MAX_RANKS };

static bool has_xpmem(void) { return access("/dev/xpmem", R_OK | W_OK) == 0; }

CASE(spanning_query_gives_memory_of_node_mates, SPANNING | ENGINE) {
    for (enum memory memory = FROM_MPI; memory <= ASKED; memory++) {
        struct window w = open_spanning(CREATE, memory, BYTES + 16L * rank);
        for (int peer = 0; peer < ranks; peer++) {
            EQUAL(queried_size(w.win, peer), node_of[peer] == node_of[rank] ? BYTES + 16L * peer : 0);
        }
        int mate = mate_of(rank), stranger = stranger_to(rank);
        long *theirs = peer_memory(w.win, mate, BYTES + 16L * mate), got = 0;
        CHECK(peer_memory(w.win, rank, BYTES + 16L * rank) == w.base);
        exchange(&w);
        EQUAL(theirs[stranger], ((long *)w.base)[stranger]); // the host's put has reached the same pages
        theirs[MAX_RANKS - 1] = 70 + mate;
        MPI_Win_fence(0, w.win);
        MPI_Get(&got, 1, MPI_LONG, stranger, BYTES - 8, 1, MPI_LONG, w.win);
        MPI_Win_fence(0, w.win);
        EQUAL(got, 70 + stranger);
        EQUAL(((long *)w.base)[MAX_RANKS - 1], 70 + rank);
        close_spanning(&w, memory);
    }
}

CASE(spanning_malloc_is_adopted_only_when_asked, SPANNING | ENGINE) {
    EACH_FLAVOR(flavor) {
        for (enum memory memory = ASKED; memory <= UNASKED && !has_xpmem(); memory++) {
            struct window w = open_spanning(flavor, memory, BYTES);
            exchange(&w);
            if (flavor == CREATE && mate_of(rank) != rank) {
                EQUAL(queried_size(w.win, mate_of(rank)), memory == ASKED ? BYTES : 0);
            }
            EQUAL(is_shared(w.base), memory == ASKED && mate_of(rank) != rank);
            barrier();
            free_window(&w);
            CHECK(!is_shared(w.base));
            free(w.base);
        }
    }
}

CASE(spanning_node_mates_may_differ_in_memory, SPANNING | ENGINE) {
    for (int odd_one = 0; odd_one < ranks && !has_xpmem(); odd_one++) {
        enum memory memory = rank == odd_one ? UNASKED : FROM_MPI;
        struct window w = open_spanning(CREATE, memory, BYTES);
        exchange(&w);
        if (mate_of(rank) != rank) {
            EQUAL(queried_size(w.win, mate_of(rank)), mate_of(rank) == odd_one ? 0 : BYTES);
        }
        free_window(&w);
        give_back(memory, w.base);
    }
}

// The second window lies further on in the same page.
static void share_a_page(enum flavor first, enum flavor second) {
    // A page of the heap may still be adopted, if an adapter held it when the last window was freed.
    char *base = mmap(NULL, 2L * BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memset(base, 0, 2L * BYTES);
    struct window hosts = window_over(MPI_COMM_WORLD, first, base, BYTES, MPI_INFO_NULL);
    struct window asked = window_over(MPI_COMM_WORLD, second, base + BYTES, BYTES, asking());
    exchange(&asked);
    exchange(&hosts);
    CHECKF(!is_shared(base), "adopted under a window of flavor %d, for one of flavor %d", first, second);
    free_window(&hosts);
    exchange(&asked);
    CHECKF(!is_shared(base), "adopted under its own window of flavor %d", second);
    free_window(&asked);

    asked = window_over(MPI_COMM_WORLD, first, base, BYTES, asking());
    hosts = window_over(MPI_COMM_WORLD, second, base + BYTES, BYTES, MPI_INFO_NULL);
    bool adopted = is_shared(base);
    CHECK(adopted || mate_of(rank) == rank || has_xpmem());
    exchange(&asked);
    free_window(&asked);
    exchange(&hosts);
    CHECKF(is_shared(base) == adopted, "released under a window of flavor %d, by one of flavor %d", second, first);
    free_window(&hosts);
    munmap(base, 2L * BYTES);
}

// An adapter would go on using the old pages.
CASE(spanning_pages_stay_while_the_host_has_them, SPANNING | ENGINE) {
    EACH_FLAVOR(flavor) {
        share_a_page(flavor, CREATE);
        share_a_page(flavor, DYNAMIC);
    }
}

CASE(spanning_creation_leaves_messages_alone, SPANNING) {
    MPI_Comm comm;
    MPI_Request request;
    int got = -1;
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    MPI_Irecv(&got, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, comm, &request);
    struct window w = window_over(comm, CREATE, take_memory(FROM_MPI, BYTES), BYTES, MPI_INFO_NULL);
    exchange(&w);
    MPI_Send(&rank, 1, MPI_INT, right, 5, comm);
    wait_for(1, &request);
    EQUAL(got, left);
    MPI_Comm_free(&comm);
    exchange(&w);
    close_spanning(&w, FROM_MPI);
}

CASE(spanning_put_outside_an_epoch_fails, SPANNING) {
    struct window w = open_spanning(CREATE, FROM_MPI, BYTES);
    MPI_Win_set_errhandler(w.win, MPI_ERRORS_RETURN);
    for (int round = 0; round < 2; round++) {
        CHECK(MPI_Put(&(long){1}, 1, MPI_LONG, mate_of(rank), BYTES - 8, 1, MPI_LONG, w.win) != MPI_SUCCESS);
        expect_shared_memory(&w); // in an epoch that then ends
    }
    EQUAL(((long *)w.base)[MAX_RANKS - 1], 0);
    close_spanning(&w, FROM_MPI);
}
