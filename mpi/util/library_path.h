/* Finds the project's libraries relative to each other, wherever they are installed. */
#pragma once

#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Writes the path of a file, given relative to the folder of the calling library. */
static inline void path_from_library(char path[static PATH_MAX], const char *relative)
{
    static const char in_this_library = 0;
    Dl_info library;
    if (dladdr(&in_this_library, &library) == 0 || realpath(library.dli_fname, path) == NULL) {
        path[0] = '\0';
    }
    char *slash = strrchr(path, '/');
    size_t folder = slash == NULL ? 0 : (size_t)(slash + 1 - path);
    (void)snprintf(path + folder, PATH_MAX - folder, "%s", relative);
}
