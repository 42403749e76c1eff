#include "cases.h"

#include <dlfcn.h>
#include <link.h>

void barrier(void) { MPI_Barrier(MPI_COMM_WORLD); }

void *zeroes(size_t bytes) {
    void *memory = calloc(bytes + !bytes, 1);
    if (!memory) {
        abort();
    }
    return memory;
}

MPI_Info info_of(const char *key, const char *value) {
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, key, value);
    return info;
}

const char *info_value(MPI_Win win, const char *key) {
    static _Thread_local char value[256];
    MPI_Info info;
    int found;
    MPI_Win_get_info(win, &info);
    MPI_Info_get(info, key, sizeof value - 1, value, &found);
    MPI_Info_free(&info);
    return found ? value : NULL;
}

bool served(MPI_Win win) { return info_value(win, "shmrma_adopt") != NULL; }

bool is_left_to_host(MPI_Win win) {
    if (bare || !spanning) {
        return bare;
    }
    int *flavor, found, here = 0;
    MPI_Win_get_attr(win, MPI_WIN_CREATE_FLAVOR, &flavor, &found);
    for (int peer = 0; peer < ranks; peer++) {
        here += node_of[peer] == node_of[rank];
    }
    return *flavor == MPI_WIN_FLAVOR_ALLOCATE || here == 1;
}

// Only a load has its result when MPI_Get returns: by messages it takes a reply from the target.
void expect_shared_memory(struct window *w) {
    barrier();
    MPI_Win_lock_all(MPI_MODE_NOCHECK, w->win);
    for (int peer = 0; peer < ranks && !is_left_to_host(w->win); peer++) {
        if (peer != rank && node_of[peer] == node_of[rank]) {
            char got[2] = {0, 1};
            MPI_Get(&got[0], 1, MPI_CHAR, peer, w->at[peer], 1, MPI_CHAR, w->win);
            MPI_Get(&got[1], 1, MPI_CHAR, peer, w->at[peer], 1, MPI_CHAR, w->win);
            CHECKF(served(w->win) && got[0] == got[1], "a get from node-mate %d, in flavor %d, was no load", peer, w->flavor);
            MPI_Win_flush(peer, w->win);
        }
    }
    MPI_Win_unlock_all(w->win);
    barrier();
}

MPI_Group group_of(int count, const int *members) {
    MPI_Group world, group;
    MPI_Comm_group(MPI_COMM_WORLD, &world);
    MPI_Group_incl(world, count, members, &group);
    MPI_Group_free(&world);
    return group;
}

MPI_Win create_window(void *base, MPI_Aint bytes, int unit, MPI_Comm comm) {
    MPI_Win win;
    MPI_Win_create(base, bytes, unit, MPI_INFO_NULL, comm, &win);
    SERVED(win);
    return win;
}

struct window open_window_with(enum flavor flavor, MPI_Aint bytes, MPI_Info info) {
    struct window w = {.flavor = flavor};
    MPI_Aint at = 0;
    switch (flavor) {
    case CREATE:
        w.base = zeroes(bytes);
        MPI_Win_create(w.base, bytes, 1, info, MPI_COMM_WORLD, &w.win);
        break;
    case ALLOCATE:
        MPI_Win_allocate(bytes, 1, info, MPI_COMM_WORLD, &w.base, &w.win);
        break;
    case SHARED:
        MPI_Win_allocate_shared(bytes, 1, info, MPI_COMM_WORLD, &w.base, &w.win);
        break;
    case DYNAMIC:
        w.base = zeroes(bytes);
        MPI_Win_create_dynamic(info, MPI_COMM_WORLD, &w.win);
        MPI_Win_attach(w.win, w.base, bytes);
        MPI_Get_address(w.base, &at);
        break;
    }
    if (info != MPI_INFO_NULL) {
        MPI_Info_free(&info);
    }
    memset(w.base, 0, bytes);
    MPI_Allgather(&at, 1, MPI_AINT, w.at, 1, MPI_AINT, MPI_COMM_WORLD);
    return w;
}

struct window open_window(enum flavor flavor, MPI_Aint bytes) {
    struct window w = open_window_with(flavor, bytes, MPI_INFO_NULL);
    SERVED(w.win);
    return w;
}

void close_window(struct window *w) {
    if (spanning) {
        expect_shared_memory(w);
    }
    if (w->flavor == DYNAMIC) {
        barrier();
        MPI_Win_detach(w->win, w->base);
    }
    MPI_Win_free(&w->win);
    CHECK(w->win == MPI_WIN_NULL);
    if (w->flavor == CREATE || w->flavor == DYNAMIC) {
        free(w->base);
    }
}

void *peer_memory(MPI_Win win, int peer, MPI_Aint bytes) {
    MPI_Aint size;
    int unit;
    void *memory;
    MPI_Win_shared_query(win, peer, &size, &unit, &memory);
    if (!EQUAL(size, bytes) || !CHECK(memory != NULL)) {
        exit(1);
    }
    return memory;
}

void pass_ranks_round(struct window *w) {
    int mine = 100 + rank;
    MPI_Win_fence(0, w->win);
    MPI_Put(&mine, 1, MPI_INT, right, w->at[right], 1, MPI_INT, w->win);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, w->win);
    EQUAL(*(int *)w->base, 100 + left);
}

void wait_for(int count, MPI_Request *requests) {
    MPI_Status statuses[4];
    MPI_Waitall(count, requests, statuses);
}

static int find_engine(struct dl_phdr_info *object, size_t size, void *path) {
    (void)size;
    *(const char **)path = object->dlpi_name;
    return strstr(object->dlpi_name, "libshmrma-engine") != NULL;
}

long entries_into_go(void) {
    static const long *entries;
    const char *path;
    if (!entries && dl_iterate_phdr(find_engine, (void *)&path)) {
        entries = dlsym(dlopen(path, RTLD_NOW | RTLD_NOLOAD), "shmrma_entries");
    }
    if (!CHECKF(entries != NULL, "the engine is not loaded")) {
        exit(1);
    }
    return __atomic_load_n(entries, __ATOMIC_RELAXED);
}
