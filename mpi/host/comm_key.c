#include "comm_key.h"

#include <stdbool.h>
#include <stddef.h>

/* Leak checkers would report the key. Open MPI leaves the world's attributes, which refer to it. */
static int free_key(MPI_Comm self, int at_finalize, void *value, void *state)
{
    (void)self, (void)at_finalize, (void)state;
    int *key = value;
    int on_world = false;
    PMPI_Comm_get_attr(MPI_COMM_WORLD, *key, &(void *){NULL}, &on_world);
    if (on_world) {
        PMPI_Comm_delete_attr(MPI_COMM_WORLD, *key);
    }
    return PMPI_Comm_free_keyval(key);
}

void make_comm_key(int *key, MPI_Comm_copy_attr_function *copy, MPI_Comm_delete_attr_function *forget)
{
    int at_finalize = MPI_KEYVAL_INVALID;
    if (PMPI_Comm_create_keyval(copy, forget, key, NULL) == MPI_SUCCESS &&
        PMPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, free_key, &at_finalize, NULL) == MPI_SUCCESS) {
        PMPI_Comm_set_attr(MPI_COMM_SELF, at_finalize, key);
        PMPI_Comm_free_keyval(&at_finalize);
    }
}
