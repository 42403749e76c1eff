/* Has AddressSanitizer check an operation's buffers, as it does in a host's memcpy. Ours, and the kernel's, pass it by. */
#pragma once

#include "../core/base.h"

bool sanitizer_is_present(void);

/* Returns if there is no sanitizer, or it has nothing to report or is set to go on. */
void sanitizer_check(const struct shmrma_transfer *x);
