/* The info keys of a window. */
#pragma once

#include <mpi.h>
#include <stdbool.h>

#include "../host/failure.h"

enum hint {
    /* Promises of the program's, which MPI_Win_set_info may change. The engine is as fast without them. */
    HINT_NO_LOCKS,
    HINT_ACCUMULATE_ORDERING,
    HINT_ACCUMULATE_OPS,
    HINT_ACCUMULATE_GRANULARITY,
    HINT_SAME_SIZE,
    HINT_SAME_DISP_UNIT,
    /* Fixed when the window is made. */
    HINT_NONCONTIGUOUS,
    HINT_ALIGNMENT,
    HINT_ADOPT, /* empty until the engine's setting is known */
    HINT_HUGE_PAGES, /* empty leaves it to the setting */
    HINT_DISABLE,
    HINTS,
};

enum { HINT_SIZE = 32 };

struct hints {
    char values[HINTS][HINT_SIZE];
};

const char *hint_key(enum hint hint);

bool hint_is_true(const struct hints *hints, enum hint hint);

/* Reads the hints of a new window. A wrong value fails only for the project's own keys. */
struct failure hints_read(struct hints *hints, MPI_Info info);

/* Takes a new value if the hint may change, and returns the value in force. */
char *hint_change(struct hints *hints, const char *key, const char *value);

/* Is hint_change for each key of info. */
void hints_change(struct hints *hints, MPI_Info info);
