/*
 * libshmrma-mpi.so, for LD_PRELOAD. It links no MPI, so it does nothing in a process that
 * has none, and an interpreter may load its MPI late. The first call loads the glue.
 *
 * With SHORTCUT it is libshmrma-shortcut.so, which leads only the frequent calls to the component.
 */
#include <pthread.h>
#include <stdint.h>
#include <unistd.h>

#include "../glue/beside.h"
#include "calls.h"

#define EXPORT __attribute__((visibility("default")))

#ifdef SHORTCUT
#define TAKEN_CALLS FREQUENT_CALLS
#define SERVER "mca_osc_shmrma.so"
#else
#define TAKEN_CALLS ALL_CALLS
#define SERVER "libshmrma-glue.so"
#endif

static struct calls calls;
static void *host_library;

static void *must(void *found, const char *remedy)
{
    if (found == NULL) {
        const char *cause = dlerror();
        (void)fprintf(stderr, "shmrma: %s%s%s\n", cause != NULL ? cause : "", cause != NULL ? ": " : "", remedy);
        _exit(EXIT_FAILURE);
    }
    return found;
}

static void *host_symbol(void *library, const char *name)
{
    return must(dlsym(library, name), "run make mpi with the compiler of this program's MPI");
}

static void bind_calls(void)
{
    host_library = must(dlopen(HOST_LIBRARY, RTLD_LAZY | RTLD_NOLOAD),
                        "this build is for " HOST_LIBRARY ", and the program uses another MPI; run make mpi with its compiler");
    struct calls hosts = {0};
#define FIND(name, ...) hosts.name = host_symbol(host_library, "PMPI_" #name);
    TAKEN_CALLS(FIND)
    char path[PATH_MAX];
    path_beside(path, SERVER);
    void *glue = must(dlopen(path, RTLD_NOW | RTLD_LOCAL), "run make mpi again for this MPI");
    const struct calls *ours = ((__typeof__(shmrma_bind) *)host_symbol(glue, "shmrma_bind"))(&hosts);
    calls.serves = ours->serves;
    calls.expect_attributes = ours->expect_attributes;
    calls.correct_fortran_attribute = ours->correct_fortran_attribute;
#define PUBLISH(name, ...) __atomic_store_n(&calls.name, ours->name, __ATOMIC_RELEASE);
    TAKEN_CALLS(PUBLISH)
    PUBLISH(host_may_restart)
    PUBLISH(before_finalize)
}

static void load_glue(void)
{
    static pthread_once_t bound = PTHREAD_ONCE_INIT;
    pthread_once(&bound, bind_calls);
}

/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are lists */
#define FORWARD(name, parameters, arguments, ...)                        \
    static int first_##name parameters                                   \
    {                                                                    \
        load_glue();                                                     \
        return calls.name arguments;                                     \
    }                                                                    \
    EXPORT int PMPI_##name parameters                                    \
    {                                                                    \
        return __atomic_load_n(&calls.name, __ATOMIC_ACQUIRE) arguments; \
    }                                                                    \
    EXPORT int MPI_##name parameters __attribute__((alias("PMPI_" #name)));
/* NOLINTEND(bugprone-macro-parentheses) */
TAKEN_CALLS(FORWARD)

#define FIRST(name, ...) .name = first_##name,
static struct calls calls = {TAKEN_CALLS(FIRST)};

/* The host can end and start again only with one of these two calls in between. They load no glue. */
#if defined(MPI_SESSION_NULL) && !defined(SHORTCUT)

static void *any_hosts_call(const char *name)
{
    void *library = dlopen(HOST_LIBRARY, RTLD_LAZY | RTLD_NOLOAD);
    return host_symbol(library != NULL ? library : RTLD_NEXT, name);
}

static int warn_of_restart(int code)
{
    void (*warn)(void) = __atomic_load_n(&calls.host_may_restart, __ATOMIC_ACQUIRE);
    if (warn != NULL) {
        warn();
    }
    return code;
}

/* As wide as any MPI's handles, so that a program on another MPI than this build's gets its call through. */
typedef int init_call(uintptr_t info, uintptr_t handler, void *session);
EXPORT init_call session_init __asm__("PMPI_Session_init");

int session_init(uintptr_t info, uintptr_t handler, void *session)
{
    return warn_of_restart(((init_call *)any_hosts_call("PMPI_Session_init"))(info, handler, session));
}

EXPORT int PMPI_Session_finalize(MPI_Session *session)
{
    return warn_of_restart(((__typeof__(PMPI_Session_finalize) *)any_hosts_call(__func__))(session));
}

EXPORT init_call profiled_session_init __asm__("MPI_Session_init") __attribute__((alias("PMPI_Session_init")));
EXPORT int MPI_Session_finalize(MPI_Session *session) __attribute__((alias("PMPI_Session_finalize")));

#ifndef OPEN_MPI
static int finalize_by(int (*finalize)(void))
{
    void (*prepare)(void) = __atomic_load_n(&calls.before_finalize, __ATOMIC_ACQUIRE);
    if (prepare != NULL) {
        prepare();
    }
    return finalize();
}

EXPORT int PMPI_Finalize(void)
{
    return finalize_by(any_hosts_call(__func__));
}

/* A tool that the program links, such as Darshan, writes its report in its own MPI_Finalize. */
EXPORT int MPI_Finalize(void)
{
    void *next = dlsym(RTLD_NEXT, __func__);
    return finalize_by(next != NULL ? next : any_hosts_call(__func__));
}
#endif

#endif

/* Both MPIs' Fortran bindings read and set attributes without calling MPI_Win_get_attr or MPI_Win_set_attr. */
#if defined(OPEN_MPI) && !defined(SHORTCUT)

EXPORT void pmpi_win_get_attr_(MPI_Fint *win, MPI_Fint *key, MPI_Aint *value, MPI_Fint *found, MPI_Fint *error)
{
    load_glue();
    void *fortran = dlopen("libmpi_mpifh.so.40", RTLD_LAZY | RTLD_NOLOAD);
    MPI_Fint code = MPI_SUCCESS;
    ((__typeof__(pmpi_win_get_attr_) *)host_symbol(fortran != NULL ? fortran : RTLD_NEXT, __func__))(win, key, value, found, &code);
    if (code == MPI_SUCCESS) {
        calls.correct_fortran_attribute(*win, *key, value);
    }
    if (error != NULL) {
        *error = code;
    }
}

EXPORT __typeof__(pmpi_win_get_attr_) mpi_win_get_attr_ __attribute__((alias("pmpi_win_get_attr_")));

/* Fortran has too many ways to set one, but needs this to name the window. */
EXPORT MPI_Fint PMPI_Win_c2f(MPI_Win win)
{
    load_glue();
    calls.expect_attributes(win);
    return ((__typeof__(PMPI_Win_c2f) *)host_symbol(host_library, __func__))(win);
}

EXPORT __typeof__(PMPI_Win_c2f) MPI_Win_c2f __attribute__((alias("PMPI_Win_c2f")));

#elif !defined(OPEN_MPI)

EXPORT int MPII_Win_set_attr(MPI_Win win, int key, void *value, int representation)
{
    load_glue();
    calls.expect_attributes(win);
    return ((__typeof__(MPII_Win_set_attr) *)host_symbol(host_library, __func__))(win, key, value, representation);
}

/* The Fortran key of a predefined attribute is one more than the C key. */
EXPORT int MPII_Win_get_attr(MPI_Win win, int key, void *value, int *found, int representation)
{
    load_glue();
    bool predefined = key == MPI_WIN_BASE || key == MPI_WIN_SIZE || key == MPI_WIN_DISP_UNIT ||
                      key == MPI_WIN_CREATE_FLAVOR || key == MPI_WIN_MODEL;
    if (predefined && calls.serves(win)) { /* for its own windows, the host's MPI_Win_get_attr comes here too */
        return calls.Win_get_attr(win, key, value, found);
    }
    int code = ((__typeof__(MPII_Win_get_attr) *)host_symbol(host_library, __func__))(win, key, value, found, representation);
    if (code == MPI_SUCCESS) {
        calls.correct_fortran_attribute((MPI_Fint)win, key - 1, value);
    }
    return code;
}

#endif
