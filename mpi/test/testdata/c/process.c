// The program cannot tell that Go is there.
#include "cases.h"

#include <dirent.h>
#include <errno.h>
#include <execinfo.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/time.h>
#include <time.h>
#include <ucontext.h>
#include <unistd.h>

enum { DESCRIPTORS = 1024, ELEMENTS = 64 };

static sigset_t awaited;

// As a program does before MPI_Init, so that the host's threads inherit the mask.
__attribute__((constructor)) static void prepare_process(void) {
    if (getenv("PREPARE_PROCESS") == NULL) {
        return;
    }
    const int numbers[] = {SIGRTMIN, SIGCHLD, SIGPROF, SIGURG, SIGPIPE, SIGTRAP, SIGWINCH};
    for (int i = 0; i < COUNT(numbers); i++) {
        sigaddset(&awaited, numbers[i]);
    }
    pthread_sigmask(SIG_BLOCK, &awaited, NULL);
}

struct state {
    struct sigaction actions[NSIG];
    sigset_t mask;
    stack_t stack;
    struct rlimit descriptors;
    unsigned float_traps;
};

static struct state state_now(void) {
    struct state s = {0};
    for (int number = 1; number < NSIG; number++) {
        sigaction(number, NULL, &s.actions[number]);
    }
    pthread_sigmask(SIG_BLOCK, NULL, &s.mask);
    sigaltstack(NULL, &s.stack);
    getrlimit(RLIMIT_NOFILE, &s.descriptors);
#ifdef __x86_64__
    s.float_traps = __builtin_ia32_stmxcsr() >> 7;
#endif
    return s;
}

static bool same_signals(const sigset_t *a, const sigset_t *b) {
    bool same = true;
    for (int number = 1; number < NSIG; number++) {
        same &= sigismember(a, number) == sigismember(b, number);
    }
    return same;
}

static void expect_state(const struct state *want, bool but_for_fault_handlers) {
    enum { RESTORER = 0x4000000 }; // which the C library adds to whatever it installs
    struct state got = state_now();
    for (int number = 1; number < NSIG; number++) {
        const struct sigaction *a = &got.actions[number], *b = &want->actions[number];
        bool excused = but_for_fault_handlers && (number == SIGSEGV || number == SIGBUS);
        unsigned ignored = RESTORER | (excused ? SA_SIGINFO | SA_RESETHAND : 0);
        CHECKF(excused || a->sa_handler == b->sa_handler, "signal %d has another handler", number);
        CHECKF(((a->sa_flags ^ b->sa_flags) & ~ignored) == 0, "signal %d has the flags %#x, not %#x", number, a->sa_flags, b->sa_flags);
        CHECKF(same_signals(&a->sa_mask, &b->sa_mask), "signal %d has another mask", number);
    }
    CHECK(same_signals(&got.mask, &want->mask));
    CHECK(got.stack.ss_sp == want->stack.ss_sp && got.stack.ss_flags == want->stack.ss_flags);
    EQUAL(got.descriptors.rlim_cur, want->descriptors.rlim_cur);
    EQUAL(got.float_traps, want->float_traps);
}

static void live(enum flavor flavor) {
    struct window w = open_window(flavor, 64);
    pass_ranks_round(&w);
    close_window(&w);
}

static volatile sig_atomic_t handled;

static void use_much_stack(int number) {
    volatile char frame[1 << 20];
    for (size_t i = 0; i < sizeof frame; i += i < (40 << 10) ? 8 : 4096) {
        frame[i] = (char)number;
    }
    handled++;
}

static void *live_in_thread(void *own_stack) {
    if (own_stack != NULL) {
        sigaltstack(own_stack, NULL);
    }
    struct state before = state_now();
    live(CREATE);
    expect_state(&before, false);
    return NULL;
}

static bool is_preloaded(void) {
    return getenv("LD_PRELOAD") != NULL;
}

// It must make the process's first window.
CASE(process_keeps_its_state, THREADS | NAMED) {
    struct rlimit limit;
    getrlimit(RLIMIT_NOFILE, &limit);
    limit.rlim_cur = limit.rlim_max > DESCRIPTORS + 1 ? DESCRIPTORS : limit.rlim_max - 2;
    setrlimit(RLIMIT_NOFILE, &limit);
    sigaction(SIGUSR2, &(struct sigaction){.sa_handler = use_much_stack}, NULL);
#ifdef __x86_64__
    enum { INVALID = 0x80, DIVISION = 0x200, OVERFLOW = 0x400 };
    unsigned usual = __builtin_ia32_stmxcsr();
    __builtin_ia32_ldmxcsr(usual & ~(INVALID | DIVISION | OVERFLOW)); // as gfortran -ffpe-trap does
#endif
    struct state before = state_now();
    live(ALLOCATE);
    expect_state(&before, false);
    live(CREATE);
    expect_state(&before, !is_preloaded());
    CHECK(raise(SIGUSR2) == 0 && handled == 1);

    static char memory[1 << 16];
    stack_t *stacks[] = {NULL, &(stack_t){.ss_sp = memory, .ss_size = sizeof memory}};
    for (int i = 0; i < COUNT(stacks); i++) {
        pthread_t thread;
        pthread_create(&thread, NULL, live_in_thread, stacks[i]);
        pthread_join(thread, NULL);
    }
#ifdef __x86_64__
    __builtin_ia32_ldmxcsr(usual);
#endif
}

// Whether a thread would take a signal is in its mask, however the kernel's choice falls.
static void expect_blocked_everywhere(int number) {
    DIR *tasks = opendir("/proc/self/task");
    for (struct dirent *task; (task = readdir(tasks)) != NULL;) {
        char path[300], line[256];
        snprintf(path, sizeof path, "/proc/self/task/%s/status", task->d_name);
        FILE *status = task->d_name[0] != '.' ? fopen(path, "r") : NULL;
        bool ending = false;
        while (status != NULL && fgets(line, sizeof line, status)) {
            ending |= strcmp(line, "Threads:\t0\n") == 0;
            if (!ending && strncmp(line, "SigBlk:", 7) == 0) {
                CHECKF(strtoull(line + 7, NULL, 16) >> (number - 1) & 1, "thread %s takes signal %d", task->d_name, number);
            }
        }
        if (status != NULL) {
            fclose(status);
        }
    }
    closedir(tasks);
}

CASE(process_keeps_signals_blocked, NAMED) {
    live(CREATE);
    CHECK(sigismember(&awaited, SIGRTMIN));
    for (int number = 1; number < NSIG; number++) {
        if (sigismember(&awaited, number)) {
            expect_blocked_everywhere(number);
            sigset_t one;
            sigemptyset(&one);
            sigaddset(&one, number);
            kill(getpid(), number);
            live(DYNAMIC);
            EQUAL(TEMP_FAILURE_RETRY(sigtimedwait(&one, NULL, &(struct timespec){.tv_sec = 5})), number);
        }
    }
}

static volatile bool interrupting;

// Waits for each handler to end, so that the victim gets on between them.
static void *interrupt(void *victim) {
    while (interrupting) {
        int before = handled;
        pthread_kill(*(pthread_t *)victim, SIGALRM);
        do {
            usleep(50);
        } while (handled == before && interrupting);
    }
    return NULL;
}

// The handler comes after the last window, and most of this time is spent in Go.
CASE(process_runs_handlers_amid_calls, NAMED) {
    static char regions[ELEMENTS][64];
    MPI_Win win;
    MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    SERVED(win);
    sighandler_t before = signal(SIGALRM, use_much_stack);
    pthread_t self = pthread_self(), thread;
    handled = 0, interrupting = true;
    pthread_create(&thread, NULL, interrupt, &self);
    while (handled < 300) {
        for (int i = 0; i < ELEMENTS; i++) {
            MPI_Win_attach(win, regions[i], sizeof regions[i]);
        }
        for (int i = 0; i < ELEMENTS; i++) {
            MPI_Win_detach(win, regions[i]);
        }
    }
    MPI_Win_free(&win);
    interrupting = false;
    pthread_join(thread, NULL);
    signal(SIGALRM, before);
}

static sigjmp_buf landing;

static void jump_out(int number) {
    siglongjmp(landing, number);
}

// With the component alone, a handler that comes after the first window replaces the engine's.
static struct sigaction catch_segv(struct sigaction action) {
    struct sigaction before;
    sigaction(SIGSEGV, &action, &before);
    return before;
}

CASE(process_jumps_out_of_faults, NAMED) {
    struct sigaction hosts = catch_segv((struct sigaction){.sa_handler = jump_out, .sa_flags = SA_NODEFER});
    struct state before = state_now();
    live(CREATE);
    volatile char *page = mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    for (volatile int faults = 0; faults < 3; faults++) {
        if (sigsetjmp(landing, 0) == 0) {
            CHECKF(false, "read %d", *page);
        }
        expect_state(&before, !is_preloaded());
    }
    CHECK(!is_preloaded() || signal(SIGSEGV, SIG_IGN) == jump_out);
    CHECK(!is_preloaded() || (raise(SIGSEGV) == 0 && signal(SIGSEGV, jump_out) == SIG_IGN));
    munmap((void *)page, 1);
    catch_segv(hosts);
}

static MPI_Datatype every_other(void) {
    MPI_Datatype type;
    MPI_Type_vector(ELEMENTS, 1, 2, MPI_DOUBLE, &type);
    MPI_Type_commit(&type);
    return type;
}

static double *forbidden;
static void *wanted_frame;
static volatile int traced;

static void trace_and_allow(int number) {
    void *frames[64];
    (void)number;
    for (int i = backtrace(frames, COUNT(frames)); i-- > 0;) {
        traced += frames[i] == wanted_frame;
    }
    handled++;
    mprotect(forbidden, 1, PROT_READ);
}

__attribute__((noinline)) static void accumulate_forbidden(struct window *w, MPI_Datatype type) {
    wanted_frame = __builtin_return_address(0);
    mprotect(forbidden, 1, PROT_NONE);
    MPI_Accumulate(forbidden, 1, type, right, w->at[right], 1, type, MPI_SUM, w->win);
    MPI_Win_flush(right, w->win);
}

// The fault is in C, in a kernel or in Go, by route and by how often the type has been used.
CASE(process_handles_a_bad_origin, NAMED) {
    enum { ROUNDS = 40 };
    forbidden = mmap(NULL, 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    forbidden[2] = 1;
    backtrace(&wanted_frame, 1); // loads the unwinder
    struct sigaction hosts = catch_segv((struct sigaction){.sa_handler = trace_and_allow});
    MPI_Datatype type = every_other();
    struct window w = open_window(ALLOCATE, sizeof(double) * 2 * ELEMENTS);
    handled = traced = 0;
    MPI_Win_lock_all(0, w.win);
    for (int round = 0; round < ROUNDS; round++) {
        accumulate_forbidden(&w, type);
    }
    MPI_Win_unlock_all(w.win);
    barrier();
    EQUAL(handled, ROUNDS);
    if (is_preloaded()) {
        EQUAL(traced, ROUNDS);
    }
    EQUAL(((double *)w.base)[2], ROUNDS);
    close_window(&w);
    MPI_Type_free(&type);
    catch_segv(hosts);
}

static void trace(int number) {
    void *frames[64];
    bool complete = false;
    (void)number;
    for (int i = backtrace(frames, COUNT(frames)); i-- > 0;) { // NOLINT(bugprone-signal-handler): as crash handlers do
        complete |= frames[i] == wanted_frame;
    }
    traced = complete ? traced + 1 : 0;
    handled++;
}

enum { TRACES_IN_A_ROW = 10 };

static void *quit_until_traced(void *victim) {
    for (int tries = 0; tries < 2000 && traced < TRACES_IN_A_ROW; tries++) {
        usleep(tries == 0 ? 50000 : 1500); // first outlast the wait's spinning
        int before = handled;
        pthread_kill(*(pthread_t *)victim, SIGQUIT);
        while (handled == before) {
            usleep(100);
        }
    }
    MPI_Send(NULL, 0, MPI_INT, 1, 0, MPI_COMM_WORLD);
    return NULL;
}

__attribute__((noinline)) static void hang_in_fence(MPI_Win win) {
    wanted_frame = __builtin_return_address(0);
    MPI_Win_fence(0, win);
    barrier();
}

// As when a user asks a job that hangs where it is.
CASE(process_shows_where_it_waits, THREADS | NAMED) {
    struct window w = open_window(ALLOCATE, 64);
    if (rank == 0) {
        pthread_t self = pthread_self(), thread;
        backtrace(&wanted_frame, 1); // loads the unwinder
        sighandler_t before = signal(SIGQUIT, trace);
        traced = 0;
        pthread_create(&thread, NULL, quit_until_traced, &self);
        hang_in_fence(w.win);
        pthread_join(thread, NULL);
        signal(SIGQUIT, before);
        EQUAL(traced, TRACES_IN_A_ROW);
    } else {
        if (rank == 1) {
            MPI_Recv(NULL, 0, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        }
        hang_in_fence(w.win);
    }
    close_window(&w);
}

// Rank 1 waits outside MPI, so a thread of Go's takes these scattered puts, and their faults.
CASE(process_sees_no_fault_of_the_agent, ENGINE | NAMED) {
    size_t page = getpagesize();
    char *memory = mmap(NULL, 8 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    MPI_Win win;
    MPI_Info info = info_of("shmrma_adopt", "never");
    MPI_Win_create(memory, (MPI_Aint)(8 * page), 1, info, MPI_COMM_WORLD, &win);
    MPI_Info_free(&info);
    MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
    mprotect(memory + page, 7 * page, PROT_NONE);
    MPI_Datatype type;
    MPI_Type_vector(1024, 1, 2, MPI_INT, &type);
    MPI_Type_commit(&type);
    barrier();
    if (rank == 0) {
        static int ones[1024] = {1};
        MPI_Win_lock(MPI_LOCK_SHARED, 1, 0, win);
        for (int round = 0; round < 50; round++) {
            CHECK(MPI_Put(ones, COUNT(ones), MPI_INT, 1, (MPI_Aint)page, 1, type, win) != MPI_SUCCESS);
        }
        MPI_Put(ones, 1, MPI_INT, 1, 0, 1, MPI_INT, win);
        MPI_Win_unlock(1, win);
    }
    while (rank == 1 && *(volatile int *)memory == 0) {
        usleep(1000);
    }
    MPI_Win_free(&win);
    MPI_Type_free(&type);
    munmap(memory, 8 * page);
}

static long own_reads(void) {
    char text[512] = "";
    FILE *io = fopen("/proc/thread-self/io", "r");
    if (io != NULL) {
        (void)!fread(text, 1, sizeof text - 1, io);
        fclose(io);
    }
    const char *field = strstr(text, "syscr:");
    return field != NULL ? strtol(field + 6, NULL, 10) : 0;
}

static void enter_go_often(void) {
    enum { ROUNDS = 500 };
    static char region[64];
    MPI_Win win;
    MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    long before = own_reads();
    for (int i = 0; i < ROUNDS; i++) {
        MPI_Win_attach(win, region, sizeof region);
        MPI_Win_detach(win, region);
    }
    long reads = own_reads() - before;
    CHECKF(reads < ROUNDS, "%d attachments read files %ld times", ROUNDS, reads);
    MPI_Win_free(&win);
    live(ALLOCATE);
}

CASE(process_runs_fibers, NAMED) {
    static char stack[1 << 20];
    ucontext_t fiber, back;
    getcontext(&fiber);
    fiber.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof stack};
    fiber.uc_link = &back;
    makecontext(&fiber, enter_go_often, 0);
    swapcontext(&back, &fiber);
}

CASE(process_crashes_on_a_bad_origin, NAMED) {
    live(CREATE);
    struct window w = open_window(ALLOCATE, sizeof(double) * 2 * ELEMENTS);
    forbidden = mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    setrlimit(RLIMIT_CORE, &(struct rlimit){0});
    MPI_Win_lock_all(0, w.win);
    accumulate_forbidden(&w, every_other());
}

// It must make the process's first window.
CASE(process_with_few_descriptors_uses_the_host, ENGINE | NAMED) {
    struct rlimit usual;
    getrlimit(RLIMIT_NOFILE, &usual);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){rank == 1 ? 104 : usual.rlim_cur, usual.rlim_max});
    struct window w = open_window_with(ALLOCATE, 64, MPI_INFO_NULL);
    CHECK(!served(w.win));
    pass_ranks_round(&w);
    close_window(&w);
    setrlimit(RLIMIT_NOFILE, &usual);
    live(ALLOCATE);
}

// It must make the process's first window.
CASE(process_clears_its_environment, NAMED) {
    char **usual = environ;
    environ = NULL; // as clearenv leaves it
    live(ALLOCATE);
    environ = usual;
}

static void say_exit_ran(void) {
    printf("exit handlers ran on rank %d\n", rank);
}

CASE(process_ends_by_pthread_exit, NAMED) {
    (void)open_window(CREATE, 64);
    MPI_Finalize();
    atexit(say_exit_ran);
    pthread_exit(NULL);
}

static void *outlive(void *main_thread) {
    pthread_join(*(pthread_t *)main_thread, NULL);
    barrier();
    struct window w = open_window_with(CREATE, 64, info_of("shmrma_adopt", "never"));
    pass_ranks_round(&w);
    close_window(&w);
    w = open_window(CREATE, 1 << 16);
    pass_ranks_round(&w);
    if (!bare) {
        peer_memory(w.win, right, 1 << 16);
    }
    close_window(&w);
    MPI_Finalize();
    atexit(say_exit_ran);
    return NULL;
}

CASE(process_outlives_main, THREADS | NAMED) {
    static pthread_t self, heir;
    self = pthread_self();
    pthread_create(&heir, NULL, outlive, &self);
    pthread_exit(NULL);
}
