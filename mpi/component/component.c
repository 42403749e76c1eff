/* The engine as an Open MPI OSC component: its parameters, and which windows it takes. */
#include "module.h"

#include <stdatomic.h>

#include "../host/registration.h"
#include "../presence/presence.h"
#include "../report/gather.h"
#include "info.h"
#include "report.h"
#include "spanning.h"
#include "version.h"

static ompi_osc_base_component_t component;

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
    mca_base_component_var_register(&component.osc_version, name, help, type, NULL, 0, 0,
                                    OPAL_INFO_LVL_3, MCA_BASE_VAR_SCOPE_READONLY, storage);
}

static int register_parameters(void)
{
    if (version_mismatch() != NULL) {
        return OMPI_SUCCESS; /* an error would end a job that names the component */
    }
    register_parameter("priority", "priority among the one-sided components", MCA_BASE_VAR_TYPE_INT, &priority);
    for (int i = 0; i < SETTING_COUNT; i++) {
        settings[i].value = NULL; /* that of an earlier session was freed */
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
    report_watch_host();
    return OMPI_SUCCESS;
}

static int finalize(void)
{
    report_after_finalize();
    return OMPI_SUCCESS;
}

/* Peers that have the component must not wait for this rank's vote. A window of one rank may be the preload library's handle. */
static void decline_voting(MPI_Comm comm)
{
    int ranks = 0;
    if (PMPI_Comm_size(comm, &ranks) == MPI_SUCCESS && ranks > 1) {
        presence_decline();
    }
}

static void decline_for_version(MPI_Comm comm)
{
    static atomic_bool known;
    if (!atomic_exchange(&known, true) && presence_is_first_to_say("misfit")) {
        say("mca_osc_shmrma.so is ignored: %s", version_mismatch());
    }
    decline_voting(comm);
}

/* Only a collective can tell whether the engine serves a window, so select_window decides. */
static int query(ompi_win_t *win, void **base, size_t size, osc_unit unit, MPI_Comm comm, opal_info_t *info, int flavor)
{
    (void)win, (void)base, (void)size, (void)unit, (void)flavor;
    if (version_mismatch() != NULL) {
        decline_for_version(comm);
        return -1;
    }
    MPI_Info keys = info_borrow(info);
    bool is_for_the_host = declining || is_window_for_registration(keys);
    info_return(keys);
    return is_for_the_host ? -1 : priority;
}

static int let_others_compete(ompi_win_t *win, void **base, size_t size, osc_unit unit, MPI_Comm comm, opal_info_t *info,
                              int flavor, int *model)
{
    declining = true;
#if OMPI_MAJOR_VERSION >= 5
    (void)info;
    int code = ompi_osc_base_select(win, base, size, unit, comm, flavor, model);
#else
    int code = ompi_osc_base_select(win, base, size, unit, comm, info, flavor, model);
#endif
    declining = false;
    return code;
}

static int leave_to_host(ompi_win_t *win, void **base, size_t size, osc_unit unit, MPI_Comm comm, opal_info_t *info,
                         int flavor, int *model)
{
    MPI_Info keys = info_borrow(info);
    struct span *span = span_open(flavor, flavor == MPI_WIN_FLAVOR_CREATE ? *base : NULL, (MPI_Aint)size, unit, keys, comm);
    info_return(keys);
    struct declined *memory = declined_open();
    int code = let_others_compete(win, base, size, unit, comm, info, flavor, model);
    if (code == OMPI_SUCCESS) {
        void *own = flavor != MPI_WIN_FLAVOR_DYNAMIC ? *base : NULL;
        declined_opened(memory, win, own, (MPI_Aint)size, parts_open(flavor, own, (MPI_Aint)size, unit, comm));
        watch_declined_window(win);
        if (span != NULL) {
            spanning_take(win, span, *model);
        }
    } else {
        declined_close(memory);
        if (span != NULL) {
            span_close(span);
        }
    }
    if (code == OMPI_ERR_NOT_SUPPORTED) {
        say("no other osc component takes a window that shmrma leaves to the host; "
            "allow one, as in --mca osc shmrma,sm,rdma");
    }
    return code;
}

static int select_window(ompi_win_t *win, void **base, size_t size, osc_unit unit, MPI_Comm comm, opal_info_t *info,
                         int flavor, int *model)
{
    struct module *module = allocate(1, sizeof *module);
    module->entries = module_entries;
    module->window = (struct window){.handle = win, .flavor = flavor, .size = (MPI_Aint)size, .unit = unit};
    module->window.base = flavor == MPI_WIN_FLAVOR_CREATE ? *base : NULL;
    MPI_Info keys = info_borrow(info);
    int class = window_open(&module->window, comm, keys);
    info_return(keys);
    if (class == MPI_SUCCESS) {
        if (flavor != MPI_WIN_FLAVOR_DYNAMIC) {
            *base = module->window.base;
        }
        *model = MPI_WIN_UNIFIED;
        win->w_osc_module = &module->entries;
        info_publish(win);
        return OMPI_SUCCESS;
    }
    free(module);
    if (class != LEFT_TO_HOST) {
        return class;
    }
    return leave_to_host(win, base, size, unit, comm, info, flavor, model);
}

static ompi_osc_base_component_t component = {
    .osc_version = {
        OSC_VERSION,
        .mca_component_name = "shmrma",
        MCA_BASE_MAKE_VERSION(component, OMPI_MAJOR_VERSION, OMPI_MINOR_VERSION, OMPI_RELEASE_VERSION),
        .mca_register_component_params = register_parameters,
    },
    .osc_init = initialize,
    .osc_query = query,
    .osc_select = select_window,
    .osc_finalize = finalize,
};

/* By an alias, or the references above could bind to another build that Open MPI has loaded. */
extern __attribute__((visibility("default"), alias("component"))) ompi_osc_base_component_t mca_osc_shmrma_component;

static bool is_our_name(const char *name)
{
    return strcmp(name, component.osc_version.mca_component_name) == 0;
}

static bool is_excluded(void)
{
    bool includes = true;
    bool named = false;
    char **names = NULL;
    mca_base_component_parse_requested(ompi_osc_base_framework.framework_selection, &includes, &names);
    for (char **name = names; name != NULL && *name != NULL; name++) {
        named |= is_our_name(*name);
    }
    opal_argv_free(names);
    return named && !includes;
}

/* Returns false if the component is to stay out. */
static bool enter(opal_list_t *components)
{
    mca_base_component_list_item_t *item = NULL;
    mca_base_component_list_item_t *entry = NULL;
    OPAL_LIST_FOREACH(item, components, mca_base_component_list_item_t) {
        if (is_our_name(item->cli_component->mca_component_name)) {
            entry = item;
        }
    }
    if (entry != NULL && entry->cli_component == &component.osc_version) {
        return true;
    }
    if (is_excluded()) {
        if (verbose()) {
            say("the window is left to the host MPI: the MCA parameter osc is %s", ompi_osc_base_framework.framework_selection);
        }
        return false;
    }
    if (register_parameters() != OMPI_SUCCESS || initialize(false, false) != OMPI_SUCCESS) {
        return false;
    }
    if (entry == NULL) {
        entry = OBJ_NEW(mca_base_component_list_item_t);
        opal_list_append(components, &entry->super);
    }
    entry->cli_component = &component.osc_version; /* in place of any other build's */
    return true;
}

void component_join(MPI_Comm comm)
{
    static pthread_mutex_t joining = PTHREAD_MUTEX_INITIALIZER;
    if (comm == NULL || comm == MPI_COMM_NULL) { /* for the host to report */
        return;
    }
    if (version_mismatch() != NULL) {
        decline_for_version(comm);
    } else if (mca_base_framework_is_open(&ompi_osc_base_framework)) {
        pthread_mutex_lock(&joining);
        bool entered = enter(&ompi_osc_base_framework.framework_components);
        pthread_mutex_unlock(&joining);
        if (!entered) {
            decline_voting(comm);
        }
    }
}
