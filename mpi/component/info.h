/* Passes a window's info between Open MPI and the glue. */
#pragma once

#include "module.h"

/* Gives the program's keys as an MPI_Info, which is for info_return. */
MPI_Info info_borrow(opal_info_t *info);
void info_return(MPI_Info info);

/* Lets MPI_Win_get_info and MPI_Win_set_info reach the hints of the engine's window. */
void info_publish(ompi_win_t *win);

/* Shows in the info of a window that spans nodes how it adopts memory. Its other keys are the host's. */
void info_publish_adoption(ompi_win_t *win);
