// usage: sessions in_turn | within_world | once
// Sessions come and go, with datatypes that are freed and others that are not.
#include <mpi.h>
#include <stdio.h>
#include <string.h>

#ifdef MPI_SESSION_NULL

static int wrong, rank;

// Uses the type often enough that its handle is remembered.
static void expect_step(MPI_Win win, MPI_Datatype type, int step) {
    for (int use = 0; use < 400; use++) {
        int got[2] = {-1, -1};
        MPI_Get(got, 2, MPI_INT, rank, 0, 1, type, win);
        MPI_Win_flush(rank, win);
        if (got[1] != step && wrong++ == 0) {
            printf("a step of %d got %d\n", step, got[1]);
        }
    }
}

static MPI_Datatype spaced(int step) {
    MPI_Datatype type;
    MPI_Type_vector(2, 1, step, MPI_INT, &type);
    MPI_Type_commit(&type);
    return type;
}

static void in_a_session(int first_step, MPI_Datatype older) {
    MPI_Session session;
    MPI_Group group;
    MPI_Comm comm;
    MPI_Win win;
    int *words;
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
    MPI_Group_from_session_pset(session, "mpi://WORLD", &group);
    MPI_Comm_create_from_group(group, "sessions", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
    MPI_Comm_rank(comm, &rank);
    MPI_Win_allocate(64 * sizeof(int), sizeof(int), MPI_INFO_NULL, comm, &words, &win);
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, rank, 0, win);
    for (int i = 0; i < 64; i++) {
        words[i] = i;
    }
    MPI_Win_sync(win);
    expect_step(win, spaced(first_step), first_step);
    for (int step = 2; step <= 3; step++) {
        MPI_Datatype type = spaced(step);
        expect_step(win, type, step);
        MPI_Type_free(&type);
    }
    if (older != MPI_DATATYPE_NULL) {
        expect_step(win, older, 1);
    }
    MPI_Win_unlock(rank, win);
    MPI_Win_free(&win);
    MPI_Comm_free(&comm);
    MPI_Group_free(&group);
    MPI_Session_finalize(&session);
}

int main(int argc, char **argv) {
    int within_world = argc > 1 && strcmp(argv[1], "within_world") == 0;
    int sessions = argc > 1 && strcmp(argv[1], "once") == 0 ? 1 : 3;
    MPI_Datatype older = MPI_DATATYPE_NULL;
#if defined(MPICH_NUMVERSION) && MPICH_NUMVERSION < 40100000
    if (!within_world) {
        puts("SKIP: MPICH 4.0 crashes on a window without MPI_Init");
        return 0;
    }
#endif
    char host[MPI_MAX_LIBRARY_VERSION_STRING];
    MPI_Get_library_version(host, &(int){0});
    if (!within_world && strncmp(host, "MVAPICH", strlen("MVAPICH")) == 0) {
        puts("SKIP: MVAPICH 4.1 crashes by itself on sessions in turn");
        return 0;
    }
    if (within_world) {
        MPI_Init(&argc, &argv);
        older = spaced(1);
    }
    for (int step = 10; step < 10 + sessions; step++) {
        in_a_session(step, older);
    }
    if (within_world) {
        MPI_Type_free(&older);
        MPI_Finalize();
    }
    puts(wrong ? "FAIL sessions" : "PASS sessions");
    return wrong != 0;
}

#else

int main(void) { puts("SKIP: this MPI has no sessions"); }

#endif
