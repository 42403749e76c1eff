// Misuse reaches the window's error handler once, with its class, and changes no memory.
#include "cases.h"

static struct {
    int calls, code;
    MPI_Win win;
} handled;

static void record(MPI_Win *win, int *code, ...) {
    handled.calls++;
    handled.code = *code;
    handled.win = *win;
}

static void expect(MPI_Win win, int code, int want, int line, const char *call) {
    int returned, seen;
    MPI_Error_class(code, &returned);
    MPI_Error_class(handled.code, &seen);
    check(returned == want && seen == want && handled.calls == 1 && handled.win == win, __FILE__, line,
          "%s returned class %d, and the handler ran %d times with class %d; want %d", call, returned, handled.calls, seen, want);
    handled.calls = handled.code = 0;
}

#define FAILS(class, call) expect(w.win, call, class, __LINE__, #call)

static struct window open_recording(enum flavor flavor) {
    struct window w = open_window(flavor, 16);
    MPI_Errhandler handler;
    MPI_Win_create_errhandler(record, &handler);
    MPI_Win_set_errhandler(w.win, handler);
    MPI_Errhandler_free(&handler);
    return w;
}

static void close_unharmed(struct window *w) {
    barrier();
    CHECK(memcmp(w->base, (char[16]){0}, 16) == 0);
    pass_ranks_round(w);
    close_window(w);
    EQUAL(handled.calls, 0);
}

static void keep(void *in, void *inout, int *count, MPI_Datatype *type) { (void)in, (void)inout, (void)count, (void)type; }

CASE(errors_in_operations, ENGINE) {
    int data[8] = {1, 1, 1, 1, 1, 1, 1, 1}, old;
    MPI_Op own_op;
    MPI_Datatype wide;
    MPI_Op_create(keep, 1, &own_op);
    MPI_Type_vector(2, 1, 4, MPI_INT, &wide);
    MPI_Type_commit(&wide);
    EACH_FLAVOR(flavor) {
        struct window w = open_recording(flavor);
        MPI_Aint at = w.at[right];
        MPI_Win_lock_all(0, w.win);
        FAILS(MPI_ERR_RMA_RANGE, MPI_Put(data, 5, MPI_INT, right, at, 5, MPI_INT, w.win));
        FAILS(MPI_ERR_RMA_RANGE, MPI_Put(data, 2, MPI_INT, right, at, 1, wide, w.win));
        FAILS(MPI_ERR_RMA_RANGE, MPI_Get(data, 1, MPI_INT, right, at + 13, 1, MPI_INT, w.win));
        FAILS(MPI_ERR_RMA_RANGE, MPI_Put(data, 1, MPI_INT, right, INT64_MAX - 1, 1, MPI_INT, w.win));
        FAILS(MPI_ERR_RMA_RANGE, MPI_Fetch_and_op(data, &old, MPI_INT, right, at + 16, MPI_SUM, w.win));
        FAILS(MPI_ERR_RMA_RANGE, MPI_Compare_and_swap(data, data + 1, &old, MPI_INT, right, at + 16, w.win));
        FAILS(MPI_ERR_RANK, MPI_Put(data, 1, MPI_INT, ranks, at, 1, MPI_INT, w.win));
        FAILS(MPI_ERR_COUNT, MPI_Put(data, -1, MPI_INT, right, at, -1, MPI_INT, w.win));
        FAILS(MPI_ERR_TYPE, MPI_Put(data, 1, MPI_DATATYPE_NULL, right, at, 1, MPI_INT, w.win));
        FAILS(MPI_ERR_TYPE, MPI_Put(data, 2, MPI_INT, right, at, 1, MPI_INT, w.win));
        FAILS(MPI_ERR_OP, MPI_Accumulate(data, 1, MPI_FLOAT, right, at, 1, MPI_FLOAT, MPI_BXOR, w.win));
        FAILS(MPI_ERR_OP, MPI_Accumulate(data, 1, MPI_INT, right, at, 1, MPI_INT, own_op, w.win));
        MPI_Win_unlock_all(w.win);
        if (flavor != DYNAMIC) {
            FAILS(MPI_ERR_RMA_FLAVOR, MPI_Win_attach(w.win, data, sizeof data));
        }
        close_unharmed(&w);
    }
    MPI_Op_free(&own_op);
    MPI_Type_free(&wide);
}

// Once the memory is mapped and its stripe is open, C alone stands between a call and that memory.
static void misuse_warm_window(enum flavor flavor, MPI_Datatype type, int size) {
    struct window w = open_recording(flavor);
    MPI_Aint at = w.at[right];
    int64_t zero = 0, ones[3] = {-1, -1, -1}, old[3];
    MPI_Win_lock_all(0, w.win);
    for (int i = 0; i < 2000; i++) {
        MPI_Fetch_and_op(&zero, old, type, right, at, MPI_SUM, w.win);
    }
    const MPI_Aint outside[] = {at + 16, at + 17 - size, INT64_MAX - 7};
    for (int i = 0; i < COUNT(outside); i++) {
        FAILS(MPI_ERR_RMA_RANGE, MPI_Put(ones, 1, type, right, outside[i], 1, type, w.win));
        FAILS(MPI_ERR_RMA_RANGE, MPI_Get(old, 1, type, right, outside[i], 1, type, w.win));
        FAILS(MPI_ERR_RMA_RANGE, MPI_Accumulate(ones, 1, type, right, outside[i], 1, type, MPI_SUM, w.win));
        FAILS(MPI_ERR_RMA_RANGE, MPI_Fetch_and_op(ones, old, type, right, outside[i], MPI_SUM, w.win));
    }
    MPI_Datatype spaced; // its last byte is the first one past the window
    MPI_Type_create_hvector(2, 1, 17 - size, type, &spaced);
    MPI_Type_commit(&spaced);
    FAILS(MPI_ERR_RMA_RANGE, MPI_Get(old, 1, spaced, right, at, 1, spaced, w.win));
    FAILS(MPI_ERR_RMA_RANGE, MPI_Put(ones, 1, spaced, right, at, 1, spaced, w.win));
    MPI_Type_free(&spaced);
    FAILS(MPI_ERR_COUNT, MPI_Put(ones, -1, type, right, at + 8, -1, type, w.win));
    FAILS(MPI_ERR_RANK, MPI_Fetch_and_op(ones, old, type, ranks, at, MPI_SUM, w.win));
    FAILS(MPI_ERR_BUFFER, MPI_Fetch_and_op(NULL, old, type, right, at, MPI_SUM, w.win));
    FAILS(MPI_ERR_BUFFER, MPI_Fetch_and_op(ones, NULL, type, right, at, MPI_SUM, w.win));
    if (type != MPI_DOUBLE) {
        FAILS(MPI_ERR_RMA_RANGE, MPI_Compare_and_swap(ones, &zero, old, type, right, at + 16, w.win));
        FAILS(MPI_ERR_BUFFER, MPI_Compare_and_swap(ones, NULL, old, type, right, at, w.win));
    }
    MPI_Win_set_errhandler(w.win, MPI_ERRORS_RETURN); // the class depends on who checks first
    CHECK(MPI_Put(ones, 1, type, right, at - size, 1, type, w.win) != MPI_SUCCESS);
    MPI_Win_unlock_all(w.win);
    CHECK(MPI_Fetch_and_op(ones, old, type, right, at, MPI_SUM, w.win) != MPI_SUCCESS);
    close_unharmed(&w);
}

CASE(errors_on_a_warm_window, ENGINE | POINTERS) {
    EACH_FLAVOR(flavor) {
        misuse_warm_window(flavor, MPI_INT, 4);
        misuse_warm_window(flavor, MPI_INT64_T, 8);
        misuse_warm_window(flavor, MPI_DOUBLE, 8);
    }
}

CASE(errors_in_epochs, ENGINE) {
    int one = 1;
    EACH_FLAVOR(flavor) {
        struct window w = open_recording(flavor);
        FAILS(MPI_ERR_RMA_SYNC, MPI_Put(&one, 1, MPI_INT, right, w.at[right], 1, MPI_INT, w.win));
        FAILS(MPI_ERR_RMA_SYNC, MPI_Win_unlock(right, w.win));
        FAILS(MPI_ERR_RMA_SYNC, MPI_Win_unlock_all(w.win));
        FAILS(MPI_ERR_RMA_SYNC, MPI_Win_flush(right, w.win));
        FAILS(MPI_ERR_RMA_SYNC, MPI_Win_complete(w.win));
        FAILS(MPI_ERR_RMA_SYNC, MPI_Win_wait(w.win));
        FAILS(MPI_ERR_RANK, MPI_Win_lock(MPI_LOCK_SHARED, ranks, 0, w.win));
        FAILS(MPI_ERR_LOCKTYPE, MPI_Win_lock(-7, right, 0, w.win));
        MPI_Win_lock(MPI_LOCK_SHARED, rank, 0, w.win);
        FAILS(MPI_ERR_RMA_SYNC, MPI_Win_lock(MPI_LOCK_SHARED, rank, 0, w.win));
        FAILS(MPI_ERR_RMA_SYNC, MPI_Win_lock_all(0, w.win));
        FAILS(MPI_ERR_RMA_SYNC, MPI_Put(&one, 1, MPI_INT, right, w.at[right], 1, MPI_INT, w.win));
        MPI_Win_unlock(rank, w.win);
        close_unharmed(&w);
    }
}

// A refused call leaves the open epoch as it was.
CASE(errors_in_overlapping_epochs, ENGINE) {
    struct window w = open_recording(ALLOCATE);
    MPI_Group from = group_of(1, &left), to = group_of(1, &right);
    int done;
    MPI_Win_post(from, 0, w.win);
    FAILS(MPI_ERR_RMA_SYNC, MPI_Win_post(MPI_GROUP_EMPTY, 0, w.win));
    FAILS(MPI_ERR_RMA_SYNC, MPI_Win_fence(0, w.win));
    MPI_Win_test(w.win, &done);
    CHECK(!done);
    barrier();
    MPI_Win_start(to, 0, w.win);
    FAILS(MPI_ERR_RMA_SYNC, MPI_Win_start(MPI_GROUP_EMPTY, 0, w.win));
    FAILS(MPI_ERR_RMA_SYNC, MPI_Win_lock(MPI_LOCK_SHARED, right, 0, w.win));
    FAILS(MPI_ERR_RMA_SYNC, MPI_Win_lock_all(0, w.win));
    FAILS(MPI_ERR_RMA_SYNC, MPI_Win_unlock(right, w.win));
    FAILS(MPI_ERR_RMA_SYNC, MPI_Get(&done, 1, MPI_INT, rank, 0, 1, MPI_INT, w.win));
    MPI_Win_complete(w.win);
    MPI_Win_wait(w.win);
    FAILS(MPI_ERR_RMA_SYNC, MPI_Win_test(w.win, &done));

    MPI_Win_lock(MPI_LOCK_SHARED, right, 0, w.win);
    FAILS(MPI_ERR_RMA_SYNC, MPI_Win_fence(0, w.win));
    FAILS(MPI_ERR_RMA_SYNC, MPI_Win_start(to, 0, w.win));
    FAILS(MPI_ERR_RMA_SYNC, MPI_Win_unlock_all(w.win));
    FAILS(MPI_ERR_RMA_SYNC, MPI_Win_flush(rank, w.win));
    MPI_Win_unlock(right, w.win);
    FAILS(MPI_ERR_RMA_SYNC, MPI_Win_flush_all(w.win));

    MPI_Win_lock_all(0, w.win);
    FAILS(MPI_ERR_RMA_SYNC, MPI_Win_lock_all(0, w.win));
    FAILS(MPI_ERR_RMA_SYNC, MPI_Win_lock(MPI_LOCK_SHARED, right, 0, w.win));
    FAILS(MPI_ERR_RMA_SYNC, MPI_Win_unlock(right, w.win));
    FAILS(MPI_ERR_RMA_SYNC, MPI_Win_fence(0, w.win));
    MPI_Win_unlock_all(w.win);
    MPI_Group_free(&from);
    MPI_Group_free(&to);
    close_unharmed(&w);
}

CASE(errors_in_creation, ENGINE) {
    MPI_Comm comm;
    MPI_Win win;
    int mine, class;
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    MPI_Error_class(MPI_Win_create(&mine, -1, 1, MPI_INFO_NULL, comm, &win), &class);
    EQUAL(class, MPI_ERR_SIZE);
    MPI_Error_class(MPI_Win_create(&mine, 4, 0, MPI_INFO_NULL, comm, &win), &class);
    EQUAL(class, MPI_ERR_DISP);
    MPI_Info misspelt = info_of("shmrma_adopt", rank == 0 ? "allways" : "always"); // one rank's mistake fails all
    CHECK(MPI_Win_create(&mine, 4, 1, misspelt, comm, &win) != MPI_SUCCESS);
    MPI_Info_free(&misspelt);

    MPI_Errhandler handler; // a window does not inherit its communicator's
    win = create_window(&mine, sizeof mine, 1, comm);
    MPI_Win_get_errhandler(win, &handler);
    CHECK(handler == MPI_ERRORS_ARE_FATAL);
    MPI_Win_free(&win);
    MPI_Comm_free(&comm);
}

CASE(a_put_out_of_range_is_fatal, ENGINE | NAMED) {
    struct window w = open_window(CREATE, 4);
    MPI_Win_fence(0, w.win);
    MPI_Put(&rank, 1, MPI_INT, right, 4, 1, MPI_INT, w.win);
    MPI_Win_fence(0, w.win);
    close_window(&w);
}
