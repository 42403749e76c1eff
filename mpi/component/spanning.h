/* Windows that span nodes: another component's module, whose entries lead through span/span.h. */
#pragma once

#include "module.h"

#include "../calls/calls.h"
#include "../span/span.h"

/* Follows watch_declined_window. The window owns the span from here on. */
void spanning_take(ompi_win_t *win, struct span *span, int model);

struct span *spanning_span_of(ompi_win_t *win);

/* Replaces some of the host's calls by ones that skip its bindings on the way to a node-mate. */
void spanning_shorten(struct calls *hosts);
