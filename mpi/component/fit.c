#include "fit.h"

#include "module.h"

#include <pthread.h>

static const char *difference;

static void compare_with_host(void)
{
    char version[MPI_MAX_LIBRARY_VERSION_STRING] = "";
    int length = 0;
    PMPI_Get_library_version(version, &length);
    version[strcspn(version, ",\n")] = '\0';
    char *rest = version + strcspn(version, "0123456789");
    long major = strtol(rest, &rest, 10);
    long minor = *rest == '.' ? strtol(rest + 1, NULL, 10) : -1;
    if (major != OMPI_MAJOR_VERSION || minor != OMPI_MINOR_VERSION) {
        difference = failure_text("it was built for Open MPI %d.%d, and this is %s", OMPI_MAJOR_VERSION, OMPI_MINOR_VERSION, version);
    } else if (OBJ_CLASS(ompi_win_t)->cls_sizeof != sizeof(ompi_win_t)) {
        difference = "it was built for an Open MPI that was configured otherwise, such as with --enable-debug";
    }
}

const char *misfit(void)
{
    static pthread_once_t compared = PTHREAD_ONCE_INIT;
    pthread_once(&compared, compare_with_host);
    return difference;
}
