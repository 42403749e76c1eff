/* Recognises the tools that watch a program's memory from inside its process. */
#pragma once

#include <dlfcn.h>
#include <link.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

enum valgrind {
    NO_VALGRIND,
    VALGRIND_COUNTS, /* callgrind, cachegrind */
    VALGRIND_CHECKS, /* memcheck, helgrind, DRD, massif, DHAT: these load a library of their own beside the core's */
};

static inline int note_valgrind_library(struct dl_phdr_info *library, size_t size, void *found)
{
    (void)size;
    const char *name = basename(library->dlpi_name);
    if (strstr(name, "vgpreload_") == name) {
        *(enum valgrind *)found = strstr(name, "vgpreload_core-") == name ? VALGRIND_COUNTS : VALGRIND_CHECKS;
    }
    return *(enum valgrind *)found == VALGRIND_CHECKS;
}

/* The environment would not tell: a program that valgrind does not follow may inherit it. */
static inline enum valgrind running_valgrind(void)
{
    static int known = -1;
    if (__atomic_load_n(&known, __ATOMIC_RELAXED) < 0) {
        enum valgrind found = NO_VALGRIND;
        dl_iterate_phdr(note_valgrind_library, &found);
        __atomic_store_n(&known, (int)found, __ATOMIC_RELAXED);
    }
    return (enum valgrind)__atomic_load_n(&known, __ATOMIC_RELAXED);
}

static inline void *library_of(const void *function)
{
    Dl_info info = {0};
    dladdr(function, &info);
    return info.dli_fbase;
}

/*
 * Whether a tool watches the bounds and the lives of malloc's blocks. A sanitizer that gcc has linked
 * statically exports no name of its own, but like all checkers it rounds no size up.
 */
static inline bool malloc_is_checked(void)
{
    if (running_valgrind() == VALGRIND_CHECKS || dlsym(RTLD_DEFAULT, "__sanitizer_get_allocated_size") != NULL) {
        return true;
    }
    (void)dlerror();
    size_t (*usable_size)(void *) = dlsym(RTLD_DEFAULT, "malloc_usable_size");
    if (usable_size == NULL || library_of(usable_size) != library_of(dlsym(RTLD_DEFAULT, "malloc"))) {
        return false;
    }
    void *block = malloc(1);
    bool exact = block != NULL && usable_size(block) == 1;
    free(block);
    return exact;
}
