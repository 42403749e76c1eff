#include "version.h"

#include "module.h"

#include <pthread.h>

static const char *difference;

static void compare_with_host(void)
{
    char description[MPI_MAX_LIBRARY_VERSION_STRING] = "";
    PMPI_Get_library_version(description, &(int){0});
    /* A vendor describes its MPI by a version of its own. The other string is Open MPI's, unless a site has set it. */
    const char *version = strstr(description, "Open MPI v") == description ? description : ompi_version_string;
    char *rest = NULL;
    long major = strtol(version + strcspn(version, "0123456789"), &rest, 10);
    long minor = *rest == '.' ? strtol(rest + 1, NULL, 10) : 0;
    if (major != OMPI_MAJOR_VERSION || minor != OMPI_MINOR_VERSION) {
        difference = failure_text("it was built for Open MPI %d.%d, and this is %ld.%ld", OMPI_MAJOR_VERSION, OMPI_MINOR_VERSION,
                                  major, minor);
    } else if (OBJ_CLASS(ompi_win_t)->cls_sizeof != sizeof(ompi_win_t)) {
        difference = "it was built for an Open MPI that was configured otherwise, such as with --enable-debug";
    }
}

const char *version_mismatch(void)
{
    static pthread_once_t compared = PTHREAD_ONCE_INIT;
    pthread_once(&compared, compare_with_host);
    return difference;
}
