// Loads libraries privately, as Python does, and then runs the main of each.
#include <dlfcn.h>
#include <stdio.h>

int main(int count, char **libraries) {
    for (int i = 1; i < count; i++) {
        if (dlopen(libraries[i], RTLD_NOW | RTLD_LOCAL) == NULL) {
            return puts(dlerror()), 1;
        }
    }
    int status = 0;
    for (int i = 1; i < count; i++) {
        status |= ((int (*)(void))dlsym(dlopen(libraries[i], RTLD_NOW | RTLD_NOLOAD), "main"))();
    }
    return status;
}
