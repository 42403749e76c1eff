/* The fork handlers themselves, for a preloaded library that stands in for the C library's functions. */
#ifndef SHMRMA_FORK_HANDLERS_H
#define SHMRMA_FORK_HANDLERS_H

/* Passes them to pthread_atfork, the first time. They cannot be removed, so the library must stay loaded. */
int fork_register(void);

void fork_prepare(void);
void fork_resume_parent(void);
void fork_start_child(void);

#endif
