/*
 * Random legal programs against a sequential model. Every rank draws the whole program, applies
 * all of it to the model, and makes its own calls. For an epoch, each segment of the window
 * belongs to one origin, or is only read, or is only added to; so the order of origins is free.
 */
#include "scatter.h"
#include "spanning.h"

enum { SEGMENTS = 6, VISITS = 3, STEPS = 6, EPOCHS = 24 };
enum { ONLY_READ = -1, ONLY_ADDED_TO = -2 }; // in place of an owner
enum epoch { FENCE, GROUPS, SHARED_LOCKS, EXCLUSIVE_LOCKS, LOCK_ALL, UNCHECKED, EPOCH_KINDS };
enum call { PUT, GET, ADD, FETCH_AND_ADD, SWAP };

// A call of this rank's whose buffers are in use until the epoch ends.
struct pending {
    enum call call;
    int target, count;
    long *operand, *got, *want;
    MPI_Request request;
};

struct program {
    unsigned seed;
    MPI_Comm comm;
    int me, size, cells, epoch_number; // cells in a segment
    struct window w;
    enum memory memory;
    long *model[MAX_RANKS];

    enum epoch epoch;
    int owner[MAX_RANKS][SEGMENTS];
    bool unflushed[MAX_RANKS][SEGMENTS], reaches[MAX_RANKS][MAX_RANKS];
    struct pending pending[VISITS * STEPS];
    int pending_count;
};

static bool is_passive(enum epoch epoch) { return epoch >= SHARED_LOCKS; }

static MPI_Aint bytes_of(const struct program *p) { return 8L * SEGMENTS * p->cells; }

// Draws distinct cells of a segment, and a type for them if they are not one run from cells[0].
static MPI_Datatype draw_cells(int *cells, int count, int room) {
    int shape = random_below(3), stride = shape == 0 ? 1 : 1 + random_below(room / count);
    int first = random_below(room - (count - 1) * stride);
    for (int i = 0; i < count; i++) {
        cells[i] = first + i * stride;
    }
    MPI_Datatype type = MPI_LONG;
    if (shape == 1) {
        MPI_Type_vector(count, 1, stride, MPI_LONG, &type);
    } else if (shape == 2) {
        int *places = zeroes(count * sizeof(int));
        for (int i = 1; i < count; i++) {
            int other = 1 + random_below(i), moved = cells[other];
            cells[other] = cells[i];
            cells[i] = moved;
        }
        for (int i = 0; i < count; i++) {
            places[i] = cells[i] - first;
        }
        MPI_Type_create_indexed_block(count, 1, places, MPI_LONG, &type);
        free(places);
    }
    if (type != MPI_LONG) {
        MPI_Type_commit(&type);
    }
    return type;
}

static void issue(struct pending *c, MPI_Aint at, MPI_Datatype type, bool by_request, MPI_Win win) {
    int n = c->count, to = c->target, instances = type == MPI_LONG ? n : 1;
    MPI_Request *r = &c->request;
    switch (c->call) {
    case PUT:
        by_request ? MPI_Rput(c->operand, n, MPI_LONG, to, at, instances, type, win, r)
                   : MPI_Put(c->operand, n, MPI_LONG, to, at, instances, type, win);
        break;
    case GET:
        by_request ? MPI_Rget(c->got, n, MPI_LONG, to, at, instances, type, win, r)
                   : MPI_Get(c->got, n, MPI_LONG, to, at, instances, type, win);
        break;
    case ADD:
        by_request ? MPI_Raccumulate(c->operand, n, MPI_LONG, to, at, instances, type, MPI_SUM, win, r)
                   : MPI_Accumulate(c->operand, n, MPI_LONG, to, at, instances, type, MPI_SUM, win);
        break;
    case FETCH_AND_ADD:
        n == 1 ? MPI_Fetch_and_op(c->operand, c->got, MPI_LONG, to, at, MPI_SUM, win)
               : MPI_Get_accumulate(c->operand, n, MPI_LONG, c->got, n, MPI_LONG, to, at, instances, type, MPI_SUM, win);
        break;
    case SWAP:
        MPI_Compare_and_swap(c->operand, c->want, c->got, MPI_LONG, to, at, win);
        break;
    }
}

static void check_result(const struct program *p, const struct pending *c) {
    CHECKF(c->call == PUT || c->call == ADD || memcmp(c->got, c->want, 8L * c->count) == 0,
           "seed %u, epoch %d of kind %d: call %d of %d cells at rank %d gave %ld..., want %ld...", p->seed, p->epoch_number,
           p->epoch, c->call, c->count, c->target, *c->got, *c->want);
}

static void take_step(struct program *p, int origin, int target) {
    int segment = random_below(SEGMENTS);
    for (int i = 0; i < SEGMENTS && p->owner[target][segment] >= 0 && p->owner[target][segment] != origin; i++) {
        segment = (segment + 1) % SEGMENTS;
    }
    int owner = p->owner[target][segment];
    bool conflicts = owner == origin && p->unflushed[target][segment], flushes_all = random_below(4) == 0;
    if ((owner >= 0 && owner != origin) || (conflicts && !is_passive(p->epoch))) {
        return;
    }
    if (conflicts && origin == p->me) {
        flushes_all ? MPI_Win_flush_all(p->w.win) : MPI_Win_flush(target, p->w.win);
    }
    p->unflushed[target][segment] = true;

    const enum call calls[] = {PUT, PUT, PUT, GET, GET, GET, ADD, FETCH_AND_ADD, SWAP};
    enum call call = owner == ONLY_READ ? GET : owner == ONLY_ADDED_TO ? ADD : calls[random_below(COUNT(calls))];
    int most = OSC_PT2PT && call > GET && p->cells > 64 ? 64 : p->cells;
    int n = call == SWAP || random_below(3) == 0 ? 1 : 1 + random_below(most), *cells = zeroes(n * sizeof(int));
    MPI_Datatype type = draw_cells(cells, n, p->cells);
    long *buffers = zeroes(3 * 8L * n), *model = p->model[target] + (long)segment * p->cells;
    struct pending c = {call, target, n, buffers, buffers + n, buffers + 2L * n, MPI_REQUEST_NULL};
    for (int i = 0; i < n; i++) {
        long *cell = &model[cells[i]];
        c.operand[i] = 1 + random_below(1 << 20);
        c.want[i] = *cell;
        *cell = call == GET ? *cell : call == PUT || call == SWAP ? c.operand[i] : *cell + c.operand[i];
    }
    bool by_request = is_passive(p->epoch) && random_below(3) == 0, completes = is_passive(p->epoch) && random_below(3) == 0;
    by_request &= !(EARLY_REQUESTS && call == GET && type != MPI_LONG);
    if (origin == p->me) {
        issue(&c, p->w.at[target] + 8L * (segment * p->cells + cells[0]), type, by_request, p->w.win);
        if (completes) {
            if (c.request != MPI_REQUEST_NULL) {
                wait_for(1, &c.request);
            } else {
                OSC_PT2PT ? MPI_Win_flush(target, p->w.win) : MPI_Win_flush_local(target, p->w.win);
            }
            check_result(p, &c);
            memset(c.operand, 0xee, 8L * n);
        }
        p->pending[p->pending_count++] = c;
    } else {
        free(buffers);
    }
    if (type != MPI_LONG) {
        MPI_Type_free(&type);
    }
    free(cells);
}

static void visit(struct program *p, int origin, int target) {
    bool locks = origin == p->me && (p->epoch == SHARED_LOCKS || p->epoch == EXCLUSIVE_LOCKS);
    if (locks) {
        MPI_Win_lock(p->epoch == SHARED_LOCKS ? MPI_LOCK_SHARED : MPI_LOCK_EXCLUSIVE, target, 0, p->w.win);
    }
    for (int steps = random_below(STEPS + 1); steps > 0; steps--) {
        take_step(p, origin, target);
    }
    if (locks) {
        MPI_Win_unlock(target, p->w.win);
    }
}

static MPI_Group partners(const struct program *p, bool targets) {
    int members[MAX_RANKS], count = 0;
    for (int peer = 0; peer < p->size; peer++) {
        if (targets ? p->reaches[p->me][peer] : p->reaches[peer][p->me]) {
            members[count++] = peer;
        }
    }
    MPI_Group all, some;
    MPI_Comm_group(p->comm, &all);
    MPI_Group_incl(all, count, members, &some);
    MPI_Group_free(&all);
    return some;
}

// Active epochs follow each other with no barrier, which would hide a wait that is missing.
static void begin_epoch(struct program *p) {
    p->epoch = random_below(3) == 0 ? random_below(2) : random_below(EPOCH_KINDS);
    if (OSC_PT2PT && p->epoch == UNCHECKED && p->epoch_number < EPOCHS - 1) {
        p->epoch = LOCK_ALL;
    }
    for (int target = 0; target < p->size; target++) {
        for (int segment = 0; segment < SEGMENTS; segment++) {
            p->owner[target][segment] = random_below(p->size + 2) - 2;
            p->unflushed[target][segment] = false;
        }
        for (int origin = 0; origin < p->size; origin++) {
            p->reaches[origin][target] = p->epoch != GROUPS || random_below(3) != 0;
        }
    }
    if (p->epoch == FENCE) {
        MPI_Win_fence(random_below(2) ? MPI_MODE_NOPRECEDE : 0, p->w.win);
    } else if (p->epoch == GROUPS) {
        MPI_Group groups[] = {partners(p, false), partners(p, true)};
        MPI_Win_post(groups[0], 0, p->w.win);
        MPI_Win_start(groups[1], 0, p->w.win);
        for (int i = 0; i < COUNT(groups); i++) {
            if (groups[i] != MPI_GROUP_EMPTY) {
                MPI_Group_free(&groups[i]);
            }
        }
    } else {
        MPI_Barrier(p->comm);
    }
    if (p->epoch >= LOCK_ALL) {
        MPI_Win_lock_all(p->epoch == UNCHECKED ? MPI_MODE_NOCHECK : 0, p->w.win);
    }
}

static void end_epoch(struct program *p) {
    bool either = random_below(2);
    if (p->epoch == FENCE) {
        MPI_Win_fence(either ? MPI_MODE_NOSUCCEED : 0, p->w.win);
    } else if (p->epoch == GROUPS) {
        int done = 0;
        MPI_Win_complete(p->w.win);
        if (either) {
            MPI_Win_test(p->w.win, &done);
        }
        if (!done) {
            MPI_Win_wait(p->w.win);
        }
    } else if (p->epoch >= LOCK_ALL) {
        MPI_Win_unlock_all(p->w.win);
    }
    for (; p->pending_count > 0; p->pending_count--) {
        struct pending *c = &p->pending[p->pending_count - 1];
        wait_for(1, &c->request);
        check_result(p, c);
        free(c->operand);
    }
    if (is_passive(p->epoch) || (POSTS_UNMATCHED && p->epoch == GROUPS)) {
        MPI_Barrier(p->comm);
    }
    CHECKF(memcmp(p->w.base, p->model[p->me], bytes_of(p)) == 0, "seed %u, epoch %d of kind %d: the window differs from the model",
           p->seed, p->epoch_number, p->epoch);
}

static void store_locally(struct program *p) {
    for (int peer = 0; peer < p->size; peer++) {
        for (int cell = random_below(5); cell < SEGMENTS * p->cells; cell += 5) {
            p->model[peer][cell]++;
        }
    }
    memcpy(p->w.base, p->model[p->me], bytes_of(p));
}

// Most memory is MPI's. Whether the rest is adopted depends on the window's info.
static enum memory draw_memory(const struct program *p) {
    return (random_below(1 << 16) & random_below(1 << 16)) >> p->me & 1 ? UNASKED : FROM_MPI;
}

// The new memory often has the address of the old.
static void attach_afresh(struct program *p) {
    MPI_Aint at;
    MPI_Win_detach(p->w.win, p->w.base);
    give_back(p->memory, p->w.base);
    p->memory = draw_memory(p);
    p->w.base = memcpy(take_memory(p->memory, bytes_of(p)), p->model[p->me], bytes_of(p));
    MPI_Win_attach(p->w.win, p->w.base, bytes_of(p));
    MPI_Get_address(p->w.base, &at);
    MPI_Allgather(&at, 1, MPI_AINT, p->w.at, 1, MPI_AINT, p->comm);
}

static void run_program(MPI_Comm comm, unsigned seed) {
    struct program p = {.seed = seed, .comm = comm, .cells = seed % 3 ? 12 : 1500};
    random_restart(seed);
    MPI_Comm_rank(comm, &p.me);
    MPI_Comm_size(comm, &p.size);
    for (int peer = 0; peer < p.size; peer++) {
        p.model[peer] = zeroes(bytes_of(&p));
    }
    p.memory = draw_memory(&p);
    p.w = window_over(comm, seed % 2 ? DYNAMIC : CREATE, take_memory(p.memory, bytes_of(&p)), bytes_of(&p),
                      seed / 2 % 2 ? info_of("shmrma_adopt", "always") : MPI_INFO_NULL);
    for (; p.epoch_number < EPOCHS; p.epoch_number++) {
        begin_epoch(&p);
        for (int i = 0; i < p.size * VISITS; i++) {
            int origin = i / VISITS, target = random_below(p.size);
            if (p.reaches[origin][target]) {
                visit(&p, origin, target);
            }
        }
        end_epoch(&p);
        store_locally(&p);
        if (p.w.flavor == DYNAMIC && random_below(4) == 0) {
            attach_afresh(&p);
        }
    }
    free_window(&p.w);
    give_back(p.memory, p.w.base);
    for (int peer = 0; peer < p.size; peer++) {
        free(p.model[peer]);
    }
}

static unsigned programs(void) {
    const char *rounds = getenv("ROUNDS"); // for a longer search
    return rounds ? strtoul(rounds, NULL, 10) : 12;
}

CASE(spanning_programs_at_random, SPANNING) {
    for (unsigned seed = 0; seed < programs(); seed++) {
        run_program(MPI_COMM_WORLD, seed);
    }
}

// One rank is left out, or the ranks are paired across the nodes; and their order is not the world's.
CASE(spanning_programs_on_parts_of_the_world, SPANNING) {
    for (unsigned seed = 0; seed < programs() / 2; seed++) {
        int absent = (int)seed % (ranks + 1);
        MPI_Comm comm;
        MPI_Comm_split(MPI_COMM_WORLD, absent == ranks ? rank < mate_of(rank) : rank == absent, rank % 2 * -ranks - rank, &comm);
        run_program(comm, 1000 + seed);
        MPI_Comm_free(&comm);
    }
}
