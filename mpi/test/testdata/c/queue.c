// Memory that is never mapped. Rank 0 is the origin, unless a case says otherwise.
#include "cases.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <stddef.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#if defined(OPEN_MPI) || MPICH_NUMVERSION >= 40300000
enum { HOST_SERVES = true };
#else
enum { HOST_SERVES = false };
#endif

enum { BLOCKS = 40, WORDS = 4 * BLOCKS };

// Every other word of the second half.
static MPI_Datatype scattered(bool regular) {
    MPI_Datatype type;
    int starts[BLOCKS];
    for (int i = 0; i < BLOCKS; i++) {
        starts[i] = WORDS / 2 + 2 * (regular ? i : i * 7 % BLOCKS);
    }
    MPI_Type_create_indexed_block(BLOCKS, 1, starts, MPI_INT64_T, &type);
    MPI_Type_commit(&type);
    return type;
}

// The ranks take turns at waiting, computing and updating, so requests are served, withdrawn and never offered.
CASE(queue_updates_happen_once, ENGINE | NAMED) {
    enum { TURNS = 24, ROUNDS = 100 };
    MPI_Datatype types[] = {scattered(true), scattered(false)};
    for (enum flavor flavor = CREATE; flavor <= DYNAMIC; flavor += DYNAMIC) {
        struct window w = open_window(flavor, WORDS * sizeof(int64_t));
        int64_t ones[BLOCKS], old[BLOCKS], count = 0, wrong = 0;
        for (int i = 0; i < BLOCKS; i++) {
            ones[i] = 1;
        }
        MPI_Win_lock_all(0, w.win);
        for (int turn = 0; turn < TURNS; turn++) {
            for (int round = 0; round < ROUNDS; round++) {
                if (rank == 1 && turn % 3 != 0) {
                    for (int i = 0; turn % 3 == 1 && i < round; i++) {
                        MPI_Iprobe(0, 0, MPI_COMM_WORLD, &(int){0}, MPI_STATUS_IGNORE);
                    }
                    for (double start = MPI_Wtime(); turn % 3 == 1 && MPI_Wtime() - start < 1e-5;) {
                    }
                    continue;
                }
                int64_t next = count + 1, fetched, swapped;
                MPI_Fetch_and_op(ones, &fetched, MPI_INT64_T, right, w.at[right], MPI_SUM, w.win);
                MPI_Compare_and_swap(&next, &count, &swapped, MPI_INT64_T, right, w.at[right] + 8, w.win);
                MPI_Get_accumulate(ones, BLOCKS, MPI_INT64_T, old, BLOCKS, MPI_INT64_T, right, w.at[right], 1, types[round % 2],
                                   MPI_SUM, w.win);
                // Rank 1 reaches this one by hardware atomics.
                MPI_Accumulate(ones, 1, MPI_INT64_T, 1, w.at[1] + 16, 1, MPI_INT64_T, MPI_SUM, w.win);
                MPI_Win_flush_all(w.win);
                wrong += fetched != count || swapped != count || old[round % BLOCKS] != count;
                count++;
            }
            barrier();
        }
        MPI_Win_unlock_all(w.win);
        barrier();
        EQUAL(wrong, 0);
        const int64_t *own = w.base;
        int64_t received = rank == 1 ? TURNS * ROUNDS : TURNS / 3 * ROUNDS;
        for (int i = 0; i < WORDS; i++) {
            bool counts = i < 2 || (i >= WORDS / 2 && i % 2 == 0);
            EQUAL(own[i], i == 2 && rank == 1 ? count + received : counts * received);
        }
        close_window(&w);
    }
    MPI_Type_free(&types[0]);
    MPI_Type_free(&types[1]);
}

// Each takes several requests, and the target comes and goes in the middle of some.
CASE(queue_takes_long_updates_in_pieces, ENGINE | NAMED) {
    enum { LONG = 15001, ROUNDS = 60 };
    struct window w = open_window(CREATE, 3L * LONG * sizeof(int64_t));
    MPI_Datatype types[2];
    MPI_Type_vector(LONG / 7, 7, 14, MPI_INT64_T, &types[0]);
    MPI_Type_create_hindexed_block(1, LONG, (MPI_Aint[]){2L * LONG * sizeof(int64_t)}, MPI_INT64_T, &types[1]);
    MPI_Type_commit(&types[0]);
    MPI_Type_commit(&types[1]);
    int64_t *ramp = zeroes(LONG * sizeof *ramp), *old = zeroes(LONG * sizeof *old), wrong = 0;
    for (int i = 0; i < LONG; i++) {
        ramp[i] = i + 1;
    }
    MPI_Win_lock_all(0, w.win);
    for (int round = 0; rank == 0 && round < 2 * ROUNDS; round++) {
        MPI_Get_accumulate(ramp, LONG, MPI_INT64_T, old, LONG, MPI_INT64_T, 1, 0, 1, types[round % 2], MPI_SUM, w.win);
        MPI_Win_flush(1, w.win);
        for (int i = 0; i < LONG; i++) {
            wrong += old[i] != round / 2 * ramp[i];
        }
    }
    MPI_Win_unlock_all(w.win);
    MPI_Request ended;
    MPI_Ibarrier(MPI_COMM_WORLD, &ended);
    for (int done = 0, polls = 1; !done; polls++) {
        MPI_Test(&ended, &done, MPI_STATUS_IGNORE);
        if (polls % 199 == 0) {
            usleep(100);
        }
    }
    const int64_t *own = w.base;
    for (int i = 0; rank == 1 && i < LONG; i++) {
        wrong += own[i / 7 * 14 + i % 7] != ROUNDS * ramp[i] || own[i / 7 * 14 + i % 7 + 7] != 0 || own[2 * LONG + i] != ROUNDS * ramp[i];
    }
    EQUAL(wrong, 0);
    free(ramp);
    free(old);
    MPI_Type_free(&types[0]);
    MPI_Type_free(&types[1]);
    close_window(&w);
}

CASE(queue_and_kernel_need_no_go, ENGINE | NAMED) {
    for (enum flavor flavor = CREATE; flavor <= DYNAMIC; flavor += DYNAMIC) {
        struct window w = open_window(flavor, WORDS * sizeof(int64_t));
        MPI_Win_lock_all(0, w.win);
        barrier();
        long before = entries_into_go();
        int64_t data[BLOCKS] = {1}, old = 0;
        for (int round = 0; rank == 0 && round < 1000; round++) {
            before = round == 1 ? entries_into_go() : before;
            MPI_Put(data, BLOCKS, MPI_INT64_T, 1, w.at[1] + 8, BLOCKS, MPI_INT64_T, w.win);
            MPI_Win_flush(1, w.win);
            MPI_Get(data, BLOCKS, MPI_INT64_T, 1, w.at[1] + 8, BLOCKS, MPI_INT64_T, w.win);
            MPI_Win_flush(1, w.win);
            MPI_Fetch_and_op(data, &old, MPI_INT64_T, 1, w.at[1], MPI_SUM, w.win);
            MPI_Win_flush(1, w.win);
        }
        barrier();
        EQUAL(entries_into_go() - before, 0);
        EQUAL(old, rank == 0 ? 999 : 0);
        MPI_Win_unlock_all(w.win);
        close_window(&w);
    }
}

static void must_not_fault(int number) {
    _exit(number);
}

// The pages are writable, read-only and inaccessible. In the second pass the program handles faults itself.
CASE(queue_survives_bad_memory, ENGINE | NAMED) {
    long page = sysconf(_SC_PAGESIZE);
    char *memory = mmap(NULL, 3 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    MPI_Win win = create_window(memory, 3 * page, 1, MPI_COMM_WORLD);
    MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
    mprotect(memory + page, page, PROT_READ);
    mprotect(memory + 2 * page, page, PROT_NONE);
    struct sigaction engines;
    MPI_Win_lock_all(0, win);
    for (int pass = 0; pass < 2; pass++) {
        if (pass == 1) {
            sigaction(SIGSEGV, &(struct sigaction){.sa_handler = must_not_fault, .sa_flags = SA_ONSTACK}, &engines);
            for (double start = MPI_Wtime(); MPI_Wtime() - start < 0.05;) { // several ticks of any kernel's clock
                usleep(10000);
            }
        }
        barrier();
        int64_t one = 1, old;
        int wrong = 0;
        for (int round = 0; rank == 0 && round < 1000; round++) {
            wrong += MPI_Fetch_and_op(&one, &old, MPI_INT64_T, 1, 0, MPI_SUM, win) != MPI_SUCCESS;
            wrong += MPI_Get(&old, 8, MPI_BYTE, 1, page, 8, MPI_BYTE, win) != MPI_SUCCESS;
            int codes[] = {MPI_Put(&one, 8, MPI_BYTE, 1, page, 8, MPI_BYTE, win), MPI_Get(&old, 8, MPI_BYTE, 1, 2 * page, 8, MPI_BYTE, win),
                           MPI_Fetch_and_op(&one, &old, MPI_INT64_T, 1, page, MPI_SUM, win)};
            for (int i = 0, class; i < COUNT(codes); i++) {
                MPI_Error_class(codes[i], &class);
                wrong += class != MPI_ERR_RMA_RANGE;
            }
        }
        barrier();
        EQUAL(wrong, 0);
    }
    sigaction(SIGSEGV, &engines, NULL);
    MPI_Win_unlock_all(win);
    EQUAL(*(int64_t *)memory, rank == 1 ? 2000 : 0);
    MPI_Win_free(&win);
    munmap(memory, 3 * page);
}

static void lose_cma(void) {
    struct sock_filter filter[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_process_vm_readv, 2, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_process_vm_writev, 1, 0),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
    };
    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){COUNT(filter), filter}) == 0);
}

// The engine explains every refused system call.
static int hide_errors(void) {
    int errors = dup(STDERR_FILENO), unwritable = open("/", O_RDONLY);
    dup2(unwritable, STDERR_FILENO);
    close(unwritable);
    return errors;
}

static void show_errors(int errors) {
    dup2(errors, STDERR_FILENO);
    close(errors);
}

// Rank 0 loses CMA for good once it has found that route, so only rank 1 can have done what succeeds.
CASE(queue_is_served_by_waits, ENGINE | NAMED) {
    struct window w = open_window(CREATE, WORDS * sizeof(int64_t));
    MPI_Win_set_errhandler(w.win, MPI_ERRORS_RETURN);
    MPI_Datatype type = scattered(false);
    int64_t data[BLOCKS] = {0};
    MPI_Win_fence(0, w.win);
    if (rank == 0) {
        MPI_Get(data, 1, MPI_INT64_T, 1, 0, 1, MPI_INT64_T, w.win);
        lose_cma();
    }
    int errors = hide_errors();
    for (int in_host = 0; in_host <= HOST_SERVES; in_host++) {
        data[0] = 5;
        MPI_Win_fence(0, w.win);
        while (rank == 0 && MPI_Accumulate(data, BLOCKS, MPI_INT64_T, 1, 0, 1, type, MPI_SUM, w.win) != MPI_SUCCESS) {
        }
        if (in_host) {
            barrier();
        }
    }
    show_errors(errors);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, w.win);
    EQUAL(((int64_t *)w.base)[WORDS / 2], rank == 1 ? 5 + 5 * HOST_SERVES : 0);
    MPI_Type_free(&type);
    close_window(&w);
}

// Starts when rank 1 has gone to sleep. Without CMA, a put that it does not serve fails, and so ends a run.
static void put_a_long_run(MPI_Win win) {
    enum { LONG_RUN = 200 };
    usleep(100000);
    int errors = hide_errors();
    int64_t run = 0;
    for (double start = MPI_Wtime(); run < LONG_RUN && MPI_Wtime() - start < 30;) {
        run = MPI_Put(&run, 1, MPI_INT64_T, 1, 0, 1, MPI_INT64_T, win) == MPI_SUCCESS ? run + 1 : 0;
    }
    show_errors(errors);
    EQUAL(run, LONG_RUN);
}

// A fence waits in C, and MPI_Win_free in Go.
CASE(queue_is_served_again_after_naps, ENGINE | NAMED) {
    int64_t word = 0;
    MPI_Win win;
    MPI_Win_create(&word, sizeof word, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
    MPI_Win_fence(0, win);
    if (rank == 0) {
        MPI_Get(&word, 1, MPI_INT64_T, 1, 0, 1, MPI_INT64_T, win);
        lose_cma();
        put_a_long_run(win);
    }
    MPI_Win_fence(MPI_MODE_NOSUCCEED, win);
    if (rank == 0) {
        MPI_Win_lock(MPI_LOCK_SHARED, 1, 0, win);
        put_a_long_run(win);
        MPI_Win_unlock(1, win);
    }
    MPI_Win_free(&win);
}
