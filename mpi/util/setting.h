/* How the values of settings and info keys may be spelt. */
#pragma once

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#define WORDS_FOR_ON "true 1 yes on"
#define WORDS_FOR_OFF "false 0 no off"

/* Whether text is one of the words of a list such as "yes on", in any case and between any spaces. */
static inline bool is_one_of(const char *text, const char *words)
{
    text += strspn(text, " ");
    while (*words != '\0') {
        size_t length = strcspn(words, " ");
        if (strncasecmp(text, words, length) == 0 && text[length + strspn(text + length, " ")] == '\0') {
            return true;
        }
        words += length + strspn(words + length, " ");
    }
    return false;
}

static inline bool setting_is(const char *name, const char *words)
{
    const char *value = getenv(name);
    return value != NULL && is_one_of(value, words);
}
