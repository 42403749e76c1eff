/* What the writers of a rank's record share. internal/jobreport reads it: JSON objects, one after another. */
#pragma once

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "../util/setting.h"

static inline bool report_wants_text(void)
{
    return setting_is("SHMRMA_REPORT", WORDS_FOR_ON);
}

/* Writes the path that a variable holds, without the spaces around it, and returns whether there is one. */
static inline bool path_setting(const char *variable, char *path, size_t room)
{
    const char *value = getenv(variable);
    (void)snprintf(path, room, "%s", value != NULL ? value + strspn(value, " \t\n") : "");
    for (size_t length = strlen(path); length > 0 && strchr(" \t\n", path[length - 1]) != NULL;) {
        path[--length] = '\0';
    }
    return path[0] != '\0';
}

static inline bool report_is_wanted(void)
{
    char start[2];
    return report_wants_text() || path_setting("SHMRMA_REPORT_JSON", start, sizeof start);
}

/* Writes a member and a comma. text may be NULL. */
static inline void record_text(FILE *record, const char *key, const char *text)
{
    (void)fprintf(record, "\"%s\":\"", key);
    for (const unsigned char *c = (const unsigned char *)text; c != NULL && *c != '\0'; c++) {
        (void)fprintf(record, *c < ' ' || *c == '"' || *c == '\\' ? "\\u%04x" : "%c", *c);
    }
    (void)fputs("\",", record);
}
