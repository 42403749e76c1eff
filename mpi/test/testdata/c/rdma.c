// Messages from and into window memory, which the host may have registered with an adapter.
// With RDMA_PACKETS naming an adapter's counter, they must also have gone through it.
#include "cases.h"

#include <unistd.h>

enum { BYTES = 1 << 20, HALF = BYTES / 2, WORDS = HALF / sizeof(uint64_t), LARGEST_PACKET = 4096, HUGE_PAGE = 2 << 20 };

static uint64_t round_number;

static uint64_t word(int sender, size_t index) { return round_number << 40 | (uint64_t)sender << 32 | index; }

// Every rank starts a round, with words that no earlier one had.
static void fill(uint64_t *words) {
    round_number++;
    for (size_t i = 0; i < WORDS; i++) {
        words[i] = word(rank, i);
    }
    barrier();
}

static void want_words(const uint64_t *words, int sender, const char *what) {
    size_t wrong = 0;
    for (size_t i = 0; i < WORDS; i++) {
        wrong += words[i] != word(sender, i);
    }
    CHECKF(wrong == 0, "%s: %zu of %zu words are wrong", what, wrong, (size_t)WORDS);
}

static long packets(void) {
    char line[32] = "";
    const char *counter = getenv("RDMA_PACKETS");
    FILE *file = counter ? fopen(counter, "r") : NULL;
    if (file) {
        CHECK(fgets(line, sizeof line, file) != NULL);
        fclose(file);
    }
    return strtol(line, NULL, 10);
}

// Sends the first half of some memory into the second half of the right neighbour's.
static void pass_on(uint64_t *from, uint64_t *to, const char *when) {
    long before = packets();
    MPI_Sendrecv(from, HALF, MPI_BYTE, right, 0, to + WORDS, HALF, MPI_BYTE, left, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    barrier();
    long sent = packets() - before;
    CHECKF(!getenv("RDMA_PACKETS") || sent >= HALF / LARGEST_PACKET, "%s: the adapter sent only %ld packets", when, sent);
}

static void exchange(uint64_t *memory, const char *when) {
    fill(memory);
    pass_on(memory, memory, when);
    want_words(memory + WORDS, left, when);
}

// Each rank sends from its left neighbour's memory, and receives into it.
static void exchange_through(uint64_t *lefts, uint64_t *own, const char *when) {
    barrier();
    fill(own);
    pass_on(lefts, lefts, when);
    want_words(own + WORDS, left, when);
}

static bool has_pointer(MPI_Win win, int peer) {
    MPI_Aint size;
    int unit;
    void *memory;
    MPI_Win_shared_query(win, peer, &size, &unit, &memory);
    return size != 0;
}

// The kernel may hold a page for a moment.
static uint64_t *await_pointer(MPI_Win win, int peer) {
    while (!has_pointer(win, peer)) {
        usleep(100000);
    }
    return peer_memory(win, peer, BYTES);
}

// The second window's pointers are at the addresses of the first one's, over other pages.
static void exchange_around_windows(uint64_t *memory) {
    for (int i = 0; i < 2; i++) {
        exchange(memory, "before the window");
        MPI_Win win = create_window(memory, BYTES, 1, MPI_COMM_WORLD);
        uint64_t *lefts = await_pointer(win, left);
        want_words(lefts, left, "the neighbour's memory");
        barrier();
        exchange(memory, "during the window");
        want_words(lefts + WORDS, (left + ranks - 1) % ranks, "what the neighbour received");
        exchange_through(lefts, memory, "through a pointer");
        MPI_Win_free(&win);
    }
    exchange(memory, "after the window");
}

// A transparent huge page is pinned as a whole, so this shares none with the host's own buffers.
static uint64_t *private_memory(void) { return aligned_alloc(HUGE_PAGE, HUGE_PAGE); }

CASE(rdma_on_malloc, ENGINE | POINTERS | NAMED) {
    uint64_t *memory = private_memory();
    exchange_around_windows(memory);
    free(memory);
}

CASE(rdma_on_alloc_mem, ENGINE | POINTERS | NAMED) {
    for (int i = 0; i < 2; i++) {
        uint64_t *memory;
        MPI_Alloc_mem(BYTES, MPI_INFO_NULL, &memory);
        exchange_around_windows(memory);
        MPI_Free_mem(memory);
    }
}

static void exchange_in_two_windows(enum flavor flavor, const char *noncontiguous) {
    void *first = NULL;
    for (int i = 0; i < 2; i++) {
        struct window w = open_window_with(flavor, BYTES, info_of("alloc_shared_noncontig", noncontiguous));
        SERVED(w.win);
        CHECKF(i == 0 || w.base == first, "the address was not reused, so nothing is shown");
        first = w.base;
        exchange(w.base, "in its own part");
        exchange_through(peer_memory(w.win, left, BYTES), w.base, "in a neighbour's part");
        close_window(&w);
    }
}

CASE(rdma_on_reused_allocate_window, ENGINE | POINTERS | NAMED) { exchange_in_two_windows(ALLOCATE, "false"); }

CASE(rdma_on_reused_shared_window, ENGINE | POINTERS | NAMED) {
    exchange_in_two_windows(SHARED, "false");
    exchange_in_two_windows(SHARED, "true");
}

// Only for a host that sends by RDMA. The registration outlives the send, and rank 0 ends
// it while it waits in a fence.
CASE(rdma_under_way_defers_adoption, ENGINE | POINTERS | NAMED) {
    uint64_t *memory = private_memory();
    exchange(memory, "before the window");
    MPI_Win win = create_window(memory, BYTES, 1, MPI_COMM_WORLD);
    fill(memory);
    MPI_Request request = MPI_REQUEST_NULL;
    if (rank == 0) {
        MPI_Isend(memory, HALF, MPI_BYTE, 1, 0, MPI_COMM_WORLD, &request);
    }
    barrier();
    CHECKF(rank != 1 || !has_pointer(win, 0), "the buffer of a pending send was adopted");
    MPI_Win_fence(0, win);
    if (rank == 1) {
        MPI_Recv(memory + WORDS, HALF, MPI_BYTE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        want_words(memory + WORDS, 0, "the pending send");
    }
    wait_for(1, &request);
    barrier();
    if (rank == 1) {
        await_pointer(win, 0);
    }
    MPI_Win_fence(0, win);
    exchange(memory, "once adopted");
    MPI_Win_free(&win);
    exchange(memory, "after the window");
    free(memory);
}
