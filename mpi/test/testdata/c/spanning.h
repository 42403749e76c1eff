// Windows over ranks on several nodes, which testdata/nodes/two-nodes provides.
#ifndef SPANNING_H
#define SPANNING_H

#include "cases.h"

// Faults that the hosts have on two nodes without the engine, and which the cases go round.
#ifdef OMPI_MAJOR_VERSION
#define OSC_PT2PT (OMPI_MAJOR_VERSION < 5) // hangs in a lock after NOCHECK and in local flushes; spoils long fetches
#define OSC_RDMA (OMPI_MAJOR_VERSION >= 5) // hangs on a put of an empty type
#else
#define OSC_PT2PT 0
#define OSC_RDMA 0
#endif
#ifdef MPICH_NUMVERSION
#define EARLY_REQUESTS (MPICH_NUMVERSION < 50000000) // MPI_Rget of a derived type is done before its data has come
#define POSTS_UNMATCHED 1 // MPI_Win_start counts a post that is for a later epoch, from a rank outside its group
#else
#define POSTS_UNMATCHED 0
#define EARLY_REQUESTS 0
#endif

enum memory { FROM_MPI, ASKED, UNASKED }; // MPI_Alloc_mem's, or malloc's with and without shmrma_adopt=always

// The two flavors that the engine serves, each on the two kinds of memory that it maps.
#define EACH_SPANNING(flavor, memory)                                                              \
    EACH_FLAVOR(flavor) for (enum memory memory = FROM_MPI; (memory) <= ASKED; (memory)++)

void *take_memory(enum memory memory, MPI_Aint bytes); // zeroed
void give_back(enum memory memory, void *base);

struct window window_over(MPI_Comm comm, enum flavor flavor, void *base, MPI_Aint bytes, MPI_Info info); // frees info
void free_window(struct window *w); // leaves the memory alone

struct window open_spanning(enum flavor flavor, enum memory memory, MPI_Aint bytes); // over the world
void close_spanning(struct window *w, enum memory memory);                           // after expect_shared_memory

int mate_of(int peer);     // the next rank on its node, or itself
int stranger_to(int peer); // a rank on another node
void dawdle(void);         // inside MPI, long enough for a rank that fails to wait to get ahead

#endif
