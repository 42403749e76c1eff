#include "fortran.h"

#include "handle.h"

#ifdef MPI_ABI_VERSION

/* The standard ABI has no Fortran bindings of its own. */
void take_fortran_calls(struct calls *ours)
{
    (void)ours;
}

#elif defined(OPEN_MPI)

static int get_attribute(void *win, void *key, MPI_Aint *value, void *found, void *error)
{
    MPI_Fint unwanted[2] = {MPI_SUCCESS}; /* a ready-made build may meet a host whose integers are twice as wide */
    MPI_Fint *result = error ?: (void *)unwanted;
    host.fortran_get_attr(win, key, value, found, result);
    MPI_Fint code = *result;
    if (code == MPI_SUCCESS) {
        handle_correct_fortran_attribute(*(MPI_Fint *)win, *(MPI_Fint *)key, value);
    }
    return code;
}

/* Fortran has too many ways to set one, but needs this to name the window. */
static int name_for_fortran(MPI_Win win)
{
    handle_expect_attributes(win);
    return host.Win_c2f(win);
}

void take_fortran_calls(struct calls *ours)
{
    ours->fortran_get_attr = get_attribute;
    ours->Win_c2f = name_for_fortran;
}

#else

static int set_attribute(MPI_Win win, int key, void *value, int representation)
{
    handle_expect_attributes(win);
    return host.mpich_set_attr(win, key, value, representation);
}

/* The Fortran key of a predefined attribute is one more than the C key. */
static int get_attribute(MPI_Win win, int key, void *value, int *found, int representation)
{
    bool predefined = key == MPI_WIN_BASE || key == MPI_WIN_SIZE || key == MPI_WIN_DISP_UNIT ||
                      key == MPI_WIN_CREATE_FLAVOR || key == MPI_WIN_MODEL;
    struct window *w = predefined ? handle_find(&windows, (uintptr_t)win) : NULL;
    if (w != NULL) { /* for its own windows, the host's MPI_Win_get_attr comes here too */
        return handle_get_attribute(w, key, value, found);
    }
    int code = host.mpich_get_attr(win, key, value, found, representation);
    if (code == MPI_SUCCESS) {
        handle_correct_fortran_attribute((MPI_Fint)win, key - 1, value);
    }
    return code;
}

void take_fortran_calls(struct calls *ours)
{
    ours->mpich_set_attr = set_attribute;
    ours->mpich_get_attr = get_attribute;
}

#endif
