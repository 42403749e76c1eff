#include "window.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "../core/rules.h"
#include "devices.h"
#include "progress.h"
#include "signals.h"

static int64_t this_node;

/* Containers on one kernel may still be unable to meet, which the engine finds out. */
static void identify_node(void)
{
    FILE *file = fopen("/proc/sys/kernel/random/boot_id", "re");
    if (file != NULL) {
        uint64_t hash = 0;
        for (int c = 0; (c = getc(file)) != EOF;) {
            hash = hash * 1099511628211U + (unsigned)c;
        }
        this_node = (int64_t)(hash >> 1);
        (void)fclose(file);
    }
}

/* What the ranks must agree on before any enters Go. Each field becomes its maximum. */
struct ballot {
    int64_t class, disabled, unloaded, node, negated_node, untouchable, gpu, lacks_handle;
};

/* Returns this rank's failure, or else one for the other ranks'. */
static struct failure vote(MPI_Comm comm, struct failure own, struct ballot *ballot)
{
    ballot->class = own.class;
    int code = PMPI_Allreduce(MPI_IN_PLACE, ballot, sizeof *ballot / sizeof(int64_t), MPI_INT64_T, MPI_MAX, comm);
    if (own.class != MPI_SUCCESS) {
        return own;
    }
    if (code != MPI_SUCCESS) {
        return failure(MPI_ERR_OTHER, "MPI_Allreduce failed with error code %d", code);
    }
    return ballot->class == MPI_SUCCESS ? NO_FAILURE : failure((int)ballot->class, "the call failed on another rank");
}

static struct failure check_arguments(struct window *w, MPI_Info info)
{
    if (w->size < 0) {
        return failure(MPI_ERR_SIZE, "a size of %ld bytes", (long)w->size);
    }
    if (w->unit < 1) {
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

static struct failure enter_engine(struct window *w, MPI_Comm comm, struct shmrma_opening *o)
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
    o->adoption = adoption;
    o->huge_pages = w->hints.values[HINT_HUGE_PAGES];
    o->allgather = allgather;
    o->progress = window_drive_host;
    o->host = w;

    keep_handlers_off_go_stacks();
    /* Unlike a probe, this needs no communicator, which the program may free before the window. */
    PMPI_Grequest_start(query_request, free_request, cancel_request, NULL, &w->never_done);
    struct shmrma_outcome outcome = engine.open(o);
    if (outcome.cause != SHMRMA_OK) {
        end_request(w);
        return outcome.cause == SHMRMA_SPANS_NODES ? (struct failure){LEFT_TO_HOST, outcome.text} : failure_of(outcome);
    }
    w->words = o->window;
    w->targets = w->words->targets.items;
    w->ranks = (unsigned)o->ranks;
    w->dynamic = w->flavor == MPI_WIN_FLAVOR_DYNAMIC;
    epochs_open(&w->epochs, o);
    if (w->flavor != MPI_WIN_FLAVOR_CREATE) {
        w->base = (void *)o->base;
    }
    if (w->flavor == MPI_WIN_FLAVOR_CREATE || w->dynamic) {
        serve_while_waiting(&w->targets[o->rank]);
    }
    PMPI_Comm_group(comm, &w->group);
    w->ascending = allocate(3 * (size_t)w->ranks, sizeof(int));
    w->accessed = w->ascending + w->ranks;
    w->exposed = w->accessed + w->ranks;
    for (int rank = 0; rank < o->ranks; rank++) {
        w->ascending[rank] = rank;
    }
    return NO_FAILURE;
}

static struct failure open_window(struct window *w, MPI_Comm comm, MPI_Info info)
{
    static pthread_once_t identified = PTHREAD_ONCE_INIT;
    pthread_once(&identified, identify_node);
    struct failure failed = check_arguments(w, info);
    struct ballot ballot = {0, hint_is_true(&w->hints, HINT_DISABLE), !engine_is_loaded(), this_node, -this_node,
                            w->base != NULL && w->size > 0 && !cpu_can_touch(w->base), may_pass_gpu_memory(info),
                            w->handle == MPI_WIN_NULL};
    failed = vote(comm, failed, &ballot);
    if (failed.class != MPI_SUCCESS) {
        return failed;
    }
    if (ballot.disabled) {
        return failure(LEFT_TO_HOST, "the info key shmrma_disable is set");
    }
    if (ballot.node != -ballot.negated_node) {
        return failure(LEFT_TO_HOST, "the ranks are on more than one node");
    }
    if (ballot.untouchable) {
        return failure(LEFT_TO_HOST, "the CPU cannot touch a rank's memory, as if it were a GPU's");
    }
    w->lacks_handles = ballot.lacks_handle;
    struct shmrma_opening opening = {.comm = &comm, .world_rank = world_rank()};
    PMPI_Comm_rank(comm, &opening.rank);
    PMPI_Comm_size(comm, &opening.ranks);
    if (opening.world_rank < 0) {
        opening.world_rank = opening.rank;
    }
    if (ballot.unloaded || ballot.gpu) {
        failed = engine_load(opening.world_rank);
        ballot.gpu &= engine.machine.gpu_buffers;
        failed = vote(comm, failed, &ballot);
    }
    if (failed.class == MPI_SUCCESS && ballot.gpu) {
        return failure(LEFT_TO_HOST, "a GPU driver is loaded; if no one-sided call gets GPU memory, set SHMRMA_GPU_BUFFERS=0");
    }
    return failed.class != MPI_SUCCESS ? failed : enter_engine(w, comm, &opening);
}

int window_open(struct window *w, MPI_Comm comm, MPI_Info info)
{
    struct failure failed = open_window(w, comm, info);
    if (failed.class == LEFT_TO_HOST) {
        if (verbose()) {
            say("%s is left to the host MPI: %s", flavor_of(w)->call, failed.text);
        }
        free(failed.text);
    } else if (failed.class != MPI_SUCCESS) {
        MPI_Errhandler handler = MPI_ERRHANDLER_NULL;
        PMPI_Comm_get_errhandler(comm, &handler);
        explain(failed, flavor_of(w)->call, handler);
    }
    return failed.class;
}

struct failure window_close(struct window *w)
{
    struct shmrma_outcome ended = epochs_close(&w->epochs);
    struct failure failed = failure_of(first_failure(engine.free(w->words), ended));
    if (failed.class == MPI_SUCCESS) {
        end_request(w);
        PMPI_Group_free(&w->group);
        free(w->ascending);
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
    return report_region(w, "MPI_Win_attach", engine.attach(w->words, (uintptr_t)base, size), MPI_ERR_RMA_ATTACH);
}

int window_detach(struct window *w, const void *base)
{
    return report_region(w, "MPI_Win_detach", engine.detach(w->words, (uintptr_t)base), MPI_ERR_BASE);
}

int window_shared_query(struct window *w, int rank, MPI_Aint *size, MPI_Aint *unit, void *base)
{
    static const char call[] = "MPI_Win_shared_query";
    if (size == NULL || unit == NULL || base == NULL) {
        return window_fail(w, call, failure(MPI_ERR_ARG, "a pointer for the results is null"));
    }
    struct shmrma_share share = {0};
    int class = window_report_poll(w, call, engine.shared_query(w->words, engine_rank(rank), &share));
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
        *unit = wide <= INT32_MAX ? (int)wide : MPI_UNDEFINED;
    }
    return class;
}
