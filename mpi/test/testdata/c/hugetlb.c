// Windows of a program whose malloc takes hugetlb pages.
#include "cases.h"

#include <sys/wait.h>
#include <unistd.h>

enum { BYTES = 5 << 20 };

// Returns h or s for a private mapping of huge or small pages, and a capital for a shared one.
static char kind_at(const void *address) {
    FILE *smaps = fopen("/proc/self/smaps", "r");
    char line[512], *rest, access = 0, kind = 0;
    while (kind == 0 && fgets(line, sizeof line, smaps) != NULL) {
        uintptr_t start = strtoul(line, &rest, 16);
        if (*rest == '-' && start <= (uintptr_t)address && (uintptr_t)address < strtoul(rest + 1, &rest, 16)) {
            access = rest[4];
        } else if (access != 0 && strncmp(line, "KernelPageSize:", 15) == 0) {
            kind = (access == 's' ? "SH" : "sh")[strtol(line + 15, NULL, 10) * 1024 > sysconf(_SC_PAGESIZE)];
        }
    }
    (void)fclose(smaps);
    return kind;
}

static void exchange(MPI_Win win, const char *mine) {
    MPI_Win_fence(0, win);
    ((char *)peer_memory(win, right, BYTES))[BYTES - 1] = 7;
    MPI_Win_fence(0, win);
    EQUAL(mine[BYTES - 1], 7);
}

CASE(huge_malloc_is_adopted_and_stays_huge, ENGINE | POINTERS | NAMED) {
    char *mine = memset(malloc(BYTES), 1, BYTES);
    EQUAL(kind_at(mine), 'h');
    MPI_Win win = create_window(mine, BYTES, 1, MPI_COMM_WORLD);
    exchange(win, mine);
    EQUAL(kind_at(mine), 'H');

    int status = -1;
    pid_t child = fork();
    if (child == 0) {
        bool right_bytes = mine[0] == 1 && mine[BYTES / 2] == 1 && mine[BYTES - 1] == 7;
        memset(mine, 9, BYTES);
        _exit(!right_bytes);
    }
    waitpid(child, &status, 0);
    EQUAL(status, 0);
    CHECK(mine[0] == 1 && mine[BYTES / 2] == 1);
    mine[BYTES - 1] = 0;
    exchange(win, mine);
    EQUAL(kind_at(mine), 'H');

    MPI_Win_free(&win);
    EQUAL(kind_at(mine), 'h');
    mine = realloc(mine, 2L * BYTES);
    CHECK(mine[0] == 1 && mine[BYTES - 1] == 7);
    free(mine);
}

CASE(huge_info_key_overrides_what_malloc_has, ENGINE | POINTERS | NAMED) {
    const struct {
        const char *value;
        char kind;
    } policies[] = {{"auto", 'H'}, {"never", 'S'}, {"always", 'H'}};
    for (int i = 0; i < COUNT(policies); i++) {
        char *mine;
        MPI_Win win;
        MPI_Info info = info_of("shmrma_huge_pages", policies[i].value);
        MPI_Win_allocate(BYTES, 1, info, MPI_COMM_WORLD, &mine, &win);
        MPI_Info_free(&info);
        exchange(win, mine);
        EQUAL(kind_at(mine), policies[i].kind);
        MPI_Win_free(&win);
    }
}
