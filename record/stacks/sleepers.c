#include "record/stacks/sleepers.h"

#include "base/array.h"
#include "base/map.h"

#include <bpf/bpf.h>
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

#define CHUNK_BYTES 32768
#define MAX_CHUNKS 32
#define MAX_SLEEPERS 65536
#define CONFIRM_BYTES offsetof(struct sr_sleeper, local_tid)
#define FIRST_BATCH_NS (5 * SR_MS)
#define MAX_BATCH_NS (100 * SR_MS)
/* Between passes it pauses this long, or so many times as long as the last one took. */
#define MIN_PAUSE_NS (100 * SR_MS)
#define PAUSE_FACTOR 20

struct chunk {
    uint64_t start;
    size_t size;
    char bytes[CHUNK_BYTES];
};

struct late_stack {
    uint64_t switches;
    uint32_t stack;
};

struct sr_sleepers {
    struct sr_stack_tools tools;
    struct sr_thread_handle thread;
    int iterator_fd;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    atomic_bool stopping, wants_all;
    SR_ARRAY(struct sr_event) events;
    /* The thread's own. */
    struct sr_map unconfirmed; /* tid -> struct late_stack */
    struct sr_unwound unwound;
    size_t chunk_count;
    struct chunk chunks[MAX_CHUNKS];
};

static FILE *begin_pass(struct sr_sleepers *sleepers, enum sr_sleeper_pass pass)
{
    FILE *file;
    int fd;

    sleepers->tools.tables->sleeper_pass = pass;
    fd = bpf_iter_create(sleepers->iterator_fd);
    file = fd < 0 ? NULL : fdopen(fd, "r");
    if (!file && fd >= 0)
        close(fd);
    return file;
}

static bool read_record(FILE *pass, struct sr_sleeper *sleeper, size_t size)
{
    return pass && fread(sleeper, size, 1, pass) == 1;
}

static void confirm(struct sr_sleepers *sleepers)
{
    struct sr_event event = {
        .time_ns = sr_clock_now_ns(), .cpu = SR_NO_CPU, .type = SR_EVENT_STACK};
    FILE *pass = sleepers->unconfirmed.count ? begin_pass(sleepers, SR_SLEEPERS_CONFIRM) : NULL;
    struct sr_sleeper sleeper;

    while (read_record(pass, &sleeper, CONFIRM_BYTES)) {
        const struct late_stack *late = sr_map_find(&sleepers->unconfirmed, &sleeper.tid);

        if (!late || late->switches != sleeper.switches)
            continue;
        event.stack = (struct sr_late_stack){.tid = sleeper.tid, .user_stack = late->stack};
        pthread_mutex_lock(&sleepers->lock);
        if (sleepers->events.count < MAX_SLEEPERS)
            (void)sr_array_push(&sleepers->events, event);
        pthread_mutex_unlock(&sleepers->lock);
    }
    if (pass)
        fclose(pass);
    sr_map_clear(&sleepers->unconfirmed);
}

static enum sr_read_result read_chunks(void *context, uint64_t address, uint64_t *word)
{
    const struct sr_sleepers *sleepers = context;

    for (size_t i = 0; i < sleepers->chunk_count; i++) {
        const struct chunk *chunk = &sleepers->chunks[i];
        uint64_t at = address - chunk->start;

        if (at < chunk->size && chunk->size - at >= sizeof(*word)) {
            memcpy(word, chunk->bytes + at, sizeof(*word));
            return SR_READ_DONE;
        }
        if (!at)
            return SR_READ_INVALID;
    }
    return SR_READ_NOT_COPIED;
}

static bool add_chunk(struct sr_sleepers *sleepers, uint32_t tid, uint64_t start)
{
    struct chunk *chunk = &sleepers->chunks[sleepers->chunk_count++];
    struct iovec local = {chunk->bytes, CHUNK_BYTES}, remote = {(void *)start, CHUNK_BYTES};
    ssize_t got = process_vm_readv((pid_t)tid, &local, 1, &remote, 1, 0);

    chunk->start = start;
    chunk->size = got < 0 ? 0 : (size_t)got;
    return got > 0;
}

/* Memory is read between unwinds, and not within one, so that no lock is held while it waits. */
static void read_sleeper(struct sr_sleepers *sleepers, const struct sr_sleeper *sleeper,
                         int64_t time_ns)
{
    struct sr_stack_copy copy = {.time_ns = time_ns,
                                 .tgid = sleeper->local_tgid,
                                 .registers = sleeper->registers,
                                 .read = read_chunks,
                                 .context = sleepers,
                                 .owner = sr_owner(sleeper->account, SR_FOR_LATE_STACK),
                                 .process = sleeper->process,
                                 .thread_pointer = sleeper->thread_pointer,
                                 .memory_map = sleeper->memory_map,
                                 .tid = sleeper->tid};
    struct sr_unwound *unwound = &sleepers->unwound;
    struct sr_draft_path draft;
    struct late_stack *late;

    memcpy(copy.comm, sleeper->comm, sizeof(copy.comm) - 1);
    sleepers->chunk_count = 0;
    sr_sideband_prepare(sleepers->tools.sideband, time_ns, copy.tgid);
    if (!add_chunk(sleepers, sleeper->local_tid, sleeper->registers[SR_REGISTER_SP]))
        return;
    sr_unwind(sleepers->tools.unwinder, &copy, unwound);
    while (unwound->uncopied && sleepers->chunk_count < MAX_CHUNKS) {
        add_chunk(sleepers, sleeper->local_tid, unwound->uncopied);
        sr_unwind(sleepers->tools.unwinder, &copy, unwound);
    }
    late = unwound->stack ? sr_map_put(&sleepers->unconfirmed, &sleeper->tid) : NULL;
    if (late)
        *late = (struct late_stack){.switches = sleeper->switches, .stack = unwound->stack};
    /* A path is true of the words that it lists, whether or not the thread has moved on. */
    if (!unwound->is_provisional && !unwound->watched &&
        sr_path_draft(unwound, sleeper->registers, &draft)) {
        struct sr_answer answer = sr_answer_of(unwound, &copy, sleeper->tid);

        sr_answers_add_path(sleepers->tools.answers,
                            sr_path_key(sleeper->process, sleeper->registers), &draft, &answer);
    }
}

/* Results are confirmed in growing batches: each confirmation walks every thread, but a stack that
 * waits for one may be overtaken by its thread's waking. */
static void read_sleepers(struct sr_sleepers *sleepers, enum sr_sleeper_pass kind)
{
    SR_ARRAY(struct sr_sleeper) found = {0};
    int64_t batch_ns = FIRST_BATCH_NS, confirm_ns;
    struct sr_sleeper sleeper;
    FILE *pass;

    __atomic_fetch_add(&sleepers->tools.tables->generation, 1, __ATOMIC_SEQ_CST);
    pass = begin_pass(sleepers, kind);
    while (found.count < MAX_SLEEPERS && read_record(pass, &sleeper, sizeof(sleeper)) &&
           sr_array_push(&found, sleeper))
        continue;
    if (pass)
        fclose(pass);
    confirm_ns = sr_clock_now_ns() + batch_ns;
    for (size_t i = found.count; i-- > 0 && !sleepers->stopping;) {
        if (found.items[i].local_tid && found.items[i].registers[SR_REGISTER_IP])
            read_sleeper(sleepers, &found.items[i], sr_clock_now_ns());
        if (!i || sr_clock_now_ns() >= confirm_ns) {
            confirm(sleepers);
            batch_ns = SR_MIN(batch_ns * 2, MAX_BATCH_NS);
            confirm_ns = sr_clock_now_ns() + batch_ns;
        }
    }
    sr_array_free(&found);
}

static bool is_asked_for(const struct sr_sleepers *sleepers)
{
    const struct sr_stack_tables *tables = sleepers->tools.tables;

    return __atomic_load_n(&tables->wanted_generation, __ATOMIC_RELAXED) ==
           __atomic_load_n(&tables->generation, __ATOMIC_RELAXED);
}

static void *run(void *argument)
{
    struct sr_sleepers *sleepers = argument;
    int64_t next_ns = 0;

    sr_pace_begin();
    pthread_mutex_lock(&sleepers->lock);
    while (!sleepers->stopping) {
        int64_t now_ns = sr_clock_now_ns();
        bool all = sleepers->wants_all;

        if (!all && !is_asked_for(sleepers)) {
            sr_condition_wait(&sleepers->changed, &sleepers->lock, SR_NO_DEADLINE);
        } else if (!all && now_ns < next_ns) {
            sr_condition_wait(&sleepers->changed, &sleepers->lock, next_ns);
        } else {
            sleepers->wants_all = false;
            pthread_mutex_unlock(&sleepers->lock);
            read_sleepers(sleepers, all ? SR_SLEEPERS_ALL : SR_SLEEPERS_WANTED);
            sr_namer_attend(sleepers->tools.namer);
            next_ns = sr_clock_now_ns();
            next_ns += SR_MAX(MIN_PAUSE_NS,
                              all ? 0 : SR_MIN(next_ns - now_ns, MAX_BATCH_NS) * PAUSE_FACTOR);
            pthread_mutex_lock(&sleepers->lock);
        }
    }
    pthread_mutex_unlock(&sleepers->lock);
    return NULL;
}

bool sr_sleepers_start(const struct sr_stack_tools *tools, int iterator_fd,
                       struct sr_sleepers **out, struct sr_error *err)
{
    struct sr_sleepers *sleepers = calloc(1, sizeof(*sleepers));

    if (!sleepers)
        return sr_fail_memory(err);
    sleepers->tools = *tools;
    sleepers->iterator_fd = iterator_fd;
    sleepers->unconfirmed = SR_MAP(uint32_t, struct late_stack);
    tools->tables->generation = 1;
    pthread_mutex_init(&sleepers->lock, NULL);
    sr_condition_init(&sleepers->changed);
    if (!sr_thread_begin(&sleepers->thread, "rec-sleepers", run, sleepers, err)) {
        sr_sleepers_free(sleepers);
        return false;
    }
    *out = sleepers;
    return true;
}

static void raise_flag(struct sr_sleepers *sleepers, atomic_bool *flag)
{
    pthread_mutex_lock(&sleepers->lock);
    if (flag)
        *flag = true;
    pthread_cond_signal(&sleepers->changed);
    pthread_mutex_unlock(&sleepers->lock);
}

bool sr_sleepers_stop(struct sr_sleepers *sleepers, int64_t deadline_ns)
{
    if (!sleepers)
        return true;
    raise_flag(sleepers, &sleepers->stopping);
    return sr_thread_await(&sleepers->thread, deadline_ns);
}

void sr_sleepers_free(struct sr_sleepers *sleepers)
{
    if (!sleepers)
        return;
    sr_array_free(&sleepers->events);
    sr_map_free(&sleepers->unconfirmed);
    pthread_cond_destroy(&sleepers->changed);
    pthread_mutex_destroy(&sleepers->lock);
    free(sleepers);
}

void sr_sleepers_read_all(struct sr_sleepers *sleepers)
{
    raise_flag(sleepers, &sleepers->wants_all);
}

void sr_sleepers_poll(struct sr_sleepers *sleepers)
{
    if (is_asked_for(sleepers))
        raise_flag(sleepers, NULL);
}

size_t sr_sleepers_take(struct sr_sleepers *sleepers, int64_t watermark_ns, struct sr_event *events,
                        size_t capacity)
{
    size_t count = 0;

    pthread_mutex_lock(&sleepers->lock);
    while (count < capacity && sleepers->events.count) {
        struct sr_event event = sleepers->events.items[--sleepers->events.count];

        if (event.time_ns >= watermark_ns)
            events[count++] = event;
        else
            sr_answers_want_late(sleepers->tools.answers, event.stack.tid);
    }
    if (!sleepers->events.count)
        sr_array_free(&sleepers->events);
    pthread_mutex_unlock(&sleepers->lock);
    return count;
}
