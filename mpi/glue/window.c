#include "window.h"

#include <stdlib.h>
#include <string.h>

#include "../calls/parameters.h"
#include "../core/await.h"
#include "../core/rules.h"
#include "../host/devices.h"
#include "../host/identity.h"
#include "../host/progress.h"
#include "../loader/fault_handler.h"
#include "../observe/tally.h"
#include "../presence/presence.h"
#include "../util/checkers.h"
#include "../vote/node_mates.h"
#include "../vote/variables.h"
#include "../vote/vote.h"
#include "../vote/voters.h"

/* Refuses only what every host refuses, since a host does so on one rank and lets the others wait. */
static struct failure check_arguments(struct window *w, MPI_Info info)
{
    if (w->size < 0) {
        return failure(MPI_ERR_SIZE, "a size of %ld bytes", (long)w->size);
    }
    if (w->unit < 0 || (w->unit == 0 && w->size > 0 && w->flavor == MPI_WIN_FLAVOR_CREATE)) {
        return failure(MPI_ERR_DISP, "a displacement unit of %ld bytes", (long)w->unit);
    }
    return hints_read(&w->hints, info);
}

static int allgather(void *comm, void *own, void *all, int bytes)
{
    return PMPI_Allgather(own, bytes, MPI_BYTE, all, bytes, MPI_BYTE, *(MPI_Comm *)comm);
}

void window_drive_host(void *w)
{
    if (__atomic_load_n(engine.machine.unpin_wanted, __ATOMIC_RELAXED) != 0) {
        engine.unpin();
    }
    int done = 0;
    PMPI_Request_get_status(((struct window *)w)->never_done, &done, MPI_STATUS_IGNORE);
}

static int query_request(void *state, MPI_Status *status)
{
    (void)state, (void)status;
    return MPI_SUCCESS;
}

static int free_request(void *state)
{
    (void)state;
    return MPI_SUCCESS;
}

static int cancel_request(void *state, int complete)
{
    (void)state, (void)complete;
    return MPI_SUCCESS;
}

static void end_request(struct window *w)
{
    PMPI_Grequest_complete(w->never_done);
    PMPI_Request_free(&w->never_done);
}

static const struct flavor {
    int host;
    uint32_t engine;
    const char *call;
} flavors[] = {
    {MPI_WIN_FLAVOR_CREATE, WINDOW_CREATE, "MPI_Win_create"},
    {MPI_WIN_FLAVOR_ALLOCATE, WINDOW_ALLOCATE, "MPI_Win_allocate"},
    {MPI_WIN_FLAVOR_DYNAMIC, WINDOW_DYNAMIC, "MPI_Win_create_dynamic"},
    {MPI_WIN_FLAVOR_SHARED, WINDOW_SHARED, "MPI_Win_allocate_shared"},
};

static const struct flavor *flavor_of(const struct window *w)
{
    const struct flavor *flavor = flavors;
    while (flavor->host != w->flavor) {
        flavor++;
    }
    return flavor;
}

const char *window_opening_call(const struct window *w)
{
    return flavor_of(w)->call;
}

static struct shmrma_outcome enter_engine(struct window *w, MPI_Comm comm, struct shmrma_opening *o)
{
    char *adoption = w->hints.values[HINT_ADOPT];
    if (adoption[0] == '\0') {
        memcpy(adoption, engine.machine.adoption, sizeof engine.machine.adoption);
    }
    o->flavor = flavor_of(w)->engine;
    o->base = (uintptr_t)w->base;
    o->size = w->size;
    o->unit = w->unit;
    o->alignment = strtoll(w->hints.values[HINT_ALIGNMENT], NULL, 10);
    o->noncontiguous = hint_is_true(&w->hints, HINT_NONCONTIGUOUS);
    o->lenient = !host_is_open_mpi();
    o->mapped_only = w->is_node_part;
    o->adoption = adoption;
    o->huge_pages = w->hints.values[HINT_HUGE_PAGES];
    o->allgather = allgather;
    o->progress = window_drive_host;
    o->host = w;

    catch_faults(w->flavor == MPI_WIN_FLAVOR_CREATE || w->flavor == MPI_WIN_FLAVOR_DYNAMIC);
    /* Unlike a probe, this needs no communicator, which the program may free before the window. */
    PMPI_Grequest_start(query_request, free_request, cancel_request, NULL, &w->never_done);
    struct shmrma_outcome outcome = engine.open(o);
    if (outcome.cause != SHMRMA_OK) {
        end_request(w);
        return outcome;
    }
    w->engine_window = o->window;
    w->targets = w->engine_window->targets.items;
    w->ranks = (unsigned)o->ranks;
    w->dynamic = w->flavor == MPI_WIN_FLAVOR_DYNAMIC;
    epochs_open(&w->epochs, o);
    if (w->flavor != MPI_WIN_FLAVOR_CREATE) {
        w->base = (void *)o->base;
    }
    if ((w->flavor == MPI_WIN_FLAVOR_CREATE || w->dynamic) && !w->is_node_part) {
        serve_while_waiting(&w->targets[o->rank]);
    }
    PMPI_Comm_group(comm, &w->group);
    w->ascending = allocate(3 * (size_t)w->ranks, sizeof(int));
    w->accessed = w->ascending + w->ranks;
    w->exposed = w->accessed + w->ranks;
    for (int rank = 0; rank < o->ranks; rank++) {
        w->ascending[rank] = rank;
    }
    return outcome;
}

static bool lacks_handle(const struct window *w)
{
    return w->handle == MPI_WIN_NULL && !w->is_node_part;
}

/* What a rank knows without the engine. */
static void examine(struct window *w, struct vote *v, MPI_Info info)
{
    v->failed = check_arguments(w, info);
    if (w->is_node_part && v->failed.class != MPI_SUCCESS) { /* Other nodes go on, so it is for the host to fail or not. */
        vote_object(v, REASON_ARGUMENTS, v->failed.text);
        v->failed = NO_FAILURE;
    }
    if (hint_is_true(&w->hints, HINT_DISABLE)) {
        vote_object(v, REASON_INFO_KEY, NULL);
    }
    if (w->base != NULL && w->size > 0 && !cpu_can_touch(w->base)) {
        vote_object(v, REASON_UNTOUCHABLE, NULL);
    }
    if (running_valgrind() == VALGRIND_CHECKS) {
        vote_object(v, REASON_VALGRIND, NULL);
    }
    v->ballot.gpu = may_pass_gpu_memory(info);
    v->ballot.unready = v->ballot.gpu || !engine_is_loaded() || lacks_handle(w);
}

static void get_ready(struct window *w, struct vote *v, int rank_in_messages)
{
    struct failure failed = engine_load(rank_in_messages);
    if (failed.class != MPI_SUCCESS) {
        vote_object(v, REASON_NO_ENGINE, failed.text);
    } else if (v->ballot.gpu && engine.machine.gpu_buffers) {
        vote_object(v, REASON_GPU, NULL);
    } else if (lacks_handle(w) && (failed = w->make_handle(w, v->comm)).class != MPI_SUCCESS) {
        vote_object(v, REASON_NO_HANDLE, failed.text);
    }
}

static enum reason reason_of(int cause)
{
    switch (cause) {
    case SHMRMA_SPANS_NODES: return REASON_NODES;
    case SHMRMA_RESOURCES: return REASON_RESOURCES;
    case SHMRMA_ARGUMENT:
    case SHMRMA_RANGE: return REASON_ARGUMENTS;
    default: return REASON_ENGINE_FAILED;
    }
}

static void open_or_object(struct window *w, struct vote *v, MPI_Info info)
{
    examine(w, v, info);
    if (!vote_round(v) || (v->among_node_mates && !v->ballot.mappable)) {
        return;
    }
    struct shmrma_opening opening = {.comm = &v->comm, .rank = v->rank, .ranks = v->ranks, .world_rank = world_rank()};
    if (opening.world_rank < 0) {
        opening.world_rank = opening.rank;
    }
    if (v->ballot.unready) {
        if (v->rank == 0) {
            warn_of_unknown_variables();
        }
        get_ready(w, v, opening.world_rank);
        if (!vote_round(v)) {
            return;
        }
    }
    /* This fails on all ranks or on none, but not always for one cause. */
    struct shmrma_outcome outcome = enter_engine(w, v->comm, &opening);
    if (outcome.cause == SHMRMA_FLAVOR) { /* the ranks are in different calls */
        v->failed = failure_of(outcome);
    } else if (outcome.cause != SHMRMA_OK) {
        vote_object(v, reason_of(outcome.cause), outcome.text);
        vote_round(v);
    }
}

/* Blank targets send every operation to the slow path, which counts it. */
static void start_counting(struct window *w)
{
    w->counted = tally_is_wanted();
    if (w->counted) {
        w->targets = allocate(w->ranks, sizeof *w->targets);
    }
}

static void stop_counting(struct window *w)
{
    if (w->counted) {
        free(w->targets);
        w->counted = false;
    }
}

int window_open(struct window *w, MPI_Comm comm, MPI_Info info)
{
    struct vote v = vote_open(comm);
    if (v.ranks > 1 && presence_joined_elsewhere()) { /* The preload library has left the window to this component. */
        return LEFT_TO_HOST;
    }
    if (voters_are_all_present(&v)) {
        open_or_object(w, &v, info);
    } else if (node_mates_may_serve(w->flavor, comm)) { /* span_open says what becomes of it */
        free(v.detail);
        return LEFT_TO_HOST;
    }
    int class = v.failed.class;
    if (class != MPI_SUCCESS) {
        MPI_Errhandler handler = MPI_ERRHANDLER_NULL;
        PMPI_Comm_get_errhandler(comm, &handler);
        explain(v.failed, flavor_of(w)->call, handler);
    } else if (v.reason != NO_REASON) {
        note_left_to_host(flavor_of(w)->call, v.reason, v.tells_user, v.detail);
        class = LEFT_TO_HOST;
    } else {
        tally_served(flavor_of(w)->call, v.rank == 0);
        start_counting(w);
    }
    free(v.detail);
    return class;
}

void window_open_node_part(struct window *w, struct vote *v, MPI_Info info)
{
    w->is_node_part = v->among_node_mates = true;
    open_or_object(w, v, info);
}

/* A long wait for the other ranks is C's, so that a debugger shows the program's call. */
static struct shmrma_outcome free_in_engine(struct window *w, struct epochs *waits)
{
    for (struct shmrma_pause pause = {0};;) {
        struct shmrma_outcome outcome = engine.free(w->engine_window, &pause);
        if (pause.counter == NULL) {
            return outcome;
        }
        free(await_counter(waits, pause.counter, pause.goal, pause.goal).text); /* The engine will report a loss. */
    }
}

struct failure window_close(struct window *w)
{
    struct epochs waits = {.engine_window = w->engine_window, .spin_ns = w->epochs.spin_ns, .awake_ns = w->epochs.awake_ns,
                           .drive_host = window_drive_host, .host = w};
    struct shmrma_outcome ended = epochs_close(&w->epochs);
    struct failure failed = failure_of(first_failure(free_in_engine(w, &waits), ended));
    if (failed.class == MPI_SUCCESS) {
        end_request(w);
        PMPI_Group_free(&w->group);
        free(w->ascending);
        stop_counting(w);
        w->ranks = 0;
    }
    return failed;
}

int window_fail(struct window *w, const char *call, struct failure failed)
{
    if (failed.class != MPI_SUCCESS) {
        MPI_Errhandler handler = MPI_ERRHANDLER_NULL;
        PMPI_Win_get_errhandler(w->handle, &handler);
        front_raise(w, explain(failed, call, handler));
    }
    return failed.class;
}

/* MPI has one class for memory that cannot be attached, and one for a base that is not. */
static int report_region(struct window *w, const char *call, struct shmrma_outcome outcome, int class)
{
    struct failure failed = failure_of(outcome);
    if (outcome.cause == SHMRMA_RESOURCES || outcome.cause == SHMRMA_RANGE) {
        failed.class = class;
    }
    return window_fail(w, call, failed);
}

int window_attach(struct window *w, const void *base, MPI_Aint size)
{
    return report_region(w, "MPI_Win_attach", engine.attach(w->engine_window, (uintptr_t)base, size), MPI_ERR_RMA_ATTACH);
}

int window_detach(struct window *w, const void *base)
{
    return report_region(w, "MPI_Win_detach", engine.detach(w->engine_window, (uintptr_t)base), MPI_ERR_BASE);
}

int window_shared_query(struct window *w, int rank, MPI_Aint *size, MPI_Aint *unit, void *base)
{
    static const char call[] = "MPI_Win_shared_query";
    if (size == NULL || unit == NULL || base == NULL) {
        return window_fail(w, call, failure(MPI_ERR_ARG, "a pointer for the results is null"));
    }
    struct shmrma_share share = {0};
    int class = window_report_poll(w, call, engine.shared_query(w->engine_window, engine_rank(rank), &share));
    *size = share.size;
    *unit = share.unit;
    *(void **)base = (void *)share.base;
    return class;
}

int window_shared_query_int(struct window *w, int rank, MPI_Aint *size, int *unit, void *base)
{
    MPI_Aint wide = 0;
    int class = window_shared_query(w, rank, size, unit != NULL ? &wide : NULL, base);
    if (unit != NULL) {
        *unit = unit_as_int(wide);
    }
    return class;
}
