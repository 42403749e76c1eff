/* The fork handlers themselves, for a preloaded library that stands in for the C library's functions. */
#pragma once

/*
 * Registers fork_await_child and fork_start_child, once. They should be the process's first, so that
 * no other handler runs until the child has its copy. The library must stay loaded.
 */
int fork_register_early(void);

void fork_prepare(void);
void fork_await_child(void);
void fork_resume_parent(void);
void fork_start_child(void);
