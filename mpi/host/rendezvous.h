/* How the host moves its large messages within a node. */
#pragma once

/*
 * By default the receiver copies, and a swap stops the receiver. If the host is set to let the
 * sender write instead, at any address, this returns a sentence that says so, and otherwise NULL.
 */
const char *senders_write_here(void);
