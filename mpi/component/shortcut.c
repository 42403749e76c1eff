/*
 * The entry of libshmrma-shortcut.so into the component. That library takes only the PMPI_ names, so a profiler
 * still sees every call. It gives the component three things:
 *
 *  - the frequent calls, without Open MPI's bindings. Those repeat the glue's checks, and take half as long as a small operation;
 *  - MPI_Alloc_mem, for which Open MPI's one-sided framework has no entry;
 *  - a place among the components, even if Open MPI's search path or its list in the parameter osc lacks it.
 */
#include "module.h"

#include "../glue/access.h"
#include "../glue/active.h"
#include "../glue/alloc_mem.h"
#include "../glue/passive.h"
#include "spanning.h"
#include "version.h"

static struct calls host;

/* MPI_WIN_NULL has no module, and a monitoring component replaces the entries. */
FAST_PATH bool is_ours(const ompi_win_t *win)
{
    return likely(win != NULL) && likely(win->w_osc_module != NULL) && likely(win->w_osc_module->osc_put == module_entries.osc_put);
}

/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are lists */
#define SERVE(name, parameters, arguments, action)                                           \
    static int name parameters                                                               \
    {                                                                                        \
        if (!is_ours(win)) {                                                                 \
            return host.name arguments;                                                      \
        }                                                                                    \
        struct window *w = window_of(win);                                                   \
        int class = action;                                                                  \
        return likely(class == MPI_SUCCESS) ? class : raise_error(win, class, "MPI_" #name); \
    }
#define OPEN(name, parameters, arguments, ...) \
    static int name parameters                 \
    {                                          \
        component_join(comm);                  \
        return host.name arguments;            \
    }
/* NOLINTEND(bugprone-macro-parentheses) */

FREQUENT_CALLS(SERVE)
OPENING_CALLS(OPEN)

const struct calls *shmrma_serve(const char *abi, const struct calls *hosts)
{
    if (strcmp(abi, ABI) != 0) {
        return NULL;
    }
#define ENTRY(name, ...) .name = (name),
    static struct calls ours = {OPENING_CALLS(ENTRY) FREQUENT_CALLS(ENTRY)};
    static const struct calls unable_to_read_windows = {OPENING_CALLS(ENTRY)};
    host = *hosts;
    if (version_mismatch() != NULL) {
        return &unable_to_read_windows;
    }
    spanning_shorten(&host);
    take_memory_calls(&ours, hosts);
    return &ours;
}
