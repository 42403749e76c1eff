// Random derived datatypes, each with a plain list of where its elements lie.
#ifndef SCATTER_H
#define SCATTER_H

#include "cases.h"

struct scatter {
    int count;
    MPI_Datatype type;
    int elements;       // in all instances
    MPI_Aint *offsets;  // of each, in order; no two elements overlap
    MPI_Aint low, high; // they lie between these
};

int random_below(int limit); // the same series in every run
void random_restart(unsigned seed);

// The result is committed. One gap in it may be about as wide as is given.
struct scatter random_scatter(MPI_Datatype element, int elements, MPI_Aint wide_gap);
void free_scatter(struct scatter *s);

#endif
