/* The host gets what the pool should not or cannot give. */
#include "alloc_mem.h"

#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

#include "../util/checkers.h"
#include "../util/setting.h"
#include "generated.h"

/* Not every mpi.h declares it, since MPI 4 deprecates it. */
extern int info_get(MPI_Info info, const char *key, int length, char *value, int *found) __asm__("PMPI_Info_get");

static struct calls host;
static atomic_bool accepted; /* the host has served a call, so MPI has started */
static atomic_bool sharing;

/* Each MPI has its own keys for pinned, device or high-bandwidth memory, such as Open MPI's mpool_hints. */
static bool asks_for_special_memory(const char *key)
{
    static const char *const parts[] = {"kind", "mpool", "bind", "hbw", "huge", "page_size", "device", "gpu"};
    for (size_t i = 0; i < sizeof parts / sizeof *parts; i++) {
        if (strcasestr(key, parts[i]) != NULL) {
            return true;
        }
    }
    return false;
}

/* Returns why the host should serve the call, or NULL. */
static const char *read_info(MPI_Info info, int keys, size_t *alignment)
{
    for (int i = 0, found = 0; i < keys; i++) {
        char key[MPI_MAX_INFO_KEY + 1] = "";
        char value[MPI_MAX_INFO_VAL + 1] = "";
        PMPI_Info_get_nthkey(info, i, key);
        info_get(info, key, MPI_MAX_INFO_VAL, value, &found);
        if (asks_for_special_memory(key)) {
            return "an info key asks for special memory";
        }
        if (strcmp(key, "shmrma_disable") == 0 && is_one_of(value, WORDS_FOR_ON)) {
            return "the info key shmrma_disable is set";
        }
        if (strcmp(key, "mpi_minimum_memory_alignment") == 0) {
            char *rest = NULL;
            *alignment = strtoul(value, &rest, 10);
            if (rest[strspn(rest, " ")] != '\0' || __builtin_popcountl(*alignment) != 1 || *alignment > HEAP_MAX_ALIGNMENT) {
                return "the alignment is not a power of two up to 2^30";
            }
        }
    }
    return NULL;
}

/* Lets the host judge the first call, in case MPI has not started. By then the component has passed on its settings. */
static int ask_host_once(void)
{
    void *trial = NULL;
    int code = host.Alloc_mem(1, MPI_INFO_NULL, &trial);
    if (code == MPI_SUCCESS) {
        host.Free_mem(trial);
        sharing = !setting_is("SHMRMA_HOST_ALLOC_MEM", WORDS_FOR_ON) && !malloc_is_checked();
        accepted = true;
    }
    return code;
}

static int alloc_mem(MPI_Aint size, MPI_Info info, void *base)
{
    if (size <= 0 || base == NULL || !info) {
        return host.Alloc_mem(size, info, base);
    }
    int keys = 0;
    int code = accepted ? MPI_SUCCESS : ask_host_once();
    if (code == MPI_SUCCESS && sharing && info != MPI_INFO_NULL) {
        code = PMPI_Info_get_nkeys(info, &keys);
    }
    if (code != MPI_SUCCESS) {
        return code;
    }
    if (sharing) {
        size_t alignment = 1;
        const char *reason = read_info(info, keys, &alignment);
        void *block = reason == NULL ? host.pool_allocate((size_t)size, alignment, &reason) : NULL;
        if (block != NULL) {
            memcpy(base, &block, sizeof block);
            return MPI_SUCCESS;
        }
        if (setting_is("SHMRMA_VERBOSE", WORDS_FOR_ON)) {
            (void)fprintf(stderr, "shmrma: MPI_Alloc_mem of %ld bytes is left to the host MPI: %s\n", (long)size, reason);
        }
    }
    return host.Alloc_mem(size, info, base);
}

/* The host would pass such a pointer to free. */
static int refuse_base(void *base)
{
    MPI_Errhandler handler = MPI_ERRORS_RETURN;
    int code = PMPI_Comm_get_errhandler(MPI_COMM_WORLD, &handler);
    if (code != MPI_SUCCESS) {
        return code;
    }
    if (handler != MPI_ERRORS_RETURN || setting_is("SHMRMA_VERBOSE", WORDS_FOR_ON)) {
        (void)fprintf(stderr, "shmrma: MPI_Free_mem: %p is inside a block of MPI_Alloc_mem, or has been freed\n", base);
    }
    PMPI_Errhandler_free(&handler);
    PMPI_Comm_call_errhandler(MPI_COMM_WORLD, MPI_ERR_BASE);
    return MPI_ERR_BASE;
}

static int free_mem(void *base)
{
    enum pool_freed freed = host.pool_free(base);
    if (freed == POOL_FREED) {
        return MPI_SUCCESS;
    }
    return freed == POOL_NOT_OURS ? host.Free_mem(base) : refuse_base(base);
}

void take_memory_calls(struct calls *ours, const struct calls *hosts)
{
    host = *hosts;
    ours->Alloc_mem = alloc_mem;
    ours->Free_mem = free_mem;
}
