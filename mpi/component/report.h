/* Ties the job's report to Open MPI's start and end, with no preloaded library. */
#pragma once

/* Is for osc_init. osc_finalize, which follows the host's last barrier, calls report_after_finalize. */
void report_watch_host(void);
