/*
 * A quick plan is a plan that repeats a constructor's arguments as they are. It takes a small part
 * of the time that the engine's compiler does, so it serves a shape until that proves to recur.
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
