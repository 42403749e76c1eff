#include "members.h"

#include <pthread.h>
#include <sched.h>
#include <stdlib.h>
#include <time.h>

#include "failure.h"
#include "host.h"
#include "presence.h"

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

static bool roll_is_complete;

static void judge_roll(void)
{
    roll_is_complete = presence_is_kept() && start_waits_for_node();
}

static long number_in(const char *variable)
{
    const char *text = getenv(variable);
    return text != NULL ? strtol(text, NULL, 10) : 0;
}

/* This only words the reason. */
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

static void call_roll(struct vote *v, MPI_Group world)
{
    static pthread_once_t judged = PTHREAD_ONCE_INIT;
    pthread_once(&judged, judge_roll);
    if (!roll_is_complete && v->ranks > MOST_ON_A_NODE) {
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
            presence = roll_is_complete ? await_answer(v->comm, in_world) : PRESENCE_JOINED;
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
    v->speaks = is_first;
    PMPI_Group_free(&group);
}

#ifdef MPI_SESSION_NULL

/* Another MPI with this ABI may lack them, and then always has a world. */
#pragma weak PMPI_Session_init
#pragma weak PMPI_Session_finalize
#pragma weak PMPI_Group_from_session_pset

static void call_roll_under_sessions(struct vote *v)
{
    MPI_Session session = MPI_SESSION_NULL;
    MPI_Group world = MPI_GROUP_NULL;
    if (PMPI_Group_from_session_pset != NULL && PMPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_RETURN, &session) == MPI_SUCCESS) {
        if (PMPI_Group_from_session_pset(session, "mpi://WORLD", &world) == MPI_SUCCESS) {
            call_roll(v, world);
            PMPI_Group_free(&world);
        }
        PMPI_Session_finalize(&session);
    }
}

#else

static void call_roll_under_sessions(struct vote *v)
{
    (void)v;
}

#endif

/* Of an attribute that a communicator gets once all its ranks have joined. */
static int all_joined = MPI_KEYVAL_INVALID;

/* Leak checkers would report the key. Open MPI leaves the world's attributes, which refer to it. */
static int free_key(MPI_Comm self, int key, void *value, void *state)
{
    (void)self, (void)key, (void)value, (void)state;
    int on_world = false;
    PMPI_Comm_get_attr(MPI_COMM_WORLD, all_joined, &(void *){NULL}, &on_world);
    if (on_world) {
        PMPI_Comm_delete_attr(MPI_COMM_WORLD, all_joined);
    }
    return PMPI_Comm_free_keyval(&all_joined);
}

static void make_key(void)
{
    int at_finalize = MPI_KEYVAL_INVALID;
    if (PMPI_Comm_create_keyval(MPI_COMM_DUP_FN, MPI_COMM_NULL_DELETE_FN, &all_joined, NULL) == MPI_SUCCESS &&
        PMPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, free_key, &at_finalize, NULL) == MPI_SUCCESS) {
        PMPI_Comm_set_attr(MPI_COMM_SELF, at_finalize, NULL);
        PMPI_Comm_free_keyval(&at_finalize);
    }
}

static void call_roll_once(struct vote *v)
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
    MPI_Group world = MPI_GROUP_NULL;
    PMPI_Comm_group(MPI_COMM_WORLD, &world);
    call_roll(v, world);
    PMPI_Group_free(&world);
    if (v->reason == NO_REASON && has_key) {
        PMPI_Comm_set_attr(v->comm, all_joined, NULL);
    }
}

bool members_can_vote(struct vote *v)
{
    v->speaks = v->rank == 0;
    if (is_disabled()) {
        presence_decline();
        vote_object(v, REASON_DISABLED, NULL);
    } else if (v->ranks == 1) {
        return true;
    } else if (presence_join() != PRESENCE_JOINED) {
        vote_object(v, REASON_BYPASSED, NULL);
    } else if (world_rank() >= 0) {
        call_roll_once(v);
    } else {
        call_roll_under_sessions(v);
    }
    return v->reason == NO_REASON;
}
