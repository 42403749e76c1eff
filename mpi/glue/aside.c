#include "aside.h"

#include <stdatomic.h>

#include "failure.h"
#include "tally.h"

#define DESCRIBE(reason, name, told, words) [REASON_##reason] = {name, words, told},
static const struct {
    const char *name, *words;
    bool told;
} reasons[REASON_COUNT] = {REASONS(DESCRIBE)};

const char *reason_name(enum reason reason)
{
    return reasons[reason].name;
}

const char *reason_words(enum reason reason)
{
    return reasons[reason].words;
}

void step_aside(const char *call, enum reason reason, bool speaks, const char *detail)
{
    static atomic_bool known[REASON_COUNT];
    tally_window(call, reason, speaks, detail);
    bool is_news = !atomic_exchange(&known[reason], true) && speaks && reasons[reason].told;
    if (is_news || verbose()) {
        say("%s is left to the host MPI: %s%s%s", call, reasons[reason].words, detail != NULL ? ": " : "",
            detail != NULL ? detail : "");
    }
}
