/*
 * Makes a quick plan: one that repeats a constructor's arguments as they are, and serves a shape until that proves to recur.
 *
 * It repeats the arithmetic of internal/layout's constructors on purpose. Programs make a type of a new shape
 * for each operation, and entering Go to compile it would make that operation over ten times as slow.
 */
#pragma once

#include "base.h"

/* Returns the most bytes that the quick plan of a recipe takes. */
size_t quick_plan_bytes(const struct shmrma_recipe *recipe);

/*
 * Describes a type of one dense part, with its plan in that many bytes of memory, and without a layout.
 * Returns false for what it leaves to the compiler, every error included.
 */
bool quick_plan_make(const struct shmrma_recipe *recipe, const struct shmrma_type *part, void *memory, struct shmrma_type *type);
