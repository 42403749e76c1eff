/* A C program that forks while its stack, heap, static and thread-local buffers are adopted and in use. */
#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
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

enum { FORKS = 30, LARGE = 40000, SPOTS = 7, UNTOUCHED = 64 << 20, MESSAGE = 1 << 20 };

/* A peer and the owner's other thread write different halves of one word. */
struct spot {
    _Alignas(8) atomic_uint by_peer;
    atomic_uint by_thread;
    atomic_uint by_both;
    long generation; /* by the thread that forks, and by its children */
};

static struct spot *spots[SPOTS];
static struct {
    atomic_int stop;
    atomic_uint peer_rounds;
} *control;
static int segment;
static bool traced;
static atomic_uint *thread_rounds; /* on a page that is not adopted */

static void borrow(struct shmrma_fork_plan *plan)
{
    (void)plan;
    engine_borrow();
}

static void before_fork(struct shmrma_fork_plan *plan)
{
    plan->segments = &segment;
    plan->segment_count = engine_before_fork(&plan->stop_threads);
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
            spots[i]->by_both++;
        }
        usleep(10);
    }
    _exit(0);
}

static void *run_thread(void *forker)
{
    for (; !control->stop; ++*thread_rounds) {
        for (int i = 0; i < SPOTS; i++) {
            spots[i]->by_thread++;
            spots[i]->by_both++;
        }
        free(strdup("keeps malloc busy"));
        if (*thread_rounds % 16 == 0) {
            CHECK(pthread_kill(*(pthread_t *)forker, SIGRTMIN) == 0);
        }
        usleep(10);
    }
    return NULL;
}

static atomic_uint signals;

static void count_signal(int number)
{
    (void)number;
    signals++;
}

/* Makes a system call fail in this thread and its descendants; clone only if it would fork. */
static void forbid(unsigned call)
{
    struct sock_filter filter[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 3),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args)),
        BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, call == SYS_clone ? CLONE_VM : 0, 1, 0),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){sizeof filter / sizeof *filter, filter}) == 0);
}

static bool takes_signals(void)
{
    sigset_t mask;
    return pthread_sigmask(SIG_BLOCK, NULL, &mask) == 0 && !sigismember(&mask, SIGRTMIN);
}

static void *fail_to_fork(void *unused)
{
    forbid(SYS_clone);
    CHECK(fork() == -1 && errno == EPERM && takes_signals());
    return unused;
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

static atomic_int writer_id;

static bool writer_sleeps(void)
{
    char path[64], text[32] = "";
    snprintf(path, sizeof path, "/proc/self/task/%d/syscall", writer_id);
    int file = open(path, O_RDONLY);
    bool sleeps = read(file, text, sizeof text - 1) > 0 && atoi(text) == SYS_write;
    close(file);
    return sleeps;
}

static void *write_message(void *pipe_end)
{
    static char message[MESSAGE];
    writer_id = (int)syscall(SYS_gettid);
    CHECK(write(*(int *)pipe_end, message, MESSAGE) == MESSAGE);
    return NULL;
}

static void fork_during_a_write(void)
{
    int ends[2];
    pthread_t writer;
    CHECK(pipe(ends) == 0 && fcntl(ends[0], F_SETPIPE_SZ, 1) > 0 && pthread_create(&writer, NULL, write_message, &ends[1]) == 0);
    while (!writer_sleeps()) {
        usleep(1000);
    }
    pid_t child = fork();
    if (child == 0) {
        _exit(0);
    }
    expect_success(child);
    char part[4096];
    for (ssize_t left = MESSAGE; left > 0;) {
        left -= read(ends[0], part, sizeof part);
    }
    CHECK(pthread_join(writer, NULL) == 0);
}

static int vfork_gate[2];
static atomic_bool in_vfork;

static int hold_parent(void *unused)
{
    in_vfork = true;
    return syscall(SYS_read, vfork_gate[0], &unused, 1) != 1;
}

/* No stop ends this sleep. */
static void *sleep_in_vfork(void *unused)
{
    static _Alignas(16) char stack[1 << 16];
    expect_success(clone(hold_parent, stack + sizeof stack, CLONE_VM | CLONE_VFORK | SIGCHLD, NULL));
    return unused;
}

static void fork_beside_a_thread_that_cannot_stop(void)
{
    pthread_t sleeper;
    CHECK(pipe(vfork_gate) == 0 && pthread_create(&sleeper, NULL, sleep_in_vfork, NULL) == 0);
    while (!in_vfork) {
        usleep(1000);
    }
    pid_t child = fork();
    if (child == 0) {
        set_generation(-1);
        _exit(0);
    }
    expect_success(child);
    expect_generation(FORKS);
    CHECK(write(vfork_gate[1], "", 1) == 1 && pthread_join(sleeper, NULL) == 0);
}

static char *untouched;

/* The C library keeps the thread's ID beside its thread-local variables, and writes it into a mutex. */
static void expect_own_id(void)
{
    pthread_mutex_t mutex = PTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP;
    CHECK(pthread_mutex_lock(&mutex) == 0 && mutex.__data.__owner == syscall(SYS_gettid));
}

static void run_child(int go, long generation, char *neighbour)
{
    char byte;
    unsigned char resident;
    CHECK(mincore(untouched + UNTOUCHED / 2, 1, &resident) == 0 && !resident && takes_signals());
    expect_own_id();
    for (int i = 0; traced && i < SPOTS; i++) {
        CHECK(spots[i]->by_thread - *thread_rounds <= 1); /* All its memory is of one instant. */
    }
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

int main(int count, char **arguments)
{
    (void)arguments;
    if (!(traced = count == 1)) {
        forbid(SYS_ptrace);
    }
    static _Thread_local struct spot in_tls;
    static struct spot in_data = {.generation = 1};
    struct spot on_stack = {0};
    struct spot *small = calloc(1, sizeof *small);
    char *neighbour = strdup("beside the small buffer");
    struct spot *large = calloc(LARGE, sizeof *large);
    memcpy(spots, (struct spot *[]){&in_data, &on_stack, small, &in_tls, large, large + LARGE / 2, large + LARGE - 1}, sizeof spots);
    control = mmap(NULL, sizeof *control, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    untouched = mmap(NULL, UNTOUCHED, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    thread_rounds = mmap(NULL, sizeof *thread_rounds, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    int go[2];
    CHECK(control != MAP_FAILED && pipe(go) == 0);

    segment = engine_start();
    pid_t peer = fork();
    if (peer == 0) {
        run_peer(go[0]);
    }
    CHECK(shmrma_fork_join(&(struct shmrma_fork_client){.before = before_fork, .after = engine_after_fork, .borrow = borrow}) == 0);

    CHECK(sigaction(SIGRTMIN, &(struct sigaction){.sa_handler = count_signal, .sa_flags = SA_RESTART | SA_ONSTACK}, NULL) == 0);
    pthread_t thread, self = pthread_self(), failing;
    CHECK(pthread_create(&thread, NULL, run_thread, &self) == 0);
    engine_adopt((uintptr_t)untouched, UNTOUCHED);
    for (int i = 0; i < 5; i++) {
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
        CHECK(strcmp(neighbour, "beside the small buffer") == 0 && takes_signals());
        expect_own_id();
    }
    CHECK(pthread_create(&failing, NULL, fail_to_fork, NULL) == 0 && pthread_join(failing, NULL) == 0);
    if (traced) {
        fork_during_a_write();
        fork_beside_a_thread_that_cannot_stop();
    }

    control->stop = 1;
    expect_success(peer);
    engine_release_all();
    CHECK(pthread_join(thread, NULL) == 0);
    for (int i = 0; i < SPOTS; i++) {
        CHECK(spots[i]->by_peer == control->peer_rounds);
        CHECK(spots[i]->by_thread == *thread_rounds);
        CHECK(!traced || spots[i]->by_both == control->peer_rounds + *thread_rounds);
    }
    sched_yield(); /* delivers the last one */
    CHECK(signals == (*thread_rounds + 15) / 16);
    free(small);
    free(large);
    free(neighbour);
    return 0;
}
