#include "hints.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "generated.h"

/* Each gets the value in lower case and without spaces, and returns it as it is reported, or NULL. */
typedef const char *parser(const char *value);

static const char *parse_switch(const char *value)
{
    if (is_one_of(value, WORDS_FOR_ON)) {
        return "true";
    }
    return is_one_of(value, WORDS_FOR_OFF) ? "false" : NULL;
}

static const char *parse_ordering(const char *value)
{
    char list[HINT_SIZE];
    char *rest = list;
    (void)snprintf(list, sizeof list, "%s", value);
    while (rest != NULL && is_one_of(strsep(&rest, ","), "rar raw war waw")) {
        if (rest == NULL) {
            return value;
        }
    }
    return is_one_of(value, "none") ? value : NULL;
}

static const char *parse_ops(const char *value)
{
    return is_one_of(value, "same_op same_op_no_op") ? value : NULL;
}

static const char *parse_number(const char *value)
{
    return value[0] != '\0' && value[strspn(value, "0123456789")] == '\0' ? value : NULL;
}

static const char *parse_alignment(const char *value)
{
    unsigned long long bytes = parse_number(value) != NULL ? strtoull(value, NULL, 10) : 0;
    return __builtin_popcountll(bytes) == 1 && bytes <= HEAP_MAX_ALIGNMENT ? value : NULL;
}

static const char *parse_policy(const char *value)
{
    return is_one_of(value, "auto always never") ? value : NULL;
}

static const struct {
    const char *key;
    char initial[HINT_SIZE];
    parser *parse;
    const char *expected; /* if a wrong value is an error */
} table[HINTS] = {
    [HINT_NO_LOCKS] = {"no_locks", "false", parse_switch, NULL},
    [HINT_ACCUMULATE_ORDERING] = {"accumulate_ordering", "rar,raw,war,waw", parse_ordering, NULL},
    [HINT_ACCUMULATE_OPS] = {"accumulate_ops", "same_op_no_op", parse_ops, NULL},
    [HINT_ACCUMULATE_GRANULARITY] = {"mpi_accumulate_granularity", "0", parse_number, NULL},
    [HINT_SAME_SIZE] = {"same_size", "false", parse_switch, NULL},
    [HINT_SAME_DISP_UNIT] = {"same_disp_unit", "false", parse_switch, NULL},
    [HINT_NONCONTIGUOUS] = {"alloc_shared_noncontig", "false", parse_switch, NULL},
    [HINT_ALIGNMENT] = {"mpi_minimum_memory_alignment", "", parse_alignment, NULL},
    [HINT_ADOPT] = {"shmrma_adopt", "", parse_policy, "auto, always or never"},
    [HINT_HUGE_PAGES] = {"shmrma_huge_pages", "", parse_policy, "auto, always or never"},
    [HINT_DISABLE] = {"shmrma_disable", "false", parse_switch, "true or false"},
};

const char *hint_key(enum hint hint)
{
    return table[hint].key;
}

bool hint_is_true(const struct hints *hints, enum hint hint)
{
    return strcmp(hints->values[hint], "true") == 0;
}

static bool set(struct hints *hints, enum hint hint, const char *value)
{
    char plain[HINT_SIZE] = "";
    for (size_t length = 0; *value != '\0'; value++) {
        if (length == sizeof plain - 1) {
            return false;
        }
        if (!isspace((unsigned char)*value)) {
            plain[length++] = (char)tolower((unsigned char)*value);
        }
    }
    const char *parsed = table[hint].parse(plain);
    return parsed != NULL && snprintf(hints->values[hint], HINT_SIZE, "%s", parsed) > 0;
}

static bool look_up(MPI_Info info, enum hint hint, char value[static MPI_MAX_INFO_VAL + 1])
{
    int found = 0;
    if (info != MPI_INFO_NULL) {
        PMPI_Info_get(info, table[hint].key, MPI_MAX_INFO_VAL, value, &found);
    }
    return found;
}

struct failure hints_read(struct hints *hints, MPI_Info info)
{
    char value[MPI_MAX_INFO_VAL + 1];
    for (enum hint hint = 0; hint < HINTS; hint++) {
        memcpy(hints->values[hint], table[hint].initial, HINT_SIZE);
        if (look_up(info, hint, value) && !set(hints, hint, value) && table[hint].expected != NULL) {
            return failure(MPI_ERR_INFO_VALUE, "the info key %s is \"%s\"; expected %s", table[hint].key, value,
                           table[hint].expected);
        }
    }
    return NO_FAILURE;
}

char *hint_change(struct hints *hints, const char *key, const char *value)
{
    for (enum hint hint = 0; hint < HINTS; hint++) {
        if (strcmp(key, table[hint].key) == 0) {
            if (hint < HINT_NONCONTIGUOUS && value != NULL) {
                set(hints, hint, value);
            }
            return hints->values[hint];
        }
    }
    return NULL;
}

void hints_change(struct hints *hints, MPI_Info info)
{
    char value[MPI_MAX_INFO_VAL + 1];
    for (enum hint hint = 0; hint < HINTS; hint++) {
        if (look_up(info, hint, value)) {
            hint_change(hints, table[hint].key, value);
        }
    }
}
