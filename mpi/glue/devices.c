#include "devices.h"

#include <errno.h>
#include <link.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "failure.h"

bool cpu_can_touch(const void *address)
{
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
    return dl_iterate_phdr(is_gpu_driver, NULL) && !promises_cpu_memory(info);
}
