/* A number for a text, by which processes compare it. */
#pragma once

#include <stdint.h>

/* Is FNV-1a, kept between 2 and INT64_MAX so that it is neither a flag nor negative. */
static inline uint64_t digest(const char *text)
{
    uint64_t hash = 14695981039346656037U;
    for (; *text != '\0'; text++) {
        hash = (hash ^ (unsigned char)*text) * 1099511628211U;
    }
    return hash >> 1 | 2;
}
