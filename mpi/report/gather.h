/*
 * Brings the records of a job's ranks together, for one report. A front makes these calls,
 * which do nothing unless a report is wanted.
 *
 * A collective would hang if one rank lacked the setting or the library. So ranks meet in a folder,
 * and none waits for another. Each puts a marker into its subfolder "running" before a barrier of the
 * host's. At its end each writes its record and removes its marker. Only the last can then remove
 * "running", and that one starts `shmrma report`.
 */
#pragma once

#include <stdio.h>

/* Writes what the glue has counted. It is NULL while no glue is loaded. */
extern __attribute__((visibility("hidden"))) void (*report_source)(FILE *record);

/*
 * Is for the moment at which a process is seen to have an MPI. Only Open MPI ends with a barrier on
 * every transport, so the others' ranks must arrive before MPI_Init's, though a killed job then leaves markers.
 */
void report_host_is_loaded(void);

void report_before_finalize(void);
void report_after_finalize(void);

/* Another session may follow the last, so the report then waits for the end of the process. */
void report_session_starts(void);

/* Notes that all calls pass to the host, uncounted. */
void report_bypassed(const char *reason);
