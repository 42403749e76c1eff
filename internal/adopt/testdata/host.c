/* A C program that forks while its stack, heap and static buffers are adopted and in use. */
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "engine.h"
#include "fork.h"

#define CHECK(condition)                                                 \
    do {                                                                 \
        if (!(condition)) {                                              \
            fprintf(stderr, "line %d: not so: %s\n", __LINE__, #condition); \
            _exit(1);                                                    \
        }                                                                \
    } while (0)

enum { FORKS = 50, LARGE = 40000, SPOTS = 6 };

/* A peer and the owner's other thread write different halves of one word. */
struct spot {
    _Alignas(8) atomic_uint by_peer;
    atomic_uint by_thread;
    long generation; /* by the thread that forks, and by its children */
};

static struct spot *spots[SPOTS];
static struct {
    atomic_int stop;
    atomic_uint peer_rounds;
} *control;
static int segment;

static void before_fork(struct shmrma_fork_plan *plan)
{
    plan->ranges = engine_before_fork(&plan->range_count);
    plan->descriptors = &segment;
    plan->descriptor_count = 1;
}

static void run_peer(int go)
{
    char byte;
    CHECK(prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && read(go, &byte, 1) == 1);
    uintptr_t page = (uintptr_t)sysconf(_SC_PAGESIZE);
    for (int i = 0; i < SPOTS; i++) {
        uintptr_t at = (uintptr_t)spots[i];
        char *view = mmap(NULL, page, PROT_READ | PROT_WRITE, MAP_SHARED, segment, (off_t)(at - at % page));
        CHECK(view != MAP_FAILED);
        spots[i] = (struct spot *)(view + at % page);
    }
    for (; !control->stop; control->peer_rounds++) {
        for (int i = 0; i < SPOTS; i++) {
            spots[i]->by_peer++;
        }
        usleep(10);
    }
    _exit(0);
}

static void *run_thread(void *rounds)
{
    for (; !control->stop; ++*(unsigned *)rounds) {
        for (int i = 0; i < SPOTS; i++) {
            spots[i]->by_thread++;
        }
        free(strdup("keeps malloc busy"));
        usleep(10);
    }
    return NULL;
}

static void expect_generation(long generation)
{
    for (int i = 0; i < SPOTS; i++) {
        CHECK(spots[i]->generation == generation);
    }
}

static void set_generation(long generation)
{
    for (int i = 0; i < SPOTS; i++) {
        spots[i]->generation = generation;
    }
}

static void expect_success(pid_t pid)
{
    int status;
    while (waitpid(pid, &status, 0) < 0) {
        CHECK(errno == EINTR);
    }
    CHECK(status == 0);
}

static void run_child(int go, long generation, char *neighbour)
{
    char byte;
    CHECK(prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && read(go, &byte, 1) == 1);
    expect_generation(generation); /* not the parent's later one */
    CHECK(fcntl(segment, F_GETFD) < 0);
    set_generation(-1);
    free(neighbour);
    pid_t grandchild = fork();
    if (grandchild == 0) {
        expect_generation(-1);
        _exit(0);
    }
    expect_success(grandchild);
    _exit(0);
}

int main(void)
{
    static struct spot in_data = {.generation = 1};
    struct spot on_stack = {0};
    struct spot *small = calloc(1, sizeof *small);
    char *neighbour = strdup("beside the small buffer");
    struct spot *large = calloc(LARGE, sizeof *large);
    memcpy(spots, (struct spot *[]){&in_data, &on_stack, small, large, large + LARGE / 2, large + LARGE - 1}, sizeof spots);
    control = mmap(NULL, sizeof *control, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    int go[2];
    CHECK(control != MAP_FAILED && pipe(go) == 0);

    segment = engine_start();
    pid_t peer = fork();
    if (peer == 0) {
        run_peer(go[0]);
    }
    CHECK(shmrma_fork_install(before_fork, engine_after_fork) == 0);
    CHECK(shmrma_fork_install(before_fork, engine_after_fork) == EALREADY);

    pthread_t thread;
    unsigned thread_rounds = 0;
    CHECK(pthread_create(&thread, NULL, run_thread, &thread_rounds) == 0);
    for (int i = 0; i < 4; i++) {
        engine_adopt((uintptr_t)spots[i], (spots[i] == large ? LARGE : 1) * sizeof *large);
    }
    CHECK(write(go[1], "", 1) == 1);
    while (control->peer_rounds == 0) {
        usleep(100);
    }

    for (long generation = 0; generation < FORKS; generation++) {
        set_generation(generation);
        pid_t child = fork();
        if (child == 0) {
            run_child(go[0], generation, neighbour);
        }
        set_generation(generation + 1);
        CHECK(child > 0 && write(go[1], "", 1) == 1);
        expect_success(child);
        expect_generation(generation + 1);
        CHECK(strcmp(neighbour, "beside the small buffer") == 0);
    }

    control->stop = 1;
    expect_success(peer);
    engine_release_all();
    CHECK(pthread_join(thread, NULL) == 0);
    for (int i = 0; i < SPOTS; i++) {
        CHECK(spots[i]->by_peer == control->peer_rounds);
        CHECK(spots[i]->by_thread == thread_rounds);
    }
    free(small);
    free(large);
    free(neighbour);
    return 0;
}
