/*
 * Names site/agent.c to Open MPI 4's mpiexec, if the library is preloaded there. The module file could, but its
 * variable would also reach an mpiexec inside a container, which would fail for want of the agent.
 */
#include <unistd.h>

#include "../util/library_path.h"

/* Ranks have the first too. */
extern __attribute__((weak, visibility("default"))) const char orte_submit_init, ompi_mpi_comm_world;

__attribute__((constructor)) static void name_agent(void)
{
    if (&orte_submit_init == NULL || &ompi_mpi_comm_world != NULL) {
        return;
    }
    char agent[PATH_MAX];
    path_from_library(agent, "shmrma-agent");
    if (strchr(agent, ' ') == NULL && access(agent, X_OK) == 0) { /* Open MPI splits it into words */
        setenv("OMPI_MCA_orte_fork_agent", agent, 0);
    }
}
