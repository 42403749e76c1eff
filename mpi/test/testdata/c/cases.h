// Every rank runs every case. A case works for any number of ranks above one.
#ifndef CASES_H
#define CASES_H

#define _GNU_SOURCE // NOLINT(bugprone-reserved-identifier)
#include <mpi.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum needs {
    PORTABLE = 0,
    ENGINE = 1,   // what no host MPI promises
    POINTERS = 2, // a route that maps memory
    THREADS = 4,  // MPI_THREAD_MULTIPLE
    NAMED = 8,    // a launch of its own: it runs only when named in full
    SPANNING = 16, // ranks on several nodes
};

void add_case(const char *name, void (*body)(void), unsigned needs);

#define CASE(name, needs)                                                                          \
    static void name(void);                                                                        \
    __attribute__((constructor)) static void add_##name(void) { add_case(#name, name, needs); }    \
    static void name(void)

// A failed check fails its case, which goes on so that the ranks stay in step.
__attribute__((format(printf, 4, 5))) bool check(bool ok, const char *file, int line, const char *format, ...);
bool check_equal(long long got, long long want, const char *file, int line, const char *text);

#define CHECKF(ok, ...) check(ok, __FILE__, __LINE__, __VA_ARGS__)
#define CHECK(ok) CHECKF(ok, "%s", #ok)
#define EQUAL(got, want) check_equal((long long)(got), (long long)(want), __FILE__, __LINE__, #got)
#define COUNT(array) ((int)(sizeof(array) / sizeof((array)[0])))

extern int rank, ranks, left, right;
extern bool bare, pointers, spanning;

enum flavor { CREATE, ALLOCATE, DYNAMIC, SHARED };
// Across nodes, an allocate window is the host's alone.
#define EACH_FLAVOR(flavor)                                                                        \
    for (enum flavor flavor = CREATE; (flavor) <= (pointers ? SHARED : DYNAMIC); (flavor) += spanning ? DYNAMIC : 1)

enum { MAX_RANKS = 16 };
extern int node_of[MAX_RANKS]; // the first rank with the same host name; only with --spanning

// A window of zeroes over MPI_COMM_WORLD, with a displacement unit of one byte.
struct window {
    MPI_Win win;
    enum flavor flavor;
    void *base;
    MPI_Aint at[MAX_RANKS]; // the displacement of each rank's base
};

struct window open_window(enum flavor flavor, MPI_Aint bytes);                    // on the engine
struct window open_window_with(enum flavor flavor, MPI_Aint bytes, MPI_Info info); // on either; frees info
void close_window(struct window *w);
MPI_Win create_window(void *base, MPI_Aint bytes, int unit, MPI_Comm comm); // on the engine

bool served(MPI_Win win);
bool is_left_to_host(MPI_Win win); // by design
#define SERVED(win) CHECKF(served(win) || is_left_to_host(win), "the engine does not serve this window")
void expect_shared_memory(struct window *w); // between node-mates; is collective, outside epochs

MPI_Info info_of(const char *key, const char *value);
const char *info_value(MPI_Win win, const char *key); // NULL if absent; valid until the next call
MPI_Group group_of(int count, const int *members);
void *zeroes(size_t bytes);
void *peer_memory(MPI_Win win, int peer, MPI_Aint bytes); // by MPI_Win_shared_query; ends the job without it
void pass_ranks_round(struct window *w);                  // shows that a window of an int or more works
long entries_into_go(void);                               // so far, by all threads; needs a window first
void barrier(void);
void wait_for(int count, MPI_Request *requests); // at most four

#endif
