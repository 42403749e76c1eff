#include "reasons.h"

#include <stdatomic.h>

#include "../host/failure.h"
#include "../observe/tally.h"
#include "../presence/presence.h"

#define DESCRIBE(reason, name, told, text) [REASON_##reason] = {name, text, told},
static const struct {
    const char *name, *text;
    bool told;
} reasons[REASON_COUNT] = {REASONS(DESCRIBE)};

void note_left_to_host(const char *call, enum reason reason, bool tells_user, const char *detail)
{
    static atomic_bool known[REASON_COUNT];
    tally_left_to_host(call, tells_user, reasons[reason].name, reasons[reason].text, detail);
    bool is_news = !atomic_exchange(&known[reason], true) && tells_user && reasons[reason].told &&
                   presence_is_first_to_say(reasons[reason].name);
    if (is_news || verbose()) {
        say("%s is left to the host MPI: %s%s%s", call, reasons[reason].text, detail != NULL ? ": " : "",
            detail != NULL ? detail : "");
    }
}
