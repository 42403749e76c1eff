#include "spanning.h"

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
static int done_request(struct span *s, MPI_Win win, MPI_Request *request)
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
    *unit = wide <= INT32_MAX ? (int)wide : MPI_UNDEFINED;
    return true;
}

static int add_info(const struct span *s, int code, const MPI_Info *info)
{
    return code == MPI_SUCCESS && span_adoption(s) != NULL ? PMPI_Info_set(*info, hint_key(HINT_ADOPT), span_adoption(s)) : code;
}

/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are names and lists */

/* What each call does on the span s. pass is the host's call. */
#define PUT(pass) span_put(ORIGIN_ARGUMENTS, TARGET_ARGUMENTS, s) ? MPI_SUCCESS : PASS_ORIGIN(pass)
#define GET(pass) span_get(RESULT_ARGUMENTS, TARGET_ARGUMENTS, s) ? MPI_SUCCESS : PASS_TARGET(pass)
#define RPUT(pass) request != NULL && span_put(ORIGIN_ARGUMENTS, TARGET_ARGUMENTS, s) ? done_request(s, win, request) : PASS_ORIGIN(pass)
#define RGET(pass) request != NULL && span_get(RESULT_ARGUMENTS, TARGET_ARGUMENTS, s) ? done_request(s, win, request) : PASS_TARGET(pass)
#define PASS_ORIGIN(pass) span_passed(s, rank, origin_count, origin_type, pass)
#define PASS_TARGET(pass) span_passed(s, rank, target_count, target_type, pass)
#define PASS_ELEMENT(pass) span_passed(s, rank, 1, type, pass)

#define ON_Put PUT
#define ON_Put_c PUT
#define ON_Get GET
#define ON_Get_c GET
#define ON_Rput RPUT
#define ON_Rput_c RPUT
#define ON_Rget RGET
#define ON_Rget_c RGET
#define ON_Accumulate PASS_ORIGIN
#define ON_Accumulate_c PASS_ORIGIN
#define ON_Raccumulate PASS_ORIGIN
#define ON_Raccumulate_c PASS_ORIGIN
#define ON_Get_accumulate PASS_TARGET
#define ON_Get_accumulate_c PASS_TARGET
#define ON_Rget_accumulate PASS_TARGET
#define ON_Rget_accumulate_c PASS_TARGET
#define ON_Fetch_and_op PASS_ELEMENT
#define ON_Compare_and_swap PASS_ELEMENT
#define ON_Win_fence(pass) span_fence(s, assertions)
#define ON_Win_post(pass) span_post(s, group, assertions)
#define ON_Win_start(pass) span_start(s, group, assertions)
#define ON_Win_complete(pass) span_complete(s)
#define ON_Win_wait(pass) span_wait(s)
#define ON_Win_test(pass) span_test(s, done)
#define ON_Win_lock(pass) span_lock(s, type, rank, assertions)
#define ON_Win_unlock(pass) span_unlock(s, rank)
#define ON_Win_lock_all(pass) span_lock_all(s, assertions)
#define ON_Win_unlock_all(pass) span_unlock_all(s)
#define ON_Win_flush(pass) span_flush(s, rank)
#define ON_Win_flush_local(pass) span_flush_local(s, rank)
#define ON_Win_flush_all(pass) span_flush_all(s)
#define ON_Win_flush_local_all(pass) span_flush_local_all(s)
#define ON_Win_sync(pass) span_sync(s)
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
#define INSTALL(name, ...) host.name = name;

/* NOLINTEND(bugprone-macro-parentheses) */

WINDOW_CALLS(WATCH)

void watch_spanning_windows(void)
{
    inner = host;
    host_calls = (struct span_host){
        .fence = host.Win_fence, .post = host.Win_post, .start = host.Win_start, .complete = host.Win_complete,
        .wait = host.Win_wait, .test = host.Win_test, .lock = host.Win_lock, .unlock = host.Win_unlock,
        .lock_all = host.Win_lock_all, .unlock_all = host.Win_unlock_all, .flush = host.Win_flush,
        .flush_local = host.Win_flush_local, .flush_all = host.Win_flush_all, .flush_local_all = host.Win_flush_local_all,
        .sync = host.Win_sync, .attach = host.Win_attach, .detach = host.Win_detach, .get = host.Get,
        .raise = PMPI_Win_call_errhandler,
    };
    WINDOW_CALLS(INSTALL)
    host.Win_free = free_window;
}
