/*
 * `make dist` puts this before each file of the build openmpi-abi. It widens the header of Open MPI 5 so that
 * the build fits every libmpi.so.40 of versions 4 and 5, however that was configured.
 */
#pragma once

#include <mpi.h>

/* Version 4 lacks them. Their addresses are then null, which equals no handle. */
#pragma weak ompi_mpi_errors_abort
#pragma weak ompi_mpi_instance_null

/* The header offers it only if Open MPI's own Fortran compiler had it. */
#ifndef MPI_INTEGER16
#pragma weak ompi_mpi_integer16
#define MPI_INTEGER16 OMPI_PREDEFINED_GLOBAL(MPI_Datatype, ompi_mpi_integer16)
#endif

/* The host fills buffers up to the lengths that it was configured with, and these are the largest allowed. */
#undef MPI_MAX_ERROR_STRING
#undef MPI_MAX_INFO_KEY
#undef MPI_MAX_INFO_VAL
#define MPI_MAX_ERROR_STRING 1024
#define MPI_MAX_INFO_KEY 255
#define MPI_MAX_INFO_VAL 1024
