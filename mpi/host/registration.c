#include "registration.h"

#include <mpi.h>
#include <sys/mman.h>

#include "identity.h"

/*
 * UCX, libfabric and Open MPI hook libc's mremap, for any thread. The kernel then rejects
 * the odd address, which also keeps Open MPI from aborting over a registration in use.
 */
static void invalidate(uintptr_t address, size_t size)
{
    uintptr_t odd = address | 1;
    size_t rest = address + size > odd ? address + size - odd : 1;
    (void)mremap((void *)odd, rest, rest, 0);
}

/* Large enough that a host registers it and does not copy it. */
enum { MESSAGE_BYTES = 256 << 10, WINDOW_BYTES = 64, TAG = 0x5eeb };

/* A communicator that no thread of the program uses, and whose errors end nothing. */
static MPI_Comm alone(void)
{
    MPI_Comm comm = MPI_COMM_NULL;
    int initialized = 0;
    PMPI_Initialized(&initialized);
    if (initialized) {
        MPI_Group self = MPI_GROUP_NULL;
        PMPI_Comm_group(MPI_COMM_SELF, &self);
        if (PMPI_Comm_create_group(MPI_COMM_SELF, self, TAG, &comm) == MPI_SUCCESS) {
            PMPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
        }
        PMPI_Group_free(&self);
    }
    return comm;
}

static const char sweep_key[] = "shmrma_sweep";

bool is_window_for_registration(MPI_Info info)
{
    char value[sizeof "true"];
    int found = 0;
    if (info && info != MPI_INFO_NULL) {
        PMPI_Info_get(info, sweep_key, sizeof value - 1, value, &found);
    }
    return found;
}

static void register_by_window(char *fresh, MPI_Comm comm)
{
    MPI_Info info = MPI_INFO_NULL;
    MPI_Win window = MPI_WIN_NULL;
    PMPI_Info_create(&info);
    PMPI_Info_set(info, sweep_key, "true");
    if (PMPI_Win_create(fresh, WINDOW_BYTES, 1, info, comm, &window) == MPI_SUCCESS) {
        PMPI_Win_free(&window);
    }
    PMPI_Info_free(&info);
}

/* A cache ends its invalid registrations when it makes a new one. */
static void sweep(void)
{
    MPI_Comm comm = alone();
    if (comm == MPI_COMM_NULL) {
        return;
    }
    char *fresh = mmap(NULL, 3 * (size_t)MESSAGE_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (fresh != MAP_FAILED) {
        if (host_is_open_mpi()) { /* Its messages and its windows may each have a cache. MPICH has one, and copies to oneself. */
            PMPI_Sendrecv(fresh, MESSAGE_BYTES, MPI_BYTE, 0, 0, fresh + MESSAGE_BYTES, MESSAGE_BYTES, MPI_BYTE, 0, 0, comm,
                          MPI_STATUS_IGNORE);
        }
        register_by_window(fresh + 2 * (size_t)MESSAGE_BYTES, comm);
        munmap(fresh, 3 * (size_t)MESSAGE_BYTES);
    }
    PMPI_Comm_free(&comm);
}

struct shmrma_caches host_caches = {invalidate, sweep};
