#include "devices.h"

#include <errno.h>
#include <link.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "../util/checkers.h"
#include "failure.h"

bool cpu_can_touch(const void *address)
{
    if (running_valgrind() != NO_VALGRIND) {
        return true; /* It would answer in the kernel's place, and complain. */
    }
    enum { NO_ACTION = 99 }; /* rejected only after the kernel has read the mask */
    uintptr_t word = (uintptr_t)address & ~(uintptr_t)7;
    return syscall(SYS_rt_sigprocmask, NO_ACTION, word, NULL, sizeof word) == 0 || errno != EFAULT;
}

static int is_gpu_driver(struct dl_phdr_info *library, size_t size, void *unused)
{
    (void)size, (void)unused;
    static const char *const drivers[] = {"libcuda.so", "libamdhip64.so", "libhsa-runtime64.so", "libze_intel_gpu.so"};
    const char *name = basename(library->dlpi_name);
    for (size_t i = 0; i < sizeof drivers / sizeof *drivers; i++) {
        if (strncmp(name, drivers[i], strlen(drivers[i])) == 0) {
            return true;
        }
    }
    return false;
}

static int count_changes(struct dl_phdr_info *library, size_t size, void *changes)
{
    (void)size;
    *(uint64_t *)changes = library->dlpi_adds + library->dlpi_subs;
    return true;
}

/* An MPI has a hundred libraries, so they are searched again only once the list has changed. */
static bool has_gpu_driver(void)
{
    static uint64_t none_at; /* the count of changes at the last search that found none */
    uint64_t changes = 0;
    dl_iterate_phdr(count_changes, &changes);
    if (changes != __atomic_load_n(&none_at, __ATOMIC_RELAXED) && dl_iterate_phdr(is_gpu_driver, NULL)) {
        return true;
    }
    __atomic_store_n(&none_at, changes, __ATOMIC_RELAXED);
    return false;
}

/* The value is a list such as "system,mpi:alloc_mem,cuda:device". */
static bool promises_cpu_memory(MPI_Info info)
{
    char kinds[MPI_MAX_INFO_VAL + 1];
    int found = 0;
    if (info != MPI_INFO_NULL) {
        PMPI_Info_get(info, "mpi_assert_memory_alloc_kinds", MPI_MAX_INFO_VAL, kinds, &found);
    }
    for (char *rest = kinds; found && rest != NULL;) {
        char *restrictors = strsep(&rest, ",");
        found = is_one_of(strsep(&restrictors, ":"), "system mpi");
    }
    return found;
}

bool may_pass_gpu_memory(MPI_Info info)
{
    return has_gpu_driver() && !promises_cpu_memory(info);
}
