/* Cross memory attach, as Go's package cma does it. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>
#include <sys/uio.h>

/* Copies near to the spans of another process, or from them. errno is ESRCH only if that has gone. */
bool cma_copy(pid_t process, struct iovec near, const struct iovec *far, unsigned spans, bool write);
