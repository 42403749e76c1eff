#include "node_mates.h"

#include <pthread.h>
#include <stdlib.h>

#include "../core/base.h"
#include "../host/comm_key.h"
#include "../host/failure.h"
#include "../host/identity.h"
#include "../presence/presence.h"
#include "variables.h"
#include "voters.h"

static int key = MPI_KEYVAL_INVALID;

static void discard(struct node_mates *m)
{
    if (m->comm != MPI_COMM_NULL) {
        PMPI_Comm_free(&m->comm);
    }
    free(m->ranks);
    free(m);
}

static int forget(MPI_Comm comm, int unused, void *mates, void *state)
{
    (void)comm, (void)unused, (void)state;
    discard(mates);
    return MPI_SUCCESS;
}

static void make_key(void)
{
    make_comm_key(&key, MPI_COMM_NULL_COPY_FN, forget);
}

static struct node_mates *recall(MPI_Comm comm)
{
    struct node_mates *m = NULL;
    int found = false;
    if (ACQUIRE(key) != MPI_KEYVAL_INVALID) {
        PMPI_Comm_get_attr(comm, key, &m, &found);
    }
    return found ? m : NULL;
}

static void keep(struct node_mates *m, MPI_Comm comm)
{
    static pthread_once_t made = PTHREAD_ONCE_INIT;
    if (world_rank() >= 0) {
        pthread_once(&made, make_key);
        m->kept = key != MPI_KEYVAL_INVALID && PMPI_Comm_set_attr(comm, key, m) == MPI_SUCCESS;
    }
}

bool node_mates_are_known(MPI_Comm comm)
{
    return recall(comm) != NULL;
}

struct node_mates *node_mates_of(MPI_Comm comm)
{
    int size = 0;
    if (PMPI_Comm_size(comm, &size) != MPI_SUCCESS || size == 1 || is_disabled() || presence_joined_elsewhere() ||
        presence_join() != PRESENCE_JOINED) {
        return NULL;
    }
    struct node_mates *m = recall(comm);
    if (m == NULL) {
        m = allocate(1, sizeof *m);
        m->comm = MPI_COMM_NULL;
        m->count = voters_on_this_node(comm, &m->ranks);
        if (m->count > 0) {
            keep(m, comm);
        }
    }
    if (m->count > 0) {
        return m;
    }
    node_mates_done(m);
    return NULL;
}

struct node_mates *node_mates_find(int flavor, MPI_Comm comm)
{
    struct node_mates *m = flavor == MPI_WIN_FLAVOR_CREATE || flavor == MPI_WIN_FLAVOR_DYNAMIC ? node_mates_of(comm) : NULL;
    if (m != NULL && m->count > 1) {
        return m;
    }
    node_mates_done(m);
    return NULL;
}

void node_mates_done(struct node_mates *m)
{
    if (m != NULL && !m->kept) {
        discard(m);
    }
}

bool node_mates_may_serve(int flavor, MPI_Comm comm)
{
    struct node_mates *m = node_mates_find(flavor, comm);
    bool found = m != NULL;
    node_mates_done(m);
    return found;
}

/*
 * Open MPI sends this call's messages on comm with the tag itself, where a receive of the program's with
 * MPI_ANY_TAG would take them. Its inner call accepts a negative tag, which no such receive matches.
 */
static int create_group(MPI_Comm comm, MPI_Group group, MPI_Comm *made)
{
    enum { TAG = 0x5eeb, UNUSED_BY_COLLECTIVES = -5 };
    int (*inner)(MPI_Comm, MPI_Group, int, MPI_Comm *) = NULL;
#ifdef OPEN_MPI
    inner = host_find("ompi_comm_create_group");
#endif
    return inner != NULL ? inner(comm, group, UNUSED_BY_COLLECTIVES, made) : PMPI_Comm_create_group(comm, group, TAG, made);
}

int node_mates_connect(struct node_mates *m, MPI_Comm comm)
{
    if (m->comm != MPI_COMM_NULL) {
        return MPI_SUCCESS;
    }
    MPI_Group all = MPI_GROUP_NULL;
    MPI_Group here = MPI_GROUP_NULL;
    PMPI_Comm_group(comm, &all);
    PMPI_Group_incl(all, m->count, m->ranks, &here);
    MPI_Comm made = MPI_COMM_NULL;
    int code = create_group(comm, here, &made);
    PMPI_Group_free(&here);
    PMPI_Group_free(&all);
    if (code == MPI_SUCCESS) {
        m->comm = made;
    }
    return code;
}
