#include "voters.h"

#include <pthread.h>
#include <sched.h>
#include <stdlib.h>
#include <time.h>

#include "../host/comm_key.h"
#include "../host/failure.h"
#include "../host/identity.h"
#include "../presence/presence.h"
#include "node_mates.h"
#include "variables.h"

enum {
    YIELDS_BEFORE_NAPS = 200,
    NAP_NS = 100000,
    RARE_TAG = 0x5eeb,     /* a probe that finds a message need not drive the host */
    MOST_ON_A_NODE = 4096, /* Open MPI searches the whole world for each rank that it translates */
};

/* Otherwise a rank that is not seen may not have started yet. Only Open MPI can be told to skip the barrier. */
static bool start_waits_for_node(void)
{
    const bool *skips = host_is_open_mpi() ? host_find("ompi_async_mpi_init") : NULL;
    return skips == NULL || !*skips;
}

static bool presence_is_reliable;

static void judge_presence(void)
{
    presence_is_reliable = presence_is_kept() && start_waits_for_node();
}

static bool can_rely_on_presence(void)
{
    static pthread_once_t judged = PTHREAD_ONCE_INIT;
    pthread_once(&judged, judge_presence);
    return presence_is_reliable;
}

static long number_in(const char *variable)
{
    const char *text = getenv(variable);
    return text != NULL ? strtol(text, NULL, 10) : 0;
}

static bool job_has_one_node(MPI_Group world)
{
    int size = 0;
    PMPI_Group_size(world, &size);
    long here = number_in("OMPI_COMM_WORLD_LOCAL_SIZE") + number_in("MPI_LOCALNRANKS");
    return here > 0 ? here >= size : number_in("SLURM_STEP_NUM_NODES") == 1;
}

/* The rank answers when it reaches this window at the latest, but may first need the host to move a message. */
static enum presence await_answer(MPI_Comm comm, int rank)
{
    enum presence presence = PRESENCE_UNSEEN;
    for (unsigned long tries = 0; (presence = presence_of(rank)) == PRESENCE_LOADED; tries++) {
        PMPI_Iprobe(MPI_ANY_SOURCE, RARE_TAG, comm, &(int){0}, MPI_STATUS_IGNORE);
        if (tries < YIELDS_BEFORE_NAPS) {
            sched_yield();
        } else {
            nanosleep(&(struct timespec){.tv_nsec = NAP_NS}, NULL);
        }
    }
    return presence;
}

static void check_presence(void *vote, MPI_Group world)
{
    struct vote *v = vote;
    if (!can_rely_on_presence() && v->ranks > MOST_ON_A_NODE) {
        return;
    }
    MPI_Group group = MPI_GROUP_NULL;
    PMPI_Comm_group(v->comm, &group);
    bool is_first = true; /* of those that have joined, which the loop goes on to find out */
    for (int rank = 0; rank < v->ranks && (v->reason == NO_REASON || (is_first && rank < v->rank)); rank++) {
        int in_world = MPI_UNDEFINED;
        PMPI_Group_translate_ranks(group, 1, &rank, world, &in_world);
        enum presence presence = PRESENCE_UNSEEN;
        if (in_world != MPI_UNDEFINED) {
            presence = presence_is_reliable ? await_answer(v->comm, in_world) : PRESENCE_JOINED;
        }
        if (presence == PRESENCE_DECLINED) {
            vote_object(v, REASON_BYPASSED, NULL);
        } else if (presence == PRESENCE_UNSEEN && in_world != MPI_UNDEFINED && job_has_one_node(world)) {
            vote_object(v, REASON_ABSENT, failure_text("rank %d does not", in_world));
        } else { /* A rank that cannot be seen has probably joined. */
            is_first &= rank >= v->rank;
            if (presence == PRESENCE_UNSEEN) {
                vote_object(v, in_world == MPI_UNDEFINED ? REASON_WORLDS : REASON_NODES, NULL);
            }
        }
    }
    v->tells_user = is_first;
    PMPI_Group_free(&group);
}

/* Returns the world's ranks that have the engine on this node, which stay the same. */
static const int *loaded_here(MPI_Group world, int *count)
{
    static pthread_mutex_t one_caller = PTHREAD_MUTEX_INITIALIZER;
    static int *ranks;
    static int found;
    pthread_mutex_lock(&one_caller);
    if (ranks == NULL) {
        int size = 0;
        PMPI_Group_size(world, &size);
        ranks = allocate(size, sizeof *ranks);
        for (int rank = 0; rank < size; rank++) {
            if (presence_of(rank) != PRESENCE_UNSEEN) {
                ranks[found++] = rank;
            }
        }
    }
    pthread_mutex_unlock(&one_caller);
    *count = found;
    return ranks;
}

static int ascending(const void *a, const void *b)
{
    return *(const int *)a - *(const int *)b;
}

struct neighbours {
    MPI_Comm comm;
    int count, *ranks;
};

static void find_neighbours(void *into, MPI_Group world)
{
    struct neighbours *n = into;
    if (job_has_one_node(world)) {
        return;
    }
    int loaded = 0;
    const int *in_world = loaded_here(world, &loaded);
    MPI_Group group = MPI_GROUP_NULL;
    PMPI_Comm_group(n->comm, &group);
    n->ranks = allocate(loaded + 1, sizeof *n->ranks);
    PMPI_Group_translate_ranks(world, loaded, in_world, group, n->ranks);
    int size = 0;
    PMPI_Group_size(group, &size);
    PMPI_Group_free(&group);
    for (int i = 0; i < loaded; i++) {
        size -= n->ranks[i] != MPI_UNDEFINED;
    }
    for (int i = 0; i < loaded && size > 0; i++) {
        if (n->ranks[i] != MPI_UNDEFINED && await_answer(n->comm, in_world[i]) == PRESENCE_JOINED) {
            n->ranks[n->count++] = n->ranks[i];
        }
    }
    qsort(n->ranks, n->count, sizeof *n->ranks, ascending);
}

#ifdef MPI_SESSION_NULL

/* Another MPI with this ABI may lack them, and then always has a world. */
#pragma weak PMPI_Session_init
#pragma weak PMPI_Session_finalize
#pragma weak PMPI_Group_from_session_pset

#endif

static void with_world(void (*use)(void *state, MPI_Group world), void *state)
{
    MPI_Group world = MPI_GROUP_NULL;
    if (world_rank() >= 0) {
        PMPI_Comm_group(MPI_COMM_WORLD, &world);
        use(state, world);
        PMPI_Group_free(&world);
        return;
    }
#ifdef MPI_SESSION_NULL
    MPI_Session session = MPI_SESSION_NULL;
    if (PMPI_Group_from_session_pset != NULL && PMPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_RETURN, &session) == MPI_SUCCESS) {
        if (PMPI_Group_from_session_pset(session, "mpi://WORLD", &world) == MPI_SUCCESS) {
            use(state, world);
            PMPI_Group_free(&world);
        }
        PMPI_Session_finalize(&session);
    }
#endif
}

int voters_on_this_node(MPI_Comm comm, int **ranks)
{
    struct neighbours n = {.comm = comm};
    if (can_rely_on_presence()) {
        with_world(find_neighbours, &n);
    }
    *ranks = n.ranks;
    return n.count;
}

/* Of an attribute that a communicator gets once all its ranks have joined. */
static int all_joined = MPI_KEYVAL_INVALID;

static void make_key(void)
{
    make_comm_key(&all_joined, MPI_COMM_DUP_FN, MPI_COMM_NULL_DELETE_FN);
}

static void check_presence_once(struct vote *v)
{
    static pthread_once_t made = PTHREAD_ONCE_INIT;
    pthread_once(&made, make_key);
    int known = false;
    bool has_key = all_joined != MPI_KEYVAL_INVALID; /* A later callback of MPI_Finalize may make a window. */
    if (has_key) {
        PMPI_Comm_get_attr(v->comm, all_joined, &(void *){NULL}, &known);
    }
    if (known) {
        return;
    }
    if (node_mates_are_known(v->comm)) {
        vote_object(v, REASON_NODES, NULL);
        return;
    }
    with_world(check_presence, v);
    if (v->reason == NO_REASON && has_key) {
        PMPI_Comm_set_attr(v->comm, all_joined, NULL);
    }
}

bool voters_are_all_present(struct vote *v)
{
    v->tells_user = v->rank == 0;
    if (is_disabled()) {
        presence_decline();
        vote_object(v, REASON_DISABLED, NULL);
    } else if (v->ranks == 1) {
        return true;
    } else if (presence_join() != PRESENCE_JOINED) {
        vote_object(v, REASON_BYPASSED, NULL);
    } else if (world_rank() >= 0) {
        check_presence_once(v);
    } else {
        with_world(check_presence, v);
    }
    return v->reason == NO_REASON;
}
