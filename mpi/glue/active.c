#include "active.h"

#include <limits.h>
#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "passive.h"
#include "spin.h"

/*
 * The counters are wait.Counter.
 *
 * Ordering: a signal is a sequentially consistent addition, so it releases this rank's
 * accesses and precedes the load of sleepers. A wait ends with an acquiring load.
 */

static void raise_counter(struct wait_counter *counter)
{
    __atomic_fetch_add(&counter->value, 1, __ATOMIC_SEQ_CST);
    if (unlikely(__atomic_load_n(&counter->sleepers, __ATOMIC_SEQ_CST) != 0)) {
        syscall(SYS_futex, &counter->value, FUTEX_WAKE, INT_MAX, NULL, NULL, 0);
    }
}

static bool spin_until(struct window *w, struct spin *spin, const struct wait_counter *counter, uint64_t goal)
{
    while (ACQUIRE(counter->value) < goal) {
        if (!spin_again(w, spin)) {
            return false;
        }
    }
    return true;
}

/* A counter in owner's control block, on the line that it shares with peer. */
static struct wait_counter *counter_of(const struct window *w, int64_t owner, int64_t peer, int signal)
{
    struct epoch_line *lines = (struct epoch_line *)(w->targets[owner].target.control + 1);
    return &lines[peer].counters[signal];
}

/* Whether no access epoch but a fence's is open, no operation is queued and no rank is lost. */
static bool is_quiet(const struct window *w)
{
    return ((PEEK(w->words->epoch) & ~WINDOW_FENCED) | PEEK(w->words->window.attention)) == 0;
}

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
    if (failed.class != MPI_SUCCESS) {
        return window_fail(w, call, failed);
    }
    struct window_window *words = w->words;
    bool closing = assertions & MPI_MODE_NOSUCCEED;
    if (unlikely(!is_quiet(w) || PEEK(words->exposure) != 0)) {
        return window_report(w, call, engine.fence(words, closing));
    }
    uint64_t goal = words->barriers + 1;
    RELEASE(words->barriers, goal);
    struct spin spin = {0};
    for (int i = 0; i < words->steps.length; i++) {
        const struct window_step *step = &words->steps.items[i];
        if (!step->wait) {
            raise_counter(step->counter);
        } else if (!spin_until(w, &spin, step->counter, goal)) {
            return window_report(w, call, engine.resume_fence(words, i, closing));
        }
    }
    RELEASE(words->epoch, closing ? 0 : WINDOW_FENCED);
    return MPI_SUCCESS;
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

static bool are_connected(const struct window *w, const int *ranks, int64_t count)
{
    for (int64_t i = 0; i < count; i++) {
        if (ACQUIRE(w->targets[ranks[i]].target.control) == NULL) {
            return false;
        }
    }
    return true;
}

int active_post(struct window *w, MPI_Group group, int assertions)
{
    static const char call[] = "MPI_Win_post";
    struct window_window *words = w->words;
    int count = 0;
    struct failure failed = check_assertions(assertions, MPI_MODE_NOCHECK | MPI_MODE_NOSTORE | MPI_MODE_NOPUT);
    if (failed.class == MPI_SUCCESS) {
        failed = translate(w, group, w->exposed, &count);
    }
    if (failed.class != MPI_SUCCESS) {
        return window_fail(w, call, failed);
    }
    if (unlikely(PEEK(words->exposure) != 0 || (PEEK(words->epoch) & WINDOW_FREED))) {
        return window_report(w, call, engine.post(words, w->exposed, count));
    }
    for (int i = 0; i < count; i++) {
        int rank = words->exposed.items[i] = w->exposed[i];
        w->targets[rank].posts++;
        raise_counter(counter_of(w, words->rank, rank, EPOCH_POSTED));
    }
    words->exposed.length = count;
    RELEASE(words->exposure, WINDOW_POSTED);
    return MPI_SUCCESS;
}

int active_start(struct window *w, MPI_Group group, int assertions)
{
    static const char call[] = "MPI_Win_start";
    struct window_window *words = w->words;
    int count = 0;
    struct failure failed = check_assertions(assertions, MPI_MODE_NOCHECK);
    if (failed.class == MPI_SUCCESS) {
        failed = translate(w, group, w->accessed, &count);
    }
    if (failed.class != MPI_SUCCESS) {
        return window_fail(w, call, failed);
    }
    bool ready = is_quiet(w) && are_connected(w, w->accessed, count);
    struct spin spin = {0};
    for (int i = 0; ready && i < count; i++) {
        int rank = w->accessed[i];
        ready = spin_until(w, &spin, counter_of(w, rank, words->rank, EPOCH_POSTED), w->targets[rank].starts + 1);
    }
    if (unlikely(!ready)) {
        return window_report(w, call, engine.start_access(words, w->accessed, count));
    }
    for (int i = 0; i < count; i++) {
        struct window_target *t = &w->targets[words->accessed.items[i] = w->accessed[i]];
        t->starts++;
        RELEASE(t->access, WINDOW_STARTED);
    }
    words->accessed.length = count;
    RELEASE(words->epoch, PEEK(words->epoch) | WINDOW_GROUPED);
    return MPI_SUCCESS;
}

int active_complete(struct window *w)
{
    struct window_window *words = w->words;
    uint32_t epoch = PEEK(words->epoch);
    if (unlikely(!(epoch & WINDOW_GROUPED) || PEEK(words->window.attention) != 0)) {
        return window_report(w, "MPI_Win_complete", engine.complete(words));
    }
    for (int64_t i = 0; i < words->accessed.length; i++) {
        int rank = words->accessed.items[i];
        RELEASE(w->targets[rank].access, 0);
        raise_counter(counter_of(w, rank, words->rank, EPOCH_COMPLETED));
    }
    RELEASE(words->epoch, epoch & WINDOW_FENCED);
    return MPI_SUCCESS;
}

int active_wait(struct window *w)
{
    struct window_window *words = w->words;
    bool done = PEEK(words->exposure) == WINDOW_POSTED;
    struct spin spin = {0};
    for (int64_t i = 0; done && i < words->exposed.length; i++) {
        int rank = words->exposed.items[i];
        done = spin_until(w, &spin, counter_of(w, words->rank, rank, EPOCH_COMPLETED), w->targets[rank].posts);
    }
    if (unlikely(!done)) {
        return window_report(w, "MPI_Win_wait", engine.wait(words));
    }
    RELEASE(words->exposure, 0);
    return MPI_SUCCESS;
}

int active_test(struct window *w, int *done)
{
    static const char call[] = "MPI_Win_test";
    if (done == NULL) {
        return window_fail(w, call, failure(MPI_ERR_ARG, "the pointer for the flag is null"));
    }
    struct window_window *words = w->words;
    if (unlikely(PEEK(words->exposure) != WINDOW_POSTED || (PEEK(words->window.attention) & ROUTE_BROKEN))) {
        return window_report(w, call, engine.test(words, done));
    }
    for (int64_t i = 0; i < words->exposed.length; i++) {
        int rank = words->exposed.items[i];
        if (ACQUIRE(counter_of(w, words->rank, rank, EPOCH_COMPLETED)->value) < w->targets[rank].posts) {
            *done = false;
            return let_others_run(w);
        }
    }
    RELEASE(words->exposure, 0);
    *done = true;
    return MPI_SUCCESS;
}
