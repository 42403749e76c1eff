/* Loads the Go engine, which a program without windows never does. */
#pragma once

#include "../engine/engine.h"
#include "failure.h"

#define ENGINE_FIELD(name, parameters) __typeof__(shmrma_##name) *(name);

/* Valid once engine_load has succeeded. */
extern __attribute__((visibility("hidden"))) struct engine {
    struct shmrma_machine machine;
    SHMRMA_CALLS(ENGINE_FIELD)
    SHMRMA_NOTICES(ENGINE_FIELD)
} engine;

bool engine_is_loaded(void);

/* rank names this process in the engine's messages. */
struct failure engine_load(int rank);
