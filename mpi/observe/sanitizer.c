#include "sanitizer.h"

#include <mpi.h>

#include "../core/transfer.h"

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): what instrumented code calls */
typedef void access_check(uintptr_t address, uintptr_t size);
__attribute__((weak, visibility("default"))) access_check __asan_loadN_noabort, __asan_storeN_noabort;
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

bool sanitizer_is_present(void)
{
    return __asan_loadN_noabort != NULL && __asan_storeN_noabort != NULL;
}

/* The gaps of a layout may hold anything, so only its ends are checked, and only if all of it moves. */
static void check_buffer(access_check *check, uintptr_t address, struct shape shape, int64_t moved)
{
    if (shape.size > 0 && shape.dense) {
        check(address + shape.low, moved);
    } else if (shape.size > 0 && shape.size == moved) {
        check(address + shape.low, 1);
        check(address + shape.low + shape.span - 1, 1);
    }
}

void sanitizer_check(const struct shmrma_transfer *x)
{
    struct shapes shapes;
    if (!sanitizer_is_present() || x->rank == MPI_PROC_NULL || !transfer_measure(x, x->mode, &shapes)) {
        return;
    }
    check_buffer(__asan_loadN_noabort, x->origin.address, shapes.origin, shapes.origin.size);
    check_buffer(__asan_storeN_noabort, x->result.address, shapes.result, shapes.target.size);
    if (x->mode == TRANSFER_COMPARE) {
        __asan_loadN_noabort(x->expected, shapes.target.size);
    }
}
