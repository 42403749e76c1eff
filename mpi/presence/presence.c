#include "presence.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "../util/digest.h"
#include "../util/setting.h"

/* Ranks that do not share it are on two nodes for the host too. */
static const char folder[] = "/dev/shm";

enum { RANK_BITS = 24, MARK_BITS = 2, LOWEST_DESCRIPTOR = 64 };

/* All our libraries in a process bind to the first one's copy, whatever their builds: the layout is fixed. */
__attribute__((visibility("default"))) struct {
    pthread_mutex_t lock;
    bool announced;
    int rank;
    uint64_t job; /* 0 if the launcher names none */
    int descriptor;
    dev_t device;
    ino_t inode;
    enum presence answer;
    const void *joined_by;
} shmrma_presence = {.lock = PTHREAD_MUTEX_INITIALIZER, .descriptor = -1};

static __typeof__(shmrma_presence) *const self = &shmrma_presence;

static const char *variable(const char *name)
{
    const char *value = getenv(name);
    return value != NULL ? value : "";
}

static int number_in(const char *name)
{
    char *end = NULL;
    const char *text = variable(name);
    long number = strtol(text, &end, 10);
    return end != text && *end == '\0' && number >= 0 && number < 1 << RANK_BITS ? (int)number : -1;
}

/* A job's name is that of its launcher's server on this node. A launcher may have inherited another's variables. */
static void identify(void)
{
    char name[1024] = "";
    bool by_open_mpi = getenv("OMPI_COMM_WORLD_RANK") != NULL;
    if (!by_open_mpi && number_in("PMI_FD") >= 0) {
        struct ucred server = {0}; /* has no PID in a container's own namespace */
        if (getsockopt(number_in("PMI_FD"), SOL_SOCKET, SO_PEERCRED, &server, &(socklen_t){sizeof server}) == 0 && server.pid > 0) {
            (void)snprintf(name, sizeof name, "%d", server.pid);
        }
        self->rank = number_in("PMI_RANK");
    } else if (!by_open_mpi && getenv("PMI_PORT") != NULL) {
        (void)snprintf(name, sizeof name, "%s", variable("PMI_PORT"));
        self->rank = number_in("PMI_ID");
    } else if (getenv("PMIX_NAMESPACE") != NULL) {
        (void)snprintf(name, sizeof name, "%s %s", variable("PMIX_NAMESPACE"), variable("PMIX_SERVER_URI2"));
        self->rank = number_in("PMIX_RANK");
    }
    self->job = name[0] != '\0' && self->rank >= 0 ? digest(name) : 0;
}

static struct flock byte_of(int rank, enum presence mark, short type)
{
    uint64_t offset = ((self->job << RANK_BITS | (uint64_t)rank) << MARK_BITS | mark) & INT64_MAX;
    return (struct flock){.l_type = type, .l_whence = SEEK_SET, .l_start = (off_t)offset, .l_len = 1};
}

static bool set_mark(enum presence mark)
{
    struct flock byte = byte_of(self->rank, mark, F_RDLCK);
    return fcntl(self->descriptor, F_OFD_SETLK, &byte) == 0;
}

static bool has_mark(int rank, enum presence mark)
{
    struct flock byte = byte_of(rank, mark, F_WRLCK);
    return fcntl(self->descriptor, F_OFD_GETLK, &byte) == 0 && byte.l_type != F_UNLCK;
}

/* The descriptor is kept, since a rank that has run out of them must still answer. */
static void open_folder(void)
{
    int low = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (low < 0 && errno == ENOENT) {
        low = open("/dev", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    }
    int high = fcntl(low, F_DUPFD_CLOEXEC, LOWEST_DESCRIPTOR);
    if (high >= 0) {
        close(low);
    }
    self->descriptor = high >= 0 ? high : low;
    struct stat status = {0};
    fstat(self->descriptor, &status);
    self->device = status.st_dev;
    self->inode = status.st_ino;
}

static bool folder_is_open(void)
{
    struct stat status;
    return fstat(self->descriptor, &status) == 0 && status.st_dev == self->device && status.st_ino == self->inode;
}

/* These are never the rank, but stay beside it, and may start it without us. */
static const char starters[] = "sh bash dash ksh zsh csh tcsh time timeout perf strace ltrace gdb xterm apptainer singularity";

__attribute__((constructor)) static void announce(void)
{
    if (self->announced || is_one_of(program_invocation_short_name, starters)) {
        return;
    }
    int error = errno;
    self->announced = true;
    identify();
    if (self->job != 0) {
        open_folder();
        if (!set_mark(PRESENCE_LOADED)) {
            self->answer = PRESENCE_DECLINED;
        }
    }
    errno = error;
}

bool presence_is_kept(void)
{
    return self->job != 0;
}

static enum presence answer(enum presence wish)
{
    pthread_mutex_lock(&self->lock);
    if (self->answer == PRESENCE_UNSEEN) {
        if (self->job != 0 && !folder_is_open()) { /* The program has closed it, so peers may have missed the first mark. */
            open_folder();
            wish = PRESENCE_DECLINED;
        }
        if (self->job != 0 && !set_mark(wish)) {
            close(self->descriptor);
            self->descriptor = -1;
            wish = PRESENCE_DECLINED;
        }
        self->answer = wish;
        self->joined_by = wish == PRESENCE_JOINED ? folder : NULL;
    }
    pthread_mutex_unlock(&self->lock);
    return self->answer;
}

enum presence presence_join(void)
{
    return answer(PRESENCE_JOINED);
}

void presence_decline(void)
{
    answer(PRESENCE_DECLINED);
}

bool presence_joined_elsewhere(void)
{
    return self->answer == PRESENCE_JOINED && self->joined_by != folder;
}

enum presence presence_of(int rank)
{
    if (rank == self->rank) { /* whose locks conflict with none of its own */
        return self->answer;
    }
    /* Without the first mark, the rank has declined or will. */
    if (rank >= 1 << RANK_BITS || !has_mark(rank, PRESENCE_LOADED)) {
        return PRESENCE_UNSEEN;
    }
    if (has_mark(rank, PRESENCE_JOINED)) {
        return PRESENCE_JOINED;
    }
    return has_mark(rank, PRESENCE_DECLINED) ? PRESENCE_DECLINED : PRESENCE_LOADED;
}

/* Only one socket gets a name, and it keeps that until the process ends. */
bool presence_is_first_to_say(const char *topic)
{
    struct sockaddr_un name = {.sun_family = AF_UNIX};
    (void)snprintf(name.sun_path + 1, sizeof name.sun_path - 1, "shmrma-%llx-%s", (unsigned long long)self->job, topic);
    int holder = self->job != 0 ? socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0) : -1;
    if (holder < 0 || bind(holder, (struct sockaddr *)&name, sizeof name) == 0) {
        return true;
    }
    bool taken = errno == EADDRINUSE;
    close(holder);
    return !taken;
}
