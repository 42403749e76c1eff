/* Lets the glue's handler of faults stay in front of the program's, by taking over sigaction and signal. */
#pragma once

#include <signal.h>

typedef int (*shmrma_sigaction)(int, const struct sigaction *, struct sigaction *);

/* From now on, filter gets the program's calls for SIGSEGV and SIGBUS. It reaches the kernel through *next. */
__attribute__((visibility("default"))) void shmrma_filter_faults(shmrma_sigaction filter, shmrma_sigaction *next);
