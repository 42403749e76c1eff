#include "handle.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "../host/identity.h"
#include "handle_reuse.h"

struct calls host;
struct handle_map windows;

struct handle {
    struct window window;
    MPI_Comm self; /* only under sessions, where it must end with the window */
    bool may_have_attributes;
    int unit, model; /* attributes, to which C gets a pointer */
};

/* The communicator of all other handles. */
static MPI_Comm common = MPI_COMM_NULL;
static atomic_int open_handles;

/* Leak checkers would report it. A later callback of MPI_Finalize may still use a window that is open. */
static void free_common(void)
{
    if (open_handles == 0) {
        PMPI_Comm_free(&common);
    }
}

static struct handle *handle_of(struct window *w)
{
    return (struct handle *)w;
}

void front_raise(struct window *w, int class)
{
    PMPI_Win_call_errhandler(w->handle, class);
}

int front_done_request(struct window *w, MPI_Request *request)
{
    static MPI_Request shared;
    static bool tried;
    if (likely((*request = PEEK(shared)) != 0)) {
        return MPI_SUCCESS;
    }
    MPI_Comm self = handle_of(w)->self != MPI_COMM_NULL ? handle_of(w)->self : common;
    int code = PMPI_Isend(NULL, 0, MPI_BYTE, MPI_PROC_NULL, 0, self, request);
    MPI_Request second = MPI_REQUEST_NULL;
    if (code == MPI_SUCCESS && !PEEK(tried) && host_may_share_requests() &&
        PMPI_Isend(NULL, 0, MPI_BYTE, MPI_PROC_NULL, 0, self, &second) == MPI_SUCCESS) {
        RELEASE(tried, true);
        if (second == *request) {
            RELEASE(shared, second);
        }
        PMPI_Wait(&second, MPI_STATUS_IGNORE);
    }
    return code;
}

/* Unlike MPI_COMM_SELF, this exists under sessions, and has no attributes for the host to copy. */
static int make_self(MPI_Comm comm, MPI_Comm *self)
{
    int rank = 0;
    MPI_Group all = MPI_GROUP_NULL;
    MPI_Group alone = MPI_GROUP_NULL;
    PMPI_Comm_rank(comm, &rank);
    PMPI_Comm_group(comm, &all);
    PMPI_Group_incl(all, 1, &rank, &alone);
    PMPI_Group_free(&all);
    int code = PMPI_Comm_create_group(comm, alone, 0, self);
    PMPI_Group_free(&alone);
    return code != MPI_SUCCESS ? code : PMPI_Comm_set_errhandler(*self, MPI_ERRORS_RETURN);
}

/*
 * Open MPI's osc/sm, the cheapest, makes shared windows, and its other components the other
 * flavors. MPICH crashes if it runs out of handles while it makes a shared one.
 */
static int make_empty_window(MPI_Comm self, MPI_Win *win)
{
    if (host_is_open_mpi() && host.Win_allocate_shared(0, 1, MPI_INFO_NULL, self, &(void *){NULL}, win) == MPI_SUCCESS) {
        return MPI_SUCCESS;
    }
    return host.Win_create(NULL, 0, 1, MPI_INFO_NULL, self, win);
}

static struct failure make_handle(struct window *w, MPI_Comm comm)
{
    static pthread_mutex_t one_collective = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&one_collective);
    MPI_Comm *self = world_rank() < 0 ? &handle_of(w)->self : &common;
    int code = MPI_SUCCESS;
    if (*self == MPI_COMM_NULL) {
        code = make_self(comm, self);
        if (code == MPI_SUCCESS && self == &common) {
            reuse_until_finalize(free_common);
        }
    }
    MPI_Win win = MPI_WIN_NULL;
    if (code == MPI_SUCCESS) {
        code = make_empty_window(*self, &win);
    }
    pthread_mutex_unlock(&one_collective);
    if (code == MPI_SUCCESS) {
        w->handle = win;
        return NO_FAILURE;
    }
    char text[MPI_MAX_ERROR_STRING] = "";
    PMPI_Error_string(code, text, &(int){0});
    const char *innermost = strrchr(text, '\n'); /* of MPICH's stack of errors */
    return failure(MPI_ERR_OTHER, "%s", innermost != NULL ? innermost + 1 : text);
}

/* Frees h, and keeps or frees its host window if it still has one. */
static void discard(struct handle *h)
{
    MPI_Win *win = &h->window.handle;
    if (*win != MPI_WIN_NULL && (h->self != MPI_COMM_NULL || !reuse_keep(*win))) {
        host.Win_free(win);
    }
    if (h->self != MPI_COMM_NULL) {
        PMPI_Comm_free(&h->self);
    }
    free(h);
    open_handles--;
}

int handle_open(int flavor, void *base, MPI_Aint size, MPI_Aint unit, MPI_Info info, MPI_Comm comm, MPI_Win *win, struct span **span)
{
    /* With these arguments there is no collective to fail together in, so the host reports them. */
    int is_inter = 0;
    if (base == NULL || win == NULL || !comm || comm == MPI_COMM_NULL ||
        PMPI_Comm_test_inter(comm, &is_inter) != MPI_SUCCESS || is_inter) {
        return LEFT_TO_HOST;
    }
    struct handle *h = allocate(1, sizeof *h);
    open_handles++;
    struct window *w = &h->window;
    h->self = MPI_COMM_NULL;
    *w = (struct window){.handle = reuse_take(), .make_handle = make_handle, .flavor = flavor, .size = size, .unit = unit};
    w->base = flavor == MPI_WIN_FLAVOR_CREATE ? *(void **)base : NULL;
    int class = window_open(w, comm, info);
    if (class != MPI_SUCCESS) {
        discard(h);
        if (class == LEFT_TO_HOST) {
            *span = span_open(flavor, flavor == MPI_WIN_FLAVOR_CREATE ? *(void **)base : NULL, size, unit, info, comm);
        } else {
            *win = MPI_WIN_NULL;
            PMPI_Comm_call_errhandler(comm, class);
        }
        return class;
    }
    h->unit = unit_as_int(unit);
    h->model = MPI_WIN_UNIFIED;
    handle_add(&windows, (uintptr_t)w->handle, w);
    *(void **)base = w->base;
    *win = w->handle;
    return MPI_SUCCESS;
}

int handle_free(MPI_Win *win)
{
    struct window *w = win != NULL ? handle_find(&windows, (uintptr_t)*win) : NULL;
    if (w == NULL) {
        return host.Win_free(win);
    }
    /* The engine goes first: an attribute's delete callback may free the memory, after asking for its base. */
    int code = w->ranks == 0 ? MPI_SUCCESS : window_fail(w, "MPI_Win_free", window_close(w));
    bool host_frees = handle_of(w)->may_have_attributes; /* only it can find and delete them */
    if (code == MPI_SUCCESS && host_frees) {
        code = host.Win_free(win);
    }
    if (code == MPI_SUCCESS) {
        handle_remove(&windows, (uintptr_t)w->handle, w);
        w->handle = host_frees ? MPI_WIN_NULL : w->handle;
        discard(handle_of(w));
        *win = MPI_WIN_NULL;
    }
    return code;
}

void handle_expect_attributes(MPI_Win win)
{
    struct window *w = handle_find(&windows, (uintptr_t)win);
    if (w != NULL) {
        __atomic_store_n(&handle_of(w)->may_have_attributes, true, __ATOMIC_RELAXED);
    }
}

int handle_set_attribute(MPI_Win win, int key, void *value)
{
    handle_expect_attributes(win);
    return host.Win_set_attr(win, key, value);
}

int handle_disown(int code, const MPI_Win *win)
{
    if (code == MPI_SUCCESS) {
        handle_remove(&windows, (uintptr_t)*win, handle_find(&windows, (uintptr_t)*win));
    }
    return code;
}

static int refuse_null(struct window *w, const char *call)
{
    return window_fail(w, call, failure(MPI_ERR_ARG, "a pointer for the result is null"));
}

int handle_get_group(struct window *w, MPI_Group *group)
{
    return group == NULL ? refuse_null(w, "MPI_Win_get_group") : PMPI_Group_union(w->group, w->group, group);
}

/* The kinds of memory are the host's to report. The engine takes no window that may get a kind it cannot serve. */
static int copy_memory_kinds(const struct window *w, MPI_Info info)
{
    static const char key[] = "mpi_memory_alloc_kinds";
    char kinds[MPI_MAX_INFO_VAL + 1];
    int found = 0;
    MPI_Info hosts = MPI_INFO_NULL;
    if (host.Win_get_info(w->handle, &hosts) == MPI_SUCCESS) {
        PMPI_Info_get(hosts, key, MPI_MAX_INFO_VAL, kinds, &found);
        PMPI_Info_free(&hosts);
    }
    return found ? PMPI_Info_set(info, key, kinds) : MPI_SUCCESS;
}

int handle_get_info(struct window *w, MPI_Info *info)
{
    if (info == NULL) {
        return refuse_null(w, "MPI_Win_get_info");
    }
    int code = PMPI_Info_create(info);
    for (enum hint hint = 0; code == MPI_SUCCESS && hint < HINTS; hint++) {
        if (w->hints.values[hint][0] != '\0') {
            code = PMPI_Info_set(*info, hint_key(hint), w->hints.values[hint]);
        }
    }
    return code == MPI_SUCCESS ? copy_memory_kinds(w, *info) : code;
}

int handle_set_info(struct window *w, MPI_Info info)
{
    hints_change(&w->hints, info);
    return MPI_SUCCESS;
}

/* A predefined attribute as C and as Fortran read it. */
struct attribute {
    bool predefined;
    void *pointer;
    MPI_Aint number;
};

static struct attribute attribute_of(struct window *w, int key)
{
    struct handle *h = handle_of(w);
    switch (key) {
    case MPI_WIN_BASE: return (struct attribute){true, w->base, (MPI_Aint)w->base};
    case MPI_WIN_SIZE: return (struct attribute){true, &w->size, w->size};
    case MPI_WIN_DISP_UNIT: return (struct attribute){true, &h->unit, w->unit};
    case MPI_WIN_CREATE_FLAVOR: return (struct attribute){true, &w->flavor, w->flavor};
    case MPI_WIN_MODEL: return (struct attribute){true, &h->model, h->model};
    default: return (struct attribute){0};
    }
}

int handle_get_attribute(struct window *w, int key, void *value, int *found)
{
    struct attribute attribute = attribute_of(w, key);
    if (!attribute.predefined || value == NULL || found == NULL) {
        return host.Win_get_attr(w->handle, key, value, found);
    }
    *(void **)value = attribute.pointer;
    *found = true;
    return MPI_SUCCESS;
}

#ifdef MPI_ABI_VERSION
#define WINDOW_OF_FORTRAN PMPI_Win_fromint
#else
#define WINDOW_OF_FORTRAN PMPI_Win_f2c
#endif

void handle_correct_fortran_attribute(int win, int key, MPI_Aint *value)
{
    struct window *w = handle_find(&windows, (uintptr_t)WINDOW_OF_FORTRAN(win));
    if (w != NULL && attribute_of(w, key).predefined) {
        *value = attribute_of(w, key).number;
    }
}
