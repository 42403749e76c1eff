/*
 * The MPI calls that the fronts take over, from which they generate their entries. Each line is
 *
 *     X(name without MPI_, (parameters), (arguments), what to do)
 *
 * In WINDOW_CALLS, that is done only if the engine serves win, whose window is then w.
 */
#pragma once

#include <stdio.h>

#include "../pool/pool.h"
#include "parameters.h"

/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types and lists */
#define TRANSFER_CALLS(X, c, COUNT)                                                                                    \
    X(Put##c, (ORIGIN_PARAMETERS(COUNT), TARGET_PARAMETERS(COUNT), MPI_Win win),                                       \
      (ORIGIN_ARGUMENTS, TARGET_ARGUMENTS, win), access_put(ORIGIN_ARGUMENTS, TARGET_ARGUMENTS, w))                    \
    X(Rput##c, (ORIGIN_PARAMETERS(COUNT), TARGET_PARAMETERS(COUNT), MPI_Win win, MPI_Request *request),                \
      (ORIGIN_ARGUMENTS, TARGET_ARGUMENTS, win, request), access_rput(ORIGIN_ARGUMENTS, TARGET_ARGUMENTS, w, request)) \
    X(Get##c, (RESULT_PARAMETERS(COUNT), TARGET_PARAMETERS(COUNT), MPI_Win win),                                       \
      (RESULT_ARGUMENTS, TARGET_ARGUMENTS, win), access_get(RESULT_ARGUMENTS, TARGET_ARGUMENTS, w))                    \
    X(Rget##c, (RESULT_PARAMETERS(COUNT), TARGET_PARAMETERS(COUNT), MPI_Win win, MPI_Request *request),                \
      (RESULT_ARGUMENTS, TARGET_ARGUMENTS, win, request), access_rget(RESULT_ARGUMENTS, TARGET_ARGUMENTS, w, request)) \
    X(Accumulate##c, (ORIGIN_PARAMETERS(COUNT), TARGET_PARAMETERS(COUNT), MPI_Op op, MPI_Win win),                     \
      (ORIGIN_ARGUMENTS, TARGET_ARGUMENTS, op, win),                                                                   \
      access_accumulate(ORIGIN_ARGUMENTS, TARGET_ARGUMENTS, op, w))                                                    \
    X(Raccumulate##c,                                                                                                  \
      (ORIGIN_PARAMETERS(COUNT), TARGET_PARAMETERS(COUNT), MPI_Op op, MPI_Win win, MPI_Request *request),              \
      (ORIGIN_ARGUMENTS, TARGET_ARGUMENTS, op, win, request),                                                          \
      access_raccumulate(ORIGIN_ARGUMENTS, TARGET_ARGUMENTS, op, w, request))                                          \
    X(Get_accumulate##c,                                                                                               \
      (ORIGIN_PARAMETERS(COUNT), RESULT_PARAMETERS(COUNT), TARGET_PARAMETERS(COUNT), MPI_Op op, MPI_Win win),          \
      (ORIGIN_ARGUMENTS, RESULT_ARGUMENTS, TARGET_ARGUMENTS, op, win),                                                 \
      access_get_accumulate(ORIGIN_ARGUMENTS, RESULT_ARGUMENTS, TARGET_ARGUMENTS, op, w))                              \
    X(Rget_accumulate##c,                                                                                              \
      (ORIGIN_PARAMETERS(COUNT), RESULT_PARAMETERS(COUNT), TARGET_PARAMETERS(COUNT), MPI_Op op, MPI_Win win,           \
       MPI_Request *request),                                                                                          \
      (ORIGIN_ARGUMENTS, RESULT_ARGUMENTS, TARGET_ARGUMENTS, op, win, request),                                        \
      access_rget_accumulate(ORIGIN_ARGUMENTS, RESULT_ARGUMENTS, TARGET_ARGUMENTS, op, w, request))

#define SIZED_OPENING_CALLS(X, c, UNIT)                                                                                \
    X(Win_create##c, (void *base, MPI_Aint size, UNIT unit, MPI_Info info, MPI_Comm comm, MPI_Win *win),               \
      (base, size, unit, info, comm, win),                                                                             \
      handle_open(MPI_WIN_FLAVOR_CREATE, &base, size, unit, info, comm, win, &span))                                   \
    X(Win_allocate##c, (MPI_Aint size, UNIT unit, MPI_Info info, MPI_Comm comm, void *base, MPI_Win *win),             \
      (size, unit, info, comm, base, win),                                                                             \
      handle_open(MPI_WIN_FLAVOR_ALLOCATE, base, size, unit, info, comm, win, &span))                                  \
    X(Win_allocate_shared##c, (MPI_Aint size, UNIT unit, MPI_Info info, MPI_Comm comm, void *base, MPI_Win *win),      \
      (size, unit, info, comm, base, win),                                                                             \
      handle_open(MPI_WIN_FLAVOR_SHARED, base, size, unit, info, comm, win, &span))

/* A host may have the large-count forms although the header of its build has not. */
#define LARGE_WINDOW_CALLS(X)                                                                                          \
    TRANSFER_CALLS(X, _c, MPI_Count)                                                                                   \
    X(Win_shared_query_c, (MPI_Win win, int rank, MPI_Aint *size, MPI_Aint *unit, void *base),                         \
      (win, rank, size, unit, base), window_shared_query(w, rank, size, unit, base))

#define OPENING_CALLS(X)                                                                                               \
    SIZED_OPENING_CALLS(X, , int)                                                                                      \
    SIZED_OPENING_CALLS(X, _c, MPI_Aint)                                                                               \
    X(Win_create_dynamic, (MPI_Info info, MPI_Comm comm, MPI_Win *win), (info, comm, win),                             \
      handle_open(MPI_WIN_FLAVOR_DYNAMIC, &(void *){NULL}, 0, 1, info, comm, win, &span))

#define ELEMENT_CALLS(X)                                                                                               \
    X(Fetch_and_op,                                                                                                    \
      (const void *origin, void *result, MPI_Datatype type, int rank, MPI_Aint disp, MPI_Op op, MPI_Win win),          \
      (origin, result, type, rank, disp, op, win), access_fetch(origin, result, type, rank, disp, op, w))              \
    X(Compare_and_swap,                                                                                                \
      (const void *origin, const void *expected, void *result, MPI_Datatype type, int rank, MPI_Aint disp,             \
       MPI_Win win),                                                                                                   \
      (origin, expected, result, type, rank, disp, win), access_compare(origin, expected, result, type, rank, disp, w))

#define EPOCH_CALLS(X)                                                                                                 \
    X(Win_fence, (int assertions, MPI_Win win), (assertions, win), active_fence(w, assertions))                        \
    X(Win_post, (MPI_Group group, int assertions, MPI_Win win), (group, assertions, win),                              \
      active_post(w, group, assertions))                                                                               \
    X(Win_start, (MPI_Group group, int assertions, MPI_Win win), (group, assertions, win),                             \
      active_start(w, group, assertions))                                                                              \
    X(Win_complete, (MPI_Win win), (win), active_complete(w))                                                          \
    X(Win_wait, (MPI_Win win), (win), active_wait(w))                                                                  \
    X(Win_test, (MPI_Win win, int *done), (win, done), active_test(w, done))                                           \
    X(Win_lock, (int type, int rank, int assertions, MPI_Win win), (type, rank, assertions, win),                      \
      passive_lock(w, type, rank, assertions))                                                                         \
    X(Win_unlock, (int rank, MPI_Win win), (rank, win), passive_unlock(w, rank))                                       \
    X(Win_lock_all, (int assertions, MPI_Win win), (assertions, win), passive_lock_all(w, assertions))                 \
    X(Win_unlock_all, (MPI_Win win), (win), passive_unlock_all(w))                                                     \
    X(Win_flush, (int rank, MPI_Win win), (rank, win), passive_flush(w, rank, false))                                  \
    X(Win_flush_local, (int rank, MPI_Win win), (rank, win), passive_flush(w, rank, true))                             \
    X(Win_flush_all, (MPI_Win win), (win), passive_flush_all(w, false))                                                \
    X(Win_flush_local_all, (MPI_Win win), (win), passive_flush_all(w, true))                                           \
    X(Win_sync, (MPI_Win win), (win), passive_sync(w))

#define FREQUENT_CALLS(X) TRANSFER_CALLS(X, , int) ELEMENT_CALLS(X) EPOCH_CALLS(X)

#define WINDOW_CALLS(X)                                                                                                \
    FREQUENT_CALLS(X)                                                                                                  \
    LARGE_WINDOW_CALLS(X)                                                                                              \
    X(Win_attach, (MPI_Win win, void *base, MPI_Aint size), (win, base, size), window_attach(w, base, size))           \
    X(Win_detach, (MPI_Win win, const void *base), (win, base), window_detach(w, base))                                \
    X(Win_shared_query, (MPI_Win win, int rank, MPI_Aint *size, int *unit, void *base), (win, rank, size, unit, base), \
      window_shared_query_int(w, rank, size, unit, base))                                                              \
    X(Win_get_group, (MPI_Win win, MPI_Group *group), (win, group), handle_get_group(w, group))                        \
    X(Win_get_info, (MPI_Win win, MPI_Info *info), (win, info), handle_get_info(w, info))                              \
    X(Win_set_info, (MPI_Win win, MPI_Info info), (win, info), handle_set_info(w, info))                               \
    X(Win_set_attr, (MPI_Win win, int key, void *value), (win, key, value), handle_set_attribute(win, key, value))     \
    X(Win_get_attr, (MPI_Win win, int key, void *value, int *found), (win, key, value, found),                         \
      handle_get_attribute(w, key, value, found))

#define ALL_CALLS(X) \
    OPENING_CALLS(X) \
    WINDOW_CALLS(X)  \
    X(Win_free, (MPI_Win *win), (win), handle_free(win))

#define MEMORY_CALLS(X)                                                          \
    X(Alloc_mem, (MPI_Aint size, MPI_Info info, void *base), (size, info, base)) \
    X(Free_mem, (void *base), (base))

/* The lists below give both names in full: X(field, (parameters), (arguments), plain name, shifted name). */
#define WITH_NAMES(name, parameters, arguments, ...) (name, parameters, arguments, MPI_##name, PMPI_##name)
#define EXPANDED(...) __VA_ARGS__

/* Those after the first line serve the Fortran bindings; see pmpi/fortran.c. */
#define PROFILED_CALLS(X)                                                                                              \
    EXPANDED(ALL_CALLS(X WITH_NAMES) MEMORY_CALLS(X WITH_NAMES))                                                       \
    X(Win_c2f, (MPI_Win win), (win), MPI_Win_c2f, PMPI_Win_c2f)                                                        \
    X(fortran_get_attr, (void *win, void *key, MPI_Aint *value, void *found, void *error),                             \
      (win, key, value, found, error), mpi_win_get_attr_, pmpi_win_get_attr_)

#define MPICH_CALLS(X)                                                                                                 \
    X(mpich_set_attr, (MPI_Win win, int key, void *value, int representation), (win, key, value, representation),      \
      MPII_Win_set_attr, MPII_Win_set_attr)                                                                            \
    X(mpich_get_attr, (MPI_Win win, int key, void *value, int *found, int representation),                             \
      (win, key, value, found, representation), MPII_Win_get_attr, MPII_Win_get_attr)

#define EXPORTED_CALLS(X) PROFILED_CALLS(X) MPICH_CALLS(X)

#define CALL_FIELD(name, parameters, ...) int(*name) parameters;
/* NOLINTEND(bugprone-macro-parentheses) */

/* Has one layout for all MPIs. A build leaves null what it does not take over. */
struct calls {
    EXPORTED_CALLS(CALL_FIELD)
    /* The preloaded library gives these with the host's calls. */
    __typeof__(pool_allocate) *pool_allocate;
    __typeof__(pool_free) *pool_free;
    /* A build may give these with its own. */
    void (*host_may_restart)(void);
    void (*before_finalize)(void);
    void (*write_report)(FILE *record);
};

/* The entry of libshmrma-glue.so, and of the component. Returns its calls, or NULL if abi is another version's. */
__attribute__((visibility("default"))) const struct calls *shmrma_serve(const char *abi, const struct calls *hosts);
