#include "record/stacks/stacks.h"

#include "base/array.h"
#include "format/header.h"
#include "record/stacks/answerer.h"
#include "record/stacks/sleepers.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#define DEFAULT_MAX_STACK 127
#define MIN_RING_BYTES (8U << 20)
#define MAX_RING_BYTES (64U << 20)
#define RING_BYTES_PER_CPU (512U << 10)
#define MIN_BUCKETS 1024
#define BUCKETS_PER_CPU 128
#define MAX_TICKET_LIFE_NS (2 * SR_SECOND)
#define TICKET_INTERVAL_NS 20000 /* The hooks' rate limit for one scratch space. */
#define FINISH_ANSWERS_NS (450 * SR_MS)
#define FINISH_NAMES_NS (700 * SR_MS)
#define CLOSE_NS (100 * SR_MS)
#define INITIAL_PID_NAMESPACE 0xeffffffcU
#define MIN_KERNEL_STACK_BYTES 16384

_Static_assert(SR_REF_RATE_LIMITED == (SR_REF_SKIPPED | SR_STACK_RATE_LIMITED) &&
                   SR_REF_SHED == (SR_REF_SKIPPED | SR_STACK_SHED) &&
                   SR_REF_NESTED == (SR_REF_SKIPPED | SR_STACK_NESTED) &&
                   SR_REF_UNREADABLE == (SR_REF_SKIPPED | SR_STACK_UNREADABLE) &&
                   SR_REF_FILTERED == (SR_REF_SKIPPED | SR_STACK_FILTERED) &&
                   SR_REF_GUEST == (SR_REF_SKIPPED | SR_STACK_GUEST),
               "hooks name statuses by number");

struct sr_stack_resolver {
    struct sr_stacks_options options;
    struct sr_stack_settings settings;
    struct bpf_object *object;
    uint32_t cpu_count;
    int64_t ticket_life_ns, watermark_ns;
    int epoll_fd;
    struct sr_dict_link link;
    struct sr_hook_tables hook;
    struct sr_stack_tools tools;
    struct sr_answerer *answerer;
    struct sr_sleepers *sleepers;
    struct sr_notices *notices;
    struct bpf_link *iterator;
    struct sr_kernel_frames kernel_frames;
    struct sr_stack_counts *counts; /* One for each CPU. */
};

static void warn(const struct sr_stack_resolver *stacks, const char *message)
{
    if (stacks->options.warn)
        stacks->options.warn(stacks->options.context, message);
}

static bool is_on(const struct sr_stack_resolver *stacks)
{
    return stacks->settings.kernel || stacks->settings.user;
}

static struct bpf_map *map_named(const struct sr_stack_resolver *stacks, const char *name)
{
    return bpf_object__find_map_by_name(stacks->object, name);
}

static struct bpf_program *sleepers_program(const struct sr_stack_resolver *stacks)
{
    return bpf_object__find_program_by_name(stacks->object, "stack_sleepers");
}

static struct bpf_program *lock_probe(const struct sr_stack_resolver *stacks)
{
    return bpf_object__find_program_by_name(stacks->object, "stack_lock_probe");
}

static uint32_t scale(uint32_t cpu_count, uint32_t per_cpu, uint32_t least, uint32_t most)
{
    while (least < most && least < (uint64_t)cpu_count * per_cpu)
        least *= 2;
    return least;
}

static uint32_t read_kernel_limit(void)
{
    FILE *file = fopen("/proc/sys/kernel/perf_event_max_stack", "re");
    unsigned long limit = SR_KERNEL_MAX_FRAMES;
    char text[32];

    if (file && fgets(text, sizeof(text), file))
        limit = strtoul(text, NULL, 10);
    if (file)
        fclose(file);
    return (uint32_t)SR_MIN(limit, SR_KERNEL_MAX_FRAMES);
}

static bool open_kernel_symbols(struct sr_stack_resolver *stacks, struct sr_error *err)
{
    if (!sr_kernel_symbols_are_visible()) {
        warn(stacks, "/proc/kallsyms shows no addresses, so there will be no kernel stacks or "
                     "kernel names: set kernel.kptr_restrict to 1 or 0, and have CAP_SYSLOG");
        return true;
    }
    stacks->tools.kernel = (struct sr_kernel_namer){.frames = &stacks->kernel_frames,
                                                    .symbols = sr_kernel_symbols_open(),
                                                    .link = &stacks->link,
                                                    .max_depth = stacks->options.max_stack,
                                                    .kernel_limit = read_kernel_limit()};
    if (!stacks->tools.kernel.symbols)
        return sr_fail_memory(err);
    stacks->settings.kernel = stacks->options.enabled;
    if (stacks->options.enabled)
        sr_kernel_symbols_read_ahead(stacks->tools.kernel.symbols);
    return true;
}

/* Under `unshare --pid` without a new /proc, its numbers are not those that perf reports. */
static bool proc_is_ours(void)
{
    char text[16] = "";

    return readlink("/proc/self", text, sizeof(text) - 1) > 0 && strtol(text, NULL, 10) == getpid();
}

static bool follow_mappings(struct sr_stack_resolver *stacks, struct sr_error *err)
{
    struct sr_error cause;
    char message[sizeof(cause.message) + 256];

    stacks->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
    if (stacks->epoll_fd < 0)
        return sr_fail_errno(err, "epoll_create1");
    stacks->tools.spaces = sr_spaces_new();
    if (!stacks->tools.spaces)
        return sr_fail_memory(err);
    if (!proc_is_ours()) {
        warn(stacks, "there will be no user stacks: /proc belongs to another pid namespace");
    } else if (sr_sideband_open(stacks->tools.spaces, stacks->tools.kernel.symbols,
                                stacks->cpu_count, stacks->epoll_fd, &stacks->tools.sideband,
                                &cause)) {
        stacks->settings.user = true;
    } else {
        snprintf(message, sizeof(message),
                 "there will be no user stacks, because programs' mappings cannot be followed "
                 "(%s): that needs CAP_PERFMON, kernel.perf_event_paranoid at 2 or below or else "
                 "CAP_SYS_ADMIN, and "
                 "room under `ulimit -l`",
                 cause.message);
        warn(stacks, message);
    }
    return true;
}

static void choose_settings(struct sr_stack_resolver *stacks)
{
    struct sr_stack_settings *settings = &stacks->settings;
    uint32_t cpus = stacks->cpu_count;
    struct stat status;

    settings->verify = stacks->options.verify;
    settings->ring_bytes = scale(cpus, RING_BYTES_PER_CPU, MIN_RING_BYTES, MAX_RING_BYTES);
    settings->bucket_mask = scale(cpus, BUCKETS_PER_CPU, MIN_BUCKETS, SR_PATH_MAX_BUCKETS) - 1;
    settings->scratch_count = cpus * SR_SCRATCH_SLOTS;
    stacks->ticket_life_ns =
        SR_MIN(MAX_TICKET_LIFE_NS,
               (int64_t)(SR_TICKET_MASK / settings->scratch_count) * TICKET_INTERVAL_NS);
    settings->recent_ms = (uint32_t)(stacks->ticket_life_ns / 8 / SR_MS);
    settings->kernel_stack_bytes = (uint32_t)SR_MAX(MIN_KERNEL_STACK_BYTES, sysconf(_SC_PAGESIZE));
    if (stat("/proc/self/ns/pid", &status) == 0 && status.st_ino != INITIAL_PID_NAMESPACE)
        settings->pid_namespace = (uint32_t)status.st_ino;
}

static bool configure_object(struct sr_stack_resolver *stacks, struct sr_error *err)
{
    const struct sr_stack_settings *settings = &stacks->settings;
    struct bpf_map *map;

    bpf_object__for_each_map(map, stacks->object)
    {
        if (!strncmp(bpf_map__name(map), "stack_", 6))
            bpf_map__set_autocreate(map, is_on(stacks));
    }
    bpf_program__set_autoload(sleepers_program(stacks), settings->user);
    bpf_program__set_autoattach(sleepers_program(stacks), false);
    bpf_program__set_autoload(lock_probe(stacks), settings->user);
    bpf_program__set_autoattach(lock_probe(stacks), false);
    /* Even without stacks: other hooks find a task's registers and ids by them. */
    if (bpf_map__set_initial_value(map_named(stacks, ".rodata.stacks"), settings,
                                   sizeof(*settings)))
        return sr_fail_errno(err, "cannot set up the maps for stacks");
    if (!is_on(stacks))
        return true;
    if (bpf_map__set_max_entries(map_named(stacks, "stack_ring"), (uint32_t)settings->ring_bytes) ||
        bpf_map__set_max_entries(map_named(stacks, "stack_paths"),
                                 (settings->bucket_mask + 1) * SR_PATH_WAYS))
        return sr_fail_errno(err, "cannot set up the maps for stacks");
    return true;
}

static bool prepare(struct sr_stack_resolver *stacks, struct sr_error *err)
{
    int cpu_count = libbpf_num_possible_cpus();

    if (cpu_count <= 0)
        return sr_fail_errno(err, "cannot count the CPUs");
    stacks->cpu_count = (uint32_t)cpu_count;
    if (!open_kernel_symbols(stacks, err) ||
        (stacks->options.enabled && !follow_mappings(stacks, err)))
        return false;
    choose_settings(stacks);
    return configure_object(stacks, err);
}

bool sr_stacks_open(const struct sr_stacks_options *options, struct bpf_object *object,
                    struct sr_stack_resolver **out, struct sr_error *err)
{
    struct sr_stack_resolver *stacks = calloc(1, sizeof(*stacks));

    if (!stacks)
        return sr_fail_memory(err);
    stacks->options = *options;
    if (!options->max_stack)
        stacks->options.max_stack = DEFAULT_MAX_STACK;
    stacks->object = object;
    stacks->epoll_fd = -1;
    stacks->link = (struct sr_dict_link){.dict = options->dict, .dict_lock = options->dict_lock};
    pthread_mutex_init(&stacks->link.lock, NULL);
    if (!prepare(stacks, err)) {
        sr_stacks_close(stacks);
        return false;
    }
    *out = stacks;
    return true;
}

static size_t paths_bytes(const struct sr_stack_resolver *stacks)
{
    return (size_t)(stacks->settings.bucket_mask + 1) * SR_PATH_WAYS *
           sizeof(struct sr_unwind_path);
}

static void *map_memory(const struct sr_stack_resolver *stacks, const char *name, size_t size)
{
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED,
                        bpf_map__fd(map_named(stacks, name)), 0);

    return memory == MAP_FAILED ? NULL : memory;
}

static bool start_answers(struct sr_stack_resolver *stacks, struct sr_error *err)
{
    struct sr_hook_tables *hook = &stacks->hook;

    hook->bucket_mask = stacks->settings.bucket_mask;
    if (!(hook->tables = map_memory(stacks, "stack_tables", sizeof(*hook->tables))) ||
        !(hook->paths = map_memory(stacks, "stack_paths", paths_bytes(stacks))))
        return sr_fail_errno(err, "cannot map the tables of stacks");
    stacks->tools.tables = hook->tables;
    stacks->counts = calloc(stacks->cpu_count, sizeof(*stacks->counts));
    pthread_mutex_lock(stacks->options.dict_lock);
    stacks->tools.answers =
        sr_answers_new(*hook, stacks->tools.spaces, stacks->options.dict, stacks->ticket_life_ns);
    pthread_mutex_unlock(stacks->options.dict_lock);
    return (stacks->counts && stacks->tools.answers) || sr_fail_memory(err);
}

static bool start_unwinding(struct sr_stack_resolver *stacks, struct sr_error *err)
{
    if (!sr_namer_start(&stacks->link, &stacks->tools.namer, err))
        return false;
    stacks->notices = sr_notices_new();
    if (!stacks->notices)
        return sr_fail_memory(err);
    stacks->tools.unwinder = sr_unwinder_new(
        &(struct sr_unwinder_options){.spaces = stacks->tools.spaces,
                                      .namer = stacks->tools.namer,
                                      .link = &stacks->link,
                                      .tables = stacks->hook.tables,
                                      .notices = stacks->notices,
                                      .lock_probe_fd = bpf_program__fd(lock_probe(stacks)),
                                      .max_depth = stacks->options.max_stack,
                                      .warn = stacks->options.warn,
                                      .warn_context = stacks->options.context});
    if (!stacks->tools.unwinder)
        return sr_fail_memory(err);
    stacks->iterator = bpf_program__attach_iter(sleepers_program(stacks), NULL);
    if (!stacks->iterator)
        return sr_fail_errno(err, "cannot attach the program that lists sleeping threads");
    return sr_sleepers_start(&stacks->tools, bpf_link__fd(stacks->iterator), &stacks->sleepers,
                             err);
}

bool sr_stacks_start(struct sr_stack_resolver *stacks, struct sr_error *err)
{
    if (!is_on(stacks))
        return true;
    /* The first answers would wait for them, and events for those. */
    sr_stacks_kallsyms(stacks);
    return start_answers(stacks, err) && (!stacks->settings.user || start_unwinding(stacks, err)) &&
           sr_answerer_start(&stacks->tools, bpf_map__fd(map_named(stacks, "stack_ring")),
                             stacks->epoll_fd, &stacks->answerer, err);
}

void sr_stacks_learn_mappings(struct sr_stack_resolver *stacks, uint32_t tgid)
{
    if (stacks->tools.sideband)
        sr_sideband_prepare(stacks->tools.sideband, sr_clock_now_ns(), tgid);
}

void sr_stacks_read_sleepers(struct sr_stack_resolver *stacks)
{
    if (stacks->sleepers)
        sr_sleepers_read_all(stacks->sleepers);
}

void sr_stacks_finish(struct sr_stack_resolver *stacks)
{
    int64_t now_ns = sr_clock_now_ns();

    /* Late stacks are of no use now, so that thread is only told. */
    sr_sleepers_stop(stacks->sleepers, now_ns);
    sr_answerer_stop(stacks->answerer, now_ns + FINISH_ANSWERS_NS);
    sr_namer_stop(stacks->tools.namer, now_ns + FINISH_NAMES_NS);
}

void sr_stacks_close(struct sr_stack_resolver *stacks)
{
    int64_t deadline_ns = sr_clock_now_ns() + CLOSE_NS;
    bool stopped;

    if (!stacks)
        return;
    sr_link_cut(&stacks->link);
    stopped = sr_sleepers_stop(stacks->sleepers, deadline_ns);
    stopped &= sr_answerer_stop(stacks->answerer, deadline_ns);
    stopped &= sr_namer_stop(stacks->tools.namer, deadline_ns);
    stopped &= sr_sideband_stop(stacks->tools.sideband, deadline_ns);
    /* A thread that is stuck keeps what it may touch, until the process exits. */
    if (!stopped)
        return;
    sr_sleepers_free(stacks->sleepers);
    sr_answerer_free(stacks->answerer);
    bpf_link__destroy(stacks->iterator);
    sr_unwinder_free(stacks->tools.unwinder);
    sr_notices_free(stacks->notices);
    sr_namer_free(stacks->tools.namer);
    sr_answers_free(stacks->tools.answers);
    sr_sideband_close(stacks->tools.sideband);
    sr_spaces_free(stacks->tools.spaces);
    sr_kernel_symbols_close(stacks->tools.kernel.symbols);
    if (stacks->hook.tables)
        munmap(stacks->hook.tables, sizeof(*stacks->hook.tables));
    if (stacks->hook.paths)
        munmap(stacks->hook.paths, paths_bytes(stacks));
    if (stacks->epoll_fd >= 0)
        close(stacks->epoll_fd);
    pthread_mutex_destroy(&stacks->link.lock);
    free(stacks->counts);
    free(stacks);
}

uint32_t sr_stacks_facts(const struct sr_stack_resolver *stacks)
{
    return (stacks->settings.kernel ? SR_FACT_KERNEL_STACKS : 0) |
           (stacks->settings.user ? SR_FACT_USER_STACKS : 0);
}

void sr_stacks_cpu_came_online(struct sr_stack_resolver *stacks, uint32_t cpu)
{
    if (stacks->tools.sideband && !sr_sideband_add_cpu(stacks->tools.sideband, cpu))
        warn(stacks, "a CPU came online whose mapping changes cannot be followed, so user stacks "
                     "cost more, and new programs may lack them: restart " SR_REC_NAME);
}

/* A user stack that was recognised, and not unwound, holds only if its code is still there. */
static bool resolve_user(struct sr_stack_resolver *stacks, int64_t time_ns, uint32_t ref,
                         uint32_t *stack)
{
    if (ref && (ref & SR_REF_KIND_MASK) != SR_REF_SKIPPED) {
        sr_sideband_catch_up(stacks->tools.sideband, time_ns);
        if (time_ns >= sr_spaces_unreviewed_ns(stacks->tools.spaces))
            return false;
    }
    return sr_answers_resolve(stacks->tools.answers, time_ns, ref, stack);
}

bool sr_stacks_resolve(struct sr_stack_resolver *stacks, int64_t time_ns, bool give_up,
                       struct sr_raw_stacks *refs)
{
    struct sr_answers *answers = stacks->tools.answers;
    bool has_kernel, has_user;
    struct sr_raw_stacks ids;

    if (!answers) {
        *refs = (struct sr_raw_stacks){0};
        return true;
    }
    has_kernel = sr_answers_resolve(answers, time_ns, refs->kernel, &ids.kernel);
    has_user = resolve_user(stacks, time_ns, refs->user, &ids.user);
    if (!has_kernel || !has_user) {
        sr_answerer_rouse(stacks->answerer);
        if (!give_up)
            return false;
    }
    refs->kernel = has_kernel ? ids.kernel : sr_answers_missing(answers, SR_STACK_NOT_UNWOUND);
    refs->user = has_user ? ids.user : sr_answers_missing(answers, SR_STACK_NOT_UNWOUND);
    return true;
}

void sr_stacks_advance(struct sr_stack_resolver *stacks, int64_t watermark_ns)
{
    stacks->watermark_ns = watermark_ns;
    if (stacks->answerer)
        sr_answerer_advance(stacks->answerer, watermark_ns);
    if (stacks->sleepers)
        sr_sleepers_poll(stacks->sleepers);
}

void sr_stacks_want_late(struct sr_stack_resolver *stacks, uint32_t tid)
{
    if (stacks->tools.answers)
        sr_answers_want_late(stacks->tools.answers, tid);
}

size_t sr_stacks_take_late(struct sr_stack_resolver *stacks, struct sr_event *events,
                           size_t capacity)
{
    size_t count;

    if (!stacks->sleepers)
        return 0;
    count = sr_sleepers_take(stacks->sleepers, stacks->watermark_ns, events, capacity);
    return count + sr_notices_take(stacks->notices, &stacks->link, stacks->watermark_ns,
                                   events + count, capacity - count);
}

uint32_t sr_stacks_add_kernel(struct sr_stack_resolver *stacks, const uint64_t *addresses,
                              size_t depth)
{
    if (!stacks->settings.kernel || !depth)
        return 0;
    return sr_kernel_stack_add(&stacks->tools.kernel, SR_CHAIN_OF_SLEEPER, SR_ACCOUNT_KERNEL,
                               addresses, depth)
        .stack;
}

const struct sr_kallsyms *sr_stacks_kallsyms(struct sr_stack_resolver *stacks)
{
    struct sr_kernel_symbols *symbols = stacks->tools.kernel.symbols;

    return symbols ? sr_kernel_symbols_first(symbols) : NULL;
}

bool sr_stacks_kernel_name(struct sr_stack_resolver *stacks, uint64_t address, char *name,
                           size_t size)
{
    struct sr_kernel_symbols *symbols = stacks->tools.kernel.symbols;
    struct sr_kernel_place place;

    if (!symbols || !sr_kernel_symbols_find(symbols, address, &place))
        return false;
    snprintf(name, size, "%s", place.name);
    return true;
}

void sr_stacks_keep(struct sr_stack_resolver *stacks, bool is_crowded)
{
    stacks->link.sweeps++;
    if (!stacks->tools.answers)
        return;
    if (is_crowded)
        sr_answers_drop_unused(stacks->tools.answers, stacks->options.dict);
    sr_answers_keep(stacks->tools.answers, stacks->options.dict);
}

struct sr_stacks_totals sr_stacks_totals(struct sr_stack_resolver *stacks)
{
    struct sr_stacks_totals totals = {0};
    uint32_t zero = 0;

    if (!stacks->answerer)
        return totals;
    sr_answerer_count(stacks->answerer, &totals.verified, &totals.mismatched);
    bpf_map_lookup_elem(bpf_map__fd(map_named(stacks, "stack_counts")), &zero, stacks->counts);
    for (uint32_t cpu = 0; cpu < stacks->cpu_count; cpu++) {
        totals.hits += stacks->counts[cpu].hits;
        totals.misses += stacks->counts[cpu].misses;
    }
    return totals;
}
