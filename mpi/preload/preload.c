/*
 * The library for LD_PRELOAD. It knows no MPI, so it can be in every process, and an interpreter
 * may load its MPI late. The first window call binds each call for good:
 *
 *     MPI_Put -> a profiler, if one follows us -> PMPI_Put -> the build for the host, if there is one -> the host
 *
 * It must not define MPI_Init, MPI_Initialized or the like, by which programs probe for an MPI.
 */
#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#include "../presence/presence.h"
#include "../report/gather.h"
#include "../report/record.h"
#include "../util/setting.h"
#include "builds.h"
#include "export.h"
#include "lookup.h"

#define CALLER __builtin_return_address(0)
#define LOAD(entry) __atomic_load_n(&(entry), __ATOMIC_ACQUIRE)
#define STORE(entry, value) __atomic_store_n(&(entry), value, __ATOMIC_RELEASE)

/*
 * Around an atomic load, GCC copies the arguments on the stack, as 64 bits where the caller may just
 * have stored 32, which stalls the processor. On x86 every load acquires.
 */
#ifdef __x86_64__
#define LOAD_CALL(entry) (*(__typeof__(entry) volatile *)&(entry))
#else
#define LOAD_CALL LOAD
#endif

enum { SUCCESS = 0, SOME_ERROR = 16 }; /* the second is a class in every MPI */

/* Where the MPI_ and the PMPI_ names lead. The first use of each entry copies it from its bound twin. */
static struct calls profiled, direct;
static struct calls bound_profiled, bound_direct;

static void *host_mark;
static const char *untold_reason; /* why the host runs all windows */

/* Stands in for a call that only we define, which a program can reach by a weak symbol or by dlsym. */
static int undefined_call(void)
{
    (void)fprintf(stderr, "shmrma: the program makes a one-sided or session call that no loaded MPI library defines\n");
    return SOME_ERROR;
}

static void *next_call(const char *name, const void *caller)
{
    return next_definition(name, caller) ?: (void *)undefined_call;
}

/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are lists and names */

/* For what the host lacks when it is bound. Its Fortran library may come later. */
#define LATE(field, parameters, arguments, plain, shifted)                        \
    static int late_##field parameters                                            \
    {                                                                             \
        return ((__typeof__(direct.field))next_call(#shifted, CALLER))arguments;  \
    }
EXPORTED_CALLS(LATE)

/* A profiler that looks the host up with dlsym(RTLD_NEXT) would hand it the engine's windows. */
static const char *find_bypass(const void *scope, const char *plain, const char *shifted)
{
    void *outer = next_for(plain, scope);
    void *inner = next_for(shifted, scope);
    void *tool = inner != NULL && !in_one_object(inner, host_mark) ? inner : NULL;
    if (tool == NULL && outer != NULL && !in_one_object(outer, host_mark) && !object_names(outer, shifted)) {
        tool = outer;
    }
    char *reason = NULL;
    if (tool != NULL && asprintf(&reason, "%s takes %s, and does not pass it on through %s; put it before shmrma in LD_PRELOAD",
                                 file_of(tool), plain, shifted) < 0) {
        return "a profiler passes its calls straight to the host";
    }
    return reason;
}

/* Returns the calls that the host's build takes over, or NULL. */
static const struct calls *find_server(const void *scope, const struct calls *hosts)
{
    if (setting_is("SHMRMA_DISABLE", WORDS_FOR_ON)) {
        presence_decline();
        report_bypassed("SHMRMA_DISABLE is set");
        return NULL;
    }
    const char *reason = NULL;
#define FIND_BYPASS(name, ...) reason = reason ?: find_bypass(scope, "MPI_" #name, "PMPI_" #name);
    ALL_CALLS(FIND_BYPASS)
    MEMORY_CALLS(FIND_BYPASS)
    if (reason != NULL && is_shortcut() && component_is_loaded()) {
        return NULL;
    }
    const struct calls *ours = reason == NULL ? load_build(host_mark, hosts, &reason) : NULL;
    if (ours == NULL) {
        presence_decline();
        report_bypassed(reason);
    }
    STORE(untold_reason, ours == NULL ? reason : NULL);
    return ours;
}

/* Intel MPI 2021.13 has MPI_Accumulate_c, but not under its PMPI_ name. */
static void *hosts_call(const void *scope, const char *plain, const char *shifted)
{
    void *outer = next_for(plain, scope);
    void *unshifted = outer != NULL && in_one_object(outer, host_mark) ? outer : NULL;
    return next_for(shifted, scope) ?: unshifted;
}

static void bind_calls(void)
{
    const void *scope = hold_importer(HOST_MARK, host_mark);
    struct calls hosts = {.pool_allocate = pool_allocate, .pool_free = pool_free};
#define FIND(field, parameters, arguments, plain, shifted) \
    hosts.field = hosts_call(scope, #plain, #shifted) ?: (void *)late_##field;
    EXPORTED_CALLS(FIND)

    static const struct calls none;
    const struct calls *ours = find_server(scope, &hosts) ?: &none;
    STORE(direct.host_may_restart, ours->host_may_restart);
    STORE(direct.before_finalize, ours->before_finalize);
    STORE(report_source, ours->write_report);
    if (!is_shortcut()) {
        report_host_is_loaded();
    }
#define PUBLISH(field, parameters, arguments, plain, shifted)                                             \
    {                                                                                                     \
        void *inner = ours->field ?: hosts.field;                                                         \
        void *outer = next_for(#plain, scope);                                                            \
        bool is_profiled = outer != NULL && (ours->field == NULL || !in_one_object(outer, hosts.field));  \
        bound_direct.field = inner;                                                                       \
        bound_profiled.field = is_profiled ? outer : inner;                                               \
    }
    EXPORTED_CALLS(PUBLISH)
}

/* Tells whether the process has an MPI, to which the calls are then bound. */
static bool bind_to_host(const void *caller)
{
    static pthread_once_t bound = PTHREAD_ONCE_INIT;
    void *mark = LOAD(host_mark) ?: next_definition(HOST_MARK, caller);
    if (mark != NULL) {
        __atomic_compare_exchange_n(&host_mark, &(void *){NULL}, mark, false, __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE);
        pthread_once(&bound, bind_calls);
    }
    return mark != NULL;
}

/* There is no MPI to agree through, and perhaps only this rank has the reason. */
static void tell_reason(void)
{
    const char *reason = __atomic_exchange_n(&untold_reason, NULL, __ATOMIC_ACQ_REL);
    const char *rank = getenv("PMI_RANK") ?: getenv("SLURM_PROCID") ?: "0";
    if (reason != NULL && (setting_is("SHMRMA_VERBOSE", WORDS_FOR_ON) ||
                           (presence_is_kept() ? presence_is_first_to_say("no_build") : strcmp(rank, "0") == 0))) {
        (void)fprintf(stderr, "shmrma: all windows are left to the host MPI: %s\n", reason);
    }
}

/* Returns where a call leads. Without an MPI that may be a serial stub, which is final only if it is global. */
static void *first_call(void **entry, void *const *bound, const char *name, const void *caller)
{
    int error = errno;
    void *target = NULL;
    if (bind_to_host(caller)) {
        target = *bound;
        STORE(*entry, target);
        if (strstr(name, "Win_create") != NULL || strstr(name, "Win_allocate") != NULL) {
            tell_reason();
        }
    } else if ((target = next_global(name)) != NULL) {
        STORE(*entry, target);
    } else {
        target = next_call(name, caller);
    }
    errno = error;
    return target;
}

#define ENTER(table, field, parameters, arguments, name)                                                \
    static int first_##name parameters                                                                  \
    {                                                                                                   \
        void *target = first_call((void **)&table.field, (void **)&bound_##table.field, #name, CALLER); \
        return ((__typeof__(table.field))target)arguments;                                              \
    }                                                                                                   \
    EXPORT int name parameters                                                                          \
    {                                                                                                   \
        return LOAD_CALL(table.field) arguments;                                                        \
    }
#define ENTER_BOTH(field, parameters, arguments, plain, shifted) \
    ENTER(profiled, field, parameters, arguments, plain)         \
    ENTER(direct, field, parameters, arguments, shifted)
#define ENTER_DIRECT(field, parameters, arguments, plain, shifted) ENTER(direct, field, parameters, arguments, shifted)
PROFILED_CALLS(ENTER_BOTH)
MPICH_CALLS(ENTER_DIRECT)

#define FIRST_PROFILED(field, parameters, arguments, plain, shifted) .field = first_##plain,
#define FIRST_DIRECT(field, parameters, arguments, plain, shifted) .field = first_##shifted,
static struct calls profiled = {PROFILED_CALLS(FIRST_PROFILED)};
static struct calls direct = {EXPORTED_CALLS(FIRST_DIRECT)};

/* NOLINTEND(bugprone-macro-parentheses) */

/*
 * Programs without windows make the calls below too, so these bind nothing. Each goes where it
 * would have gone from its caller, which may have a serial stub beside another library's MPI.
 */

static void run(void (*hook)(void))
{
    if (hook != NULL) {
        hook();
    }
}

__attribute__((constructor)) static void report_linked_host(void)
{
    int error = errno;
    if (report_is_wanted() && !is_shortcut()) {
        if (next_global(HOST_MARK) != NULL) {
            report_host_is_loaded();
        }
        (void)dlerror();
    }
    errno = error;
}

/* The host can end and start again only with one of these two calls in between. */
static int start_session(const char *name, const void *caller, MPI_Info info, uintptr_t handler, void *session)
{
    int code = ((int (*)(MPI_Info, uintptr_t, void *))next_call(name, caller))(info, handler, session);
    if (code == SUCCESS && !is_shortcut()) {
        report_session_starts();
    }
    run(LOAD(direct.host_may_restart));
    return code;
}

static int end_session(const char *name, const void *caller, void *session)
{
    int code = ((int (*)(void *))next_call(name, caller))(session);
    run(LOAD(direct.host_may_restart));
    return code;
}

/* Under a profiler this runs twice, once inside the other. A program that has only probed for it has nothing to end. */
static int finalize(const char *name, const void *caller)
{
    int (*next)(void) = next_definition(name, caller);
    if (next == NULL) {
        return SUCCESS;
    }
    run(LOAD(direct.before_finalize));
    if (!is_shortcut()) { /* the component reports by itself */
        report_before_finalize();
    }
    int code = next();
    report_after_finalize();
    return code;
}

/* Each goes on under its own name, so MPI_Session_init reaches a profiler that follows us. */
#define LIFE_CALLS(prefix)                                                           \
    EXPORT int prefix##Session_init(MPI_Info info, uintptr_t handler, void *session) \
    {                                                                                \
        return start_session(__func__, CALLER, info, handler, session);              \
    }                                                                                \
    EXPORT int prefix##Session_finalize(void *session)                               \
    {                                                                                \
        return end_session(__func__, CALLER, session);                               \
    }                                                                                \
    EXPORT int prefix##Finalize(void)                                                \
    {                                                                                \
        return finalize(__func__, CALLER);                                           \
    }
LIFE_CALLS(MPI_)
LIFE_CALLS(PMPI_)

/* AddressSanitizer insists on being the first library, lest another replace malloc. This one does not. */
EXPORT const char *__asan_default_options(void) /* NOLINT(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
{
    return "verify_asan_link_order=0";
}
