#include "load.h"

#include <pthread.h>
#include <unistd.h>

#include "../core/transfer.h"
#include "../declined/declined.h"
#include "../host/registration.h"
#include "../host/rendezvous.h"
#include "../util/checkers.h"
#include "../util/library_path.h"
#include "fault_handler.h"
#include "rlimits.h"

static pthread_mutex_t one_loader = PTHREAD_MUTEX_INITIALIZER;

static bool find_calls(void *library)
{
    bool found = find_faults(library);
#define FIND(name, parameters) found &= (engine.name = dlsym(library, "shmrma_" #name)) != NULL;
    SHMRMA_CALLS(FIND)
    SHMRMA_NOTICES(FIND)
    return found;
}

static struct failure load(int rank)
{
    static void *library;
    static bool handles_forks;
    char path[PATH_MAX];
    path_from_library(path, "../libshmrma-engine.so");
    /* If the component and the preload library are both in use, the first prepares the process. */
    if (library == NULL && (library = dlopen(path, RTLD_NOW | RTLD_NOLOAD)) == NULL) {
        struct failure too_low = check_rlimits_for_go();
        if (too_low.class != MPI_SUCCESS) {
            return too_low;
        }
        library = dlopen_go(path);
        handles_forks = true;
    }
    if (library == NULL) {
        return failure(MPI_ERR_OTHER, "cannot load the engine: %s", dlerror());
    }
    if (!find_calls(library)) {
        return failure(MPI_ERR_OTHER, "%s is from another version; run make mpi again for this MPI", path);
    }
    struct failure failed = failure_of(engine.start(ABI, environ, rank, &host_caches, &engine.machine));
    if (failed.class != MPI_SUCCESS) {
        return failed;
    }
    transfer_prepare();
    struct shmrma_fork_client forks = {.before = engine.before_fork, .after = engine.after_fork, .borrow = engine.borrow_for_fork};
    int error = handles_forks ? shmrma_fork_join(&forks) : 0;
    if (error != 0) {
        return failure(MPI_ERR_OTHER, "pthread_atfork: %s", strerror(error));
    }
    const char *hazard = running_valgrind() != NO_VALGRIND ? "valgrind cannot run the helper that swaps pages" : senders_write_here();
    if (hazard != NULL) {
        engine.forbid_swaps((char *)hazard);
    }
    declined_tell_engine();
    RELEASE(engine.is_loaded, true);
    return NO_FAILURE;
}

struct failure engine_load(int rank)
{
    pthread_mutex_lock(&one_loader);
    struct failure failed = engine_is_loaded() ? NO_FAILURE : load(rank);
    pthread_mutex_unlock(&one_loader);
    return failed;
}
