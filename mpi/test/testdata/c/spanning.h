// Windows over ranks on several nodes, which testdata/nodes/two-nodes provides.
#ifndef SPANNING_H
#define SPANNING_H

#include "cases.h"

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
