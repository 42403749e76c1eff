#include "common.h"

int general_put(ORIGIN_PARAMETERS(MPI_Count), TARGET_PARAMETERS(MPI_Count), struct window *w)
{
    return access_put(w, "MPI_Put", ORIGIN, rank, TARGET, NULL);
}

int general_get(RESULT_PARAMETERS(MPI_Count), TARGET_PARAMETERS(MPI_Count), struct window *w)
{
    return access_get(w, "MPI_Get", RESULT, rank, TARGET, NULL);
}

int general_accumulate(ORIGIN_PARAMETERS(MPI_Count), TARGET_PARAMETERS(MPI_Count), MPI_Op op, struct window *w)
{
    return access_accumulate(w, "MPI_Accumulate", ORIGIN, rank, TARGET, op, NULL);
}

int general_fetch(const void *origin, void *result, MPI_Datatype type, int rank, MPI_Aint disp, MPI_Op op, struct window *w)
{
    return access_fetch(w, "MPI_Fetch_and_op", (struct data){origin, 1, type}, (struct data){result, 1, type}, rank,
                        (struct data){(void *)disp, 1, type}, op, NULL);
}

int general_compare(const void *origin, const void *expected, void *result, MPI_Datatype type, int rank, MPI_Aint disp,
                    struct window *w)
{
    return access_compare(w, origin, expected, result, type, rank, disp);
}
