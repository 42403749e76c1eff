#include "identity.h"

#include <dlfcn.h>
#include <mpi.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

static char version[MPI_MAX_LIBRARY_VERSION_STRING];

static void read_version(void)
{
    PMPI_Get_library_version(version, &(int){0});
}

/* Returns the number that follows, or 0 if the host's description of itself starts otherwise. */
static long major_version_after(const char *prefix)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, read_version);
    return strncmp(version, prefix, strlen(prefix)) == 0 ? strtol(version + strlen(prefix), NULL, 10) : 0;
}

bool host_is_open_mpi(void)
{
#ifdef OPEN_MPI /* which a vendor may have renamed */
    return true;
#else
    return major_version_after("Open MPI v") > 0;
#endif
}

bool host_may_share_requests(void)
{
    return host_is_open_mpi() || major_version_after("MPICH Version:") >= 4 || major_version_after("MVAPICH Version:") >= 4;
}

void *host_find(const char *name)
{
    void *symbol = dlsym(RTLD_DEFAULT, name);
    Dl_info host;
    /* The program may have loaded its MPI privately, so look where that lies. */
    if (symbol == NULL && dladdr((void *)PMPI_Comm_rank, &host) != 0) {
        void *library = dlopen(host.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
        symbol = library != NULL ? dlsym(library, name) : NULL;
    }
    return symbol;
}
