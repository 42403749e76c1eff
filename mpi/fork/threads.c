#include "threads.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdbool.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "raw.h"

/* Whether a thread sleeps in a transfer that a stop would end with a short count. */
static bool is_in_transfer(int tasks, const char *name)
{
    char text[256] = "";
    long folder = RAW(SYS_openat, tasks, name, O_PATH);
    long file = RAW(SYS_openat, folder, "syscall", O_RDONLY);
    RAW(SYS_read, file, text, sizeof text - 1);
    RAW(SYS_close, file);
    RAW(SYS_close, folder);
    if (text[0] < '0' || text[0] > '9') {
        return false;
    }
    const char *field = text;
    uint64_t number = next_number(&field, 10);
    uint64_t arguments[4];
    for (int i = 0; i < 4; i++) {
        field += sizeof "0x" - 1;
        arguments[i] = next_number(&field, 16);
    }
    struct stat target = {0};
    switch (number) {
    case SYS_write:
    case SYS_writev:
    case SYS_sendfile:
        return RAW(SYS_fstat, arguments[0], &target) == 0 && !S_ISREG(target.st_mode);
    case SYS_sendto:
    case SYS_sendmsg:
        return true;
    case SYS_recvfrom:
        return arguments[3] & MSG_WAITALL;
    case SYS_recvmsg:
        return arguments[2] & MSG_WAITALL;
    default:
        return false;
    }
}

static bool interrupt(int tasks, const char *name, long tid)
{
    return !is_in_transfer(tasks, name) && RAW(SYS_ptrace, PTRACE_SEIZE, tid) == 0 && RAW(SYS_ptrace, PTRACE_INTERRUPT, tid) == 0;
}

/*
 * A thread that takes long to stop sleeps in the kernel or waits for a core, and will stop
 * before its next instruction. Its stop is left unread, so that a signal in it is delivered later.
 */
static bool await(int tasks, const char *name, long tid)
{
    enum { LONGEST_NAP = 200 * 1000 * 1000 };
    (void)tasks;
    (void)name;
    for (long nap = 10000; nap < LONGEST_NAP; nap += nap / 4) {
        siginfo_t stop = {0};
        if (RAW(SYS_waitid, P_PID, tid, &stop, WEXITED | WNOHANG | WNOWAIT | __WALL) != 0 || stop.si_pid != 0) {
            break;
        }
        RAW(SYS_nanosleep, &(struct timespec){.tv_nsec = nap});
    }
    return false;
}

/* Returns whether any visit returned true. */
static bool each_thread(int tasks, long except, bool (*visit)(int tasks, const char *name, long tid))
{
    _Alignas(struct dirent64) char entries[2048] = "";
    bool any = false;
    RAW(SYS_lseek, tasks, 0, SEEK_SET);
    for (long length; (length = RAW(SYS_getdents64, tasks, entries, sizeof entries)) > 0;) {
        for (long at = 0; at < length; at += ((struct dirent64 *)&entries[at])->d_reclen) {
            const char *name = ((struct dirent64 *)&entries[at])->d_name;
            long tid = (long)next_number(&(const char *){name}, 10);
            any |= tid != 0 && tid != except && visit(tasks, name, tid);
        }
    }
    return any;
}

void stop_threads(int tasks, long except)
{
    /* Threads come and go until all are stopped. */
    while (each_thread(tasks, except, interrupt)) {
        each_thread(tasks, except, await);
    }
}
