/*
 * Counts windows and operations for the job's report. A counted window shows the fast paths
 * only targets of which nothing is mapped, so all its operations reach the slow one, which
 * counts them. Other windows thus pay nothing.
 */
#pragma once

#include <stdio.h>

#include "aside.h"
#include "window.h"

/* Counts a window, if a report is wanted. One of its ranks leads. detail may be NULL. */
void tally_window(const char *call, enum reason reason, bool leads, const char *detail);

/* Starts and ends counting the operations on an open window, if a report is wanted. */
void tally_open(struct window *w);
void tally_close(struct window *w);

/* Runs an operation of a counted window. unmapped takes what lies in no one span of the view. */
struct shmrma_outcome tally_transfer(struct window *w, const struct shmrma_transfer *x,
                                     struct shmrma_outcome (*unmapped)(struct window *, struct shmrma_transfer));

/* Writes all that this process has counted. */
void tally_write(FILE *record);
