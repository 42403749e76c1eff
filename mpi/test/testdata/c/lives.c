// Windows that follow each other quickly, and so reuse what earlier ones have left.
#include "cases.h"

static int note_deletion(MPI_Win win, int key, void *deletions, void *state) {
    (void)win, (void)key, (void)state;
    ++*(int *)deletions;
    return MPI_SUCCESS;
}

static void expect_a_new_handle(MPI_Win win, int key) {
    char name[MPI_MAX_OBJECT_NAME];
    int length, found;
    void *value;
    MPI_Errhandler handler;
    MPI_Win_get_name(win, name, &length);
    CHECKF(strcmp(name, "used") != 0, "a new window has the name of an old one");
    MPI_Win_get_errhandler(win, &handler);
    CHECK(handler == MPI_ERRORS_ARE_FATAL);
    MPI_Errhandler_free(&handler);
    MPI_Win_get_attr(win, key, &value, &found);
    CHECK(!found);
}

// Ranks set attributes in different rounds, so some have a handle to reuse while others have none.
CASE(windows_inherit_nothing, PORTABLE) {
    int key, deletions = 0, attributes = 0;
    MPI_Win_create_keyval(MPI_WIN_NULL_COPY_FN, note_deletion, &key, NULL);
    for (int round = 0; round < 60; round++) {
        struct window w = open_window(round % 3, 64);
        expect_a_new_handle(w.win, key);
        pass_ranks_round(&w);
        MPI_Win_set_name(w.win, "used");
        MPI_Win_set_errhandler(w.win, MPI_ERRORS_RETURN);
        if (round % (rank + 2) == 0) {
            MPI_Win_set_attr(w.win, key, &deletions);
            attributes++;
        }
        close_window(&w);
        CHECK(w.win == MPI_WIN_NULL);
        EQUAL(deletions, attributes);
    }
    MPI_Win_free_keyval(&key);
}
