/* The hosts' Fortran bindings read and set attributes without calling MPI_Win_get_attr or MPI_Win_set_attr. */
#pragma once

#include "../preload/calls.h"

void take_fortran_calls(struct calls *ours);
