#include "module.h"

#include "../glue/access.h"
#include "../glue/active.h"
#include "../glue/passive.h"

/* Open MPI runs the handler itself, on the class that an entry returns. */
void front_raise(struct window *w, int class)
{
    (void)w, (void)class;
}

int front_done_request(struct window *w, MPI_Request *request)
{
    (void)w;
    *request = &ompi_request_empty;
    return MPI_SUCCESS;
}

int raise_error(ompi_win_t *win, int class, const char *call)
{
    OMPI_ERRHANDLER_RETURN(class, win, class, call);
}

bool is_freed_by_finalize(void)
{
    int finalized = 0;
    PMPI_Finalized(&finalized);
    return finalized != 0;
}

static int free_window(ompi_win_t *win)
{
    int class = is_freed_by_finalize() ? MPI_SUCCESS : window_fail(window_of(win), "MPI_Win_free", window_close(window_of(win)));
    if (class == MPI_SUCCESS) {
        free(win->w_osc_module);
    }
    return class;
}

static int shared_query(ompi_win_t *win, int rank, size_t *size, osc_unit *unit, void *base)
{
    return _Generic(*unit, int: window_shared_query_int, MPI_Aint: window_shared_query)(window_of(win), rank, (MPI_Aint *)size, unit, base);
}

static int attach(ompi_win_t *win, void *base, size_t size)
{
    return window_attach(window_of(win), base, (MPI_Aint)size);
}

static int detach(ompi_win_t *win, const void *base)
{
    return window_detach(window_of(win), base);
}

static int put(ORIGIN_PARAMETERS(osc_count), TARGET_PARAMETERS(osc_count), ompi_win_t *win)
{
    return access_put(ORIGIN_ARGUMENTS, TARGET_ARGUMENTS, window_of(win));
}

static int rput(ORIGIN_PARAMETERS(osc_count), TARGET_PARAMETERS(osc_count), ompi_win_t *win, MPI_Request *request)
{
    return access_rput(ORIGIN_ARGUMENTS, TARGET_ARGUMENTS, window_of(win), request);
}

static int get(RESULT_PARAMETERS(osc_count), TARGET_PARAMETERS(osc_count), ompi_win_t *win)
{
    return access_get(RESULT_ARGUMENTS, TARGET_ARGUMENTS, window_of(win));
}

static int rget(RESULT_PARAMETERS(osc_count), TARGET_PARAMETERS(osc_count), ompi_win_t *win, MPI_Request *request)
{
    return access_rget(RESULT_ARGUMENTS, TARGET_ARGUMENTS, window_of(win), request);
}

static int accumulate(ORIGIN_PARAMETERS(osc_count), TARGET_PARAMETERS(osc_count), MPI_Op op, ompi_win_t *win)
{
    return access_accumulate(ORIGIN_ARGUMENTS, TARGET_ARGUMENTS, op, window_of(win));
}

static int raccumulate(ORIGIN_PARAMETERS(osc_count), TARGET_PARAMETERS(osc_count), MPI_Op op, ompi_win_t *win, MPI_Request *request)
{
    return access_raccumulate(ORIGIN_ARGUMENTS, TARGET_ARGUMENTS, op, window_of(win), request);
}

static int get_accumulate(ORIGIN_PARAMETERS(osc_count), RESULT_PARAMETERS(osc_count), TARGET_PARAMETERS(osc_count), MPI_Op op, ompi_win_t *win)
{
    return access_get_accumulate(ORIGIN_ARGUMENTS, RESULT_ARGUMENTS, TARGET_ARGUMENTS, op, window_of(win));
}

static int rget_accumulate(ORIGIN_PARAMETERS(osc_count), RESULT_PARAMETERS(osc_count), TARGET_PARAMETERS(osc_count), MPI_Op op, ompi_win_t *win,
                           MPI_Request *request)
{
    return access_rget_accumulate(ORIGIN_ARGUMENTS, RESULT_ARGUMENTS, TARGET_ARGUMENTS, op, window_of(win), request);
}

static int fetch_and_op(const void *origin, void *result, MPI_Datatype type, int rank, ptrdiff_t disp, MPI_Op op,
                        ompi_win_t *win)
{
    return access_fetch(origin, result, type, rank, disp, op, window_of(win));
}

static int compare_and_swap(const void *origin, const void *expected, void *result, MPI_Datatype type, int rank,
                            ptrdiff_t disp, ompi_win_t *win)
{
    return access_compare(origin, expected, result, type, rank, disp, window_of(win));
}

static int fence(int assertions, ompi_win_t *win)
{
    return active_fence(window_of(win), assertions);
}

static int post(MPI_Group group, int assertions, ompi_win_t *win)
{
    return active_post(window_of(win), group, assertions);
}

static int start(MPI_Group group, int assertions, ompi_win_t *win)
{
    return active_start(window_of(win), group, assertions);
}

static int complete(ompi_win_t *win)
{
    return active_complete(window_of(win));
}

static int wait_exposure(ompi_win_t *win)
{
    return active_wait(window_of(win));
}

static int test_exposure(ompi_win_t *win, int *done)
{
    return active_test(window_of(win), done);
}

static int lock(int type, int rank, int assertions, ompi_win_t *win)
{
    return passive_lock(window_of(win), type, rank, assertions);
}

static int unlock(int rank, ompi_win_t *win)
{
    return passive_unlock(window_of(win), rank);
}

static int lock_all(int assertions, ompi_win_t *win)
{
    return passive_lock_all(window_of(win), assertions);
}

static int unlock_all(ompi_win_t *win)
{
    return passive_unlock_all(window_of(win));
}

static int sync_memory(ompi_win_t *win)
{
    return passive_sync(window_of(win));
}

static int flush(int rank, ompi_win_t *win)
{
    return passive_flush(window_of(win), rank, false);
}

static int flush_local(int rank, ompi_win_t *win)
{
    return passive_flush(window_of(win), rank, true);
}

static int flush_all(ompi_win_t *win)
{
    return passive_flush_all(window_of(win), false);
}

static int flush_local_all(ompi_win_t *win)
{
    return passive_flush_all(window_of(win), true);
}

const ompi_osc_base_module_t module_entries = {
    .osc_win_shared_query = shared_query,
    .osc_win_attach = attach,
    .osc_win_detach = detach,
    .osc_free = free_window,
    .osc_put = put,
    .osc_get = get,
    .osc_accumulate = accumulate,
    .osc_compare_and_swap = compare_and_swap,
    .osc_fetch_and_op = fetch_and_op,
    .osc_get_accumulate = get_accumulate,
    .osc_rput = rput,
    .osc_rget = rget,
    .osc_raccumulate = raccumulate,
    .osc_rget_accumulate = rget_accumulate,
    .osc_fence = fence,
    .osc_start = start,
    .osc_complete = complete,
    .osc_post = post,
    .osc_wait = wait_exposure,
    .osc_test = test_exposure,
    .osc_lock = lock,
    .osc_unlock = unlock,
    .osc_lock_all = lock_all,
    .osc_unlock_all = unlock_all,
    .osc_sync = sync_memory,
    .osc_flush = flush,
    .osc_flush_all = flush_all,
    .osc_flush_local = flush_local,
    .osc_flush_local_all = flush_local_all,
};
