#include "spanning.h"

#include "../span/dispatch.h"
#include "handle.h"

static struct calls inner;
static struct span_host host_calls;
static struct handle_map spans;

int note_spanning(struct span *span, int code, const MPI_Win *win)
{
    if (span != NULL && code != MPI_SUCCESS) {
        span_close(span);
    } else if (span != NULL) {
        int *model = NULL;
        int found = false;
        inner.Win_get_attr(*win, MPI_WIN_MODEL, (void *)&model, &found);
        span_bind(span, &host_calls, *win, found && *model == MPI_WIN_UNIFIED);
        handle_add(&spans, (uintptr_t)*win, span);
    }
    return code;
}

/* Another thread may get the handle as soon as the host has freed it. */
static int free_window(MPI_Win *win)
{
    uintptr_t handle = win != NULL ? (uintptr_t)*win : 0;
    struct span *s = handle_find(&spans, handle);
    if (s == NULL) {
        return inner.Win_free(win);
    }
    handle_remove(&spans, handle, s);
    int code = inner.Win_free(win);
    if (code == MPI_SUCCESS) {
        span_close(s);
    } else {
        handle_add(&spans, handle, s);
    }
    return code;
}

/* The host's request for an operation on nobody is complete. */
static int request_done(struct span *s, MPI_Win win, MPI_Request *request)
{
    span_complete_request(s);
    return inner.Rput(NULL, 0, MPI_BYTE, MPI_PROC_NULL, 0, 0, MPI_BYTE, win, request);
}

static bool query_int(struct span *s, int rank, MPI_Aint *size, int *unit, void *base)
{
    MPI_Aint wide = 0;
    if (unit == NULL || !span_shared_query(s, rank, size, &wide, base)) {
        return false;
    }
    *unit = unit_as_int(wide);
    return true;
}

static int add_info(const struct span *s, int code, const MPI_Info *info)
{
    return code == MPI_SUCCESS && span_adoption(s) != NULL ? PMPI_Info_set(*info, hint_key(HINT_ADOPT), span_adoption(s)) : code;
}

/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are names and lists */

/* The calls that span/dispatch.h leaves to the front. */
#define ON_Win_attach(pass) span_attach(s, base, size)
#define ON_Win_detach(pass) span_detach(s, base)
#define ON_Win_shared_query(pass) query_int(s, rank, size, unit, base) ? MPI_SUCCESS : pass
#define ON_Win_shared_query_c(pass) span_shared_query(s, rank, size, unit, base) ? MPI_SUCCESS : pass
#define ON_Win_get_info(pass) add_info(s, pass, info)
#define ON_Win_get_group(pass) pass
#define ON_Win_set_info(pass) pass
#define ON_Win_set_attr(pass) pass
#define ON_Win_get_attr(pass) pass

#define WATCH(name, parameters, arguments, ...)                \
    static int name parameters                                 \
    {                                                          \
        struct span *s = handle_find(&spans, (uintptr_t)win);  \
        if (s == NULL) {                                       \
            return inner.name arguments;                       \
        }                                                      \
        return ON_##name(inner.name arguments);                \
    }
#define OF_HOST(name, ...) .name = host.name,
#define INSTALL(name, ...) host.name = name;

/* NOLINTEND(bugprone-macro-parentheses) */

WINDOW_CALLS(WATCH)

void watch_spanning_windows(void)
{
    inner = host;
    host_calls = (struct span_host){
        EPOCH_CALLS(OF_HOST) OF_HOST(Win_attach) OF_HOST(Win_detach) OF_HOST(Get)
        .raise = PMPI_Win_call_errhandler,
    };
    WINDOW_CALLS(INSTALL)
    host.Win_free = free_window;
}
