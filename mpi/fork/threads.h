#ifndef SHMRMA_FORK_THREADS_H
#define SHMRMA_FORK_THREADS_H

/*
 * Stops all but one of the threads in the directory /proc/PID/task, by tracing them.
 * The caller is a process that shares their descriptors. They run again when it exits.
 */
void stop_threads(int tasks, long except);

#endif
