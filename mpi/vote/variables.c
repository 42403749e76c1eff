#include "variables.h"

#include <stdatomic.h>
#include <stdio.h>
#include <unistd.h>

#include "../host/failure.h"
#include "../presence/presence.h"
#include "generated.h"

bool is_disabled(void)
{
    static atomic_int disabled = -1;
    if (disabled < 0) {
        disabled = setting_is("SHMRMA_DISABLE", WORDS_FOR_ON);
    }
    return disabled;
}

static bool is_unknown(const char *entry)
{
#define VARIABLE(variable, ...) variable "=",
    static const char *const known[] = {SETTINGS(VARIABLE)};
    const char *value = strchr(entry, '=');
    bool unknown = strncmp(entry, "SHMRMA_", strlen("SHMRMA_")) == 0 && value != NULL && value[1] != '\0';
    for (size_t i = 0; unknown && i < sizeof known / sizeof *known; i++) {
        unknown = strncmp(entry, known[i], strlen(known[i])) != 0;
    }
    return unknown;
}

void warn_of_unknown_variables(void)
{
    static atomic_bool checked;
    if (atomic_exchange(&checked, true)) {
        return;
    }
    char names[512] = "";
    for (char **entry = environ; entry != NULL && *entry != NULL; entry++) {
        if (is_unknown(*entry)) {
            size_t used = strlen(names);
            (void)snprintf(names + used, sizeof names - used, " %.*s", (int)strcspn(*entry, "="), *entry);
        }
    }
    if (names[0] != '\0' && presence_is_first_to_say("variables")) {
        say("warning: ignoring unknown variables:%s", names);
    }
}
