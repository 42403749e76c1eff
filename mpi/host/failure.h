/* Tells the program and its user what went wrong. */
#pragma once

#include <mpi.h>
#include <stdbool.h>
#include <stddef.h>

#include "../engine/engine.h"
#include "../util/setting.h"

/* An MPI error class, and why. */
struct failure {
    int class;
    char *text; /* from malloc, unless the class is MPI_SUCCESS */
};

#define NO_FAILURE ((struct failure){MPI_SUCCESS, NULL})

/* Takes a class, and then what printf takes. */
#define failure(class, ...) ((struct failure){class, failure_text(__VA_ARGS__)})

__attribute__((format(printf, 1, 2))) char *failure_text(const char *format, ...);

struct failure failure_of(struct shmrma_outcome outcome);

/*
 * Returns the class. An error class has no room for the text, so that is printed if the
 * handler will end the program or the class says nothing. Frees the text and the handler.
 */
int explain(struct failure failure, const char *call, MPI_Errhandler handler);

/* Prints one line on standard error, as the engine does. */
__attribute__((format(printf, 1, 2))) void say(const char *format, ...);

/* Whether SHMRMA_VERBOSE is on. */
bool verbose(void);

/* The rank in MPI_COMM_WORLD, or -1 in a program that has only sessions. */
int world_rank(void);

/* Is calloc for the glue's own small records, and ends the process if that fails. */
__attribute__((returns_nonnull)) void *allocate(size_t count, size_t size);
