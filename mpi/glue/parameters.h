/* The parameters of MPI's one-sided operations, whose counts have the type COUNT. */
#pragma once

#include <mpi.h>

/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types */
#define ORIGIN_PARAMETERS(COUNT) const void *origin, COUNT origin_count, MPI_Datatype origin_type
#define RESULT_PARAMETERS(COUNT) void *result, COUNT result_count, MPI_Datatype result_type
#define TARGET_PARAMETERS(COUNT) int rank, MPI_Aint disp, COUNT target_count, MPI_Datatype target_type
#define ORIGIN_ARGUMENTS origin, origin_count, origin_type
#define RESULT_ARGUMENTS result, result_count, result_type
#define TARGET_ARGUMENTS rank, disp, target_count, target_type
/* NOLINTEND(bugprone-macro-parentheses) */
