// usage: cases [--bare] [--no-pointers] [--spanning] [--threads] [PREFIX | -PREFIX]...
#include "cases.h"

#include <stdarg.h>
#include <stdatomic.h>
#include <unistd.h>

int rank, ranks, left, right;
int node_of[MAX_RANKS];
bool bare, pointers, spanning;

enum { SECONDS_PER_CASE = 100, MESSAGES_PER_CASE = 8 };

static struct test_case {
    const char *name;
    void (*body)(void);
    unsigned needs;
} cases[512];
static int case_count;
static atomic_int failures;

void add_case(const char *name, void (*body)(void), unsigned needs) {
    if (case_count == COUNT(cases)) {
        abort();
    }
    cases[case_count++] = (struct test_case){name, body, needs};
}

bool check(bool ok, const char *file, int line, const char *format, ...) {
    if (!ok && failures++ < MESSAGES_PER_CASE) {
        char text[512];
        va_list arguments;
        va_start(arguments, format);
        vsnprintf(text, sizeof text, format, arguments);
        va_end(arguments);
        printf("    rank %d: %s:%d: %s\n", rank, basename(file), line, text);
        fflush(stdout);
    }
    return ok;
}

bool check_equal(long long got, long long want, const char *file, int line, const char *text) {
    return check(got == want, file, line, "%s is %lld, want %lld", text, got, want);
}

static bool has_flag(char **arguments, const char *flag) {
    while (*arguments && strcmp(*arguments, flag) != 0) {
        arguments++;
    }
    return *arguments != NULL;
}

static bool chosen(const struct test_case *c, char **arguments) {
    if (c->needs & NAMED) {
        return has_flag(arguments, c->name);
    }
    bool any = false, included = false;
    for (; *arguments; arguments++) {
        bool excludes = **arguments == '-';
        const char *prefix = *arguments + excludes;
        bool matches = strncmp(c->name, prefix, strlen(prefix)) == 0;
        if (excludes && matches) {
            return false;
        }
        any |= !excludes;
        included |= matches;
    }
    return included || !any;
}

static bool engine_loaded(void) {
    char line[4096];
    bool found = false;
    FILE *maps = fopen("/proc/self/maps", "r");
    while (fgets(line, sizeof line, maps)) {
        found |= strstr(line, "libshmrma-engine") != NULL;
    }
    fclose(maps);
    return found;
}

CASE(go_loads_with_the_first_window, ENGINE | NAMED) {
    void *memory;
    MPI_Datatype type;
    MPI_Alloc_mem(1 << 20, MPI_INFO_NULL, &memory);
    MPI_Type_vector(2, 1, 2, MPI_INT, &type);
    MPI_Type_commit(&type);
    MPI_Bcast(memory, 1, type, 0, MPI_COMM_WORLD);
    MPI_Type_free(&type);
    MPI_Free_mem(memory);
    CHECK(!engine_loaded());
    struct window w = open_window(CREATE, 8);
    CHECK(engine_loaded());
    close_window(&w);
}

static bool run(const struct test_case *c) {
    if (rank == 0) {
        printf("RUN  %s\n", c->name);
        fflush(stdout);
    }
    alarm(SECONDS_PER_CASE);
    double start = MPI_Wtime();
    c->body();
    int failed = atomic_exchange(&failures, 0);
    MPI_Allreduce(MPI_IN_PLACE, &failed, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    if (rank == 0) {
        printf("%s %s (%.2fs)\n", failed ? "FAIL" : "PASS", c->name, MPI_Wtime() - start);
    }
    return !failed;
}

static void find_nodes(void) {
    static char names[MAX_RANKS][256];
    gethostname(names[rank], sizeof *names - 1);
    MPI_Allgather(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, names, sizeof *names, MPI_CHAR, MPI_COMM_WORLD);
    int strangers = 0;
    for (int peer = 0; peer < ranks; peer++) {
        while (strcmp(names[node_of[peer]], names[peer]) != 0) {
            node_of[peer]++;
        }
        strangers += node_of[peer] != 0;
    }
    if (strangers == 0 || strangers == ranks - 1) {
        fprintf(stderr, "--spanning needs two nodes, and a node-mate for rank 0\n");
        exit(2);
    }
}

int main(int argc, char **argv) {
    bare = has_flag(argv, "--bare");
    spanning = has_flag(argv, "--spanning");
    pointers = !spanning && !has_flag(argv, "--no-pointers");
    int level;
    MPI_Init_thread(&argc, &argv, has_flag(argv, "--threads") ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE, &level);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    if (ranks > MAX_RANKS) {
        fprintf(stderr, "run with at most %d ranks\n", MAX_RANKS);
        return 2;
    }
    left = (rank + ranks - 1) % ranks;
    right = (rank + 1) % ranks;
    if (spanning) {
        find_nodes();
    }

    unsigned lacking = (bare ? ENGINE : 0) | (pointers ? 0 : POINTERS) | (spanning ? 0 : SPANNING) |
                       (level == MPI_THREAD_MULTIPLE ? 0 : THREADS);
    bool passed = true;
    for (int i = 0; i < case_count; i++) {
        if (!(cases[i].needs & lacking) && chosen(&cases[i], argv + 1)) {
            passed &= run(&cases[i]);
        }
    }
    MPI_Finalize();
    return !passed;
}
