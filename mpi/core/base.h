/*
 * What all of mpi/core stands on: the engine's calls, its structures, and the ways to read them.
 * Nothing in this folder includes mpi.h.
 */
#pragma once

#include "../engine/engine.h"
#include "generated.h"

#define likely(condition) __builtin_expect(!!(condition), true)
#define unlikely(condition) __builtin_expect(!!(condition), false)
#define FAST_PATH static inline __attribute__((always_inline))

#define PEEK(word) __atomic_load_n(&(word), __ATOMIC_RELAXED)
#define ACQUIRE(word) __atomic_load_n(&(word), __ATOMIC_ACQUIRE)
#define RELEASE(word, value) __atomic_store_n(&(word), value, __ATOMIC_RELEASE)

#define SUCCEEDED ((struct shmrma_outcome){SHMRMA_OK, NULL})

#define ENGINE_FIELD(name, parameters) __typeof__(shmrma_##name) *(name);

/* Is filled in by loader/load.c, and valid once engine_is_loaded. */
extern __attribute__((visibility("hidden"))) struct engine {
    struct shmrma_machine machine;
    SHMRMA_CALLS(ENGINE_FIELD)
    SHMRMA_NOTICES(ENGINE_FIELD)
    bool is_loaded;
} engine;

static inline bool engine_is_loaded(void)
{
    return ACQUIRE(engine.is_loaded);
}

FAST_PATH void spin_pause(void)
{
#ifdef __x86_64__
    __builtin_ia32_pause();
#else
    __asm__ volatile("isb");
#endif
}
