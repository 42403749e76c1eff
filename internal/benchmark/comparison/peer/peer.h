/* What the programs of this folder tell the comparison. They write lines "peer: KEY VALUE" on
 * standard error, so that these stay in order with the engine's lines about routes. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { ORIGIN = 0, TARGET = 1 };

static int rank;
static char **chosen_cells; /* ends with NULL */

static inline void tell(const char *key, const char *value) {
    if (rank == ORIGIN) fprintf(stderr, "peer: %s %.*s\n", key, (int)strcspn(value, "\n"), value);
}

/* Appends a space and the word that follows `label` in a file, or "-". */
static inline void append_word(char *text, size_t room, const char *path, const char *label) {
    char line[1024], word[1024] = "-";
    FILE *file = fopen(path, "r");
    while (file && fgets(line, sizeof line, file))
        if (!strncmp(line, label, strlen(label)) && sscanf(line + strlen(label), "%1023s", word) == 1) break;
    if (file) fclose(file);
    snprintf(text + strlen(text), room - strlen(text), " %s", word);
}

/* Tells the host, the allowed CPUs as a list and as a mask, and the mask of the first one's core. */
static inline void tell_places(void) {
    char own[4096] = "", both[2][sizeof own], siblings[128];
    int first = 0;
    gethostname(own, 255);
    append_word(own, sizeof own, "/proc/self/status", "Cpus_allowed_list:");
    append_word(own, sizeof own, "/proc/self/status", "Cpus_allowed:");
    sscanf(own, "%*s %d", &first);
    snprintf(siblings, sizeof siblings, "/sys/devices/system/cpu/cpu%d/topology/thread_siblings", first);
    append_word(own, sizeof own, siblings, "");
    MPI_Gather(own, sizeof own, MPI_CHAR, both, sizeof own, MPI_CHAR, ORIGIN, MPI_COMM_WORLD);
    for (int i = 0; i < 2; i++) tell("place", both[i]);
}

/* Returns the share of the time since its last call in which this thread waited for a CPU. */
static inline double delayed_share(void) {
    static double then, delay_then;
    double now = MPI_Wtime(), delay = 0;
    FILE *file = fopen("/proc/self/schedstat", "r");
    if (file && fscanf(file, "%*f %lf", &delay) != 1) delay = 0;
    if (file) fclose(file);
    double share = (delay - delay_then) / 1e9 / (now - then);
    then = now, delay_then = delay;
    return share;
}

/* Tells that share for the rank that waited longer, in percent. */
static inline void tell_delay(void) {
    char text[32];
    double share = delayed_share();
    MPI_Allreduce(MPI_IN_PLACE, &share, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    snprintf(text, sizeof text, "%.0f", 100 * share);
    tell("delayed", text);
}

/* Starts MPI and describes the job, which ends here unless it has two ranks. */
static inline void start_job(int *argc, char ***argv) {
    char text[MPI_MAX_LIBRARY_VERSION_STRING];
    const char *preloaded = getenv("LD_PRELOAD");
    int size, length;
    MPI_Init(argc, argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Get_library_version(text, &length);
    tell("library", text);
    if (preloaded) tell("preloaded", preloaded);
    snprintf(text, sizeof text, "%d", size);
    tell("ranks", text);
    if (size != 2) {
        MPI_Finalize();
        exit(2);
    }
    tell_places();
    delayed_share();
    chosen_cells = *argv + (*argc > 2 ? 2 : *argc);
}

/* Only a window that the engine serves has this info key. */
static inline void tell_server(MPI_Win win) {
    char key[MPI_MAX_INFO_KEY + 1];
    int keys, served = 0;
    MPI_Info info;
    MPI_Win_get_info(win, &info);
    MPI_Info_get_nkeys(info, &keys);
    for (int i = 0; i < keys; i++) {
        MPI_Info_get_nthkey(info, i, key);
        served |= !strcmp(key, "shmrma_adopt");
    }
    MPI_Info_free(&info);
    tell("server", served ? "engine" : "host");
}

/* Whether the command line names the cell, or names none. */
static inline int is_chosen(const char *cell) {
    for (char **name = chosen_cells; *name; name++)
        if (!strcmp(*name, cell)) return 1;
    return !*chosen_cells;
}

static inline void print_time(const char *flavor, const char *cell, double nanoseconds) {
    if (rank != ORIGIN) return;
    fprintf(stderr, "peer: time %s %.1f\n", cell, nanoseconds);
    printf("%s,%s,%.1f\n", flavor, cell, nanoseconds);
    fflush(stdout);
}
