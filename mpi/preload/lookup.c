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

static int count_object(struct dl_phdr_info *object, size_t size, void *count)
{
    (void)object, (void)size;
    ++*(int *)count;
    return 0;
}

static int objects_at_start = INT_MAX;

__attribute__((constructor)) static void count_objects_at_start(void)
{
    int count = 0;
    dl_iterate_phdr(count_object, &count);
    objects_at_start = count;
}

struct search {
    const char *file;
    int index;
};

static int find_object(struct dl_phdr_info *object, size_t size, void *data)
{
    (void)size;
    struct search *search = data;
    bool found = strcmp(object->dlpi_name, search->file) == 0;
    search->index += !found;
    return found;
}

static int place_in_load_order(const void *address)
{
    struct search search = {file_of(address), 0};
    dl_iterate_phdr(find_object, &search);
    return search.index;
}

/* A library that came after the caller may be global by now: Open MPI's start makes its own so. */
void *next_for(const char *name, const void *caller)
{
    void *global = next_global(name);
    int place = global != NULL ? place_in_load_order(global) : INT_MAX;
    if (place < objects_at_start || place < place_in_load_order(caller)) {
        return global;
    }
    return needed_by(file_of(caller), name) ?: global;
}

void *next_definition(const char *name, const void *caller)
{
    void *found = next_for(name, caller);
    char file[PATH_MAX];
    for (int i = 0; found == NULL && loaded_file(i, file); i++) {
        found = needed_by(file, name);
    }
    return found;
}

const void *hold_importer(const char *name, const void *definition)
{
    char file[PATH_MAX];
    for (int i = 0; loaded_file(i, file); i++) {
        void *library = needed_by(file, name) == definition ? open_library(file) : NULL;
        struct link_map *object = NULL;
        if (library != NULL && dlinfo(library, RTLD_DI_LINKMAP, &object) == 0) {
            return object->l_ld;
        }
    }
    return definition;
}
