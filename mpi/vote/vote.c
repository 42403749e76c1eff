#include "vote.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#include "../util/digest.h"

static int64_t this_node, this_build;

/* Containers on one kernel may still be unable to meet, which the engine finds out. */
static void identify(void)
{
    char boot[64] = "";
    FILE *file = fopen("/proc/sys/kernel/random/boot_id", "re");
    if (file != NULL) {
        (void)!fgets(boot, sizeof boot, file);
        (void)fclose(file);
    }
    this_node = (int64_t)digest(boot);
    this_build = (int64_t)digest(ABI);
}

struct vote vote_open(MPI_Comm comm)
{
    static pthread_once_t identified = PTHREAD_ONCE_INIT;
    pthread_once(&identified, identify);
    struct vote v = {
        .comm = comm,
        .ballot = {.node = this_node, .negated_node = -this_node, .build = this_build, .negated_build = -this_build},
    };
    PMPI_Comm_rank(comm, &v.rank);
    PMPI_Comm_size(comm, &v.ranks);
    return v;
}

void vote_object(struct vote *v, enum reason reason, char *detail)
{
    if (reason > v->reason) {
        free(v->detail);
        v->reason = reason;
        v->detail = detail;
    } else {
        free(detail);
    }
}

/* The greatest is that of the lowest rank with the last reason. */
static int64_t objection(enum reason reason, int rank)
{
    return reason == NO_REASON ? 0 : (int64_t)reason << 32 | (uint32_t)~rank;
}

static int64_t greater(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

bool vote_round(struct vote *v)
{
    struct ballot *b = &v->ballot;
    b->class = v->failed.class;
    b->objection = objection(v->reason, v->rank);
    size_t bytes = v->among_node_mates ? sizeof *b : offsetof(struct ballot, mappable);
    int code = PMPI_Allreduce(MPI_IN_PLACE, b, (int)(bytes / sizeof(int64_t)), MPI_INT64_T, MPI_MAX, v->comm);
    if (v->failed.class == MPI_SUCCESS && code != MPI_SUCCESS) {
        v->failed = failure(MPI_ERR_OTHER, "MPI_Allreduce failed with error code %d", code);
    } else if (v->failed.class == MPI_SUCCESS && b->class != MPI_SUCCESS) {
        v->failed = failure((int)b->class, "the call failed on another rank");
    }
    int64_t strongest = greater(b->objection, objection(b->node != -b->negated_node ? REASON_NODES : NO_REASON, 0));
    if (b->build != -b->negated_build) { /* the other build's reasons may be unknown here */
        strongest = objection(REASON_BUILDS_DIFFER, 0);
    }
    enum reason reason = (enum reason)(strongest >> 32);
    if (reason != v->reason) {
        free(v->detail);
        v->detail = NULL;
    }
    v->reason = reason;
    v->tells_user = strongest == objection(reason, v->rank);
    return v->failed.class == MPI_SUCCESS && reason == NO_REASON;
}
