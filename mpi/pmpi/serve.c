/* The entry of libshmrma-glue.so, the front for any MPI. It sends each call to the engine or to the host, by its window. */
#include <string.h>

#include "../glue/access.h"
#include "../glue/active.h"
#include "../glue/alloc_mem.h"
#include "../glue/passive.h"
#include "../host/progress.h"
#include "../host/registration.h"
#include "../observe/tally.h"
#include "declined.h"
#include "fortran.h"
#include "handle.h"
#include "spanning.h"

/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are lists */
#define SERVE_OPENING(name, parameters, arguments, action)                  \
    static int name parameters                                              \
    {                                                                       \
        if (is_window_for_registration(info)) {                             \
            return handle_disown(host.name arguments, win);                 \
        }                                                                   \
        struct span *span = NULL;                                           \
        int code = action;                                                  \
        if (code != LEFT_TO_HOST) {                                         \
            return code;                                                    \
        }                                                                   \
        struct declined *memory = declined_open();                          \
        code = note_declined(memory, host.name arguments, comm, win);       \
        return note_spanning(span, code, win);                              \
    }

#define SERVE_WINDOW(name, parameters, arguments, action)         \
    static int name parameters                                    \
    {                                                             \
        struct window *w = handle_find(&windows, (uintptr_t)win); \
        return likely(w != NULL) ? action : host.name arguments;  \
    }
/* NOLINTEND(bugprone-macro-parentheses) */

OPENING_CALLS(SERVE_OPENING)
WINDOW_CALLS(SERVE_WINDOW)

const struct calls *shmrma_serve(const char *abi, const struct calls *hosts)
{
    if (strcmp(abi, ABI) != 0) {
        return NULL;
    }
#define ENTRY(name, ...) .name = (name),
    static struct calls ours = {
        .Win_free = handle_free,
        .host_may_restart = datatypes_distrust_handles,
        .write_report = tally_write,
        .before_finalize = stop_serving_in_host,
        OPENING_CALLS(ENTRY) WINDOW_CALLS(ENTRY)
    };
    host = *hosts;
    take_memory_calls(&ours, hosts);
    take_fortran_calls(&ours);
    watch_declined_windows();
    watch_spanning_windows();
    return &ours;
}
