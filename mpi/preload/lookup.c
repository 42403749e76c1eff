#include "lookup.h"

#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <stdio.h>
#include <string.h>

/* A failed search must leave no error for the program's next dlerror. */
static void *quietly(void *found)
{
    if (found == NULL) {
        (void)dlerror();
    }
    return found;
}

static struct link_map *object_of(const void *address)
{
    Dl_info info;
    struct link_map *object = NULL;
    return dladdr1(address, &info, (void **)&object, RTLD_DL_LINKMAP) != 0 ? object : NULL;
}

const char *file_of(const void *address)
{
    const struct link_map *object = object_of(address);
    return object != NULL ? object->l_name : "";
}

bool in_one_object(const void *address, const void *other)
{
    return object_of(address) == object_of(other);
}

bool object_names(const void *address, const char *name)
{
    const struct link_map *object = object_of(address);
    ElfW(Addr) names = 0;
    size_t size = 0;
    for (const ElfW(Dyn) *entry = object != NULL ? object->l_ld : NULL; entry != NULL && entry->d_tag != DT_NULL; entry++) {
        if (entry->d_tag == DT_STRTAB) { /* the loader relocates it unless the section is read-only */
            names = entry->d_un.d_ptr + (entry->d_un.d_ptr < object->l_addr ? object->l_addr : 0);
        } else if (entry->d_tag == DT_STRSZ) {
            size = entry->d_un.d_val;
        }
    }
    return names != 0 && memmem((const void *)names, size, name, strlen(name) + 1) != NULL;
}

/* LD_PRELOAD may name several copies of this library. The first does the work, and looks past the others with this. */
__attribute__((visibility("default"))) void *shmrma_next_global(const char *name)
{
    return next_global(name);
}

void *next_global(const char *name)
{
    void *found = quietly(dlsym(RTLD_NEXT, name));
    __typeof__(shmrma_next_global) *copy = quietly(dlsym(RTLD_NEXT, "shmrma_next_global"));
    return copy != NULL && in_one_object(found, copy) ? copy(name) : found;
}

/* The program's own handle would search the global symbols, and so find us. */
static void *open_library(const char *file)
{
    void *library = file[0] != '\0' ? quietly(dlopen(file, RTLD_LAZY | RTLD_NOLOAD)) : NULL;
    if (library != NULL && quietly(dlsym(library, "shmrma_next_global")) != NULL) {
        dlclose(library);
        return NULL;
    }
    return library;
}

static void *needed_by(const char *file, const char *name)
{
    void *library = open_library(file);
    if (library == NULL) {
        return NULL;
    }
    void *found = quietly(dlsym(library, name));
    dlclose(library);
    return found;
}

struct listing {
    int skip;
    char *file;
};

static int copy_file_name(struct dl_phdr_info *object, size_t size, void *data)
{
    (void)size;
    struct listing *listing = data;
    return listing->skip-- == 0 && snprintf(listing->file, PATH_MAX, "%s", object->dlpi_name) >= 0;
}

/* One at a time, since dlopen within dl_iterate_phdr takes the loader's locks in the wrong order. */
static bool loaded_file(int index, char file[static PATH_MAX])
{
    return dl_iterate_phdr(copy_file_name, &(struct listing){index, file}) != 0;
}

void *next_definition(const char *name, const void *caller)
{
    void *found = next_global(name);
    if (found == NULL) {
        found = needed_by(file_of(caller), name);
    }
    char file[PATH_MAX];
    for (int i = 0; found == NULL && loaded_file(i, file); i++) {
        found = needed_by(file, name);
    }
    return found;
}

void *open_scope(const char *name, const void *definition)
{
    char file[PATH_MAX];
    for (int i = 0; loaded_file(i, file); i++) {
        if (needed_by(file, name) == definition) {
            return open_library(file);
        }
    }
    return NULL;
}

void *next_in_scope(void *scope, const char *name)
{
    void *found = next_global(name);
    return found != NULL || scope == NULL ? found : quietly(dlsym(scope, name));
}
