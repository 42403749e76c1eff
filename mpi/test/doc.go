// Package test runs unmodified C, Fortran, coarray and mpi4py programs on the engine, as a user
// would: `make mpi`, `make install`, then `mpiexec shmrma wrap`. It uses Debian's Open MPI and
// MPICH, and conda-forge's Open MPI 5 and MPICH 5, the last also by the standard ABI.
// For any other MPI, name its compiler; mpifort and mpiexec are taken from beside it:
//
//	go test ./mpi/test -mpicc /opt/mpi/bin/mpicc [-mpiexec 'srun --mpi=pmix'] [-python /opt/venv/bin/python]
//
// With -shmrma build/bin/shmrma, the tests use an existing build.
package test
