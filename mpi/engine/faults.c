//go:build cgo

/* Keeps Go's signal handlers out of the kernel's table, and calls them for the faults that Go expects. */
#include "faults.h"

#include <errno.h>
#include <stddef.h>
#include <ucontext.h>

#include "interpose.h"

static shmrma_handler gos_handler;
static int32_t underway;

int32_t *fragile_accesses(void)
{
    return &underway;
}

/* Go forwards here if the thread was not running Go code. */
static void decline(int number, siginfo_t *info, void *context)
{
    (void)number, (void)info, (void)context;
    go_thread.fault_declined = true;
}

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's names */

/* To Go, every signal seems to have a handler that needs no change. */
INTERNAL int __wrap_sigaction(int number, const struct sigaction *action, struct sigaction *old)
{
    if (number >= __SIGRTMIN && number < SIGRTMIN) {
        /* The C library's own signals reach Go's threads too. Refused here, Go asks the kernel to use their signal stacks. */
        errno = EINVAL;
        return -1;
    }
    if (number == SIGSEGV && action != NULL && gos_handler == NULL) {
        gos_handler = action->sa_sigaction;
    }
    if (old != NULL) {
        *old = (struct sigaction){.sa_sigaction = decline, .sa_flags = SA_SIGINFO | SA_ONSTACK};
    }
    return 0;
}

extern INTERNAL const char __ehdr_start[], __etext[];

/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

INTERNAL void call_on_stack(int number, siginfo_t *info, void *context, shmrma_handler handler, uintptr_t top);

#ifdef __x86_64__
__asm__(".pushsection .text\n"
        "call_on_stack:\n"
        "    push %rbp\n"
        "    mov %rsp, %rbp\n"
        "    mov %r8, %rsp\n"
        "    call *%rcx\n"
        "    leave\n"
        "    ret\n"
        ".popsection");
#define PC gregs[REG_RIP]
#define SP gregs[REG_RSP]
#define FP gregs[REG_RBP]
#else
__asm__(".pushsection .text\n"
        ".balign 4\n"
        "call_on_stack:\n"
        "    stp x29, x30, [sp, -16]!\n"
        "    mov x29, sp\n"
        "    mov sp, x4\n"
        "    blr x3\n"
        "    mov sp, x29\n"
        "    ldp x29, x30, [sp], 16\n"
        "    ret\n"
        ".popsection");
#define PC pc
#define SP sp
#define FP regs[29]
#endif

/* Go's handler wants its own stack, with every signal blocked. */
static bool recover(int number, siginfo_t *info, void *context)
{
    bool may_run_go = go_thread.is_gos || go_thread.caller != NULL;
    if (!may_run_go || __atomic_load_n(&underway, __ATOMIC_RELAXED) == 0 || info->si_code <= 0) {
        return false;
    }
    stack_t stack = go_thread.signal_stack;
    if (go_thread.is_gos) {
        sigaltstack(NULL, &stack);
    }
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    go_thread.fault_declined = false;
    if ((uintptr_t)&stack - (uintptr_t)stack.ss_sp < stack.ss_size) {
        gos_handler(number, info, context);
    } else {
        call_on_stack(number, info, context, gos_handler, ((uintptr_t)stack.ss_sp + stack.ss_size) & ~(uintptr_t)15);
    }
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return !go_thread.fault_declined;
}

static struct frame frame_of(const mcontext_t *machine)
{
    return (struct frame){machine->PC, machine->SP, machine->FP};
}

static void set_frame(mcontext_t *machine, struct frame frame)
{
    machine->PC = (__typeof__(machine->PC))frame.pc;
    machine->SP = (__typeof__(machine->SP))frame.sp;
    machine->FP = (__typeof__(machine->FP))frame.fp;
}

/* Outside an entry, a program's thread can only be in a kernel, and those have no frame. */
static struct frame c_caller(const mcontext_t *machine)
{
    if (go_thread.caller != NULL) {
        return *go_thread.caller;
    }
#ifdef __x86_64__
    return (struct frame){*(uintptr_t *)machine->SP, machine->SP + sizeof(uintptr_t), machine->FP};
#else
    return (struct frame){machine->regs[30], machine->SP, machine->FP};
#endif
}

/* Go's code has no unwind tables, so the handler is shown the C function that called it. */
__attribute__((noinline)) static void deliver_as_caller(int number, siginfo_t *info, void *context, shmrma_handler handler)
{
    mcontext_t *machine = &((ucontext_t *)context)->uc_mcontext;
    struct frame interrupted = frame_of(machine);
    struct frame shown = c_caller(machine);
    set_frame(machine, shown);
    handler(number, info, context);
    if (frame_of(machine).pc == shown.pc) {
        set_frame(machine, interrupted);
    }
}

static void deliver(int number, siginfo_t *info, void *context, shmrma_handler handler)
{
    uintptr_t pc = ((ucontext_t *)context)->uc_mcontext.PC;
    if (!go_thread.is_gos && pc >= (uintptr_t)__ehdr_start && pc < (uintptr_t)__etext && info->si_code > 0) {
        deliver_as_caller(number, info, context, handler);
    } else {
        handler(number, info, context);
    }
}

const struct shmrma_faults shmrma_faults = {recover, deliver};
