#include "record/capture/state.h"

#include "format/schema.h"

#include <stdarg.h>
#include <string.h>
#include <strings.h>
#include <sys/utsname.h>

#define DEFAULT_MAP_ENTRIES 65536
#define SMALL_RECORD_BYTES 32
#define SCHED_FACTS                                                                   \
    (SR_FACT_TIMERS | SR_FACT_IOWAIT | SR_FACT_THROTTLING | SR_FACT_TASK_THROTTLING | \
     SR_FACT_MIGRATIONS | SR_FACT_WAKINGS | SR_FACT_LATENESS)

void sr_capture_warn(const struct sr_capture *capture, const char *format, ...)
{
    char message[512];
    va_list arguments;

    /* The first try gave the warnings that come before loading. */
    if (!capture->options.warn || (capture->attempt && !capture->bpf.control))
        return;
    va_start(arguments, format);
    vsnprintf(message, sizeof(message), format, arguments);
    va_end(arguments);
    capture->options.warn(capture->options.warn_context, message);
}

/* Adds to a property, after a separator if it has a value already. */
SR_PRINTF(4, 5)
static void append_property(struct sr_header *header, const char *key, const char *separator,
                            const char *format, ...)
{
    const char *before = sr_header_get(header, key);
    char value[2 * SR_MAX_PROPERTY_BYTES];
    int length =
        snprintf(value, sizeof(value), "%s%s", before ? before : "", before ? separator : "");
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(value + length, sizeof(value) - (size_t)length, format, arguments);
    va_end(arguments);
    sr_header_set(header, key, value);
}

void sr_capture_note_missing(struct sr_capture *capture, const char *format, ...)
{
    char what[SR_MAX_PROPERTY_BYTES + 1];
    struct sr_header *header;
    const char *missing;
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(what, sizeof(what), format, arguments);
    va_end(arguments);
    /* Once recording has begun, later segments say it, and so do the saves that start with one. */
    header = capture->drain.writer ? sr_writer_header(capture->drain.writer) : &capture->header;
    missing = sr_header_get(header, "missing");
    if (!missing || !strstr(missing, what))
        append_property(header, "missing", "; ", "%s", what);
}

static bool choose_classes(struct sr_capture *capture, const struct sr_kernel *kernel,
                           struct sr_error *err)
{
    uint32_t named = capture->options.classes, chosen = named ? named : SR_DEFAULT_CLASSES;

    for (int bit = 0; bit < SR_CLASS_BITS; bit++) {
        uint32_t class = 1U << bit;
        const char *missing = sr_bpf_missing_tracepoint(&capture->bpf, kernel, class);
        const char *name = sr_class_names[bit];
        const char *hint = class == SR_CLASS_LOCK ? " (new in Linux 5.19)" : "";

        if (!(chosen & class) || !missing)
            continue;
        if (class == SR_CLASS_SCHED)
            return sr_fail(err, SR_UNSUPPORTED,
                           "this kernel has no tracepoint %s: boot one built with "
                           "CONFIG_BPF_EVENTS=y",
                           missing);
        if (named)
            return sr_fail(err, SR_UNSUPPORTED,
                           "cannot record the class %s, as this kernel has no tracepoint %s%s: "
                           "leave it out of -e",
                           name, missing, hint);
        sr_capture_warn(capture, "not recording the class %s: this kernel has no tracepoint %s%s",
                        name, missing, hint);
        sr_capture_note_missing(capture, "class %s (no tracepoint %s)", name, missing);
        chosen &= ~class;
    }
    capture->header.classes = chosen;
    return true;
}

static bool is_listed_interrupt(const char *name)
{
    FILE *file = fopen("/proc/interrupts", "re");
    bool is_listed = !file;
    size_t capacity = 0;
    char *line = NULL;

    while (!is_listed && getline(&line, &capacity, file) > 0)
        is_listed = strstr(line, name);
    free(line);
    if (file)
        fclose(file);
    return is_listed;
}

/* Static functions may share a name. */
static size_t find_work_functions(const struct sr_kallsyms *table, const char *name,
                                  uint64_t addresses[SR_WORK_FUNCTIONS])
{
    size_t count = 0;

    for (size_t i = 0; i < sr_kallsyms_count(table) && count < SR_WORK_FUNCTIONS; i++) {
        struct sr_kernel_symbol symbol = sr_kallsyms_symbol(table, i);

        if (symbol.is_code && strcmp(symbol.name, name) == 0)
            addresses[count++] = symbol.start;
    }
    return count;
}

static bool plan_work_filter(struct sr_capture *capture, uint32_t vectors, struct sr_error *err)
{
    struct sr_settings *settings = capture->bpf.settings;
    const char *name = capture->options.work;
    size_t functions;

    if (strlen(name) > SR_MAX_WORK_NAME_BYTES)
        return sr_fail(err, SR_USAGE, "--work: the name '%.200s' is over %d bytes", name,
                       SR_MAX_WORK_NAME_BYTES);
    settings->filter_work = true;
    memcpy(settings->work_name, name, strlen(name));
    for (size_t vector = 0; sr_softirq_names[vector]; vector++)
        if (strcasecmp(name, sr_softirq_names[vector]) == 0)
            settings->softirq_mask |= 1U << vector;
    functions =
        find_work_functions(sr_stacks_kallsyms(capture->stacks), name, settings->work_functions);
    if (!functions && !settings->softirq_mask && !vectors && !is_listed_interrupt(name))
        sr_capture_warn(capture,
                        "--work: no interrupt handler, softirq or kernel function is called '%s' "
                        "at present",
                        name);
    sr_header_set(&capture->header, "work", name);
    return true;
}

static void note_ids(struct sr_header *header, const char *option, struct sr_id_list list)
{
    if (list.count)
        append_property(header, "focus", " ", "%s %u", option, list.ids[0]);
    for (size_t i = 1; i < list.count; i++)
        append_property(header, "focus", ",", "%u", list.ids[i]);
}

static bool plan_focus(struct sr_capture *capture, struct sr_error *err)
{
    const struct sr_capture_options *options = &capture->options;
    struct sr_settings *settings = capture->bpf.settings;

    if (!sr_focus_check(options, err))
        return false;
    settings->focus_threads = options->tgids.count || options->tids.count || options->name_count;
    note_ids(&capture->header, "-p", options->tgids);
    note_ids(&capture->header, "-t", options->tids);
    for (; settings->glob_count < options->name_count; settings->glob_count++) {
        const char *pattern = options->names[settings->glob_count];

        sr_focus_compile_glob(pattern, &settings->globs[settings->glob_count]);
        append_property(&capture->header, "focus", " ", "--name %s", pattern);
    }
    if (!options->cgroup)
        return true;
    if (!sr_machine_find_cgroup(options->cgroup, &capture->focus_cgroup, err))
        return false;
    settings->focus_cgroup = true;
    settings->focus_in_unified = capture->focus_cgroup.is_unified;
    append_property(&capture->header, "focus", " ", "--cgroup %s", options->cgroup);
    return true;
}

static void describe_host(struct sr_capture *capture)
{
    struct sr_header *header = &capture->header;
    struct utsname host;

    if (uname(&host) == 0) {
        sr_header_set(header, "host", host.nodename);
        sr_header_set(header, "kernel", host.release);
        sr_header_set(header, "machine", host.machine);
    }
    sr_header_set(header, "writer", "schedrec " SR_VERSION);
    sr_header_set(header, "source", "rec");
}

/* The ticks or IPIs that the class irq will lack, or NULL. */
static const char *missing_vectors(const struct sr_kernel *kernel)
{
#ifdef __x86_64__
    if (!sr_bpf_vectors(kernel, "local_timer"))
        return "ticks and IPIs";
    return sr_machine_has_hyperv_ticks() ? "Hyper-V's ticks and VMBus interrupts" : NULL;
#else
    (void)kernel;
    return NULL; /* They have ordinary handlers. */
#endif
}

static void plan_facts(struct sr_capture *capture, const struct sr_kernel *kernel)
{
    struct sr_header *header = &capture->header;
    const char *missing;

    header->facts = sr_kernel_describe(
        kernel, sr_kernel_needs_symbols(kernel) ? sr_stacks_kallsyms(capture->stacks) : NULL,
        capture->bpf.settings);
    if (!(header->facts & SR_FACT_CONTEXT)) {
        sr_capture_warn(capture,
                        "cannot tell wakeups by interrupts from those by tasks: this "
                        "kernel lacks CONFIG_FAIR_GROUP_SCHED, or per-CPU data in its BTF");
        sr_capture_note_missing(capture, "the context of wakeups");
    }
    if (!(header->classes & SR_CLASS_SCHED))
        header->facts &= ~(uint32_t)SCHED_FACTS;
    if (!(header->classes & SR_CLASS_IRQ))
        return;
    missing = missing_vectors(kernel);
    if (missing)
        sr_capture_note_missing(capture, "%s (no tracepoint)", missing);
    else
        header->facts |= SR_FACT_VECTORS;
}

bool sr_plan(struct sr_capture *capture, const struct sr_kernel *kernel,
             struct sr_hook_choice *choice, struct sr_error *err)
{
    const struct sr_capture_options *options = &capture->options;
    struct sr_settings *settings = capture->bpf.settings;

    describe_host(capture);
    if (!choose_classes(capture, kernel, err) || !sr_waits_plan(capture, kernel, err))
        return false;
    plan_facts(capture, kernel);
    sr_resources_plan(capture, kernel);
    sr_sampling_plan(capture);
    capture->names.name_limit.limit_bytes =
        sr_name_limit_bytes(sr_cpu_set_count(&capture->online), capture->sample_hz);

    choice->classes = capture->header.classes | (capture->sample_hz ? SR_CLASS_SAMPLE : 0);
    choice->vectors = choice->classes & SR_CLASS_IRQ ? sr_bpf_vectors(kernel, options->work) : 0;
    sr_isolation_plan(capture, choice);
    choice->map_entries = options->map_entries ? options->map_entries : DEFAULT_MAP_ENTRIES;

    settings->fill_mark_bytes = UINT32_MAX;
    if (options->round_events)
        settings->fill_mark_bytes =
            (uint32_t)SR_MIN(options->round_events * SMALL_RECORD_BYTES, UINT32_MAX);
    settings->cpu_count = capture->cpu_count;
    settings->affinity_bytes = sr_affinity_bytes(capture->cpu_count);
    settings->filter_cpus = options->cpus.count != 0;
    settings->stacks = !options->no_stacks;
    settings->lifecycle_only = !(choice->classes & SR_CLASS_SCHED);
    sr_budget_plan(capture, kernel);
    memcpy(settings->trigger_ns, options->trigger_ns, sizeof(settings->trigger_ns));
    return plan_focus(capture, err) &&
           (!options->work || plan_work_filter(capture, choice->vectors, err));
}
