#include "cma.h"

#include <dirent.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

/* Returns 0 or an error number. */
static int copy(pid_t thread, struct iovec near, const struct iovec *far, unsigned spans, bool write)
{
    ssize_t copied = (write ? process_vm_writev : process_vm_readv)(thread, &near, 1, far, spans, 0);
    if (copied < 0) {
        return errno;
    }
    return copied == (ssize_t)near.iov_len ? 0 : EFAULT;
}

bool cma_copy(pid_t process, struct iovec near, const struct iovec *far, unsigned spans, bool write)
{
    int error = copy(process, near, far, spans, write);
    if (error == ESRCH) { /* It may run on after its main thread has ended. */
        char path[32];
        (void)snprintf(path, sizeof path, "/proc/%d/task", process);
        DIR *threads = opendir(path);
        for (struct dirent *entry = NULL; threads != NULL && error == ESRCH && (entry = readdir(threads)) != NULL;) {
            error = copy((pid_t)strtol(entry->d_name, NULL, 10), near, far, spans, write);
        }
        if (threads != NULL) {
            closedir(threads);
        }
    }
    if (error != 0) {
        errno = error;
    }
    return error == 0;
}
