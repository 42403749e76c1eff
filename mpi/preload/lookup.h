/* Finds what a name would mean to the program if the preloaded library were not there. */
#pragma once

#include <stdbool.h>

/* The definition among the global symbols, or NULL. */
void *next_global(const char *name);

/* The same, or else that of a library loaded with RTLD_LOCAL: one that the caller needs, or failing that any. */
void *next_definition(const char *name, const void *caller);

/* Opens the first object that brought in this definition. It lists a profiler, if it needs one, before the MPI. */
void *open_scope(const char *name, const void *definition);

/* The definition that code in that object gets, or NULL. */
void *next_in_scope(void *scope, const char *name);

/* The file of the object that holds an address, or "". */
const char *file_of(const void *address);

bool in_one_object(const void *address, const void *other);

/* Whether the object that holds an address imports or exports the name. */
bool object_names(const void *address, const char *name);
