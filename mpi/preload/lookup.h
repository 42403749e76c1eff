/* Finds what a name would mean to the program if the preloaded library were not there. */
#pragma once

#include <stdbool.h>

/* The definition among the global symbols, or NULL. */
void *next_global(const char *name);

/* The definition that code at the caller's address would have been bound to, or NULL. It may have been loaded with RTLD_LOCAL. */
void *next_for(const char *name, const void *caller);

/* The same, or else that of any loaded library: after a tail call, the caller is unknown. */
void *next_definition(const char *name, const void *caller);

/* Returns an address in the object that brought in this definition for good, and with it any profiler that it links. */
const void *hold_importer(const char *name, const void *definition);

/* The file of the object that holds an address, or "". */
const char *file_of(const void *address);

bool in_one_object(const void *address, const void *other);

/* Whether the object that holds an address imports or exports the name. */
bool object_names(const void *address, const char *name);
