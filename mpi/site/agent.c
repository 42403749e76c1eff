/*
 * Open MPI 4 starts each rank through this, under the module file. It gives no LD_PRELOAD to ranks on other
 * nodes, and of its two ways to ask for that, either aborts a job whose user has chosen the other.
 * It is C, since a shell or Go would change the environment, the signals or the limits on the way.
 */
#include <errno.h>
#include <unistd.h>

#include "../util/library_path.h"

enum { CANNOT_RUN = 127 }; /* as a shell has it */

/* Returns if none of the folders in the list has the program. */
static void run_from(const char *folders, char **command)
{
    while (folders != NULL && *folders != '\0') {
        int length = (int)strcspn(folders, ":");
        char path[PATH_MAX];
        (void)snprintf(path, sizeof path, "%.*s/%s", length, folders, command[0]);
        execv(path, command);
        folders += length + (folders[length] == ':');
    }
}

int main(int count, char **arguments)
{
    if (count < 2) {
        (void)fprintf(stderr, "usage: %s PROGRAM [ARGUMENT...]\n", arguments[0]);
        return CANNOT_RUN;
    }
    char library[PATH_MAX];
    path_from_library(library, "libshmrma-mpi.so");
    const char *given = getenv("LD_PRELOAD") ?: "";
    char *list = NULL;
    if (strstr(given, "libshmrma-") == NULL && access(library, R_OK) == 0 &&
        asprintf(&list, "%s%s%s", given, given[0] != '\0' ? ":" : "", library) >= 0) {
        setenv("LD_PRELOAD", list, 1);
    }
    char **command = arguments + 1;
    if (strchr(command[0], '/') != NULL) {
        execv(command[0], command);
    } else { /* as mpiexec searches; the first is its --path */
        run_from(getenv("OMPI_exec_path"), command);
        run_from(getenv("PATH"), command);
        run_from(".", command);
    }
    (void)fprintf(stderr, "shmrma: cannot run %s: %s\n", command[0], strerror(errno));
    return CANNOT_RUN;
}
