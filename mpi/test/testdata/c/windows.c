// Windows of unusual shapes, on unusual communicators, and what can be asked about them.
#include "cases.h"

static void put_and_check(MPI_Win win, int target, const int *mine) {
    MPI_Win_fence(0, win);
    MPI_Put(&(int){77}, 1, MPI_INT, target, 0, 1, MPI_INT, win);
    MPI_Win_fence(0, win);
    EQUAL(*mine, 77);
}

CASE(windows_on_self_and_larger_than_their_variable, ENGINE) {
    struct window w = open_window(CREATE, 4);
    if (rank == 1) {
        int variable = 0;
        MPI_Win own = create_window(&variable, 4096, 1, MPI_COMM_SELF);
        put_and_check(own, 0, &variable);
        MPI_Win_free(&own);
    }
    pass_ranks_round(&w);
    close_window(&w);
}

CASE(windows_on_a_handle_copied_before_idup_ends, PORTABLE) {
    MPI_Comm comm;
    MPI_Request request;
    MPI_Comm_idup(MPI_COMM_WORLD, &comm, &request);
    MPI_Comm copy = comm;
    wait_for(1, &request);
    int mine = 0;
    MPI_Win win = create_window(&mine, sizeof mine, 1, copy);
    put_and_check(win, right, &mine);
    MPI_Win_free(&win);
    MPI_Comm_free(&copy);
}

static int count_copy(MPI_Comm comm, int key, void *copies, void *in, void *out, int *keep) {
    (void)comm, (void)key, (void)in, (void)out;
    ++*(int *)copies;
    *keep = 0;
    return MPI_SUCCESS;
}

// A freed communicator's handle comes back for another, with other members.
CASE(windows_on_short_lived_communicators, ENGINE) {
    int key, copies = 0;
    MPI_Comm_create_keyval(count_copy, MPI_COMM_NULL_DELETE_FN, &key, &copies);
    for (int parts = 1; parts <= 3; parts++) {
        MPI_Comm comm;
        int mine = 0, me, size;
        MPI_Comm_split(MPI_COMM_WORLD, rank % parts, 0, &comm);
        MPI_Comm_rank(comm, &me);
        MPI_Comm_size(comm, &size);
        MPI_Comm_set_attr(comm, key, NULL);
        MPI_Win win = create_window(&mine, sizeof mine, 1, comm);
        MPI_Comm_free(&comm);
        put_and_check(win, (me + 1) % size, &mine);
        MPI_Win_free(&win);
    }
    EQUAL(copies, 0);
    MPI_Comm_free_keyval(&key);
}

CASE(windows_of_unequal_sizes_and_units, PORTABLE) {
    long mine[MAX_RANKS + 1] = {0}, value = 5;
    MPI_Win win = create_window(rank ? mine : NULL, rank ? (rank + 1) * 8 : 0, rank ? 8 * rank : 1, MPI_COMM_WORLD);
    MPI_Win_fence(0, win);
    if (right != 0) {
        MPI_Put(&value, 1, MPI_LONG, right, 1, 1, MPI_LONG, win);
    }
    MPI_Win_fence(0, win);
    EQUAL(mine[rank], rank ? 5 : 0);
    MPI_Win_free(&win);
}

CASE(windows_as_their_own_origin, PORTABLE) {
    struct window w = open_window(CREATE, 12);
    int *mine = w.base;
    mine[0] = rank + 1;
    MPI_Win_fence(0, w.win);
    MPI_Put(&mine[0], 1, MPI_INT, right, 4, 1, MPI_INT, w.win);
    MPI_Get(&mine[2], 1, MPI_INT, right, 0, 1, MPI_INT, w.win);
    MPI_Win_fence(0, w.win);
    EQUAL(mine[1], left + 1);
    EQUAL(mine[2], right + 1);
    close_window(&w);
}

CASE(a_thousand_windows, NAMED) {
    static int cells[1000];
    static MPI_Win wins[COUNT(cells)];
    for (int i = 0; i < COUNT(cells); i++) {
        wins[i] = create_window(&cells[i], sizeof(int), 1, MPI_COMM_WORLD);
    }
    for (int i = 0; i < COUNT(cells); i++) {
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, right, 0, wins[i]);
        MPI_Put(&i, 1, MPI_INT, right, 0, 1, MPI_INT, wins[i]);
        MPI_Win_unlock(right, wins[i]);
    }
    for (int i = 0; i < COUNT(cells); i++) {
        MPI_Win_free(&wins[i]);
        EQUAL(cells[i], i);
    }
}

// MPICH has about 2,000 handles, and an extra window makes one rank run out first.
CASE(more_windows_than_handles, ENGINE | NAMED) {
    static MPI_Win wins[2100];
    int mine = 0, count = 0, least;
    MPI_Comm comm;
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    MPI_Win extra = rank == 1 ? create_window(&mine, sizeof mine, 1, MPI_COMM_SELF) : MPI_WIN_NULL;
    while (count < COUNT(wins) && MPI_Win_create(&mine, sizeof mine, 1, MPI_INFO_NULL, comm, &wins[count]) == MPI_SUCCESS) {
        count++;
    }
    MPI_Allreduce(&count, &least, 1, MPI_INT, MPI_MIN, comm);
    CHECKF(count == least && count > 2000, "%d windows here, and %d on another rank", count, least);
    put_and_check(wins[least - 1], right, &mine);
    while (count > 0) {
        MPI_Win_free(&wins[--count]);
    }
    if (rank == 1) {
        MPI_Win_free(&extra);
    }
    MPI_Comm_free(&comm);
}

static void *attribute(MPI_Win win, int key) {
    void *value;
    int found;
    MPI_Win_get_attr(win, key, &value, &found);
    if (!CHECKF(found, "no attribute %d", key)) {
        exit(1);
    }
    return value;
}

static int count_deletion(MPI_Win win, int key, void *deletions, void *extra) {
    (void)key, (void)extra;
    int found;
    void *base;
    MPI_Win_get_attr(win, MPI_WIN_BASE, &base, &found);
    ++*(int *)deletions;
    return MPI_SUCCESS;
}

CASE(windows_have_attributes, PORTABLE) {
    const int flavors[] = {MPI_WIN_FLAVOR_CREATE, MPI_WIN_FLAVOR_ALLOCATE, MPI_WIN_FLAVOR_DYNAMIC, MPI_WIN_FLAVOR_SHARED};
    int key;
    MPI_Win_create_keyval(MPI_WIN_NULL_COPY_FN, count_deletion, &key, NULL);
    EACH_FLAVOR(flavor) {
        struct window w = open_window(flavor, 64 + 8 * rank);
        CHECK(attribute(w.win, MPI_WIN_BASE) == (flavor == DYNAMIC ? MPI_BOTTOM : w.base));
        EQUAL(*(MPI_Aint *)attribute(w.win, MPI_WIN_SIZE), flavor == DYNAMIC ? 0 : 64 + 8 * rank);
        EQUAL(*(int *)attribute(w.win, MPI_WIN_DISP_UNIT), 1);
        EQUAL(*(int *)attribute(w.win, MPI_WIN_CREATE_FLAVOR), flavors[flavor]);
        EQUAL(*(int *)attribute(w.win, MPI_WIN_MODEL), MPI_WIN_UNIFIED);

        char name[MPI_MAX_OBJECT_NAME];
        int length, relation, deletions = 0;
        MPI_Win_set_name(w.win, "halo");
        MPI_Win_get_name(w.win, name, &length);
        CHECK(strcmp(name, "halo") == 0);
#ifdef MPI_ABI_VERSION
        CHECK(MPI_Win_fromint(MPI_Win_toint(w.win)) == w.win);
#else
        CHECK(MPI_Win_f2c(MPI_Win_c2f(w.win)) == w.win);
#endif

        MPI_Group group, world;
        MPI_Win_get_group(w.win, &group);
        MPI_Comm_group(MPI_COMM_WORLD, &world);
        MPI_Group_compare(group, world, &relation);
        EQUAL(relation, MPI_IDENT);
        MPI_Group_free(&group);
        MPI_Group_free(&world);

        MPI_Win_set_attr(w.win, key, &deletions);
        CHECK(attribute(w.win, key) == &deletions);
        close_window(&w);
        EQUAL(deletions, 1);
    }
    MPI_Win_free_keyval(&key);
}

static void expect_info(MPI_Win win, const char *key, const char *want) {
    const char *got = info_value(win, key);
    CHECKF(got && strcmp(got, want) == 0, "info key %s is %s, want %s", key, got ? got : "absent", want);
}

CASE(windows_take_hints, ENGINE) {
    const char *hints[][2] = {
        {"no_locks", "true"}, {"accumulate_ordering", "none"}, {"accumulate_ops", "same_op"},
        {"same_size", "true"}, {"same_disp_unit", "true"}, {"shmrma_adopt", "always"},
    };
    EACH_FLAVOR(flavor) {
        MPI_Info info = info_of("no_such_key", "1");
        MPI_Info_set(info, "shmrma_adpot", "never");
        for (int i = 0; i < COUNT(hints); i++) {
            MPI_Info_set(info, hints[i][0], hints[i][1]);
        }
        struct window w = open_window_with(flavor, 4, info);
        for (int i = 0; i < COUNT(hints); i++) {
            expect_info(w.win, hints[i][0], hints[i][1]);
        }
        pass_ranks_round(&w);
        close_window(&w);
    }
    struct window w = open_window(CREATE, 4);
    expect_info(w.win, "no_locks", "false");
    expect_info(w.win, "accumulate_ordering", "rar,raw,war,waw");
    expect_info(w.win, "accumulate_ops", "same_op_no_op");
    MPI_Info info = info_of("accumulate_ordering", "none");
    MPI_Win_set_info(w.win, info);
    MPI_Info_free(&info);
    expect_info(w.win, "accumulate_ordering", "none");
    SERVED(w.win);
    close_window(&w);
}

CASE(windows_are_placed_as_hinted, ENGINE | POINTERS) {
    struct window w = open_window_with(ALLOCATE, 4, info_of("mpi_minimum_memory_alignment", "8192"));
    SERVED(w.win);
    expect_info(w.win, "mpi_minimum_memory_alignment", "8192");
    EQUAL((uintptr_t)w.base % 8192, 0);
    close_window(&w);
    w = open_window_with(SHARED, 4, info_of("alloc_shared_noncontig", "true"));
    SERVED(w.win);
    expect_info(w.win, "alloc_shared_noncontig", "true");
    EQUAL((uintptr_t)w.base % 64, 0);
    pass_ranks_round(&w);
    EQUAL(*(int *)peer_memory(w.win, right, 4), 100 + rank);
    close_window(&w);
}

static void expect_host(enum flavor flavor, MPI_Info info) {
    struct window w = open_window_with(flavor, 16, info);
    CHECKF(!served(w.win), "the engine serves a window of flavor %d", flavor);
    pass_ranks_round(&w);
    close_window(&w);
}

CASE(windows_disabled_by_any_rank, ENGINE) {
    struct window kept = open_window_with(CREATE, 4, info_of("shmrma_disable", "false"));
    SERVED(kept.win);
    EACH_FLAVOR(flavor) {
        expect_host(flavor, info_of("shmrma_disable", "true"));
        expect_host(flavor, rank == (int)flavor % ranks ? info_of("shmrma_disable", "true") : MPI_INFO_NULL);
    }
    pass_ranks_round(&kept);
    close_window(&kept);
}

CASE(the_host_serves_the_world, ENGINE | NAMED) {
    for (enum flavor flavor = CREATE; flavor <= DYNAMIC; flavor++) {
        expect_host(flavor, MPI_INFO_NULL);
    }
}

CASE(the_engine_serves_one_rank, ENGINE | NAMED) {
    int mine = 0;
    MPI_Win win = create_window(&mine, sizeof mine, 1, MPI_COMM_SELF);
    put_and_check(win, 0, &mine);
    MPI_Win_free(&win);
}
