#include "mappings.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "../util/digest.h"

/* Bytes that are adjacent both in memory and in a shared file. mbind or madvise may have split them over several lines. */
struct run {
    uintptr_t start, end;
    struct place place;
};

static struct process_name own_name;

/* The number is that of /proc, which may belong to another namespace than this process. */
static void find_own_name(void)
{
    char text[128] = "";
    struct stat proc;
    struct stat users = {0};
    if (readlink("/proc/self", text, sizeof text - 1) <= 0 || stat("/proc", &proc) != 0) {
        return;
    }
    own_name.pid = strtol(text, NULL, 10);
    stat("/proc/self/ns/user", &users);
    (void)snprintf(text, sizeof text, "%ju %ju %u %u", (uintmax_t)proc.st_dev, (uintmax_t)users.st_ino, geteuid(), getegid());
    own_name.vantage = digest(text);
}

struct process_name mappings_own_name(void)
{
    static pthread_once_t found = PTHREAD_ONCE_INIT;
    pthread_once(&found, find_own_name);
    return (struct process_name){prctl(PR_GET_DUMPABLE) == 1 ? own_name.vantage : 0, own_name.pid};
}

/* A device may give each process other memory at one offset. */
static bool is_device(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && !S_ISREG(status.st_mode);
}

/* Takes "START-END rw-s OFFSET DEVICE INODE PATH". Any other line has no file. */
static struct run run_of(char *line)
{
    static const char shared[] = " rw-s ";
    struct run run = {0};
    run.start = strtoull(line, &line, 16);
    run.end = strtoull(line + 1, &line, 16);
    char *path = strchr(line, '/');
    if (strncmp(line, shared, strlen(shared)) != 0 || path == NULL || strstr(path, "/memfd:shmrma") != NULL) {
        return run;
    }
    run.place.offset = strtoull(line + strlen(shared), &line, 16);
    path[strcspn(path, "\n")] = '\0';
    if (!is_device(path)) {
        /* System V's segments reuse the inode numbers of other files, so the name counts too, without "(deleted)". */
        char *name = strrchr(path, '/');
        name[strcspn(name, " ")] = '\0';
        char *inode = strchr(line + 1, ' ');
        inode[1 + strcspn(inode + 1, " ")] = '\0';
        run.place.file = digest(line) ^ digest(name) << 1;
    }
    return run;
}

/* Looks for the bytes at an address, or else at a place. Returns their run, which has no file if there is none. */
static struct run search(int64_t pid, uintptr_t address, struct place place, uint64_t size)
{
    char path[64];
    (void)snprintf(path, sizeof path, "/proc/%" PRId64 "/maps", pid);
    FILE *list = fopen(path, "re");
    if (list == NULL) {
        return (struct run){0};
    }
    char *line = NULL;
    size_t room = 0;
    struct run run = {0};
    bool found = false;
    while (!found && getline(&line, &room, list) > 0) {
        struct run next = run_of(line);
        if (next.start == run.end && next.place.file == run.place.file && next.place.offset == run.place.offset + (run.end - run.start)) {
            run.end = next.end;
        } else {
            run = next;
        }
        uint64_t length = run.end - run.start;
        uint64_t skipped = address != 0 ? address - run.start : place.offset - run.place.offset;
        found = (address != 0 || run.place.file == place.file) && skipped < length && size <= length - skipped;
    }
    free(line);
    (void)fclose(list);
    return found ? run : (struct run){0};
}

struct place mappings_place_of(struct process_name process, uintptr_t address, uint64_t size)
{
    struct run run = search(process.pid, address, (struct place){0}, size);
    return (struct place){run.place.file, run.place.offset + (address - run.start)};
}

void *mappings_address_of(struct place place, uint64_t size)
{
    struct run run = place.file != 0 ? search(mappings_own_name().pid, 0, place, size) : (struct run){0};
    return run.place.file != 0 ? (void *)(run.start + (place.offset - run.place.offset)) : NULL;
}
