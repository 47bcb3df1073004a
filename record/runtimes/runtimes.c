#include "record/runtimes/runtimes.h"

#include "base/array.h"
#include "base/map.h"
#include "record/runtimes/sources.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <fnmatch.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/uio.h>

#define MAX_PROCESSES 16384
#define MAX_OPEN_RUNTIMES 512 /* Each may hold a descriptor or two. */
#define MAX_BYTES (24U << 20)
#define MAX_CANDIDATES 16
#define MAX_NOTES 32
/* Most holders of an mmap_lock are done in a moment. Waiting for them takes a hundredth of the time
 * at most, after a first few pauses. */
#define LOCK_PAUSE_NS 200000
#define LOCK_PAUSE_COST 100
#define LOCK_CREDIT_NS (500 * SR_MS)
#define IDLE_NS (10 * SR_SECOND)

static const struct sr_name_source *const sources[] = {
    &sr_hotspot_source, &sr_v8_source, &sr_python_source, &sr_go_source, &sr_perf_map_source,
};

struct process {
    struct sr_mapped_process process;
    uint64_t hook_key;
    int64_t used_ns;
    uint32_t tried; /* A bit for each source. */
    struct sr_runtime_slot *slot;
    struct sr_runtime *runtimes[SR_COUNT(sources)];
};

struct sr_runtimes {
    struct sr_unwinder_options options;
    struct sr_binaries *binaries;
    struct sr_map processes; /* serial -> struct process */
    struct process *current; /* Of the stack that is being unwound; or NULL. */
    size_t open_count;
    SR_ARRAY(struct sr_runtime *) polled;
    uint64_t memory_map; /* The current process's, until its lock has been looked at. */
    bool is_locked;
    int64_t paused_until_ns;   /* Runs ahead of the clock by what pauses have cost. */
    uint64_t notes[MAX_NOTES]; /* Hashes of those given. */
    size_t note_count;
    struct sr_runtime_slot spare_slot; /* For a process that the hooks have no room for. */
};

struct sr_runtimes *sr_runtimes_new(const struct sr_unwinder_options *options,
                                    struct sr_binaries *binaries)
{
    struct sr_runtimes *runtimes = calloc(1, sizeof(*runtimes));

    if (!runtimes)
        return NULL;
    runtimes->options = *options;
    runtimes->binaries = binaries;
    runtimes->processes = SR_MAP(uint64_t, struct process);
    return runtimes;
}

static struct sr_runtime_slot *claim_slot(struct sr_runtimes *runtimes, uint64_t key)
{
    struct sr_stack_tables *tables = runtimes->options.tables;
    size_t first = sr_runtime_bucket(key);

    for (size_t i = first; i < first + SR_RUNTIME_WAYS; i++) {
        if (tables->runtime_keys[i])
            continue;
        tables->runtimes[i] = (struct sr_runtime_slot){0};
        tables->has_runtimes = true;
        __atomic_store_n(&tables->runtime_keys[i], key, __ATOMIC_RELEASE);
        return &tables->runtimes[i];
    }
    return &runtimes->spare_slot;
}

static void drop(struct sr_runtimes *runtimes, struct process *process)
{
    struct sr_stack_tables *tables = runtimes->options.tables;
    uint64_t serial = process->process.serial;

    for (size_t i = 0; i < SR_COUNT(sources); i++) {
        struct sr_runtime *runtime = process->runtimes[i];

        if (!runtime)
            continue;
        for (size_t j = runtimes->polled.count; j-- > 0;)
            if (runtimes->polled.items[j] == runtime)
                runtimes->polled.items[j] = runtimes->polled.items[--runtimes->polled.count];
        sources[i]->close(runtime);
        sr_image_release(runtime->image);
        free(runtime);
        runtimes->open_count--;
    }
    if (process->slot && process->slot != &runtimes->spare_slot)
        __atomic_store_n(&tables->runtime_keys[process->slot - tables->runtimes], 0,
                         __ATOMIC_RELEASE);
    sr_map_remove(&runtimes->processes, &serial);
}

void sr_runtimes_free(struct sr_runtimes *runtimes)
{
    if (!runtimes)
        return;
    while (runtimes->processes.count)
        drop(runtimes, sr_map_value_at(&runtimes->processes, 0));
    sr_map_free(&runtimes->processes);
    sr_array_free(&runtimes->polled);
    free(runtimes);
}

static void open_runtime(struct sr_runtimes *runtimes, size_t index, struct sr_image *image,
                         uint64_t bias)
{
    struct process *process = runtimes->current;
    struct sr_runtime *runtime =
        runtimes->open_count < MAX_OPEN_RUNTIMES ? malloc(sizeof(*runtime)) : NULL;

    if (!runtime)
        return;
    process->tried |= 1U << index;
    if (image && !process->slot)
        process->slot = claim_slot(runtimes, process->hook_key);
    *runtime = (struct sr_runtime){.source = sources[index],
                                   .process = process->process,
                                   .image = image,
                                   .bias = bias,
                                   .slot = image ? process->slot : NULL,
                                   .owner = runtimes};
    if (!sr_array_reserve(&runtimes->polled, 1) || !sources[index]->open(runtime)) {
        free(runtime);
        return;
    }
    if (image)
        sr_image_hold(image);
    if (sources[index]->poll)
        runtimes->polled.items[runtimes->polled.count++] = runtime;
    process->runtimes[index] = runtime;
    runtimes->open_count++;
}

static bool may_hold_runtime(const char *path)
{
    const char *name = strrchr(path, '/');

    if (!name)
        return false;
    for (size_t i = 0; i < SR_COUNT(sources); i++)
        if (sources[i]->library && !fnmatch(sources[i]->library, name + 1, 0))
            return true;
    return fnmatch("*.so", name, 0) && fnmatch("*.so.[0-9]*", name, 0);
}

static bool holds_runtime(struct sr_image *image, size_t index)
{
    if (!image->runtimes.are_known)
        for (size_t i = 0; i < SR_COUNT(sources); i++)
            if (sources[i]->recognizes && sources[i]->recognizes(image))
                image->runtimes.set |= 1U << i;
    image->runtimes.are_known = true;
    return image->runtimes.set >> index & 1;
}

static void look_for_runtimes(struct sr_runtimes *runtimes, int64_t time_ns)
{
    const struct process *process = runtimes->current;
    struct sr_mapping mappings[MAX_CANDIDATES];
    size_t count = sr_spaces_select(runtimes->options.spaces, time_ns, process->process.tgid,
                                    may_hold_runtime, mappings, SR_COUNT(mappings));

    for (const struct sr_mapping *mapping = mappings; mapping < mappings + count; mapping++) {
        struct sr_image *image = sr_binaries_image(runtimes->binaries, mapping, &process->process);
        uint64_t bias;

        if (!image ||
            !sr_elf_bias_of(&image->elf, mapping->start, mapping->end, mapping->offset, &bias))
            continue;
        for (size_t i = 0; i < SR_COUNT(sources); i++)
            if (!(process->tried >> i & 1) && holds_runtime(image, i))
                open_runtime(runtimes, i, image, bias);
    }
}

void sr_runtimes_enter(struct sr_runtimes *runtimes, const struct sr_stack_copy *copy,
                       const struct sr_mapped_process *process)
{
    struct process *known = sr_map_find(&runtimes->processes, &process->serial);

    if (!known && runtimes->processes.count < MAX_PROCESSES)
        known = sr_map_put(&runtimes->processes, &process->serial);
    runtimes->current = known;
    runtimes->memory_map = copy->memory_map;
    runtimes->is_locked = false;
    if (!known)
        return;
    known->used_ns = copy->time_ns;
    if (known->process.files == process->files)
        return;
    known->process = *process;
    known->hook_key = copy->process;
    /* What it has mapped since the copy counts too, as this is not done again for that. */
    look_for_runtimes(runtimes, SR_MAX(copy->time_ns, process->last_file_ns));
}

static enum sr_walk_step step(struct sr_runtimes *runtimes, struct sr_unwind_walk *walk,
                              bool is_foreign)
{
    const struct process *process = runtimes->current;
    enum sr_walk_step outcome = SR_STEP_NATIVE;

    for (size_t i = 0; process && i < SR_COUNT(sources) && outcome == SR_STEP_NATIVE; i++) {
        if (is_foreign != !sources[i]->recognizes)
            continue;
        if (is_foreign && !(process->tried >> i & 1))
            open_runtime(runtimes, i, NULL, 0);
        if (process->runtimes[i])
            outcome = sources[i]->step(process->runtimes[i], walk);
    }
    return outcome;
}

enum sr_walk_step sr_runtimes_step(struct sr_runtimes *runtimes, struct sr_unwind_walk *walk)
{
    return step(runtimes, walk, false);
}

enum sr_walk_step sr_runtimes_step_foreign(struct sr_runtimes *runtimes,
                                           struct sr_unwind_walk *walk)
{
    return step(runtimes, walk, true);
}

void sr_runtimes_finish(struct sr_runtimes *runtimes, struct sr_unwind_walk *walk)
{
    const struct process *process = runtimes->current;

    for (size_t i = 0; process && i < SR_COUNT(sources); i++)
        if (process->runtimes[i] && sources[i]->finish)
            sources[i]->finish(process->runtimes[i], walk);
}

bool sr_runtimes_poll(struct sr_runtimes *runtimes, sr_outdate_fn *outdate, void *context)
{
    bool is_wanted = false;

    for (size_t i = 0; i < runtimes->polled.count; i++) {
        struct sr_runtime *runtime = runtimes->polled.items[i];
        struct sr_outdated outdated;

        is_wanted |= runtime->source->poll(runtime, &outdated);
        if (outdated.set)
            outdate(context, runtime->process.tgid, outdated.set, outdated.since_ns);
    }
    return is_wanted;
}

/* False if all of them fit. */
static bool make_largest_forget(struct sr_runtimes *runtimes)
{
    struct sr_runtime *largest = NULL;
    size_t total = 0, most = 0;

    for (size_t i = 0; i < runtimes->processes.count; i++) {
        const struct process *process = sr_map_value_at(&runtimes->processes, i);

        for (size_t j = 0; j < SR_COUNT(sources); j++) {
            size_t bytes = process->runtimes[j] && sources[j]->size_bytes
                               ? sources[j]->size_bytes(process->runtimes[j])
                               : 0;

            total += bytes;
            if (bytes > most) {
                most = bytes;
                largest = process->runtimes[j];
            }
        }
    }
    if (total <= MAX_BYTES)
        return false;
    largest->source->forget(largest);
    return largest->source->size_bytes(largest) < most;
}

/* A process whose stacks are all recognised is not seen here, but the hooks need its slot. */
static bool is_needed(const struct process *process, bool has_runtime, int64_t now_ns)
{
    if (!has_runtime)
        return now_ns - process->used_ns < IDLE_NS;
    return now_ns - process->used_ns < SR_SECOND || kill((pid_t)process->process.tgid, 0) == 0 ||
           errno != ESRCH;
}

void sr_runtimes_tend(struct sr_runtimes *runtimes)
{
    int64_t now_ns = sr_clock_now_ns();

    runtimes->current = NULL;
    runtimes->memory_map = 0;
    runtimes->is_locked = false;
    for (size_t i = runtimes->processes.count; i-- > 0;) {
        struct process *process = sr_map_value_at(&runtimes->processes, i);
        bool has_runtime = false;

        for (size_t j = 0; j < SR_COUNT(sources); j++) {
            has_runtime |= process->runtimes[j] != NULL;
            if (process->runtimes[j] && sources[j]->tend)
                sources[j]->tend(process->runtimes[j]);
        }
        if (has_runtime && now_ns - process->used_ns > IDLE_NS &&
            !sr_spaces_is_current(runtimes->options.spaces, &process->process))
            has_runtime = false;
        if (!is_needed(process, has_runtime, now_ns))
            drop(runtimes, process);
    }
    while (make_largest_forget(runtimes))
        continue;
}

static bool is_lock_contended(const struct sr_runtimes *runtimes)
{
    LIBBPF_OPTS(bpf_test_run_opts, run, .ctx_in = &runtimes->memory_map,
                .ctx_size_in = sizeof(runtimes->memory_map));

    return bpf_prog_test_run_opts(runtimes->options.lock_probe_fd, &run) == 0 && run.retval;
}

/* A read takes the process's mmap_lock. If the very stall that is being recorded holds that, every
 * process's stacks would wait for it. So it is looked at before each unwind's first read. */
static bool may_read(const struct sr_runtime *runtime)
{
    struct sr_runtimes *runtimes = runtime->owner;

    while (runtimes->memory_map && (runtimes->is_locked = is_lock_contended(runtimes))) {
        int64_t now_ns = sr_clock_now_ns();

        if (runtimes->paused_until_ns > now_ns + LOCK_CREDIT_NS)
            break;
        nanosleep(&(struct timespec){.tv_nsec = LOCK_PAUSE_NS}, NULL);
        runtimes->paused_until_ns = SR_MAX(runtimes->paused_until_ns, now_ns) +
                                    (sr_clock_now_ns() - now_ns) * LOCK_PAUSE_COST;
    }
    runtimes->memory_map = 0;
    return !runtimes->is_locked;
}

bool sr_runtime_read(const struct sr_runtime *runtime, uint64_t address, void *bytes, size_t size)
{
    struct iovec local = {bytes, size}, remote = {(void *)address, size};

    return may_read(runtime) && process_vm_readv((pid_t)runtime->process.tgid, &local, 1, &remote,
                                                 1, 0) == (ssize_t)size;
}

bool sr_runtime_holds(const struct sr_runtime *runtime, const struct sr_stack_word *words,
                      size_t count)
{
    uint64_t values[SR_MAX_HELD_WORDS];
    struct iovec local = {values, count * sizeof(*values)}, remote[SR_MAX_HELD_WORDS] = {0};

    for (size_t i = 0; i < count; i++)
        remote[i] = (struct iovec){(void *)words[i].address, sizeof(*values)};
    if (!may_read(runtime) || process_vm_readv((pid_t)runtime->process.tgid, &local, 1, remote,
                                               count, 0) != (ssize_t)local.iov_len)
        return false;
    for (size_t i = 0; i < count; i++)
        if (values[i] != words[i].value)
            return false;
    return true;
}

bool sr_runtime_refuse(const struct sr_runtime *runtime, const char *name, const char *reason)
{
    struct sr_runtimes *runtimes = runtime->owner;
    uint64_t hash = sr_hash_bytes(name, strlen(name));
    char message[512];

    for (size_t i = 0; i < runtimes->note_count; i++)
        if (runtimes->notes[i] == hash)
            return false;
    if (runtimes->note_count == MAX_NOTES)
        return false;
    runtimes->notes[runtimes->note_count++] = hash;
    snprintf(message, sizeof(message), "%s, in process %u, will have only native frames: %s", name,
             runtime->process.tgid, reason);
    if (runtimes->options.warn)
        runtimes->options.warn(runtimes->options.warn_context, message);
    sr_notices_add(runtimes->options.notices,
                   &(struct sr_event){.time_ns = sr_clock_now_ns(),
                                      .cpu = SR_NO_CPU,
                                      .type = SR_EVENT_UNREAD_RUNTIME},
                   sr_owner(SR_ACCOUNT_KERNEL, SR_FOR_NAME), name, reason);
    return false;
}

void sr_runtime_name_thread(const struct sr_runtime *runtime, const struct sr_stack_copy *copy,
                            const char *name)
{
    struct sr_event event = {.time_ns = copy->time_ns,
                             .cpu = SR_NO_CPU,
                             .type = SR_EVENT_WHOLE_NAME,
                             .whole_name.tid = copy->tid};

    sr_notices_add(runtime->owner->options.notices, &event, sr_owner(copy->owner, SR_FOR_NAME),
                   name, copy->comm);
}

void sr_runtime_name_frame(const struct sr_runtime *runtime, uint32_t frame, const char *name)
{
    sr_link_name_frame(runtime->owner->options.link, frame, name);
}
