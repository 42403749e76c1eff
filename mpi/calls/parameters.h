/* The parameters of MPI's one-sided operations, whose counts have the type COUNT. */
#pragma once

#ifdef ANY_MPI
#include <stdint.h>

/* As wide as in any MPI. On amd64 and arm64 an int travels in the same register or stack slot, so calls pass through. */
typedef uintptr_t MPI_Comm, MPI_Datatype, MPI_Group, MPI_Info, MPI_Op, MPI_Request, MPI_Win;
typedef intptr_t MPI_Aint;
typedef int64_t MPI_Count;
#else
#include <mpi.h>
#include <stdint.h>

/* A displacement unit as the calls without large counts report it. */
static inline int unit_as_int(MPI_Aint unit)
{
    return unit <= INT32_MAX ? (int)unit : MPI_UNDEFINED;
}
#endif

/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types */
#define ORIGIN_PARAMETERS(COUNT) const void *origin, COUNT origin_count, MPI_Datatype origin_type
#define RESULT_PARAMETERS(COUNT) void *result, COUNT result_count, MPI_Datatype result_type
#define TARGET_PARAMETERS(COUNT) int rank, MPI_Aint disp, COUNT target_count, MPI_Datatype target_type
#define ORIGIN_ARGUMENTS origin, origin_count, origin_type
#define RESULT_ARGUMENTS result, result_count, result_type
#define TARGET_ARGUMENTS rank, disp, target_count, target_type
/* NOLINTEND(bugprone-macro-parentheses) */
