// Loads libraries privately, as Python does, and runs the main of each in turn.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>

int main(int count, char **libraries) {
    int status = 0;
    for (int i = 1; i < count; i++) {
        void *library = dlopen(libraries[i], RTLD_NOW | RTLD_LOCAL);
        if (library == NULL) {
            puts(dlerror());
            return 1;
        }
        status |= ((int (*)(void))dlsym(library, "main"))();
    }
    printf("MPI is %s\n", dlsym(RTLD_DEFAULT, "MPI_Init") != NULL ? "global" : "private");
    return status;
}
