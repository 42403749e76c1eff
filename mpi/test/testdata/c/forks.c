// Forks from any thread, while the owner and its peers work on adopted pages.
#include "cases.h"

#include <pthread.h>
#include <stdatomic.h>
#include <sys/wait.h>
#include <unistd.h>

enum { SMALL = 64, FORKS = 6, FORKERS = 2 };

static atomic_int forks_done, bad_children;
static atomic_bool enough;

static bool succeeds(pid_t child) {
    int status = -1;
    return child > 0 && waitpid(child, &status, 0) == child && status == 0;
}

static void *fork_on_and_on(void *memory) {
    for (; !enough; forks_done++) {
        pid_t child = fork();
        if (child == 0) {
            memset(memory, 0xff, SMALL);
            free(memset(malloc(SMALL), 0xff, SMALL));
            _exit(0);
        }
        bad_children += !succeeds(child);
        usleep(20000);
    }
    return NULL;
}

struct counters {
    MPI_Win win;
    long *mine, *theirs;
};

// Repeats a step, numbered from 1, until other threads of every rank have forked enough.
static void while_threads_fork(long *memory, void (*step)(const struct counters *, long)) {
    memset(memory, 0, SMALL);
    struct counters c = {.win = create_window(memory, SMALL, sizeof(long), MPI_COMM_WORLD), .mine = memory};
    c.theirs = peer_memory(c.win, right, SMALL);
    barrier();
    forks_done = 0;
    bad_children = 0;
    enough = false;
    pthread_t forkers[FORKERS];
    for (int i = 0; i < FORKERS; i++) {
        EQUAL(pthread_create(&forkers[i], NULL, fork_on_and_on, memory), 0);
    }
    long round = 1;
    for (int fewest = 0; fewest < FORKS; round++) {
        step(&c, round);
        MPI_Allreduce(&(int){forks_done}, &fewest, 1, MPI_INT, MPI_MIN, MPI_COMM_WORLD);
    }
    enough = true;
    for (int i = 0; i < FORKERS; i++) {
        pthread_join(forkers[i], NULL);
    }
    EQUAL(bad_children, 0);
    MPI_Win_free(&c.win);
}

static void on_heap_and_stack(void (*step)(const struct counters *, long)) {
    long *heap = zeroes(SMALL), stack[SMALL / sizeof(long)];
    while_threads_fork(heap, step);
    while_threads_fork(stack, step);
    free(heap);
}

static void put_in_each_kind_of_epoch(const struct counters *c, long round) {
    MPI_Win_fence(0, c->win);
    MPI_Put(&round, 1, MPI_LONG, right, 0, 1, MPI_LONG, c->win);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, c->win);
    EQUAL(c->mine[0], round);

    MPI_Group origin = group_of(1, &left), target = group_of(1, &right);
    c->mine[2] = round;
    long got = 0;
    MPI_Win_post(origin, 0, c->win);
    MPI_Win_start(target, 0, c->win);
    MPI_Put(&round, 1, MPI_LONG, right, 1, 1, MPI_LONG, c->win);
    MPI_Get(&got, 1, MPI_LONG, right, 2, 1, MPI_LONG, c->win);
    MPI_Win_complete(c->win);
    MPI_Win_wait(c->win);
    EQUAL(c->mine[1], round);
    EQUAL(got, round);
    MPI_Group_free(&origin);
    MPI_Group_free(&target);
}

CASE(forks_leave_no_epoch_stale, ENGINE | POINTERS | THREADS) {
    on_heap_and_stack(put_in_each_kind_of_epoch);
}

static void add_in_each_way(const struct counters *c, long round) {
    enum { STEPS = 500 };
    long old;
    for (int i = 0; i < STEPS; i++) {
        for (int own = 0; own < 2; own++) {
            int target = own ? rank : right;
            long *counters = own ? c->mine : c->theirs;
            MPI_Win_lock(MPI_LOCK_EXCLUSIVE, target, 0, c->win);
            MPI_Fetch_and_op(&(long){1}, &old, MPI_LONG, target, 0, MPI_SUM, c->win);
            counters[1]++;
            MPI_Win_unlock(target, c->win);
            atomic_fetch_add((atomic_long *)&counters[2], 1);
        }
    }
    barrier();
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, rank, 0, c->win);
    for (int i = 0; i < 3; i++) {
        EQUAL(c->mine[i], round * 2 * STEPS);
    }
    MPI_Win_unlock(rank, c->win);
}

CASE(forks_lose_no_update, ENGINE | POINTERS | THREADS) {
    on_heap_and_stack(add_in_each_way);
}

static void adopt_and_release_a_neighbour(const struct counters *c, long round) {
    (void)c;
    long *memory = zeroes(1 << 16);
    MPI_Win win = create_window(memory, 1 << 16, sizeof(long), MPI_COMM_WORLD);
    long *theirs = peer_memory(win, right, 1 << 16);
    MPI_Win_fence(0, win);
    theirs[0] = theirs[4096] = round;
    MPI_Win_fence(0, win);
    MPI_Win_free(&win);
    CHECK(memory[0] == round && memory[4096] == round);
    free(memory);
}

CASE(forks_overlap_adoption_and_release, ENGINE | POINTERS | THREADS) {
    on_heap_and_stack(adopt_and_release_a_neighbour);
}

enum { SECRET = 1 << 16 };
static char *secret;

static void wipe_secret(void) {
    if (secret != NULL) {
        memset(secret, 0, SECRET);
    }
}

// This runs before the constructor of any library, preloaded or not.
static void register_handler(void) {
    pthread_atfork(NULL, NULL, wipe_secret);
}
__attribute__((section(".preinit_array"), used)) static void (*at_start)(void) = register_handler;

static void wipe_in_a_child(pid_t (*start)(void)) {
    secret = memset(malloc(SECRET), 7, SECRET);
    MPI_Win win = create_window(secret, SECRET, 1, MPI_COMM_WORLD);
    peer_memory(win, right, SECRET);
    barrier();
    pid_t child = start();
    if (child == 0) {
        wipe_secret();
        _exit(0);
    }
    CHECK(succeeds(child));
    int intact = 0;
    for (int i = 0; i < SECRET; i++) {
        intact += secret[i] == 7;
    }
    EQUAL(intact, SECRET);
    MPI_Win_free(&win);
    free(secret);
    secret = NULL;
}

CASE(forks_run_early_handlers_on_the_copy, ENGINE | POINTERS) {
    wipe_in_a_child(fork);
}

static pid_t fork_without_handlers(void) {
#if __GLIBC_PREREQ(2, 34)
    return _Fork();
#else
    return fork();
#endif
}

CASE(preloaded_fork_without_handlers, ENGINE | POINTERS | NAMED) {
    wipe_in_a_child(fork_without_handlers);
}

// The child becomes a daemon, which reports through a pipe what it inherited.
CASE(forks_of_a_child_and_daemons, ENGINE | POINTERS) {
    char *memory = memset(malloc(SMALL), 1, SMALL), inherited = 0;
    MPI_Win win = create_window(memory, SMALL, 1, MPI_COMM_WORLD);
    peer_memory(win, right, SMALL);
    barrier();
    int report[2];
    EQUAL(pipe(report), 0);
    pid_t child = fork();
    if (child == 0) {
        memory[0]++;
        _exit(daemon(0, 1) != 0 || write(report[1], memory, 1) != 1);
    }
    close(report[1]);
    CHECK(succeeds(child) && read(report[0], &inherited, 1) == 1);
    close(report[0]);
    EQUAL(inherited, 2);
    EQUAL(memory[0], 1);
    MPI_Win_free(&win);
    free(memory);
}
