#include "tally.h"

#include <inttypes.h>
#include <pthread.h>

#include "../core/clock.h"
#include "../core/transfer.h"
#include "../host/failure.h"
#include "../report/record.h"
#include "sanitizer.h"

enum {
    /* Reading the clock takes longer than a short mapped operation, so one in so many of those is timed for all. */
    SAMPLE_PERIOD = 64,
    LONGEST_SAMPLED = 4096,
    /* A sample that takes longer has lost its core or met a page fault, and stands only for itself. */
    SLOWEST_SAMPLE_NS = 20000,
    /* A process's later windows that span nodes are counted as one. */
    SPANS_APART = 32,
};

struct window_count {
    struct window_count *next;
    const char *call;
    const char *reason, *text; /* NULL if the engine serves it */
    char *detail;
    int64_t joined, led;
};

struct traffic {
    int64_t operations, bytes, time_ns;
};

struct tally_span {
    int64_t private_ranges, private_bytes;
    struct traffic unasked;
};

/* Only its thread writes it. It outlives the thread, and then serves another. */
struct thread_count {
    struct thread_count *next;
    bool taken;
    uint32_t random;
    int64_t begun_ns; /* of an operation on a window that spans nodes */
    struct traffic routes[ROUTE_COUNT + 1]; /* the last is the host */
    char apart[256]; /* from the cache lines of the next */
};

static pthread_mutex_t lists = PTHREAD_MUTEX_INITIALIZER;
static struct window_count *window_counts;
static struct thread_count *thread_counts;
static struct tally_span spans[SPANS_APART + 1];
static int spans_used;

static bool counting;
static pthread_key_t own_count;
static int64_t clock_cost_ns = INT64_MAX;

static void give_up_count(void *count)
{
    RELEASE(((struct thread_count *)count)->taken, false);
}

/* A sanitizer needs to see every operation too. */
static void decide(void)
{
    counting = (report_is_wanted() || sanitizer_is_present()) && pthread_key_create(&own_count, give_up_count) == 0;
    for (int i = 0; counting && i < SAMPLE_PERIOD; i++) {
        int64_t start = now();
        int64_t cost = now() - start;
        clock_cost_ns = cost < clock_cost_ns ? cost : clock_cost_ns;
    }
}

/* Making a window is too quick to search the environment each time. */
bool tally_is_wanted(void)
{
    static pthread_once_t decided = PTHREAD_ONCE_INIT;
    pthread_once(&decided, decide);
    return counting;
}

static void count_window(const char *call, bool leads, const char *reason, const char *text, const char *detail)
{
    if (!tally_is_wanted()) {
        return;
    }
    pthread_mutex_lock(&lists);
    struct window_count *count = window_counts;
    while (count != NULL && (count->reason != reason || strcmp(count->call, call) != 0)) {
        count = count->next;
    }
    if (count == NULL) {
        count = allocate(1, sizeof *count);
        *count = (struct window_count){.next = window_counts, .call = call, .reason = reason, .text = text};
        window_counts = count;
    }
    if (count->detail == NULL && detail != NULL) {
        count->detail = strdup(detail);
    }
    count->joined++;
    count->led += leads;
    pthread_mutex_unlock(&lists);
}

void tally_served(const char *call, bool leads)
{
    count_window(call, leads, NULL, NULL, NULL);
}

void tally_left_to_host(const char *call, bool leads, const char *reason, const char *text, const char *detail)
{
    count_window(call, leads, reason, text, detail);
}

static struct thread_count *count_of_thread(void)
{
    struct thread_count *count = pthread_getspecific(own_count);
    if (likely(count != NULL)) {
        return count;
    }
    pthread_mutex_lock(&lists);
    for (count = thread_counts; count != NULL && ACQUIRE(count->taken);) {
        count = count->next;
    }
    if (count == NULL) {
        count = allocate(1, sizeof *count);
        count->next = thread_counts;
        thread_counts = count;
    }
    count->taken = true;
    pthread_mutex_unlock(&lists);
    pthread_setspecific(own_count, count);
    return count;
}

/* At random, lest it keep step with a loop of the program's. */
static bool is_sample(struct thread_count *count)
{
    count->random = count->random * 1664525 + 1013904223;
    return count->random <= UINT32_MAX / SAMPLE_PERIOD;
}

static void add(int64_t *sum, int64_t amount)
{
    __atomic_store_n(sum, *sum + amount, __ATOMIC_RELAXED);
}

static bool find(const struct window_target *t, bool dynamic, const struct shmrma_transfer *x, struct shape shape, struct spot *spot, struct lease *lease)
{
    return view_lease(t, dynamic, (int64_t)x->target.address, shape.low, shape.span, WHOLE_VIEW, spot, lease);
}

struct shmrma_outcome tally_transfer(const struct epochs *e, bool dynamic, const struct shmrma_transfer *x, struct window *w,
                                     struct shmrma_outcome (*unmapped)(struct window *, struct shmrma_transfer))
{
    struct shapes shapes;
    if (!epochs_allow(e, x->rank) || !transfer_measure(x, x->mode, &shapes) || shapes.target.size == 0) {
        return unmapped(w, *x);
    }
    const struct window_target *t = &e->targets[x->rank];
    struct thread_count *count = count_of_thread();
    struct spot spot;
    struct lease lease = {0};
    bool mapped = find(t, dynamic, x, shapes.target, &spot, &lease);
    bool sampled = mapped && shapes.target.size <= LONGEST_SAMPLED;
    bool timed = !sampled || is_sample(count);
    int64_t start = timed ? now() : 0;
    struct shmrma_outcome outcome = SUCCEEDED;
    if (mapped) {
        outcome = transfer_mapped(&t->target, x, x->mode, &shapes, spot);
        mapped = x->mode != TRANSFER_GET || !dynamic || lease_has_lasted(lease);
    }
    mapped = mapped || transfer_by_blocks(t, dynamic, x, &shapes, &outcome);
    if (!mapped) {
        outcome = unmapped(w, *x);
        mapped = find(t, dynamic, x, shapes.target, &spot, &lease); /* the engine maps what it can before it runs an operation */
    }
    int64_t took = timed ? now() - start - clock_cost_ns : 0;
    if (outcome.cause == SHMRMA_OK) {
        struct traffic *traffic = &count->routes[mapped ? PEEK(t->target.mapped_by) : PEEK(t->target.reached_by)];
        add(&traffic->operations, 1);
        add(&traffic->bytes, shapes.bytes);
        if (took > 0) {
            add(&traffic->time_ns, sampled && took < SLOWEST_SAMPLE_NS ? took * SAMPLE_PERIOD : took);
        }
    }
    return outcome;
}

struct tally_span *tally_span_open(void)
{
    pthread_mutex_lock(&lists);
    spans_used += spans_used <= SPANS_APART;
    struct tally_span *t = &spans[spans_used - 1];
    pthread_mutex_unlock(&lists);
    return t;
}

static void add_shared(int64_t *sum, int64_t amount)
{
    __atomic_fetch_add(sum, amount, __ATOMIC_RELAXED);
}

void tally_span_private(struct tally_span *t, int64_t bytes)
{
    add_shared(&t->private_ranges, bytes > 0);
    add_shared(&t->private_bytes, bytes);
}

void tally_span_begin(void)
{
    count_of_thread()->begun_ns = now();
}

/* Gives 0 if nothing was begun. */
static int64_t end(struct thread_count *count)
{
    int64_t took = count->begun_ns != 0 ? now() - count->begun_ns - clock_cost_ns : 0;
    count->begun_ns = 0;
    return took > 0 ? took : 0;
}

void tally_span_operation(struct tally_span *t, enum tally_way way, int64_t bytes)
{
    struct thread_count *count = count_of_thread();
    int64_t took = end(count);
    if (bytes <= 0) {
        return;
    }
    struct traffic *traffic = &count->routes[way == WAY_UNASKED ? WAY_HOST : way];
    add(&traffic->operations, 1);
    add(&traffic->bytes, bytes);
    add(&traffic->time_ns, took);
    if (way == WAY_UNASKED) {
        add_shared(&t->unasked.operations, 1);
        add_shared(&t->unasked.bytes, bytes);
        add_shared(&t->unasked.time_ns, took);
    }
}

void tally_span_flush(struct tally_span *t)
{
    add_shared(&t->unasked.time_ns, end(count_of_thread()));
}

static void write_spans(FILE *record)
{
    for (int i = 0; i < spans_used; i++) {
        const struct tally_span *t = &spans[i];
        (void)fprintf(record,
                      "{\"unadopted\":{\"window\":%d,\"and_later\":%s,\"ranges\":%" PRId64 ",\"size\":%" PRId64 ",\"operations\":%" PRId64
                      ",\"bytes\":%" PRId64 ",\"time_ns\":%" PRId64 "}}\n",
                      i + 1, i == SPANS_APART ? "true" : "false", PEEK(t->private_ranges), PEEK(t->private_bytes), PEEK(t->unasked.operations),
                      PEEK(t->unasked.bytes), PEEK(t->unasked.time_ns));
    }
}

void tally_write(FILE *record)
{
    pthread_mutex_lock(&lists);
    for (const struct window_count *count = window_counts; count != NULL; count = count->next) {
        bool served = count->reason == NULL;
        (void)fputs("{\"windows\":{", record);
        record_text(record, "call", count->call);
        record_text(record, "reason", count->reason);
        record_text(record, "words", count->text);
        record_text(record, "detail", count->detail);
        (void)fprintf(record, "\"served\":%s,\"joined\":%" PRId64 ",\"led\":%" PRId64 "}}\n", served ? "true" : "false", count->joined, count->led);
    }
    for (int route = 0; route <= ROUTE_COUNT; route++) {
        struct traffic sum = {0};
        for (const struct thread_count *count = thread_counts; count != NULL; count = count->next) {
            sum.operations += PEEK(count->routes[route].operations);
            sum.bytes += PEEK(count->routes[route].bytes);
            sum.time_ns += PEEK(count->routes[route].time_ns);
        }
        (void)fprintf(record, "{\"traffic\":{\"route\":%d,\"operations\":%" PRId64 ",\"bytes\":%" PRId64 ",\"time_ns\":%" PRId64 "}}\n", route,
                      sum.operations, sum.bytes, sum.time_ns);
    }
    write_spans(record);
    pthread_mutex_unlock(&lists);
    if (engine_is_loaded()) {
        char *events = NULL;
        engine.report(&events);
        (void)fputs(events, record);
        free(events);
    }
}
