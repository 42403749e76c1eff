/* Why a window is left to the host MPI, and who tells the user. */
#pragma once

#include <stdbool.h>

/*
 * Each reason with its name, whether it is told without SHMRMA_VERBOSE, and its text.
 * Of several, the last counts. Ranks of different builds compare them, so the order is fixed.
 */
#define REASONS(X)                                                                                   \
    X(ENGINE_FAILED, "engine_failed", true, "the engine cannot open the window")                     \
    X(ARGUMENTS, "arguments", true, "the engine cannot expose this memory")                          \
    X(RESOURCES, "resources", true, "the engine lacks a resource")                                   \
    X(NO_HANDLE, "no_handle", true, "the host MPI gives no handle for the engine's window")          \
    X(NO_ENGINE, "no_engine", true, "the engine does not start")                                     \
    X(GPU, "gpu", false, "a GPU driver is loaded; if no one-sided call gets GPU memory, set SHMRMA_GPU_BUFFERS=0") \
    X(UNTOUCHABLE, "untouchable", false, "the CPU cannot touch a rank's memory, as if it were a GPU's") \
    X(VALGRIND, "valgrind", true, "valgrind is checking a rank, and would not see what other ranks write") \
    X(BUILDS_DIFFER, "builds_differ", true, "the ranks run different builds of shmrma")              \
    X(NODES, "nodes", false, "the ranks are on more than one node")                                  \
    X(INFO_KEY, "info_key", false, "the info key shmrma_disable is set")                             \
    X(DISABLED, "disabled", false, "SHMRMA_DISABLE is set")                                          \
    X(BYPASSED, "bypassed", false, "a rank passes all its calls to the host")                        \
    X(WORLDS, "worlds", false, "the ranks come from more than one MPI_COMM_WORLD")                   \
    X(ABSENT, "absent", true, "not all ranks have the engine")

#define NAME_REASON(name, ...) REASON_##name,
enum reason { NO_REASON, REASONS(NAME_REASON) REASON_COUNT };

/*
 * Every rank of every window that is left to the host passes through here once. One of
 * them tells the user for all. detail may be NULL.
 */
void note_left_to_host(const char *call, enum reason reason, bool tells_user, const char *detail);
