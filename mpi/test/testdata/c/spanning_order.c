// Loads and stores between node-mates keep to the epochs of the host's window.
#include "spanning.h"

#include <pthread.h>
#include <sched.h>
#include <unistd.h>

static void put_word(struct window *w, int target, int index, const long *value) {
    MPI_Put(value, 1, MPI_LONG, target, w->at[target] + 8L * index, 1, MPI_LONG, w->win);
}

static void get_word(struct window *w, int target, int index, long *value) {
    MPI_Get(value, 1, MPI_LONG, target, w->at[target] + 8L * index, 1, MPI_LONG, w->win);
}

static long read_word(struct window *w, int target, int index) {
    long value = -1;
    get_word(w, target, index, &value);
    MPI_Win_flush(target, w->win);
    return value;
}

static void write_word(struct window *w, int target, int index, long value) {
    put_word(w, target, index, &value);
    MPI_Win_flush(target, w->win);
}

static long add_to_word(struct window *w, int target, int index, long amount) {
    long old = -1;
    MPI_Fetch_and_op(&amount, &old, MPI_LONG, target, w->at[target] + 8L * index, MPI_SUM, w->win);
    MPI_Win_flush(target, w->win);
    return old;
}

static volatile long *words(struct window *w) { return w->base; }

enum { UPDATES = 40 };

CASE(spanning_counter_by_atomics, SPANNING) {
    EACH_SPANNING(flavor, memory) {
        struct window w = open_spanning(flavor, memory, 8);
        long tickets = 0, all = 2L * UPDATES * ranks;
        MPI_Win_lock_all(0, w.win);
        for (int i = 0; i < UPDATES; i++) {
            long old = add_to_word(&w, 0, 0, 1), seen;
            tickets += old++;
            do {
                seen = old;
                MPI_Compare_and_swap(&(long){seen + 1}, &seen, &old, MPI_LONG, 0, w.at[0], w.win);
                MPI_Win_flush(0, w.win);
            } while (old != seen);
            tickets += old;
        }
        MPI_Win_unlock_all(w.win);
        MPI_Allreduce(MPI_IN_PLACE, &tickets, 1, MPI_LONG, MPI_SUM, MPI_COMM_WORLD);
        EQUAL(tickets, all * (all - 1) / 2);
        EQUAL(*words(&w), rank == 0 ? all : 0);
        close_spanning(&w, memory);
    }
}

static void count_under_lock(struct window *w, volatile long *pointer) {
    for (int i = 0; i < UPDATES; i++) {
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, w->win);
        long next = (pointer ? *pointer : read_word(w, 0, 0)) + 1;
        sched_yield();
        pointer ? (void)(*pointer = next) : put_word(w, 0, 0, &next);
        MPI_Win_unlock(0, w->win);
    }
    barrier();
    EQUAL(*words(w), rank == 0 ? UPDATES * ranks : 0);
}

CASE(spanning_counter_under_a_lock, SPANNING) {
    EACH_SPANNING(flavor, memory) {
        struct window w = open_spanning(flavor, memory, 8);
        if (memory == ASKED) {
            MPI_Win_fence(0, w.win); // opens no epoch, since no operation follows
        }
        count_under_lock(&w, NULL);
        close_spanning(&w, memory);
    }
}

CASE(spanning_counter_through_pointers, SPANNING | ENGINE) {
    struct window w = open_spanning(CREATE, FROM_MPI, 8);
    count_under_lock(&w, node_of[rank] == node_of[0] ? peer_memory(w.win, 0, 8) : NULL);
    close_spanning(&w, FROM_MPI);
}

// What may seem to prove that a lock is held.
enum prelude { NOTHING, FENCE, FLUSH, FLUSH_ALL, EMPTY_PUT, EMPTY_TYPE, LOCAL_FLUSH, OTHER_TARGET, PRELUDES };

static long read_after(struct window *w, int target, enum prelude prelude, bool all) {
    const long one = 1;
    long got = -1;
    MPI_Datatype empty;
    MPI_Type_contiguous(0, MPI_LONG, &empty);
    MPI_Type_commit(&empty);
    all ? MPI_Win_lock_all(0, w->win) : MPI_Win_lock(MPI_LOCK_SHARED, target, 0, w->win);
    if (prelude == EMPTY_PUT || prelude == EMPTY_TYPE) {
        int count = prelude == EMPTY_TYPE && !OSC_RDMA;
        MPI_Put(&one, count, count ? empty : MPI_LONG, target, w->at[target], count, count ? empty : MPI_LONG, w->win);
    }
    if (prelude == FLUSH || prelude == EMPTY_PUT || prelude == EMPTY_TYPE) {
        MPI_Win_flush(target, w->win);
    } else if (prelude == FLUSH_ALL) {
        MPI_Win_flush_all(w->win);
    } else if (prelude == LOCAL_FLUSH) {
        put_word(w, target, 1, &one);
        MPI_Win_flush_local(target, w->win);
    } else if (prelude == OTHER_TARGET && all) {
        read_word(w, stranger_to(target), 1);
    }
    get_word(w, target, 0, &got);
    all ? MPI_Win_unlock_all(w->win) : MPI_Win_unlock(target, w->win);
    MPI_Type_free(&empty);
    return got;
}

// A rank on the other node holds the lock, and the right value is there only just before it lets go.
CASE(spanning_lock_is_awaited, SPANNING) {
    const int target = 0, reader = mate_of(target), holder = stranger_to(target);
    EACH_FLAVOR(flavor) {
        struct window w = open_spanning(flavor, FROM_MPI, 16);
        for (int round = 0; round < 2 * PRELUDES; round++) {
            enum prelude prelude = round / 2;
            if (prelude == FENCE) {
                MPI_Win_fence(0, w.win);
            }
            if (rank == holder) {
                MPI_Win_lock(MPI_LOCK_EXCLUSIVE, target, 0, w.win);
                write_word(&w, target, 0, -2);
            }
            barrier();
            if (rank == holder) {
                dawdle();
                write_word(&w, target, 0, round);
                MPI_Win_unlock(target, w.win);
            } else if (rank == reader) {
                EQUAL(read_after(&w, target, prelude, round % 2), round);
            }
            barrier();
        }
        close_spanning(&w, FROM_MPI);
    }
}

// The late rank's store would overwrite an early put, and its put would miss an early end of the epoch.
CASE(spanning_fence_awaits_a_late_rank, SPANNING) {
    EACH_FLAVOR(flavor) {
        struct window w = open_spanning(flavor, FROM_MPI, 8L * ranks);
        for (long late = 0; late < ranks; late++) {
            if (rank == late) {
                dawdle();
            }
            memset(w.base, 0xff, 8L * ranks);
            MPI_Win_fence(MPI_MODE_NOPRECEDE, w.win);
            if (rank == late) {
                dawdle();
            }
            for (int peer = 0; peer < ranks; peer++) {
                put_word(&w, peer, rank, &late);
            }
            MPI_Win_fence(MPI_MODE_NOSUCCEED, w.win);
            for (int peer = 0; peer < ranks; peer++) {
                EQUAL(words(&w)[peer], late);
            }
        }
        close_spanning(&w, FROM_MPI);
    }
}

// What a rank of another node has put before a fence, a node-mate of the target gets after it.
CASE(spanning_fence_orders_the_two_paths, SPANNING) {
    enum { WORDS = 1 << 15 };
    const int target = 0;
    struct window w = open_spanning(CREATE, FROM_MPI, 8L * WORDS);
    long *sent = zeroes(8L * WORDS);
    MPI_Win_fence(0, w.win);
    for (long round = 1, got = 0; round <= 20; round++) {
        sent[WORDS - 1] = round;
        if (rank == stranger_to(target)) {
            MPI_Put(sent, WORDS, MPI_LONG, target, 0, WORDS, MPI_LONG, w.win);
        }
        MPI_Win_fence(0, w.win);
        get_word(&w, target, WORDS - 1, &got);
        MPI_Win_fence(0, w.win);
        EQUAL(got, round);
    }
    free(sent);
    close_spanning(&w, FROM_MPI);
}

CASE(spanning_post_and_wait_await_a_late_rank, SPANNING) {
    const int target = 0, origins[] = {mate_of(target), stranger_to(target)}, all[] = {target, origins[0], origins[1]};
    MPI_Group from = group_of(2, origins), to = group_of(1, &target);
    EACH_FLAVOR(flavor) {
        struct window w = open_spanning(flavor, FROM_MPI, 16);
        for (long round = 0; round < 9; round++) {
            if (rank == all[round % 3]) {
                dawdle();
            }
            if (rank == target) {
                int done = 0, tests = (int[]){0, 5, INT32_MAX}[round / 3];
                words(&w)[0] = words(&w)[1] = -1;
                MPI_Win_post(from, 0, w.win);
                for (; !done && tests > 0; tests--, sched_yield()) {
                    MPI_Win_test(w.win, &done);
                }
                if (!done) {
                    MPI_Win_wait(w.win);
                }
                EQUAL(words(&w)[0], round);
                EQUAL(words(&w)[1], round);
            } else if (rank == origins[0] || rank == origins[1]) {
                MPI_Win_start(to, 0, w.win);
                put_word(&w, target, rank == origins[1], &round);
                MPI_Win_complete(w.win);
            }
            barrier();
        }
        close_spanning(&w, FROM_MPI);
    }
    MPI_Group_free(&from);
    MPI_Group_free(&to);
}

enum poll { SYNC, OWN_FLUSH, MATES_FLUSH, FLUSH_OF_ALL, FLUSH_LOCAL, REQUEST, POLLS };

static long poll_once(struct window *w, enum poll poll) {
    long got = 0;
    MPI_Request request;
    switch (poll) {
    case SYNC:
        MPI_Win_sync(w->win);
        return *words(w);
    case MATES_FLUSH:
        read_word(w, mate_of(rank), 1);
        return *words(w);
    case REQUEST:
        MPI_Rget(&got, 1, MPI_LONG, rank, w->at[rank], 1, MPI_LONG, w->win, &request);
        wait_for(1, &request);
        return got;
    case OWN_FLUSH:
        return read_word(w, rank, 0);
    default:
        get_word(w, rank, 0, &got);
        poll == FLUSH_LOCAL ? MPI_Win_flush_local(rank, w->win) : MPI_Win_flush_all(w->win);
        return got;
    }
}

// Over TCP a put lands only when its target drives the host.
CASE(spanning_polling_lets_other_nodes_in, SPANNING | ENGINE) {
    const int target = 0;
    EACH_FLAVOR(flavor) {
        struct window w = open_spanning(flavor, FROM_MPI, 16);
        MPI_Win_lock_all(MPI_MODE_NOCHECK, w.win);
        for (enum poll poll = SYNC; poll < POLLS; poll++) {
            barrier();
            if (rank == stranger_to(target)) {
                dawdle();
                write_word(&w, target, 0, poll + 1);
            }
            for (long polls = 1; rank == target && poll_once(&w, poll) != poll + 1; polls++) {
                if (polls % 1024 == 0) {
                    sched_yield();
                }
            }
        }
        MPI_Win_unlock_all(w.win);
        close_spanning(&w, FROM_MPI);
    }
}

enum { THREAD_COUNT = 3 };

struct task {
    struct window *w;
    int word;
};

// Each step reads by one path what the other has written, so a flush that another thread's has made seem needless shows.
static void *alternate_paths(void *argument) {
    const struct task *task = argument;
    struct window *w = task->w;
    for (long step = 1; step <= UPDATES; step++) {
        int target = step % 4 ? mate_of(rank) : stranger_to(rank);
        write_word(w, target, task->word, step);
        MPI_Accumulate(&step, 1, MPI_LONG, target, w->at[target] + 8L * task->word, 1, MPI_LONG, MPI_SUM, w->win);
        step % 3 ? MPI_Win_flush(target, w->win) : MPI_Win_flush_all(w->win);
        EQUAL(read_word(w, target, task->word), 2 * step);
        add_to_word(w, 0, 0, 1);
    }
    return NULL;
}

CASE(spanning_threads_flush_for_themselves, SPANNING | THREADS) {
    EACH_FLAVOR(flavor) {
        struct window w = open_spanning(flavor, FROM_MPI, 8 + 8L * ranks * THREAD_COUNT);
        pthread_t threads[THREAD_COUNT];
        struct task tasks[THREAD_COUNT];
        MPI_Win_lock_all(0, w.win);
        for (int i = 0; i < THREAD_COUNT; i++) {
            tasks[i] = (struct task){&w, 1 + rank * THREAD_COUNT + i};
            EQUAL(pthread_create(&threads[i], NULL, alternate_paths, &tasks[i]), 0);
        }
        for (int i = 0; i < THREAD_COUNT; i++) {
            pthread_join(threads[i], NULL);
        }
        MPI_Win_unlock_all(w.win);
        barrier();
        EQUAL(*words(&w), rank == 0 ? UPDATES * THREAD_COUNT * ranks : 0);
        close_spanning(&w, FROM_MPI);
    }
}

static void *flush_target(void *argument) {
    MPI_Win_flush(0, ((struct window *)argument)->win);
    return NULL;
}

// The target sleeps, so the first flush is still inside the host when the second begins.
CASE(spanning_threads_await_a_flush_under_way, SPANNING | THREADS) {
    struct window w = open_spanning(CREATE, FROM_MPI, 8);
    MPI_Win_lock_all(MPI_MODE_NOCHECK, w.win);
    for (long round = 1, one = 1; round <= 3; round++) {
        barrier();
        if (rank == 0) {
            usleep(100000);
        } else if (rank == mate_of(0)) {
            pthread_t thread;
            usleep(20000);
            MPI_Accumulate(&one, 1, MPI_LONG, 0, 0, 1, MPI_LONG, MPI_SUM, w.win);
            EQUAL(pthread_create(&thread, NULL, flush_target, &w), 0);
            usleep(20000);
            flush_target(&w);
            EQUAL(read_word(&w, 0, 0), round);
            pthread_join(thread, NULL);
        }
    }
    MPI_Win_unlock_all(w.win);
    close_spanning(&w, FROM_MPI);
}
