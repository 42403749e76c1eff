// usage: report work | allocate | idle | sessions | spawn
// Makes a known number of windows and operations, on two ranks.
#include <mpi.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { THREADS = 2, PUTS = 500, WORDS = 1024 };

static MPI_Win allocated;
static int rank, peer;

static void *put_words(void *slot) {
    static const long one = 1;
    for (int i = 0; i < PUTS; i++) {
        MPI_Put(&one, 1, MPI_LONG, peer, (MPI_Aint)slot, 1, MPI_LONG, allocated);
        MPI_Win_flush(peer, allocated);
    }
    return NULL;
}

static void expect(long got, long wanted) {
    if (got != wanted) {
        printf("FAIL: %ld in place of %ld\n", got, wanted);
        exit(1);
    }
}

// 1,004 operations of 8,056 bytes. The window stays.
static void use_allocated(MPI_Comm comm, int threaded) {
    long *words, got[4], one = 1, two = 2;
    MPI_Win_allocate(WORDS * sizeof(long), sizeof(long), MPI_INFO_NULL, comm, &words, &allocated);
    MPI_Win_lock_all(0, allocated);
    memset(words, 0, WORDS * sizeof(long));
    MPI_Win_sync(allocated);
    MPI_Barrier(comm);
    pthread_t threads[THREADS];
    for (long i = 0; i < THREADS; i++) {
        threaded ? (void)pthread_create(&threads[i], NULL, put_words, (void *)i) : (void)put_words((void *)i);
    }
    for (int i = 0; threaded && i < THREADS; i++) {
        pthread_join(threads[i], NULL);
    }
    MPI_Datatype spaced;
    MPI_Type_vector(4, 1, 2, MPI_LONG, &spaced);
    MPI_Type_commit(&spaced);
    MPI_Accumulate(&two, 1, MPI_LONG, peer, 2, 1, MPI_LONG, MPI_SUM, allocated);
    MPI_Fetch_and_op(&one, &got[0], MPI_LONG, peer, 4, MPI_SUM, allocated);
    MPI_Compare_and_swap(&two, &one, &got[1], MPI_LONG, peer, 0, allocated);
    MPI_Win_flush(peer, allocated);
    MPI_Get(got, 4, MPI_LONG, peer, 0, 1, spaced, allocated);
    MPI_Put(&one, 1, MPI_LONG, MPI_PROC_NULL, 0, 1, MPI_LONG, allocated);
    MPI_Win_unlock_all(allocated);
    expect(got[0] * 1000 + got[1] * 100 + got[2] * 10 + got[3], 2210);
    MPI_Type_free(&spaced);
    MPI_Barrier(comm);
}

// 10 operations of 800 bytes.
static void use_created(const char *key, const char *value) {
    static const long ten[10] = {[9] = 7};
    long *words = calloc(WORDS, sizeof(long));
    MPI_Info info;
    MPI_Win win;
    MPI_Info_create(&info);
    MPI_Info_set(info, key, value);
    MPI_Win_create(words, WORDS * sizeof(long), sizeof(long), info, MPI_COMM_WORLD, &win);
    MPI_Info_free(&info);
    MPI_Win_fence(0, win);
    for (int i = 0; i < 10; i++) {
        MPI_Put(ten, 10, MPI_LONG, peer, 10 * i, 10, MPI_LONG, win);
    }
    MPI_Win_fence(0, win);
    expect(words[99], 7);
    MPI_Win_free(&win);
    free(words);
}

// A query goes on trying after a refusal that may pass.
static void adopt(void) {
    long *words = aligned_alloc(sysconf(_SC_PAGESIZE), sysconf(_SC_PAGESIZE)), *theirs;
    MPI_Win win;
    MPI_Aint size = 0;
    int unit;
    MPI_Win_create(words, 64, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    for (int attempt = 0; attempt < 60 && size == 0; attempt++) {
        MPI_Win_shared_query(win, peer, &size, &unit, &theirs);
    }
    MPI_Win_free(&win);
    free(words);
}

#ifdef MPI_SESSION_NULL
static void in_sessions(void) {
    MPI_Session session;
    MPI_Group group;
    MPI_Comm comm;
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
    MPI_Group_from_session_pset(session, "mpi://WORLD", &group);
    MPI_Comm_create_from_group(group, "report", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
    MPI_Comm_rank(comm, &rank);
    peer = 1 - rank;
    if (fork() == 0) { // its end is not the rank's
        exit(0);
    }
    wait(NULL);
    use_allocated(comm, 0);
    MPI_Win_free(&allocated);
    MPI_Comm_free(&comm);
    MPI_Group_free(&group);
    MPI_Session_finalize(&session);
}
#else
static void in_sessions(void) { exit(1); }
#endif

static void spawn(char *program) {
    MPI_Comm other;
    MPI_Comm_get_parent(&other);
    if (other == MPI_COMM_NULL) {
        char *arguments[] = {"wrap", program, "spawn", NULL};
        MPI_Comm_spawn(getenv("WRAPPER"), arguments, 2, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &other, MPI_ERRCODES_IGNORE);
    } else {
        use_allocated(MPI_COMM_WORLD, 0);
        MPI_Win_free(&allocated);
    }
    MPI_Comm_disconnect(&other);
}

int main(int argc, char **argv) {
    if (strcmp(argv[1], "sessions") == 0) {
        in_sessions();
        return 0;
    }
    int provided;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    peer = 1 - rank;
    if (strcmp(argv[1], "work") == 0) {
        use_allocated(MPI_COMM_WORLD, provided == MPI_THREAD_MULTIPLE);
        use_created("shmrma_adopt", "never");
        use_created("shmrma_disable", "true");
        adopt();
    } else if (strcmp(argv[1], "allocate") == 0) {
        void *base;
        MPI_Win_allocate(8, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &base, &allocated);
        MPI_Win_free(&allocated);
    } else if (strcmp(argv[1], "spawn") == 0) {
        spawn(argv[0]);
    } else if (rank == 1) {
        usleep(200000); // the others must not report without it
    }
    MPI_Finalize();
    return 0;
}
