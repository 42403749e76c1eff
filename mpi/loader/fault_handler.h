/* The engine's one signal handler, which stands before the program's for SIGSEGV and SIGBUS. */
#pragma once

#include <stdbool.h>

/* Is dlopen for a library that starts Go. */
void *dlopen_go(const char *path);

/* Finds the engine's part of the handler, and tells whether it has one. */
bool find_faults(void *library);

/*
 * Installs the handler if it is needed, or if a preloaded library can hide it. It is needed
 * for memory that the program has supplied, where a guarded access must survive its fault.
 */
void catch_faults(bool needed);
