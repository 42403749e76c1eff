#include "job.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "../util/digest.h"

static uint64_t mix(uint64_t id, const char *text)
{
    return 31 * id + digest(text != NULL ? text : "");
}

/* The number in the first of the variables that is set. */
static long number(const char *const *variables, long otherwise)
{
    for (; *variables != NULL; variables++) {
        const char *value = getenv(*variables);
        if (value != NULL) {
            return strtol(value, NULL, 10);
        }
    }
    return otherwise;
}

#define FIRST_OF(...) ((const char *const[]){__VA_ARGS__, NULL})

/*
 * MPICH's Hydra tells the job only to its proxy, which holds the other end of PMI_FD or else is our parent.
 * The port comes round again, and the folder that a killed job has left would swallow the later one's report.
 */
static uint64_t id_from_hydra(bool on_one_node)
{
    struct ucred proxy = {.pid = getppid()};
    socklen_t size = sizeof proxy;
    (void)getsockopt((int)number(FIRST_OF("PMI_FD"), -1), SOL_SOCKET, SO_PEERCRED, &proxy, &size);
    char path[sizeof "/proc/2147483647/cmdline"];
    (void)snprintf(path, sizeof path, "/proc/%d/cmdline", proxy.pid);
    FILE *arguments = fopen(path, "re");
    if (arguments == NULL) {
        return 0;
    }
    uint64_t id = 0;
    char *argument = NULL;
    size_t room = 0;
    for (bool names_job = false; getdelim(&argument, &room, '\0', arguments) > 0;) {
        id = names_job ? mix(id, argument) : id;
        names_job = strcmp(argument, "--control-port") == 0 || strcmp(argument, "--pgid") == 0;
    }
    free(argument);
    (void)fclose(arguments);
    const char *batch_job = getenv("SLURM_JOB_ID") ?: getenv("PBS_JOBID") ?: getenv("LSB_JOBID");
    return id != 0 ? mix(id, on_one_node ? path : batch_job) : 0;
}

/* An MPI's own launcher comes before the batch system, inside which it may run several jobs at once. */
static uint64_t id_from_variables(void)
{
    static const struct {
        const char *name, *qualifier;
    } ids[] = {
        {"PMIX_NAMESPACE", "OMPI_MCA_orte_precondition_transports"}, /* Open MPI 4's first is short, and its second random */
        {"OMPI_MCA_ess_base_jobid", "OMPI_MCA_orte_precondition_transports"},
        {"I_MPI_HYDRA_UUID", "PMI_SPAWNED"},
        {"PALS_APID", "PMI_SPAWNED"},
        {"FLUX_JOB_ID", "FLUX_KVS_NAMESPACE"},
        {"SLURM_STEP_ID", "SLURM_JOB_ID"},
    };
    for (size_t i = 0; i < sizeof ids / sizeof *ids; i++) {
        const char *value = getenv(ids[i].name);
        if (value != NULL) {
            return mix(digest(value), getenv(ids[i].qualifier));
        }
    }
    return 0;
}

struct job this_job(void)
{
    struct job job = {
        .rank = number(FIRST_OF("OMPI_COMM_WORLD_RANK", "PMI_RANK", "PMIX_RANK", "PALS_RANKID", "FLUX_TASK_RANK", "SLURM_PROCID"), -1),
        .ranks = number(FIRST_OF("OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "FLUX_JOB_SIZE", "SLURM_STEP_NUM_TASKS"), 0),
        .spawned = getenv("OMPI_PARENT_PORT") != NULL || number(FIRST_OF("PMI_SPAWNED"), 0) != 0,
    };
    long here = number(FIRST_OF("OMPI_COMM_WORLD_LOCAL_SIZE", "MPI_LOCALNRANKS"), -1);
    job.on_one_node = here >= 0 ? here == job.ranks : number(FIRST_OF("SLURM_STEP_NUM_NODES"), 0) == 1;
    job.id = getenv("MPI_LOCALRANKID") != NULL ? id_from_hydra(job.on_one_node) : 0;
    job.id = job.id != 0 ? job.id : id_from_variables();
    if (job.id == 0 || job.rank < 0) { /* The children of an unknown launcher can still meet, node by node. */
        char node[64] = "";
        (void)gethostname(node, sizeof node - 1);
        job.id = mix(job.rank < 0 ? getpid() : getppid(), node);
        job.on_one_node = true;
    }
    return job;
}
