#include "builds.h"

#include <ctype.h>
#include <dirent.h>
#include <unistd.h>

#include "../util/library_path.h"
#include "lookup.h"

#define GLUE "libshmrma-glue.so"

enum { LONGEST_VERSION_TEXT = 8192 }; /* MPI_MAX_LIBRARY_VERSION_STRING, in the MPIs where it is largest */

/* The MPIs of a family share a binary interface. Its builds have names that start alike. */
struct host {
    const char *family;
    char name[NAME_MAX]; /* that of a build against this very MPI */
    const char *stand_ins; /* how the names of other builds that can serve it start, or NULL */
};

static char why_not[3 * PATH_MAX];

bool is_shortcut(void)
{
    return strstr(basename(file_of(why_not)), "shortcut") != NULL;
}

bool component_is_loaded(void)
{
    char path[PATH_MAX];
    path_from_library(path, "mca_osc_shmrma.so");
    return dlopen(path, RTLD_LAZY | RTLD_NOLOAD) != NULL;
}

static bool starts_with(const char *text, const char *start)
{
    return strncmp(text, start, strlen(start)) == 0;
}

/* Takes the first major and minor version in the text. */
static struct host versioned(const char *family, const char *text, const char *stand_ins)
{
    struct host host = {.family = family, .stand_ins = stand_ins};
    unsigned long major = 0;
    unsigned long minor = 0;
    for (char *rest = (char *)text; *(rest += strcspn(rest, "0123456789")) != '\0';) {
        major = strtoul(rest, &rest, 10);
        if (rest[0] == '.' && isdigit((unsigned char)rest[1])) {
            minor = strtoul(rest + 1, NULL, 10);
            break;
        }
    }
    (void)snprintf(host.name, sizeof host.name, "%s%lu.%lu", family, major, minor);
    return host;
}

static struct host recognise(void *mark)
{
    if (starts_with(basename(file_of(mark)), "libmpi_abi")) {
        return (struct host){"mpi-abi", "mpi-abi", "mpi-abi"};
    }
    bool is_open_mpi = object_names(mark, "ompi_mpi_comm_world");
    if (!is_open_mpi && !object_names(mark, "MPIR_Dup_fn")) { /* which is MPI_DUP_FN in MPICH's interface */
        return (struct host){.name = "an MPI of an unknown kind"};
    }
    static char text[LONGEST_VERSION_TEXT];
    ((int (*)(char *, int *))mark)(text, &(int){0});
    if (!is_open_mpi) {
        return versioned("mpich-", text, "mpich-");
    }
    if (!starts_with(text, "Open MPI v")) { /* a vendor's, with a version of its own, and perhaps another header */
        return versioned("openmpi-", next_for("ompi_version_string", mark) ?: text, NULL);
    }
    bool has_known_abi = starts_with(text, "Open MPI v4.") || starts_with(text, "Open MPI v5.");
    return versioned("openmpi-", text, has_known_abi ? "openmpi-abi" : NULL);
}

static void path_in_build(char path[static PATH_MAX], const char *build, const char *file, const char *suffix)
{
    char relative[3 * NAME_MAX];
    (void)snprintf(relative, sizeof relative, "%s/%s%s", build, file, suffix);
    path_from_library(path, relative);
}

/*
 * The glue names no library, so that it fits a whole family. A host that was loaded with RTLD_LOCAL is brought to it
 * by an empty library that names both. Only one with an unusual name is made global, where it can hide a serial stub.
 */
static void path_of_glue(char path[static PATH_MAX], const char *build, void *mark)
{
    if (next_global(HOST_MARK) != mark) {
        path_in_build(path, build, "glue-with-", basename(file_of(mark)));
        if (eaccess(path, F_OK) == 0) {
            return;
        }
        (void)dlopen(file_of(mark), RTLD_LAZY | RTLD_NOLOAD | RTLD_GLOBAL);
    }
    path_in_build(path, build, GLUE, "");
}

static const struct calls *load(const char *build, void *mark, const struct calls *hosts)
{
    char path[PATH_MAX];
    if (is_shortcut()) {
        path_in_build(path, build, "mca_osc_shmrma.so", "");
    } else {
        path_of_glue(path, build, mark);
    }
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    __typeof__(shmrma_serve) *serve = library != NULL ? dlsym(library, "shmrma_serve") : NULL;
    const struct calls *ours = serve != NULL ? serve(ABI, hosts) : NULL;
    if (ours == NULL) {
        const char *cause = serve == NULL ? dlerror() : NULL;
        (void)snprintf(why_not, sizeof why_not, "%s%s; run make mpi again with the compiler of this program's MPI",
                       cause != NULL ? cause : path, cause != NULL ? "" : " is from another version");
    }
    return ours;
}

/* The copy in a build's folder takes that build or none. Only the component depends on the host's version. */
static const struct calls *load_own(const char *folder, const struct host *host, void *mark, const struct calls *hosts)
{
    const char *build = basename(folder);
    if (is_shortcut() ? strcmp(build, host->name) == 0 : host->family != NULL && starts_with(build, host->family)) {
        return load(".", mark, hosts);
    }
    (void)snprintf(why_not, sizeof why_not,
                   "LD_PRELOAD has the build for %s, but the program uses %s (%s); use shmrma wrap or the module file",
                   build, host->name, file_of(mark));
    return NULL;
}

/* Tries the host's own version, and then those that can stand in: the portable build, and the others from the newest. */
static const struct calls *load_best(const char *folder, const struct host *host, void *mark, const struct calls *hosts)
{
    (void)snprintf(why_not, sizeof why_not,
                   "%s has no build for %s (%s); in shmrma's source folder, run make mpi install with MPICC set to its mpicc",
                   folder, host->name, file_of(mark));
    struct dirent **builds = NULL;
    int count = host->family != NULL ? scandir(folder, &builds, NULL, versionsort) : 0;
    const struct calls *ours = NULL;
    for (int stand_in = 0; stand_in <= (host->stand_ins != NULL); stand_in++) {
        for (int i = count - 1; i >= 0 && ours == NULL; i--) {
            const char *build = builds[i]->d_name;
            bool is_own = strcmp(build, host->name) == 0;
            if (stand_in ? !is_own && starts_with(build, host->stand_ins) : is_own) {
                ours = load(build, mark, hosts);
            }
        }
    }
    for (int i = 0; i < count; i++) {
        free(builds[i]);
    }
    free(builds);
    return ours;
}

const struct calls *load_build(void *mark, const struct calls *hosts, const char **reason)
{
    char folder[PATH_MAX];
    path_from_library(folder, GLUE);
    bool in_a_build = eaccess(folder, F_OK) == 0;
    *(strrchr(folder, '/') ?: folder) = '\0';
    struct host host = recognise(mark);
    *reason = why_not;
    return (in_a_build ? load_own : load_best)(folder, &host, mark, hosts);
}
