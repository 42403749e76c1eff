/* The engine as an Open MPI OSC component: its parameters, and which windows it takes. */
#include "../glue/caches.h"
#include "module.h"

#include <ompi/mca/osc/base/base.h>

extern __attribute__((visibility("default"))) ompi_osc_base_component_t mca_osc_shmrma_component;

static int priority = 200; /* above all of Open MPI's own */

#define SETTING(variable, name, help) {variable, name, help, NULL},
static struct {
    const char *variable, *name, *help;
    char *value;
} settings[] = {SETTINGS(SETTING)};

enum { SETTING_COUNT = sizeof settings / sizeof *settings };

/* Set while this thread lets the other components compete for a window. */
static _Thread_local bool declining;

static void register_parameter(const char *name, const char *help, mca_base_var_type_t type, void *storage)
{
    mca_base_component_var_register(&mca_osc_shmrma_component.osc_version, name, help, type, NULL, 0, 0,
                                    OPAL_INFO_LVL_3, MCA_BASE_VAR_SCOPE_READONLY, storage);
}

static int register_parameters(void)
{
    register_parameter("priority", "priority among the one-sided components", MCA_BASE_VAR_TYPE_INT, &priority);
    for (int i = 0; i < SETTING_COUNT; i++) {
        register_parameter(settings[i].name, settings[i].help, MCA_BASE_VAR_TYPE_STRING, &settings[i].value);
    }
    return OMPI_SUCCESS;
}

static int initialize(bool progress_threads, bool mpi_threads)
{
    (void)progress_threads, (void)mpi_threads;
    for (int i = 0; i < SETTING_COUNT; i++) {
        if (settings[i].value != NULL && setenv(settings[i].variable, settings[i].value, true) != 0) {
            return OMPI_ERR_OUT_OF_RESOURCE;
        }
    }
    return OMPI_SUCCESS;
}

static int finalize(void)
{
    return OMPI_SUCCESS;
}

/* Only a collective can tell whether the engine serves a window, so select_window decides. */
static int query(ompi_win_t *win, void **base, size_t size, int unit, MPI_Comm comm, opal_info_t *info, int flavor)
{
    (void)win, (void)base, (void)size, (void)unit, (void)comm, (void)flavor;
    return declining || caches_are_making_a_window((MPI_Info)info) ? -1 : priority;
}

static char *change_hint(opal_infosubscriber_t *win, char *key, char *value)
{
    return hint_change(&window_of((ompi_win_t *)win)->hints, key, value);
}

static void publish_hints(ompi_win_t *win)
{
    for (enum hint hint = 0; hint < HINTS; hint++) {
        char *value = window_of(win)->hints.values[hint];
        if (value[0] == '\0') {
            continue;
        }
        opal_info_set(win->super.s_info, hint_key(hint), value);
        /* Open MPI crashes on a subscription to a longer key. */
        if (strlen(OPAL_INFO_SAVE_PREFIX) + strlen(hint_key(hint)) <= OPAL_MAX_INFO_KEY) {
            opal_infosubscribe_subscribe(&win->super, (char *)hint_key(hint), value, change_hint);
        }
    }
}

static int select_window(ompi_win_t *win, void **base, size_t size, int unit, MPI_Comm comm, opal_info_t *info,
                         int flavor, int *model)
{
    struct module *module = allocate(1, sizeof *module);
    module->entries = module_entries;
    module->window = (struct window){.handle = win, .flavor = flavor, .size = (MPI_Aint)size, .unit = unit};
    module->window.base = flavor == MPI_WIN_FLAVOR_CREATE ? *base : NULL;
    /* The info is the first member of the program's. */
    int class = window_open(&module->window, comm, info != NULL ? (MPI_Info)info : MPI_INFO_NULL);
    if (class == MPI_SUCCESS) {
        if (flavor != MPI_WIN_FLAVOR_DYNAMIC) {
            *base = module->window.base;
        }
        *model = MPI_WIN_UNIFIED;
        win->w_osc_module = &module->entries;
        publish_hints(win);
        return OMPI_SUCCESS;
    }
    free(module);
    if (class != LEFT_TO_HOST) {
        return class;
    }
    struct declined *memory = declined_open();
    declining = true;
    int code = ompi_osc_base_select(win, base, size, unit, comm, info, flavor, model);
    declining = false;
    if (code == OMPI_SUCCESS) {
        declined_opened(memory, win, flavor != MPI_WIN_FLAVOR_DYNAMIC ? *base : NULL, (MPI_Aint)size);
        watch_window(win, memory);
    } else {
        declined_close(memory);
    }
    if (code == OMPI_ERR_NOT_SUPPORTED) {
        say("no other osc component takes a window that shmrma leaves to the host; "
            "allow one, as in --mca osc shmrma,sm,rdma,pt2pt");
    }
    return code;
}

ompi_osc_base_component_t mca_osc_shmrma_component = {
    .osc_version = {
        OMPI_OSC_BASE_VERSION_3_0_0,
        .mca_component_name = "shmrma",
        MCA_BASE_MAKE_VERSION(component, OMPI_MAJOR_VERSION, OMPI_MINOR_VERSION, OMPI_RELEASE_VERSION),
        .mca_register_component_params = register_parameters,
    },
    .osc_init = initialize,
    .osc_query = query,
    .osc_select = select_window,
    .osc_finalize = finalize,
};
