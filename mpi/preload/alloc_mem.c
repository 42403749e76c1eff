/* MPI_Alloc_mem and MPI_Free_mem, for both preloaded libraries. The host gets what the pool should not or cannot give. */
#include <dlfcn.h>
#include <mpi.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "../glue/spelling.h"
#include "../glue/tools.h"
#include "../resident/pool.h"
#include "words.h"

#define EXPORT __attribute__((visibility("default")))

/* As wide as any MPI's handles, so that a program on another MPI than this build's gets its call through. */
typedef int alloc_call(MPI_Aint size, uintptr_t info, void *base);

static struct {
    alloc_call *Alloc_mem;
    __typeof__(PMPI_Free_mem) *Free_mem;
    __typeof__(PMPI_Info_get_nkeys) *Info_get_nkeys;
    __typeof__(PMPI_Info_get_nthkey) *Info_get_nthkey;
    int (*Info_get)(MPI_Info info, const char *key, int length, char *value, int *found);
    __typeof__(PMPI_Comm_call_errhandler) *Comm_call_errhandler;
    __typeof__(PMPI_Comm_get_errhandler) *Comm_get_errhandler;
    __typeof__(PMPI_Errhandler_free) *Errhandler_free;
    MPI_Errhandler errors_return;
    MPI_Info no_info;
    MPI_Comm world;
    bool is_this_builds;
} host;

static atomic_bool accepted; /* the host has served a call, so MPI has started */
static atomic_bool sharing;

static void *find(void *library, const char *name)
{
    void *symbol = dlsym(library, name);
    if (symbol == NULL) {
        (void)fprintf(stderr, "shmrma: %s: run make mpi with the compiler of this program's MPI\n", dlerror());
        _exit(EXIT_FAILURE);
    }
    return symbol;
}

#ifdef OPEN_MPI
/* A program that names one of Open MPI's objects may hold the copy that counts. */
static void *find_object(void *library, const char *name)
{
    void *object = dlsym(RTLD_DEFAULT, name);
    return object != NULL ? object : find(library, name);
}
#endif

static void bind_host(void)
{
    void *library = dlopen(HOST_LIBRARY, RTLD_LAZY | RTLD_NOLOAD);
    host.is_this_builds = library != NULL;
#define FIND(name) host.name = find(library != NULL ? library : RTLD_NEXT, "PMPI_" #name)
    FIND(Alloc_mem);
    FIND(Free_mem);
    if (!host.is_this_builds) {
        return;
    }
    FIND(Info_get_nkeys);
    FIND(Info_get_nthkey);
    FIND(Info_get);
    FIND(Comm_call_errhandler);
    FIND(Comm_get_errhandler);
    FIND(Errhandler_free);
#ifdef OPEN_MPI
    host.no_info = find_object(library, "ompi_mpi_info_null");
    host.world = find_object(library, "ompi_mpi_comm_world");
    host.errors_return = find_object(library, "ompi_mpi_errors_return");
#else
    host.errors_return = MPI_ERRORS_RETURN;
    host.no_info = MPI_INFO_NULL;
    host.world = MPI_COMM_WORLD;
#endif
}

static void find_host(void)
{
    static pthread_once_t bound = PTHREAD_ONCE_INIT;
    pthread_once(&bound, bind_host);
}

static bool setting_is(const char *name, const char *words)
{
    const char *value = getenv(name);
    return value != NULL && is_one_of(value, words);
}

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
        host.Info_get_nthkey(info, i, key);
        host.Info_get(info, key, MPI_MAX_INFO_VAL, value, &found);
        if (asks_for_special_memory(key)) {
            return "an info key asks for special memory";
        }
        if (strcmp(key, "shmrma_disable") == 0 && is_one_of(value, WORDS_FOR_ON)) {
            return "the info key shmrma_disable is set";
        }
        if (strcmp(key, "mpi_minimum_memory_alignment") == 0) {
            char *rest = NULL;
            *alignment = strtoul(value, &rest, 10);
            if (rest[strspn(rest, " ")] != '\0' || __builtin_popcountl(*alignment) != 1 || *alignment > WINDOW_MAX_ALIGNMENT) {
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
    int code = host.Alloc_mem(1, (uintptr_t)host.no_info, &trial);
    if (code == MPI_SUCCESS) {
        host.Free_mem(trial);
        sharing = !setting_is("SHMRMA_HOST_ALLOC_MEM", WORDS_FOR_ON) && !malloc_is_checked();
        accepted = true;
    }
    return code;
}

EXPORT alloc_call alloc_mem __asm__("PMPI_Alloc_mem");
int alloc_mem(MPI_Aint size, uintptr_t any_info, void *base)
{
    find_host();
    MPI_Info info = (MPI_Info)any_info;
    if (!host.is_this_builds || size <= 0 || base == NULL || !info) {
        return host.Alloc_mem(size, any_info, base);
    }
    int keys = 0;
    int code = accepted ? MPI_SUCCESS : ask_host_once();
    if (code == MPI_SUCCESS && sharing && info != host.no_info) {
        code = host.Info_get_nkeys(info, &keys);
    }
    if (code != MPI_SUCCESS) {
        return code;
    }
    if (sharing) {
        size_t alignment = 1;
        const char *reason = read_info(info, keys, &alignment);
        void *block = reason == NULL ? pool_allocate((size_t)size, alignment, &reason) : NULL;
        if (block != NULL) {
            memcpy(base, &block, sizeof block);
            return MPI_SUCCESS;
        }
        if (setting_is("SHMRMA_VERBOSE", WORDS_FOR_ON)) {
            (void)fprintf(stderr, "shmrma: MPI_Alloc_mem of %ld bytes is left to the host MPI: %s\n", (long)size, reason);
        }
    }
    return host.Alloc_mem(size, any_info, base);
}

/* The host would pass such a pointer to free. */
static int refuse_base(void *base)
{
    MPI_Errhandler handler = host.errors_return;
    int code = host.Comm_get_errhandler(host.world, &handler);
    if (code != MPI_SUCCESS) {
        return code;
    }
    if (handler != host.errors_return || setting_is("SHMRMA_VERBOSE", WORDS_FOR_ON)) {
        (void)fprintf(stderr, "shmrma: MPI_Free_mem: %p is inside a block of MPI_Alloc_mem, or has been freed\n", base);
    }
    host.Errhandler_free(&handler);
    host.Comm_call_errhandler(host.world, MPI_ERR_BASE);
    return MPI_ERR_BASE;
}

EXPORT int PMPI_Free_mem(void *base)
{
    enum pool_freed freed = pool_free(base);
    if (freed == POOL_FREED) {
        return MPI_SUCCESS;
    }
    find_host();
    return freed == POOL_NOT_OURS ? host.Free_mem(base) : refuse_base(base);
}

EXPORT alloc_call profiled_alloc_mem __asm__("MPI_Alloc_mem") __attribute__((alias("PMPI_Alloc_mem")));
EXPORT int MPI_Free_mem(void *base) __attribute__((alias("PMPI_Free_mem")));
