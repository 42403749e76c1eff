#include "rendezvous.h"

#include <dlfcn.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* UCX is asked, as it also reads files. */
static bool ucx_puts(void)
{
    enum { PRINT_VALUES = 1 };
    void *ucp = dlopen("libucp.so.0", RTLD_LAZY | RTLD_NOLOAD);
    if (ucp == NULL) {
        return false;
    }
    int (*read_config)(const char *, const char *, void **) = dlsym(ucp, "ucp_config_read");
    void (*print_config)(void *, FILE *, const char *, int) = dlsym(ucp, "ucp_config_print");
    void (*release_config)(void *) = dlsym(ucp, "ucp_config_release");
    void *config = NULL;
    char *text = NULL;
    size_t length = 0;
    FILE *stream = open_memstream(&text, &length);
    if (stream != NULL && read_config(NULL, NULL, &config) == 0) {
        print_config(config, stream, NULL, PRINT_VALUES);
        release_config(config);
    }
    bool puts = stream == NULL || fclose(stream) != 0 || strstr(text, "_RNDV_SCHEME=put") != NULL;
    free(text);
    dlclose(ucp);
    return puts;
}

/* Open MPI's own transport falls back on puts if it is denied gets. */
static bool puts_without_gets(const char *variable)
{
    enum { PUT = 2, GET = 4 };
    const char *flags = getenv(variable);
    return flags != NULL && ((strtoul(flags, NULL, 0) & (PUT | GET)) == PUT ||
                             (strcasestr(flags, "put") != NULL && strcasestr(flags, "get") == NULL));
}

const char *senders_write_here(void)
{
    if (ucx_puts()) {
        return "UCX_RNDV_SCHEME lets senders write into this process during a swap; leave it at auto";
    }
    if (puts_without_gets("OMPI_MCA_btl_vader_flags") || puts_without_gets("OMPI_MCA_btl_sm_flags")) {
        return "the flags of Open MPI's shared-memory btl let senders write into this process during a swap; allow get";
    }
    return NULL;
}
