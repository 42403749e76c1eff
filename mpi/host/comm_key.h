/* Keys for what the glue remembers on a communicator. */
#pragma once

#include <mpi.h>

/* Needs MPI_COMM_WORLD. The key is MPI_KEYVAL_INVALID after a failure, and again from some point of MPI_Finalize on. */
void make_comm_key(int *key, MPI_Comm_copy_attr_function *copy, MPI_Comm_delete_attr_function *forget);
