#pragma once

#include <stdatomic.h>

/* Rises after each call of sigaction or signal that may have installed a handler. */
extern __attribute__((visibility("default"))) atomic_uint shmrma_handlers_installed;
