// These cases fail if a barrier is missing, and cannot fail otherwise. They need two ranks,
// and see a fault only while both run at once. osc/litmus_test.go has the same in Go.
#include "cases.h"

#include <sys/mman.h>
#include <unistd.h>

// Fills the store buffer with cache misses, behind which the next store waits.
static void slow_stores(long count) {
    enum { SIZE = 64 << 20 };
    static volatile char *memory;
    static size_t next;
    if (!memory) {
        char *pages = aligned_alloc(2 << 20, SIZE);
        madvise(pages, SIZE, MADV_HUGEPAGE); // a TLB miss would hold up the store itself
        memory = memset(pages, 1, SIZE);
    }
    for (long i = 0; i < count; i++) {
        next = (next + 1299709) % SIZE;
        memory[next] = 1;
    }
}

static long total(long own) {
    MPI_Allreduce(MPI_IN_PLACE, &own, 1, MPI_LONG, MPI_SUM, MPI_COMM_WORLD);
    return own;
}

enum barrier { FLUSH, FLUSH_ALL, SYNC, UNLOCK_ALL, BARRIERS };

static void store(const struct window *w, long value, enum barrier how) {
    if (how == SYNC) {
        *(volatile long *)w->base = value;
        MPI_Win_sync(w->win);
        return;
    }
    MPI_Put(&value, 1, MPI_LONG, rank, 0, 1, MPI_LONG, w->win);
    if (how == FLUSH) {
        MPI_Win_flush(rank, w->win);
    } else if (how == FLUSH_ALL) {
        MPI_Win_flush_all(w->win);
    } else {
        MPI_Win_unlock_all(w->win);
        MPI_Win_lock_all(MPI_MODE_NOCHECK, w->win);
    }
}

// Each rank stores 1, 2, 3 and so on, and after each store and the barrier loads the other's
// count. Of two steps, at least one must see the other's store.
CASE(litmus_store_then_load, ENGINE | NAMED) {
    enum { STEPS = 2000, ENOUGH_OVERLAPS = 10000 };
    static long saw[2][STEPS + 1];
    struct window w = open_window(ALLOCATE, sizeof(long));
    const volatile long *theirs = peer_memory(w.win, right, sizeof(long));
    long *own = saw[rank];
    MPI_Win_lock_all(MPI_MODE_NOCHECK, w.win);
    for (enum barrier how = 0; how < BARRIERS; how++) {
        long reordered = 0;
        double end = MPI_Wtime() + 1;
        for (long overlaps = 0; overlaps < ENOUGH_OVERLAPS && !total(MPI_Wtime() > end);) {
            long changes = 0;
            store(&w, 0, how);
            barrier();
            for (long n = 1; n <= STEPS; n++) {
                slow_stores(12);
                store(&w, n, how);
                own[n] = *theirs;
                changes += own[n] != own[n - 1];
            }
            MPI_Allgather(MPI_IN_PLACE, 0, MPI_LONG, saw, STEPS + 1, MPI_LONG, MPI_COMM_WORLD);
            for (long n = 1; n <= STEPS; n++) {
                reordered += own[n] < STEPS && saw[right][own[n] + 1] < n;
            }
            overlaps += total(changes);
        }
        CHECKF(reordered == 0, "with barrier %d, %ld steps missed a store that missed theirs", how, reordered);
    }
    MPI_Win_unlock_all(w.win);
    close_window(&w);
}

enum { STRIPES = 64, GRANULE = (64 << 10) / sizeof(long) };

struct trial {
    MPI_Win win;
    MPI_Aint at;
    long number;
    volatile long *opened, *shut;
};

static void await(const volatile long *word, long number) {
    for (long spins = 0; *word < number; spins++) {
        if (spins > 1 << 20) {
            usleep(20);
        }
    }
}

static long add_one(struct trial t) {
    long old;
    MPI_Fetch_and_op(&(long){1}, &old, MPI_LONG, 0, t.at, MPI_SUM, t.win);
    MPI_Win_flush_local(0, t.win);
    return old;
}

static long add_singles(struct trial t, char *memory, int run) {
    long fetched = 0;
    while (run-- > 0) {
        fetched += add_one(t);
    }
    madvise(memory + t.at, GRANULE * sizeof(long), MADV_DONTNEED); // shared memory keeps its data
    *t.opened = t.number;
    slow_stores(32 + t.number % 31 * 16); // the moment has to be met by trying
    fetched += add_one(t);
    await(t.shut, t.number);
    return fetched;
}

static long add_vector(struct trial t) {
    static long operand[GRANULE] = {1};
    static _Alignas(64 << 10) long old[GRANULE];
    madvise(old + GRANULE / 2, sizeof old / 2, MADV_DONTNEED); // faults between the fetch and the sum
    await(t.opened, t.number);
    MPI_Get_accumulate(operand, GRANULE, MPI_LONG, old, GRANULE, MPI_LONG, 0, t.at, GRANULE, MPI_LONG, MPI_SUM, t.win);
    MPI_Win_flush(0, t.win);
    *t.shut = t.number;
    return old[0];
}

// Rank 0 opens a stripe by a run of single additions. Its next one is slow to announce itself,
// and then slow to land, for a page fault. Meanwhile rank 1 adds a vector, which shuts the stripe.
// No two additions may fetch the same value.
CASE(litmus_shutting_a_stripe, ENGINE | NAMED) {
    const MPI_Aint granule_bytes = GRANULE * sizeof(long), bytes = (STRIPES + 1) * granule_bytes;
    struct window w = open_window_with(ALLOCATE, bytes, info_of("mpi_minimum_memory_alignment", "65536"));
    long *counts = peer_memory(w.win, 0, bytes), *flags = counts + (long)STRIPES * GRANULE, fetched = 0;
    struct trial t = {.win = w.win, .opened = flags, .shut = flags + 64};
    MPI_Win_lock_all(MPI_MODE_NOCHECK, w.win);
    for (int run = 600; run < 40000; run *= 2) { // each shutting doubles the run that opens
        for (t.at = 0; t.at < STRIPES * granule_bytes; t.at += granule_bytes) {
            t.number++;
            fetched += rank == 0 ? add_singles(t, (char *)counts, run) : add_vector(t);
        }
    }
    MPI_Win_unlock_all(w.win);
    fetched = total(fetched);
    for (const long *count = counts; count < flags; count += GRANULE) {
        fetched -= *count * (*count - 1) / 2;
    }
    EQUAL(fetched, 0);
    close_window(&w);
}
