#include "cases.h"

// The bytes of some memory that this process has adopted.
static long adopted(const void *base, long bytes) {
    FILE *maps = fopen("/proc/self/maps", "r");
    char line[512];
    long sum = 0, low = (long)base, high = low + bytes;
    while (fgets(line, sizeof line, maps) != NULL) {
        char *dash;
        long start = strtol(line, &dash, 16), end = strtol(dash + 1, NULL, 16);
        if (strstr(line, "shmrma-adopted") != NULL && start < high && low < end) {
            sum += (end < high ? end : high) - (start > low ? start : low);
        }
    }
    fclose(maps);
    return sum;
}

static bool on_all_ranks(bool holds) {
    int all = holds;
    MPI_Allreduce(MPI_IN_PLACE, &all, 1, MPI_INT, MPI_LAND, MPI_COMM_WORLD);
    return all;
}

static int get_error(MPI_Win win, MPI_Aint at) {
    int64_t word;
    int class;
    MPI_Error_class(MPI_Get(&word, 1, MPI_INT64_T, right, at, 1, MPI_INT64_T, win), &class);
    return class;
}

// Each spot has a counter, and a word that is put and read back. They lie in one region, or in an attachment each.
CASE(parts_are_found_in_any_number, ENGINE | NAMED) {
    enum { SPOTS = 6, APART = 8 << 20 };
    for (int attached = 0; attached < 2; attached++) {
        struct window w = open_window(attached ? DYNAMIC : CREATE, attached ? 8 : (SPOTS + 1) * APART);
        char *memory = attached ? calloc(SPOTS + 1, APART) : w.base;
        MPI_Aint own = attached ? (MPI_Aint)memory : 0, at;
        for (long i = 1; attached && i <= SPOTS; i++) {
            MPI_Win_attach(w.win, memory + i * APART, 16);
        }
        MPI_Sendrecv(&own, 1, MPI_AINT, left, 0, &at, 1, MPI_AINT, right, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        MPI_Win_lock_all(0, w.win);
        int64_t rounds = 0, wrong = 0, one = 1, old, back;
        for (int batches_left = 2; batches_left > 0;) {
            for (int64_t end = rounds + 100; rounds < end; rounds++) {
                for (long i = 1; i <= SPOTS; i++) {
                    int64_t value = rounds * SPOTS + i;
                    MPI_Fetch_and_op(&one, &old, MPI_INT64_T, right, at + i * APART, MPI_SUM, w.win);
                    MPI_Put(&value, 1, MPI_INT64_T, right, at + i * APART + 8, 1, MPI_INT64_T, w.win);
                    MPI_Win_flush(right, w.win);
                    MPI_Get(&back, 1, MPI_INT64_T, right, at + i * APART + 8, 1, MPI_INT64_T, w.win);
                    MPI_Win_flush(right, w.win);
                    wrong += old != rounds || back != value;
                }
            }
            bool all = true;
            for (long i = 1; i <= SPOTS; i++) {
                all &= adopted(memory + i * APART, 16) == 16;
            }
            batches_left -= on_all_ranks(all);
        }
        EQUAL(wrong, 0);
        CHECK(adopted(memory, (SPOTS + 1L) * APART) <= SPOTS * APART / 2);
        MPI_Win_set_errhandler(w.win, MPI_ERRORS_RETURN);
        for (long i = 1; i <= SPOTS; i++) {
            EQUAL(*(int64_t *)(memory + i * APART), rounds);
            EQUAL(*(int64_t *)(memory + i * APART + 8), (rounds - 1) * SPOTS + i);
            if (attached) {
                EQUAL(get_error(w.win, at + i * APART + 8), MPI_SUCCESS);
                EQUAL(get_error(w.win, at + i * APART + 9), MPI_ERR_RMA_RANGE);
                barrier();
                MPI_Win_detach(w.win, memory + i * APART);
                barrier();
                EQUAL(get_error(w.win, at + i * APART + 8), MPI_ERR_RMA_RANGE);
            }
        }
        MPI_Win_unlock_all(w.win);
        close_window(&w);
        if (attached) {
            free(memory);
        }
    }
}

// The other ranks wait in a fence, where they copy for rank 0.
CASE(parts_not_adopted_take_tiny_copies, ENGINE | NAMED) {
    enum { BYTES = 64 };
    for (int attached = 0; attached < 2; attached++) {
        struct window w = open_window_with(attached ? DYNAMIC : CREATE, BYTES, info_of("shmrma_adopt", "never"));
        MPI_Win_set_errhandler(w.win, MPI_ERRORS_RETURN);
        MPI_Win_fence(0, w.win);
        unsigned char model[BYTES] = {0}, back[BYTES];
        int wrong = 0;
        for (int i = 0; rank == 0 && i < 5000; i++) {
            int size = 1 + i % 33, offset = i % (BYTES + 1 - size);
            memset(model + offset, i, size);
            MPI_Put(model + offset, size, MPI_BYTE, right, w.at[right] + offset, size, MPI_BYTE, w.win);
            MPI_Win_flush(right, w.win);
            MPI_Get(back, 32, MPI_BYTE, right, w.at[right] + i % 32, 32, MPI_BYTE, w.win);
            MPI_Win_flush(right, w.win);
            wrong += memcmp(back, model + i % 32, 32) != 0;
            wrong += i % 100 == 0 && get_error(w.win, w.at[right] + BYTES - 7) != MPI_ERR_RMA_RANGE;
        }
        MPI_Win_fence(0, w.win);
        EQUAL(wrong, 0);
        close_window(&w);
    }
}
