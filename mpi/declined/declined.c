#include "declined.h"

#include <pthread.h>
#include <stdlib.h>
#include <sys/queue.h>

#include "../core/base.h"
#include "../host/failure.h"
#include "../host/handle_map.h"

struct region {
    uintptr_t base;
    uint64_t size;
    LIST_ENTRY(region) link;
};

struct declined {
    uintptr_t handle;
    struct parts *parts;
    LIST_HEAD(, region) regions; /* newest first */
    LIST_ENTRY(declined) link;
};

static pthread_mutex_t one_change = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, declined) all;
static struct handle_map by_handle;
static bool engine_knows;

static void add(struct declined *d, uintptr_t base, uint64_t size)
{
    struct region *r = allocate(1, sizeof *r);
    *r = (struct region){.base = base, .size = size};
    LIST_INSERT_HEAD(&d->regions, r, link);
    if (engine_knows) {
        engine.block_swaps(base, size);
    }
}

static void drop(struct region *r)
{
    if (engine_knows) {
        engine.unblock_swaps(r->base, r->size);
    }
    LIST_REMOVE(r, link);
    free(r);
}

struct declined *declined_open(void)
{
    struct declined *d = allocate(1, sizeof *d);
    pthread_mutex_lock(&one_change);
    LIST_INSERT_HEAD(&all, d, link);
    add(d, 0, UINT64_MAX);
    pthread_mutex_unlock(&one_change);
    return d;
}

void declined_opened(struct declined *d, MPI_Win win, const void *base, MPI_Aint size, struct parts *parts)
{
    d->parts = parts;
    pthread_mutex_lock(&one_change);
    struct region *everything = LIST_FIRST(&d->regions);
    add(d, (uintptr_t)base, size);
    drop(everything);
    d->handle = (uintptr_t)win;
    pthread_mutex_unlock(&one_change);
    handle_add(&by_handle, d->handle, d);
}

static struct declined *find(MPI_Win win)
{
    return handle_find(&by_handle, (uintptr_t)win);
}

struct parts *declined_parts(MPI_Win win)
{
    const struct declined *d = find(win);
    return d != NULL ? d->parts : NULL;
}

static void drop_at(struct declined *d, const void *base)
{
    pthread_mutex_lock(&one_change);
    struct region *r = LIST_FIRST(&d->regions);
    while (r != NULL && r->base != (uintptr_t)base) {
        r = LIST_NEXT(r, link);
    }
    if (r != NULL) {
        drop(r);
    }
    pthread_mutex_unlock(&one_change);
}

int declined_attach(MPI_Win win, void *base, MPI_Aint size, int (*in_host)(MPI_Win, void *, MPI_Aint))
{
    struct declined *d = find(win);
    if (d != NULL) {
        pthread_mutex_lock(&one_change);
        add(d, (uintptr_t)base, size > 0 ? size : 0);
        pthread_mutex_unlock(&one_change);
    }
    int code = in_host(win, base, size);
    if (d != NULL && code != MPI_SUCCESS) {
        drop_at(d, base);
    }
    return code;
}

int declined_detach(MPI_Win win, const void *base, int (*in_host)(MPI_Win, const void *))
{
    struct declined *d = find(win);
    int code = in_host(win, base);
    if (d != NULL && code == MPI_SUCCESS) {
        drop_at(d, base);
    }
    return code;
}

/* The handle is forgotten first, since another thread may get it as soon as the host has freed it. */
int declined_free(MPI_Win *win, int (*in_host)(MPI_Win *))
{
    struct declined *d = win != NULL ? find(*win) : NULL;
    if (d == NULL) {
        return in_host(win);
    }
    handle_remove(&by_handle, d->handle, d);
    int code = in_host(win);
    if (code == MPI_SUCCESS) {
        declined_close(d);
    } else {
        handle_add(&by_handle, d->handle, d);
    }
    return code;
}

void declined_close(struct declined *d)
{
    pthread_mutex_lock(&one_change);
    for (struct region *r = LIST_FIRST(&d->regions), *next = NULL; r != NULL; r = next) {
        next = LIST_NEXT(r, link);
        drop(r);
    }
    LIST_REMOVE(d, link);
    pthread_mutex_unlock(&one_change);
    parts_close(d->parts);
    free(d);
}

void declined_tell_engine(void)
{
    pthread_mutex_lock(&one_change);
    struct declined *d = NULL;
    struct region *r = NULL;
    LIST_FOREACH(d, &all, link) {
        LIST_FOREACH(r, &d->regions, link) {
            engine.block_swaps(r->base, r->size);
        }
    }
    engine_knows = true;
    pthread_mutex_unlock(&one_change);
}
