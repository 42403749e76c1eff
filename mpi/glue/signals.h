/* Lets the Go runtime and the program's signal handlers live in one process. */
#pragma once

/* Is dlopen for a library that starts Go. */
void *dlopen_go(const char *path);

/* Gives SA_ONSTACK to the handlers that lack it: they would overflow a goroutine's stack. */
void keep_handlers_off_go_stacks(void);
