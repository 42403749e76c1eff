#include "active.h"

static struct failure check_assertions(int assertions, int allowed)
{
    return likely((assertions & ~allowed) == 0) ? NO_FAILURE
                                                : failure(MPI_ERR_ASSERT, "the assertions %#x do not apply to this call", assertions);
}

int active_fence(struct window *w, int assertions)
{
    static const char call[] = "MPI_Win_fence";
    struct failure failed =
        check_assertions(assertions, MPI_MODE_NOSTORE | MPI_MODE_NOPUT | MPI_MODE_NOPRECEDE | MPI_MODE_NOSUCCEED);
    return failed.class != MPI_SUCCESS ? window_fail(w, call, failed)
                                       : window_report_poll(w, call, epochs_fence(&w->epochs, assertions & MPI_MODE_NOSUCCEED));
}

/* Writes the window's ranks of a group's members, and their count. */
static struct failure translate(const struct window *w, MPI_Group group, int *ranks, int *count)
{
    if (!group || group == MPI_GROUP_NULL || PMPI_Group_size(group, count) != MPI_SUCCESS) {
        return failure(MPI_ERR_GROUP, "the group is null or has been freed");
    }
    bool within = (unsigned)*count <= w->ranks;
    if (within && *count > 0) {
        PMPI_Group_translate_ranks(group, *count, w->ascending, w->group, ranks);
    }
    for (int i = 0; within && i < *count; i++) {
        within = ranks[i] != MPI_UNDEFINED;
    }
    return within ? NO_FAILURE : failure(MPI_ERR_GROUP, "the group has a process that is not in the window");
}

int active_post(struct window *w, MPI_Group group, int assertions)
{
    static const char call[] = "MPI_Win_post";
    int count = 0;
    struct failure failed = check_assertions(assertions, MPI_MODE_NOCHECK | MPI_MODE_NOSTORE | MPI_MODE_NOPUT);
    if (failed.class == MPI_SUCCESS) {
        failed = translate(w, group, w->exposed, &count);
    }
    return failed.class != MPI_SUCCESS ? window_fail(w, call, failed)
                                       : window_report(w, call, epochs_post(&w->epochs, w->exposed, count));
}

int active_start(struct window *w, MPI_Group group, int assertions)
{
    static const char call[] = "MPI_Win_start";
    int count = 0;
    struct failure failed = check_assertions(assertions, MPI_MODE_NOCHECK);
    if (failed.class == MPI_SUCCESS) {
        failed = translate(w, group, w->accessed, &count);
    }
    return failed.class != MPI_SUCCESS ? window_fail(w, call, failed)
                                       : window_report(w, call, epochs_start(&w->epochs, w->accessed, count));
}

int active_complete(struct window *w)
{
    return window_report_poll(w, "MPI_Win_complete", epochs_complete(&w->epochs));
}

int active_wait(struct window *w)
{
    return window_report_poll(w, "MPI_Win_wait", epochs_wait(&w->epochs));
}

int active_test(struct window *w, int *done)
{
    static const char call[] = "MPI_Win_test";
    return done == NULL ? window_fail(w, call, failure(MPI_ERR_ARG, "the pointer for the flag is null"))
                        : window_report_poll(w, call, epochs_test(&w->epochs, done));
}
