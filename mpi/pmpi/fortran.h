/* Takes over the calls by which the hosts' Fortran bindings read and set attributes, since they bypass MPI_Win_get_attr and MPI_Win_set_attr. */
#pragma once

#include "../calls/calls.h"

void take_fortran_calls(struct calls *ours);
