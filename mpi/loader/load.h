/* Loads the Go engine, which a program without windows never does. */
#pragma once

#include "../core/base.h"
#include "../host/failure.h"

/* rank names this process in the engine's messages. */
struct failure engine_load(int rank);
