#include "tracer.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/time.h>
#include <sys/uio.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

#include "raw.h"

#ifdef __aarch64__
typedef struct user_fpsimd_struct vector_registers;
#define CALL_NUMBER regs[8]
#define CLONE_FLAGS regs[0]
#define CLONE_CHILD_TID regs[4]
#define RESULT regs[0]
#define PROGRAM_COUNTER pc
#define STACK_POINTER sp
enum { RETURN_ADDRESS_SIZE = 0 };
#else
typedef struct user_fpregs_struct vector_registers;
#define CALL_NUMBER orig_rax
#define CLONE_FLAGS rdi
#define CLONE_CHILD_TID r10
#define RESULT rax
#define PROGRAM_COUNTER rip
#define STACK_POINTER rsp
enum { RETURN_ADDRESS_SIZE = 8 };
#endif

enum { STACK_SIZE = 64 << 10, GONE = -1, SYSCALL_STOP = SIGTRAP | 0x80, FORK_STOP = SIGTRAP | PTRACE_EVENT_FORK << 8 };
enum { RESTART_ALWAYS = 513 }; /* the kernel's ERESTARTNOINTR */
enum stage { ENDED /* as the kernel sets it */, STARTED, ADMITTED, ATTACHED, DISMISSED };

static _Alignas(16) char tracer_stack[STACK_SIZE], child_stack[STACK_SIZE];
static atomic_int stage;
static long process, forker, tracer;
static long guarded_file; /* Reading it takes the same right as tracing, but no seccomp filter or other tracer bears on it. */
static bool peers_are_kept_out;
static void (*stop_others)(long except);
static void (*first_in_child)(void);
static volatile long child_is_ready; /* set in the child's memory alone */

static void advance(int from, int to)
{
    atomic_compare_exchange_strong(&stage, &from, to);
    RAW(SYS_futex, &stage, FUTEX_WAKE, 1);
}

static void wait_while(int current)
{
    while (stage == current) {
        RAW(SYS_futex, &stage, FUTEX_WAIT, current);
    }
}

/* Returns the signal, with any event above it. */
static int next_stop(long tid)
{
    int status = 0;
    return RAW(SYS_wait4, tid, &status, __WALL) == tid && WIFSTOPPED(status) ? status >> 8 : GONE;
}

/* Passes on the signal for which the thread had stopped, if any. */
static int resume(long tid, int request, int stop)
{
    RAW(SYS_ptrace, request, tid, 0, stop < SYSCALL_STOP ? stop : 0);
    return next_stop(tid);
}

#define REGISTERS(request, tid, kind, set) RAW(SYS_ptrace, request, tid, kind, (&(struct iovec){&(set), sizeof(set)}))

static void set_mask(long tid, uint64_t mask)
{
    RAW(SYS_ptrace, PTRACE_SETSIGMASK, tid, sizeof mask, &mask);
}

static void enter_child(void)
{
    first_in_child();
    child_is_ready = 1;
    for (;;) {
        RAW(SYS_kill, RAW(SYS_getpid), SIGSTOP);
    }
}

static void lead_child(long child, uint64_t mask)
{
    struct user_regs_struct general = {0};
    vector_registers vector = {0};
    if (next_stop(child) == GONE) {
        return;
    }
    RAW(SYS_ptrace, PTRACE_SETOPTIONS, child, 0, PTRACE_O_EXITKILL);
    REGISTERS(PTRACE_GETREGSET, child, NT_PRSTATUS, general);
    REGISTERS(PTRACE_GETREGSET, child, NT_PRFPREG, vector);
    struct user_regs_struct detour = general;
    detour.PROGRAM_COUNTER = (uintptr_t)enter_child;
    detour.STACK_POINTER = (uintptr_t)child_stack + STACK_SIZE - RETURN_ADDRESS_SIZE;
    REGISTERS(PTRACE_SETREGSET, child, NT_PRSTATUS, detour);
    /* A stranger may stop it too. */
    for (int stop = 0;;) {
        long ready = 0;
        if ((stop = resume(child, PTRACE_CONT, stop == SIGSTOP ? 0 : stop)) == GONE) {
            return;
        }
        if (stop == SIGSTOP && RAW(SYS_ptrace, PTRACE_PEEKDATA, child, &child_is_ready, &ready) == 0 && ready) {
            break;
        }
    }
    REGISTERS(PTRACE_SETREGSET, child, NT_PRSTATUS, general);
    REGISTERS(PTRACE_SETREGSET, child, NT_PRFPREG, vector);
    set_mask(child, mask);
    RAW(SYS_ptrace, PTRACE_DETACH, child);
}

/* The kernel writes a new child's ID and CPU into its thread control block, whose page may still be the parent's. */
struct kernel_field {
    volatile uint32_t *address;
    size_t count;
    uint32_t words[8];
};

static void save(struct kernel_field *field, uintptr_t address, size_t count)
{
    field->address = (uint32_t *)address;
    field->count = address == 0 ? 0 : count;
    for (size_t i = 0; i < field->count; i++) {
        field->words[i] = field->address[i];
    }
}

static void restore(const struct kernel_field *field)
{
    for (size_t i = 0; i < field->count; i++) {
        field->address[i] = field->words[i];
    }
}

static uintptr_t rseq_area(long tid)
{
    enum { GET_RSEQ_CONFIGURATION = 0x420f }; /* Linux 5.13 */
    uint64_t configuration[3] = {0};
    RAW(SYS_ptrace, GET_RSEQ_CONFIGURATION, tid, sizeof configuration, configuration);
    return configuration[0];
}

/* The helper has handlers of its own, which a library that stands in for sigaction would take for the program's. */
int __sigaction(int, const struct sigaction *, struct sigaction *); /* NOLINT(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

static void wake_up(int number)
{
    (void)number;
}

/* A thread may sleep in the kernel until one that has stopped runs again. It is as good as stopped. */
static void stop_others_in_time(void)
{
    static const struct sigaction action = {.sa_handler = wake_up};
    static const struct itimerval every_second = {{1, 0}, {1, 0}};
    uint64_t alarm = 1U << (SIGALRM - 1);
    __sigaction(SIGALRM, &action, NULL);
    RAW(SYS_setitimer, ITIMER_REAL, &every_second);
    RAW(SYS_rt_sigprocmask, SIG_UNBLOCK, &alarm, NULL, sizeof alarm);
    stop_others(forker);
    RAW(SYS_rt_sigprocmask, SIG_BLOCK, &alarm, NULL, sizeof alarm);
}

static void supervise_fork(const struct user_regs_struct *call)
{
    /* A signal handler might wait for a stopped thread. The child inherits the mask. */
    uint64_t mask = 0;
    RAW(SYS_ptrace, PTRACE_GETSIGMASK, forker, sizeof mask, &mask);
    set_mask(forker, UINT64_MAX);
    stop_others_in_time();
    struct kernel_field id;
    struct kernel_field cpu;
    save(&id, call->CLONE_FLAGS & CLONE_CHILD_SETTID ? call->CLONE_CHILD_TID : 0, 1);
    save(&cpu, rseq_area(forker), 8);

    /* Stops at the call's exit and entry alternate for as long as the kernel restarts it. */
    int stop = 0;
    for (bool inside = true; (stop = resume(forker, PTRACE_SYSCALL, stop)) != GONE && stop != FORK_STOP;) {
        struct user_regs_struct now = {0};
        REGISTERS(PTRACE_GETREGSET, forker, NT_PRSTATUS, now);
        inside ^= stop == SYSCALL_STOP;
        if (stop == SYSCALL_STOP && !inside && (long)now.RESULT != -RESTART_ALWAYS) {
            break;
        }
    }
    unsigned long child = 0;
    if (stop == FORK_STOP && RAW(SYS_ptrace, PTRACE_GETEVENTMSG, forker, 0, &child) == 0) {
        lead_child((long)child, mask);
        restore(&id);
        restore(&cpu);
    }
    set_mask(forker, mask);
    stop_others(0);
}

static int trace(void *unused)
{
    (void)unused;
    RAW(SYS_prctl, PR_SET_PDEATHSIG, SIGKILL);
    if (RAW(SYS_getppid) != process) {
        return 0;
    }
    wait_while(STARTED);
    if (RAW(SYS_ptrace, PTRACE_SEIZE, forker, 0, PTRACE_O_TRACESYSGOOD | PTRACE_O_TRACEFORK) != 0) {
        peers_are_kept_out = RAW(SYS_read, guarded_file, &(char){0}, 1) == -EPERM;
        return 0;
    }
    RAW(SYS_ptrace, PTRACE_INTERRUPT, forker);
    int stop = next_stop(forker);
    advance(ADMITTED, ATTACHED);
    for (bool inside = false; (stop = resume(forker, PTRACE_SYSCALL, stop)) != GONE;) {
        struct user_regs_struct call = {0};
        inside ^= stop == SYSCALL_STOP;
        if (stop != SYSCALL_STOP || !inside) {
            continue;
        }
        if (stage == DISMISSED) {
            break;
        }
        REGISTERS(PTRACE_GETREGSET, forker, NT_PRSTATUS, call);
        if (call.CALL_NUMBER == SYS_clone && !(call.CLONE_FLAGS & CLONE_VM) && (call.CLONE_FLAGS & CSIGNAL) == SIGCHLD) {
            supervise_fork(&call);
            break;
        }
    }
    return 0;
}

/* The helper sends no signal when it ends, and so is hidden from the program's wait. */
static void reap(void)
{
    while (RAW(SYS_wait4, tracer, NULL, __WALL) == -EINTR) {
    }
}

/* ThreadSanitizer stands in for clone, and takes every call for a fork. */
__typeof__(clone) __clone; /* NOLINT(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

static bool attach(bool name_to_yama)
{
    uint64_t all = UINT64_MAX; /* None of the program's handlers may run in the helper. */
    uint64_t mask = 0;
    stage = STARTED;
    RAW(SYS_rt_sigprocmask, SIG_SETMASK, &all, &mask, sizeof mask);
    int flags = CLONE_VM | CLONE_FILES | CLONE_CHILD_CLEARTID | CLONE_UNTRACED; /* or gdb takes it for a thread */
    tracer = __clone(trace, tracer_stack + STACK_SIZE, flags, NULL, NULL, NULL, &stage);
    RAW(SYS_rt_sigprocmask, SIG_SETMASK, &mask, NULL, sizeof mask);
    if (tracer < 0) {
        return false;
    }
    if (name_to_yama) {
        RAW(SYS_prctl, PR_SET_PTRACER, tracer);
    }
    advance(STARTED, ADMITTED);
    wait_while(ADMITTED);
    if (stage != ATTACHED) {
        reap();
        return false;
    }
    return true;
}

bool tracer_start(uintptr_t stop_threads, void (*in_child)(void))
{
    process = RAW(SYS_getpid);
    forker = RAW(SYS_gettid);
    first_in_child = in_child;
    child_is_ready = 0;
    stop_others = (void (*)(long))stop_threads;
    guarded_file = RAW(SYS_openat, AT_FDCWD, "/proc/thread-self/personality", O_RDONLY | O_CLOEXEC);
    /* Naming the helper replaces whomever the MPI has named, which must not close the process to its peers. */
    bool attached = attach(false) || (peers_are_kept_out && attach(true));
    RAW(SYS_close, guarded_file);
    return attached;
}

void tracer_finish(void)
{
    advance(ATTACHED, DISMISSED);
    reap();
}
