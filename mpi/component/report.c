#include "report.h"

#include "module.h"

#include <ompi/mca/hook/base/base.h>
#include <ompi/runtime/mpiruntime.h>

#include "../observe/tally.h"
#include "../report/gather.h"
#include "../report/record.h"
#include "version.h"

void report_watch_host(void)
{
    static ompi_hook_base_component_t hooks = {.hookm_mpi_finalize_top = report_before_finalize};
    if (!report_is_wanted() || version_mismatch() != NULL) {
        return;
    }
    report_source = tally_write;
    if (ompi_mpi_state == OMPI_MPI_STATE_INIT_STARTED) {
        ompi_hook_base_register_callbacks(&hooks);
    } else {
        report_session_starts();
    }
}
