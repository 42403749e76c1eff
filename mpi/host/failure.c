#include "failure.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { LONGEST_TEXT = 1024 };

char *failure_text(const char *format, ...)
{
    char *text = allocate(LONGEST_TEXT, 1);
    va_list values;
    va_start(values, format);
    (void)vsnprintf(text, LONGEST_TEXT, format, values);
    va_end(values);
    return text;
}

struct failure failure_of(struct shmrma_outcome outcome)
{
    static const int classes[SHMRMA_CAUSES] = {
        [SHMRMA_OK] = MPI_SUCCESS,
        [SHMRMA_OTHER] = MPI_ERR_OTHER,
        [SHMRMA_ARGUMENT] = MPI_ERR_ARG,
        [SHMRMA_BUFFER] = MPI_ERR_BUFFER,
        [SHMRMA_EPOCH] = MPI_ERR_RMA_SYNC,
        [SHMRMA_FLAVOR] = MPI_ERR_RMA_FLAVOR,
        [SHMRMA_FREED] = MPI_ERR_WIN,
        [SHMRMA_OP] = MPI_ERR_OP,
        [SHMRMA_RANGE] = MPI_ERR_RMA_RANGE,
        [SHMRMA_RANK] = MPI_ERR_RANK,
        [SHMRMA_RESOURCES] = MPI_ERR_NO_MEM,
        [SHMRMA_SPANS_NODES] = MPI_ERR_OTHER,
        [SHMRMA_TYPE] = MPI_ERR_TYPE,
    };
    return (struct failure){classes[outcome.cause], outcome.text};
}

static bool ends_program(MPI_Errhandler handler)
{
#ifdef MPI_ERRORS_ABORT
    if (handler == MPI_ERRORS_ABORT) {
        return true;
    }
#endif
    return handler == MPI_ERRORS_ARE_FATAL;
}

int explain(struct failure failure, const char *call, MPI_Errhandler handler)
{
    if (ends_program(handler) || failure.class == MPI_ERR_OTHER || verbose()) {
        say("%s: %s", call, failure.text);
    }
    free(failure.text);
    PMPI_Errhandler_free(&handler);
    return failure.class;
}

void say(const char *format, ...)
{
    char text[LONGEST_TEXT];
    va_list values;
    va_start(values, format);
    (void)vsnprintf(text, sizeof text, format, values);
    va_end(values);
    int rank = world_rank();
    if (rank < 0) {
        (void)fprintf(stderr, "shmrma: %s\n", text);
    } else {
        (void)fprintf(stderr, "shmrma: rank %d: %s\n", rank, text);
    }
}

bool verbose(void)
{
    return setting_is("SHMRMA_VERBOSE", WORDS_FOR_ON);
}

int world_rank(void)
{
    int initialized = 0;
    int finalized = 0;
    int rank = -1;
    PMPI_Initialized(&initialized);
    PMPI_Finalized(&finalized);
    if (initialized && !finalized) {
        PMPI_Comm_rank(MPI_COMM_WORLD, &rank);
    }
    return rank;
}

void *allocate(size_t count, size_t size)
{
    void *memory = calloc(count > 0 ? count : 1, size);
    if (memory == NULL) {
        say("no memory for %zu records of %zu bytes", count, size);
        abort();
    }
    return memory;
}
