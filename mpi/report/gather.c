#include "gather.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <pthread.h>
#include <spawn.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "../util/digest.h"
#include "../util/library_path.h"
#include "job.h"
#include "record.h"

enum { LONGEST_NAME = 160, LONGEST_FOLDER = PATH_MAX - 2 * LONGEST_NAME, LONGEST_RECORD = 1 << 16, ATTEMPTS = 3 };

void (*report_source)(FILE *record);

static pthread_mutex_t one_at_a_time = PTHREAD_MUTEX_INITIALIZER;
static enum { NOT_YET, ARRIVED, GONE } state;
static bool is_rank; /* it has used its MPI, unlike a tool that only links one */
static bool has_sessions;
static pid_t owner; /* a forked child has no part in the report */
static struct job job;
static char bypassed[512], node[HOST_NAME_MAX + 1], name[LONGEST_NAME], folder[LONGEST_FOLDER];

static const char *in_folder(char path[static PATH_MAX], const char *prefix, const char *file, const char *suffix)
{
    (void)snprintf(path, PATH_MAX, "%s/%s%s%s", folder, prefix, file, suffix);
    return path;
}

/* Others can guess the name, so a folder that exists must prove to be this user's. */
static bool make_own_folder(const char *path)
{
    struct stat made;
    if ((mkdir(path, S_IRWXU) != 0 && errno != EEXIST) || lstat(path, &made) != 0) {
        return false;
    }
    errno = EEXIST;
    return S_ISDIR(made.st_mode) && made.st_uid == geteuid();
}

/* Without a barrier in the host, a rank that took itself for the last may be removing the folder. */
static bool place_marker(void)
{
    char path[PATH_MAX];
    for (int attempt = 0; attempt < ATTEMPTS; attempt++) {
        int marker = -1;
        if (make_own_folder(folder) && make_own_folder(in_folder(path, "running", "", "")) &&
            (marker = open(in_folder(path, "running/", name, ""), O_WRONLY | O_CREAT | O_CLOEXEC, S_IRUSR | S_IWUSR)) >= 0) {
            close(marker);
            return true;
        }
    }
    return false;
}

static bool meet_in(const char *place)
{
    char absolute[PATH_MAX];
    return place != NULL && realpath(place, absolute) != NULL &&
           snprintf(folder, sizeof folder, "%s/.shmrma-report-%016" PRIx64, absolute, job.id) < (int)sizeof folder && place_marker();
}

static bool meet(void)
{
    char chosen[PATH_MAX];
    if (path_setting("SHMRMA_RENDEZVOUS", chosen, sizeof chosen) && !job.on_one_node && meet_in(chosen)) {
        return true;
    }
    return (!job.on_one_node && (meet_in(getenv("HOME")) || meet_in("."))) || meet_in("/dev/shm") || meet_in("/tmp") || meet_in(".");
}

static int64_t age_of_process(void)
{
    enum { START_FIELD = 22 };
    char text[1024] = "";
    FILE *file = fopen("/proc/self/stat", "re");
    if (file != NULL) {
        (void)!fread(text, 1, sizeof text - 1, file);
        (void)fclose(file);
    }
    const char *field = strrchr(text, ')'); /* the end of the second */
    for (int i = 2; i < START_FIELD && field != NULL; i++) {
        field = strchr(field + 1, ' ');
    }
    struct timespec now;
    clock_gettime(CLOCK_BOOTTIME, &now);
    return field == NULL ? 0 : now.tv_sec * 1000000000 + now.tv_nsec - strtoll(field, NULL, 10) * (1000000000 / sysconf(_SC_CLK_TCK));
}

static void describe_process(FILE *record)
{
    char path[PATH_MAX];
    (void)fputs("{\"process\":{", record);
    record_text(record, "node", node);
    record_text(record, "program", program_invocation_short_name);
    record_text(record, "bypassed", bypassed);
    record_text(record, "folder", getcwd(path, sizeof path));
    record_text(record, "json", path_setting("SHMRMA_REPORT_JSON", path, sizeof path) ? path : NULL);
    (void)fprintf(record, "\"text\":%s,\"spawned\":%s,\"pid\":%d,\"rank\":%ld,\"ranks\":%ld,\"elapsed_ns\":%" PRId64 "}}\n",
                  report_wants_text() ? "true" : "false", job.spawned ? "true" : "false", owner, job.rank, job.ranks, age_of_process());
}

static void write_record(void)
{
    char path[PATH_MAX];
    FILE *record = fopen(in_folder(path, "", name, ".record"), "we");
    if (record == NULL) {
        return; /* the report says how many ranks it lacks */
    }
    describe_process(record);
    void (*source)(FILE *) = __atomic_load_n(&report_source, __ATOMIC_ACQUIRE);
    if (source != NULL) {
        source(record);
    }
    (void)fclose(record);
}

/* A process of its own does the sums and the wording, so a program without windows still loads no Go. */
static void deliver(char *records)
{
    char command[PATH_MAX];
    path_from_library(command, "../../bin/shmrma");
    if (access(command, X_OK) != 0) { /* this library lies in the folder of one build */
        path_from_library(command, "../../../bin/shmrma");
    }
    pid_t child = 0;
    int error = posix_spawn(&child, command, NULL, NULL, (char *[]){"shmrma", "report", records, NULL}, (char *[]){NULL});
    if (error != 0) {
        (void)fprintf(stderr, "shmrma: no report: cannot run %s: %s; on this node, run: shmrma report %s\n", command, strerror(error), records);
    }
    while (error == 0 && waitpid(child, NULL, 0) < 0 && errno == EINTR) {
    }
}

static void leave(void)
{
    if (getpid() != __atomic_load_n(&owner, __ATOMIC_RELAXED)) {
        return;
    }
    int programs_error = errno;
    pthread_mutex_lock(&one_at_a_time);
    if (state == ARRIVED && place_marker()) {
        char path[PATH_MAX];
        if (is_rank) {
            write_record();
        }
        unlink(in_folder(path, "running/", name, ""));
        if (rmdir(in_folder(path, "running", "", "")) == 0 && rmdir(folder) != 0) {
            (void)snprintf(path, sizeof path, "%s-%s", folder, name);
            if (rename(folder, path) == 0) {
                deliver(path);
            }
        }
    }
    state = GONE;
    pthread_mutex_unlock(&one_at_a_time);
    errno = programs_error;
}

/* Returns what keeps this rank out of the report, or NULL. */
static const char *join(void)
{
    struct rlimit file_size;
    if (getrlimit(RLIMIT_FSIZE, &file_size) == 0 && file_size.rlim_cur < LONGEST_RECORD) {
        return "ulimit -f leaves no room for a rank's counts"; /* and writing them would raise SIGXFSZ */
    }
    (void)gethostname(node, sizeof node - 1);
    /* The library tells the two fronts of one process apart. After an exec, the name is the same. */
    Dl_info library = {.dli_fname = ""};
    (void)dladdr(&state, &library);
    (void)snprintf(name, sizeof name, "%ld-%s-%d-%" PRIx64, job.rank, node, getpid(), digest(library.dli_fname));
    if (!meet()) {
        return "none of /dev/shm, /tmp and the working folder can be written";
    }
    __atomic_store_n(&owner, getpid(), __ATOMIC_RELAXED);
    (void)atexit(leave);
    return NULL;
}

enum occasion { LOADING, SESSION, FINALIZING };

static void arrive(enum occasion occasion)
{
    if (!report_is_wanted()) {
        return;
    }
    int programs_error = errno;
    pthread_mutex_lock(&one_at_a_time);
    is_rank |= occasion != LOADING;
    if (occasion == SESSION) {
        __atomic_store_n(&has_sessions, true, __ATOMIC_RELAXED);
    }
    if (state == NOT_YET) {
        job = this_job();
    }
    if (state == NOT_YET && (is_rank || job.rank >= 0)) { /* without a launcher there is nobody to meet */
        const char *obstacle = join();
        state = obstacle == NULL ? ARRIVED : is_rank ? GONE : NOT_YET;
        if (state == GONE && job.rank <= 0) {
            (void)fprintf(stderr, "shmrma: no report: %s\n", obstacle);
        }
    }
    pthread_mutex_unlock(&one_at_a_time);
    errno = programs_error;
}

void report_host_is_loaded(void)
{
    if (getenv("OMPI_COMM_WORLD_RANK") == NULL) {
        arrive(LOADING);
    }
}

void report_before_finalize(void)
{
    arrive(FINALIZING);
}

void report_session_starts(void)
{
    arrive(SESSION);
}

void report_after_finalize(void)
{
    if (!__atomic_load_n(&has_sessions, __ATOMIC_RELAXED)) {
        leave();
    }
}

void report_bypassed(const char *reason)
{
    pthread_mutex_lock(&one_at_a_time);
    (void)snprintf(bypassed, sizeof bypassed, "%s", reason);
    pthread_mutex_unlock(&one_at_a_time);
}
