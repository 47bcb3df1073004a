#include "record/capture/hooks.h"

#include "bpf/objects/records.h"
#include "bpf/stalls.h"
#include "record/capture/ring.h"
#include "record/capture/small_btf.h"
#include "record/host/clock.h"

#include <bpf/bpf.h>
#include <linux/perf_event.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

/* The analyser takes it that no function of a system header frees anything. */
#ifdef __clang_analyzer__
#include <bpf/libbpf.h>
void sr_free_skeleton(struct bpf_object_skeleton *skeleton);
#define bpf_object__destroy_skeleton sr_free_skeleton
#endif
#include "bpf/hooks.skel.h"

#define DEBUG_VARIABLE "SCHEDREC_DEBUG"
#define TIMED_BATCHES 8
#define TIMED_CALLS 8
#define LEAST_CALL_NS 10
#define MOST_CALL_NS 150
#define NAMED_THREADS (SR_CLASS_ALL & ~(SR_CLASS_IRQ | SR_CLASS_SOFTIRQ))

enum hook_flags {
    OPTIONAL = 1 << 0,
    WITHOUT_SWITCHES = 1 << 1,
    /* Runs with interrupts off, so a skip is impossible; or a skip costs at most a timer's mark or
     * a refill, which is no reason to call a whole round unknown. */
    NO_SKIPS = 1 << 2,
    WITH_IDLE_STATES = 1 << 3,
    WITH_QUIET_CPUS = 1 << 4,
    DETACHABLE = 1 << 5, /* In this order, no run or raise is left without its end. */
};

static const struct hook {
    const char *program;
    uint32_t classes; /* Any of these needs it. */
    uint32_t flags;
} hooks[] = {
    {"on_switch", SR_CLASS_SCHED, NO_SKIPS},
    {"on_waking", SR_CLASS_SCHED, 0},
    {"on_migrate", SR_CLASS_SCHED, 0},
    {"on_wakeup_new", NAMED_THREADS, NO_SKIPS},
    {"on_exec", NAMED_THREADS, 0},
    {"on_exit", NAMED_THREADS, 0},
    {"on_rename", NAMED_THREADS, 0},
    {"on_free", NAMED_THREADS, WITHOUT_SWITCHES | NO_SKIPS},
    {"on_hrtimer_entry", SR_CLASS_SCHED, NO_SKIPS},
    {"on_hrtimer_exit", SR_CLASS_SCHED, NO_SKIPS},
    {"on_timer_entry", SR_CLASS_SCHED, NO_SKIPS},
    {"on_timer_exit", SR_CLASS_SCHED, NO_SKIPS},
    {"on_idle", SR_CLASS_SCHED, OPTIONAL | NO_SKIPS | WITH_IDLE_STATES},
    {"on_ipi", SR_CLASS_IRQ, OPTIONAL | NO_SKIPS | WITH_QUIET_CPUS},
    {"on_ipis", SR_CLASS_IRQ, OPTIONAL | NO_SKIPS | WITH_QUIET_CPUS},
    {"on_hotplug_enter", SR_CLASS_ALL, OPTIONAL | NO_SKIPS},
    {"on_hotplug_exit", SR_CLASS_ALL, OPTIONAL | NO_SKIPS},
    {"on_wakeup", SR_CLASS_WAKEUP, 0},
    {"on_irq_entry", SR_CLASS_IRQ, 0},
    {"on_irq_exit", SR_CLASS_IRQ, 0},
    {"on_softirq_exit", SR_CLASS_SOFTIRQ, DETACHABLE},
    {"on_softirq_entry", SR_CLASS_SOFTIRQ, DETACHABLE},
    {"on_softirq_raise", SR_CLASS_SOFTIRQ, DETACHABLE},
    {"on_work_queue", SR_CLASS_WORKQUEUE, 0},
    {"on_work_start", SR_CLASS_WORKQUEUE, 0},
    {"on_work_end", SR_CLASS_WORKQUEUE, 0},
    {"on_lock_begin", SR_CLASS_LOCK, 0},
    {"on_lock_end", SR_CLASS_LOCK, 0},
    {"on_block_start", SR_CLASS_BLOCK, NO_SKIPS},
    {"on_block_issue", SR_CLASS_BLOCK, NO_SKIPS},
    {"on_block_complete", SR_CLASS_BLOCK, 0},
    {"on_dirty_folio", SR_CLASS_BLOCK, OPTIONAL | NO_SKIPS},
    {"on_dirty_page", SR_CLASS_BLOCK, OPTIONAL | NO_SKIPS},
    {"on_writeback_start", SR_CLASS_BLOCK, NO_SKIPS},
    {"on_writeback_end", SR_CLASS_BLOCK, NO_SKIPS},
    {"on_reclaim_begin", SR_CLASS_MEMORY, 0},
    {"on_reclaim_end", SR_CLASS_MEMORY, 0},
    {"on_memcg_reclaim_begin", SR_CLASS_MEMORY, OPTIONAL},
    {"on_memcg_reclaim_end", SR_CLASS_MEMORY, OPTIONAL},
    {"on_compaction_begin", SR_CLASS_MEMORY, OPTIONAL},
    {"on_compaction_end", SR_CLASS_MEMORY, OPTIONAL},
    {"on_resume", SR_CLASS_SCHED, OPTIONAL | NO_SKIPS},
};

static const struct {
    const char *name, *program, *entry, *exit;
} vectors[SR_VECTOR_COUNT] = {
#define VECTOR_ROW(name) {#name, "on_" #name, #name "_entry", #name "_exit"},
    SR_VECTORS(VECTOR_ROW)};

static struct bpf_program *program_named(const struct sr_bpf *bpf, const char *name)
{
    return bpf_object__find_program_by_name(bpf->object, name);
}

static const char *tracepoint_of(const struct bpf_program *program)
{
    return strchr(bpf_program__section_name(program), '/') + 1;
}

const char *sr_bpf_missing_tracepoint(const struct sr_bpf *bpf, const struct sr_kernel *kernel,
                                      uint32_t class)
{
    for (size_t i = 0; i < SR_COUNT(hooks); i++) {
        const char *tracepoint = tracepoint_of(program_named(bpf, hooks[i].program));

        if (hooks[i].classes & class && !(hooks[i].flags & OPTIONAL) &&
            !sr_kernel_has_tracepoint(kernel, tracepoint))
            return tracepoint;
    }
    return NULL;
}

uint32_t sr_bpf_vectors(const struct sr_kernel *kernel, const char *name)
{
    uint32_t found = 0;

    for (int i = 0; i < SR_VECTOR_COUNT; i++)
        if ((!name || strcasecmp(name, vectors[i].name) == 0) &&
            sr_kernel_has_tracepoint(kernel, vectors[i].entry) &&
            sr_kernel_has_tracepoint(kernel, vectors[i].exit))
            found |= 1U << i;
    return found;
}

SR_PRINTF(2, 0)
static int print_if_debugging(enum libbpf_print_level level, const char *format, va_list arguments)
{
    return level != LIBBPF_DEBUG && getenv(DEBUG_VARIABLE) ? vfprintf(stderr, format, arguments)
                                                           : 0;
}

/* Libbpf takes other BTF only by a path, and that before it is written. A limit on the size of
 * files would apply to it. */
static FILE *make_nameless_file(char *path, size_t size)
{
    struct rlimit limit;
    FILE *file = NULL;
    int fd;

    if (getrlimit(RLIMIT_FSIZE, &limit) != 0 || limit.rlim_cur != RLIM_INFINITY)
        return NULL;
    fd = memfd_create("btf", MFD_CLOEXEC);
    if (fd < 0)
        return NULL;
    snprintf(path, size, "/proc/self/fd/%d", fd);
    if (access(path, R_OK) == 0)
        file = fdopen(fd, "w");
    if (!file)
        close(fd);
    return file;
}

static void close_small_btf(struct sr_bpf *bpf)
{
    if (bpf->small_btf)
        fclose(bpf->small_btf);
    bpf->small_btf = NULL;
}

void sr_bpf_quieten(void)
{
    libbpf_set_print(print_if_debugging);
}

/* sr_hooks__open_opts, on a copy that can be changed. */
static bool open_skeleton(struct sr_bpf *bpf, struct sr_direct_read direct_read,
                          const struct bpf_object_open_opts *options)
{
    struct bpf_object_skeleton *skeleton;

    bpf->skeleton = calloc(1, sizeof(*bpf->skeleton));
    if (!bpf->skeleton || sr_hooks__create_skeleton(bpf->skeleton) != 0)
        return false;
    skeleton = bpf->skeleton->skeleton;
    bpf->image = malloc(skeleton->data_sz);
    if (!bpf->image)
        return false;
    skeleton->data = memcpy(bpf->image, skeleton->data, skeleton->data_sz);
    if (direct_read.word_type)
        sr_direct_read_enable(direct_read, bpf->image, skeleton->data_sz);
    return bpf_object__open_skeleton(skeleton, options) == 0;
}

bool sr_bpf_open(struct sr_bpf *bpf, const struct sr_kernel *kernel, bool may_read_directly,
                 struct sr_error *err)
{
    struct sr_direct_read direct_read =
        may_read_directly ? sr_kernel_direct_read(kernel) : (struct sr_direct_read){0};
    LIBBPF_OPTS(bpf_object_open_opts, options);
    struct bpf_program *program;
    char path[32];

    bpf->small_btf = make_nameless_file(path, sizeof(path));
    options.btf_custom_path = bpf->small_btf ? path : NULL;
    if (!open_skeleton(bpf, direct_read, &options))
        return sr_fail_errno(err, "cannot open the embedded BPF programs");
    bpf->object = bpf->skeleton->obj;
    bpf->settings = (struct sr_settings *)&bpf->skeleton->rodata->settings;
    bpf->settings->word_type = direct_read.word_type;
    bpf_object__for_each_program(program, bpf->object)
    {
        if (strncmp(bpf_program__name(program), "stack_", strlen("stack_")) != 0)
            bpf_program__set_autoload(program, false);
    }
    return true;
}

static bool choose(struct sr_bpf *bpf, struct bpf_program *program, uint32_t lost_class)
{
    bpf_program__set_autoload(program, true);
    return !lost_class ||
           sr_array_push(&bpf->hooks, (struct sr_loaded_hook){program, lost_class, 0});
}

static bool is_wanted(const struct hook *hook, uint32_t classes)
{
    return hook->classes & classes && !(hook->flags & WITHOUT_SWITCHES && classes & SR_CLASS_SCHED);
}

static bool suits_host(const struct hook *hook, const struct sr_hook_choice *choice)
{
    return (choice->has_idle_states || !(hook->flags & WITH_IDLE_STATES)) &&
           (choice->has_quiet_cpus || !(hook->flags & WITH_QUIET_CPUS));
}

static bool choose_programs(struct sr_bpf *bpf, const struct sr_kernel *kernel,
                            const struct sr_hook_choice *choice)
{
    struct sr_hooks *skeleton = bpf->skeleton;
    bool has_memory = choose(bpf, skeleton->progs.snapshot_task, 0);

    for (size_t i = 0; i < SR_COUNT(hooks); i++) {
        struct bpf_program *program = program_named(bpf, hooks[i].program);
        uint32_t class = hooks[i].classes & SR_CLASS_SCHED ? SR_CLASS_SCHED : hooks[i].classes;

        if (is_wanted(&hooks[i], choice->classes) && suits_host(&hooks[i], choice) &&
            sr_kernel_has_tracepoint(kernel, tracepoint_of(program)))
            has_memory &= choose(bpf, program, hooks[i].flags & NO_SKIPS ? 0 : class);
    }
    bpf_program__set_autoload(skeleton->progs.on_resume, bpf->settings->presumes_sleeps);
    for (int i = 0; i < SR_VECTOR_COUNT; i++)
        if (choice->vectors >> i & 1)
            has_memory &= choose(bpf, program_named(bpf, vectors[i].program), 0);
    bpf_program__set_autoload(skeleton->progs.on_syscall,
                              bpf->settings->trigger_ns[SR_TRIGGER_LAG]);
    bpf_program__set_autoload(skeleton->progs.list_waits, choice->classes & SR_CLASS_OBJECT);
    bpf_program__set_autoload(skeleton->progs.list_files, choice->classes & SR_CLASS_OBJECT);
    bpf_program__set_autoload(skeleton->progs.on_vector_exit, choice->vectors);
    if (choice->classes & SR_CLASS_SAMPLE)
        has_memory &= choose(bpf, skeleton->progs.on_sample, SR_CLASS_SAMPLE);
    return has_memory;
}

static void size_maps(struct sr_bpf *bpf, uint32_t map_entries)
{
    struct sr_hooks *skeleton = bpf->skeleton;
    const uint64_t *trigger_ns = bpf->settings->trigger_ns;
    uint32_t cpu_count = bpf->settings->cpu_count;

    bpf_map__set_max_entries(skeleton->maps.sr_cpu_slots, cpu_count);
    bpf_map__set_max_entries(skeleton->maps.sr_rings, cpu_count);
    bpf_map__set_max_entries(skeleton->maps.sr_scratch, 2 * cpu_count + 1);
    /* Each CPU keeps up to 128 free entries of these to itself. */
    bpf_map__set_max_entries(skeleton->maps.sr_in_flight, 8192 + 256 * cpu_count);
    bpf_map__set_max_entries(skeleton->maps.sr_reclaiming, 1024 + 128 * cpu_count);
    if (bpf->settings->objects.features) {
        bpf_map__set_max_entries(skeleton->maps.object_scratch, SR_OBJECT_SCRATCH_SLOTS(cpu_count));
        bpf_map__set_max_entries(skeleton->maps.object_waiters, SR_WAITER_SLOTS);
    }
    if (bpf->settings->focus_threads)
        bpf_map__set_max_entries(skeleton->maps.sr_focus, map_entries);
    if (trigger_ns[SR_TRIGGER_DELAY] || trigger_ns[SR_TRIGGER_BLOCKED] ||
        trigger_ns[SR_TRIGGER_LATE])
        bpf_map__set_max_entries(skeleton->maps.sr_waits, map_entries);
    if (trigger_ns[SR_TRIGGER_WAIT] || trigger_ns[SR_TRIGGER_LAG]) {
        bpf_map__set_max_entries(skeleton->maps.sr_watched, map_entries);
        bpf_map__set_max_entries(skeleton->maps.sr_suspects, SR_MAX_SUSPECTS);
        bpf_map__set_max_entries(skeleton->maps.sr_restful, SR_RESTFUL_SLOTS);
        bpf_map__set_max_entries(skeleton->maps.sr_pollers, SR_POLLER_SLOTS);
    }
}

static bool explain_refusal(const char *action, struct sr_error *err)
{
    int cause = errno;
    const char *remedy =
        "this kernel may be too old (5.10 is the oldest tested); set " DEBUG_VARIABLE
        "=1 to see its reasons";

    if (cause == EPERM)
        remedy = "run as root, or with CAP_BPF and CAP_PERFMON; a seccomp filter, a security "
                 "module, kernel lockdown or, before Linux 5.11, `ulimit -l` can forbid it too";
    else if (cause == ENOMEM || cause == E2BIG)
        remedy = "lower --map-entries, or raise this cgroup's memory limit";
    else if (cause == EMFILE)
        remedy = "raise `ulimit -n`";
    sr_error_set(err, SR_SYSTEM, "the kernel would not %s (%s): %s", action, strerror(cause),
                 remedy);
    err->system_error = cause;
    return false;
}

/* Lockdown hides this helper, which is older than the ring buffers that were had already. Its own
 * file would tell too, but only where securityfs is mounted. */
static bool is_kernel_memory_confidential(void)
{
    const struct bpf_insn program[] = {
        {.code = BPF_ALU64 | BPF_MOV | BPF_X, .dst_reg = BPF_REG_1, .src_reg = BPF_REG_10},
        {.code = BPF_ALU64 | BPF_ADD, .dst_reg = BPF_REG_1, .imm = -8},
        {.code = BPF_ALU64 | BPF_MOV, .dst_reg = BPF_REG_2, .imm = 8},
        {.code = BPF_ALU64 | BPF_MOV, .dst_reg = BPF_REG_3},
        {.code = BPF_JMP | BPF_CALL, .imm = BPF_FUNC_probe_read_kernel},
        {.code = BPF_ALU64 | BPF_MOV, .dst_reg = BPF_REG_0},
        {.code = BPF_JMP | BPF_EXIT},
    };
    int fd = bpf_prog_load(BPF_PROG_TYPE_RAW_TRACEPOINT, "sr_read", "Dual MIT/GPL", program,
                           SR_COUNT(program), NULL);

    if (fd >= 0)
        close(fd);
    return fd == -EINVAL;
}

static bool explain_load_failure(struct sr_error *err)
{
    explain_refusal("load the BPF programs", err);
    if (err->system_error != EINVAL || !is_kernel_memory_confidential())
        return false;
    return sr_fail(err, SR_UNSUPPORTED,
                   "kernel lockdown forbids BPF to read the kernel's memory, even for root: boot "
                   "with lockdown=integrity in place of confidentiality (see "
                   "/sys/kernel/security/lockdown)");
}

static bool load_object(struct sr_bpf *bpf, struct sr_error *err)
{
    struct sr_hooks *skeleton = bpf->skeleton;
    int template = sr_ring_create_map((uint64_t)sysconf(_SC_PAGESIZE), UINT32_MAX);
    bool is_loaded;
    void *slots;

    if (template <0)
        return explain_refusal("create a BPF ring buffer", err);
    bpf_map__set_inner_map_fd(skeleton->maps.sr_rings, template);
    is_loaded = sr_hooks__load(skeleton) == 0 || explain_load_failure(err);
    close(template);
    bpf->was_refused = !is_loaded;
    if (!is_loaded)
        return false;

    bpf->control = &skeleton->bss->control;
    bpf->last_sleeps = skeleton->bss->last_sleeps;
    bpf->slots_bytes = bpf->settings->cpu_count * sizeof(*bpf->slots);
    slots = mmap(NULL, bpf->slots_bytes, PROT_READ | PROT_WRITE, MAP_SHARED,
                 bpf_map__fd(skeleton->maps.sr_cpu_slots), 0);
    if (slots == MAP_FAILED)
        return sr_fail_errno(err, "cannot map the hooks' counters");
    bpf->slots = slots;
    return true;
}

/* Takes over a link's descriptor, or explains why there is none. */
static bool keep_attachment(struct sr_bpf *bpf, int link, const char *place, struct sr_error *err)
{
    char action[96];

    if (link < 0) {
        snprintf(action, sizeof(action), "attach to %s", place);
        return explain_refusal(action, err);
    }
    if (sr_array_push(&bpf->attachments, link))
        return true;
    close(link);
    return sr_fail_memory(err);
}

static bool attach(struct sr_bpf *bpf, const struct bpf_program *program, const char *tracepoint,
                   struct sr_error *err)
{
    bool is_typed = bpf_program__type(program) == BPF_PROG_TYPE_TRACING;
    int link = bpf_raw_tracepoint_open(is_typed ? NULL : tracepoint, bpf_program__fd(program));

    return keep_attachment(bpf, link, tracepoint, err);
}

bool sr_bpf_hook_softirqs(struct sr_bpf *bpf, struct sr_error *err)
{
    for (size_t i = 0; i < SR_COUNT(hooks); i++) {
        const struct bpf_program *program =
            hooks[i].flags & DETACHABLE ? program_named(bpf, hooks[i].program) : NULL;

        if (!program || !bpf_program__autoload(program))
            continue;
        if (!attach(bpf, program, tracepoint_of(program), err)) {
            sr_bpf_unhook_softirqs(bpf);
            return false;
        }
        bpf->softirq_link_count++;
    }
    return true;
}

/* They are the last to have been attached. */
void sr_bpf_unhook_softirqs(struct sr_bpf *bpf)
{
    for (; bpf->softirq_link_count; bpf->softirq_link_count--)
        close(bpf->attachments.items[--bpf->attachments.count]);
}

/* The least time that it takes this thread to give itself its own name, which has a tracepoint. */
static int64_t time_renaming(void)
{
    int64_t least_ns = INT64_MAX;
    char name[SR_COMM_BYTES] = "";

    prctl(PR_GET_NAME, name);
    for (int batch = 0; batch < TIMED_BATCHES; batch++) {
        int64_t start_ns = sr_clock_now_ns();

        for (int i = 0; i < TIMED_CALLS; i++)
            prctl(PR_SET_NAME, name);
        least_ns = SR_MIN(least_ns, sr_clock_now_ns() - start_ns);
    }
    return least_ns / TIMED_CALLS;
}

static bool attach_tracepoints(struct sr_bpf *bpf, uint32_t vector_bits, struct sr_error *err)
{
    for (size_t i = 0; i < SR_COUNT(hooks); i++) {
        const struct bpf_program *program = program_named(bpf, hooks[i].program);
        bool is_timed = program == bpf->skeleton->progs.on_rename;
        int64_t before_ns;

        if (!bpf_program__autoload(program) || hooks[i].flags & DETACHABLE)
            continue;
        before_ns = is_timed ? time_renaming() : 0;
        if (!attach(bpf, program, tracepoint_of(program), err))
            return false;
        if (is_timed)
            bpf->call_ns = time_renaming() - before_ns;
    }
    bpf->call_ns = SR_MIN(SR_MAX(bpf->call_ns, LEAST_CALL_NS), MOST_CALL_NS);
    for (int i = 0; i < SR_VECTOR_COUNT; i++)
        if (vector_bits >> i & 1 &&
            (!attach(bpf, program_named(bpf, vectors[i].program), vectors[i].entry, err) ||
             !attach(bpf, bpf->skeleton->progs.on_vector_exit, vectors[i].exit, err)))
            return false;
    return !bpf->settings->trigger_ns[SR_TRIGGER_LAG] ||
           attach(bpf, bpf->skeleton->progs.on_syscall, "sys_enter", err);
}

static bool attach_iterator(struct sr_bpf *bpf, const struct bpf_program *program, int *link,
                            struct sr_error *err)
{
    if (!bpf_program__autoload(program))
        return true;
    *link = bpf_link_create(bpf_program__fd(program), 0, BPF_TRACE_ITER, NULL);
    return keep_attachment(bpf, *link, "the list of tasks", err);
}

static bool attach_iterators(struct sr_bpf *bpf, struct sr_error *err)
{
    return attach_iterator(bpf, bpf->skeleton->progs.snapshot_task, &bpf->snapshot_link, err) &&
           attach_iterator(bpf, bpf->skeleton->progs.list_waits, &bpf->waits_link, err) &&
           attach_iterator(bpf, bpf->skeleton->progs.list_files, &bpf->files_link, err);
}

bool sr_bpf_load(struct sr_bpf *bpf, const struct sr_kernel *kernel,
                 const struct sr_hook_choice *choice, struct sr_error *err)
{
    if (!choose_programs(bpf, kernel, choice))
        return sr_fail_memory(err);
    size_maps(bpf, choice->map_entries);
    if ((bpf->small_btf && !sr_small_btf_write(sr_kernel_btf(kernel), bpf_object__btf(bpf->object),
                                               fileno(bpf->small_btf), err)) ||
        !load_object(bpf, err))
        return false;
    close_small_btf(bpf);
    return attach_iterators(bpf, err) && attach_tracepoints(bpf, choice->vectors, err) &&
           sr_bpf_hook_softirqs(bpf, err);
}

void sr_bpf_close(struct sr_bpf *bpf)
{
    for (size_t i = 0; i < bpf->attachments.count; i++)
        close(bpf->attachments.items[i]);
    sr_array_free(&bpf->attachments);
    sr_array_free(&bpf->hooks);
    if (bpf->slots)
        munmap(bpf->slots, bpf->slots_bytes);
    close_small_btf(bpf);
    sr_hooks__destroy(bpf->skeleton);
    free(bpf->image);
    *bpf = (struct sr_bpf){0};
}

int sr_bpf_rings_fd(const struct sr_bpf *bpf)
{
    return bpf_map__fd(bpf->skeleton->maps.sr_rings);
}

int sr_bpf_focus_fd(const struct sr_bpf *bpf)
{
    return bpf_map__fd(bpf->skeleton->maps.sr_focus);
}

int sr_bpf_waits_fd(const struct sr_bpf *bpf)
{
    return bpf_map__fd(bpf->skeleton->maps.sr_waits);
}

int sr_bpf_sample_cpu(const struct sr_bpf *bpf, uint32_t cpu, uint32_t hz)
{
    struct perf_event_attr clock = {.type = PERF_TYPE_SOFTWARE,
                                    .size = sizeof(clock),
                                    .config = PERF_COUNT_SW_CPU_CLOCK,
                                    .sample_period = 1000000000 / hz,
                                    .exclude_idle = 1};
    int fd = (int)syscall(SYS_perf_event_open, &clock, -1, cpu, -1, PERF_FLAG_FD_CLOEXEC), cause;

    if (fd < 0 ||
        ioctl(fd, PERF_EVENT_IOC_SET_BPF, bpf_program__fd(bpf->skeleton->progs.on_sample)) == 0)
        return fd;
    cause = errno;
    close(fd);
    errno = cause;
    return -1;
}

uint64_t sr_bpf_take_skips(struct sr_loaded_hook *hook)
{
    struct bpf_prog_info info = {0};
    uint32_t size = sizeof(info);
    uint64_t before = hook->skips;

    if (bpf_obj_get_info_by_fd(bpf_program__fd(hook->program), &info, &size) == 0)
        hook->skips = info.recursion_misses;
    return hook->skips - before;
}

static bool read_to_end(int fd, struct sr_iterated *out, struct sr_error *err)
{
    const size_t least_room = 32768;

    for (;;) {
        ssize_t length;

        if (!sr_array_reserve(out, least_room))
            return sr_fail_memory(err);
        length = read(fd, out->items + out->count, out->capacity - out->count);
        if (length == 0)
            return true;
        if (length > 0)
            out->count += (size_t)length;
        else if (errno != EAGAIN && errno != EINTR)
            return sr_fail_errno(err, "cannot read a BPF iterator");
    }
}

bool sr_bpf_iterate(int link, struct sr_iterated *out, struct sr_error *err)
{
    int fd = bpf_iter_create(link);
    bool is_read;

    if (fd < 0)
        return explain_refusal("start a BPF iterator", err);
    out->count = 0;
    is_read = read_to_end(fd, out, err);
    close(fd);
    return is_read;
}
