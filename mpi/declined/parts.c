#include "parts.h"

#include <pthread.h>
#include <stdlib.h>

#include "../calls/parameters.h"
#include "../host/failure.h"
#include "../host/identity.h"
#include "../vote/node_mates.h"
#include "mappings.h"

/* What a rank tells its node-mates. */
struct part {
    int64_t rank, size, unit;
    uint64_t address;
    struct process_name owner;
    struct place place; /* is left to the first query, if the mates can look it up */
};

struct parts {
    int rank, ranks, count;
    bool places_are_told;
    struct part *all; /* by ascending rank */
    struct found {
        bool known;
        void *base;
    } *found;
};

static pthread_mutex_t one_search = PTHREAD_MUTEX_INITIALIZER;

static bool exchange(struct parts *p, const struct part *own, MPI_Comm node)
{
    return PMPI_Allgather(own, sizeof *own, MPI_BYTE, p->all, sizeof *own, MPI_BYTE, node) == MPI_SUCCESS;
}

/* Reading a list of mappings can take as long as making the window, so it waits for a query where it can. */
static bool meet(struct parts *p, struct part own, MPI_Comm node)
{
    own.owner = mappings_own_name();
    if (!exchange(p, &own, node)) {
        return false;
    }
    for (int i = 0; i < p->count; i++) {
        p->places_are_told |= p->all[i].owner.vantage == 0 || p->all[i].owner.vantage != own.owner.vantage;
    }
    if (p->places_are_told && own.size > 0) {
        own.place = mappings_place_of(own.owner, own.address, own.size);
    }
    return !p->places_are_told || exchange(p, &own, node);
}

/* Before MPI 4.1, MPICH gives wrong pointers. Open MPI raises an error. */
static bool host_answers(void)
{
    int major = 0;
    int minor = 0;
    PMPI_Get_version(&major, &minor);
    return !host_is_open_mpi() && major * 10 + minor >= 41;
}

struct parts *parts_open(int flavor, void *base, MPI_Aint size, MPI_Aint unit, MPI_Comm comm)
{
    bool is_ours = flavor == MPI_WIN_FLAVOR_CREATE || (flavor == MPI_WIN_FLAVOR_ALLOCATE && !host_answers());
    struct node_mates *mates = is_ours ? node_mates_of(comm) : NULL;
    if (mates == NULL) {
        return NULL;
    }
    struct parts *p = allocate(1, sizeof *p);
    PMPI_Comm_rank(comm, &p->rank);
    PMPI_Comm_size(comm, &p->ranks);
    p->count = flavor == MPI_WIN_FLAVOR_ALLOCATE ? mates->count : 1;
    p->all = allocate(p->count, sizeof *p->all);
    p->found = allocate(p->count, sizeof *p->found);
    struct part own = {.rank = p->rank, .size = size, .unit = unit, .address = (uintptr_t)base};
    if (p->count == 1 || node_mates_connect(mates, comm) != MPI_SUCCESS || !meet(p, own, mates->comm)) {
        p->count = 1;
        p->all[0] = own;
    }
    node_mates_done(mates);
    return p;
}

static void *base_of(struct parts *p, int index)
{
    const struct part *part = &p->all[index];
    if (part->rank == p->rank) {
        return (void *)part->address;
    }
    if (part->size == 0) {
        return NULL;
    }
    struct found *found = &p->found[index];
    pthread_mutex_lock(&one_search);
    if (!found->known) {
        struct place place = p->places_are_told ? part->place : mappings_place_of(part->owner, part->address, part->size);
        *found = (struct found){true, mappings_address_of(place, part->size)};
    }
    pthread_mutex_unlock(&one_search);
    return found->base;
}

bool parts_query(struct parts *p, int rank, MPI_Aint *size, MPI_Aint *unit, void *base)
{
    if (p == NULL || size == NULL || unit == NULL || base == NULL || (rank != MPI_PROC_NULL && (rank < 0 || rank >= p->ranks))) {
        return false;
    }
    *size = 0;
    *unit = 1;
    *(void **)base = NULL;
    for (int i = 0; i < p->count; i++) {
        const struct part *part = &p->all[i];
        if (rank == MPI_PROC_NULL ? part->size > 0 && base_of(p, i) != NULL : part->rank == rank) {
            *(void **)base = base_of(p, i);
            *size = base_of(p, i) != NULL ? part->size : 0;
            *unit = part->unit;
            break;
        }
    }
    return true;
}

bool parts_query_int(struct parts *p, int rank, MPI_Aint *size, int *unit, void *base)
{
    MPI_Aint wide = 0;
    if (unit == NULL || !parts_query(p, rank, size, &wide, base)) {
        return false;
    }
    *unit = unit_as_int(wide);
    return true;
}

void parts_close(struct parts *p)
{
    if (p != NULL) {
        free(p->all);
        free(p->found);
        free(p);
    }
}
