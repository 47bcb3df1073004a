#include "record/capture/state.h"
#include "record/host/privilege.h"

static void warn_for_stacks(void *capture, const char *message)
{
    sr_capture_warn(capture, "%s", message);
}

static bool open_stacks(struct sr_capture *capture, struct sr_error *err)
{
    const struct sr_capture_options *options = &capture->options;
    struct sr_stacks_options stacks = {.enabled = !options->no_stacks,
                                       .verify = options->verify_stacks,
                                       .max_stack = options->max_stack,
                                       .dict = capture->names.dict,
                                       .dict_lock = &capture->names.lock,
                                       .warn = warn_for_stacks,
                                       .context = capture};

    if (!sr_stacks_open(&stacks, capture->bpf.object, &capture->stacks, err))
        return false;
    capture->names.stacks = capture->drain.stacks = capture->stacks;
    return true;
}

static bool load_hooks(struct sr_capture *capture, struct sr_error *err)
{
    struct sr_hook_choice choice = {0};
    struct sr_kernel *kernel = NULL;
    bool is_loaded;

    sr_bpf_quieten();
    is_loaded =
        sr_kernel_probe(&kernel, err) &&
        sr_bpf_open(&capture->bpf, kernel, capture->attempt < SR_WITHOUT_DIRECT_READ, err) &&
        open_stacks(capture, err) && sr_plan(capture, kernel, &choice, err) &&
        sr_sources_plan(capture, choice.map_entries, err) &&
        sr_requests_plan(capture, choice.map_entries, err) &&
        sr_bpf_load(&capture->bpf, kernel, &choice, err);
    sr_kernel_free(kernel);
    return is_loaded;
}

/* Once every perf event is open, and before any thread starts that lasts or reads a process. */
static bool drop_admin(struct sr_capture *capture, struct sr_error *err)
{
    if (!sr_privilege_has_spare_admin())
        return true;
    /* Capabilities belong to threads, and the one that reads these then ends. */
    sr_stacks_kallsyms(capture->stacks);
    return sr_privilege_drop_admin(err);
}

static bool set_up(struct sr_capture *capture, struct sr_error *err)
{
    bool is_loaded;

    if (!sr_machine_has_kernel_clock())
        return sr_fail(err, SR_UNSUPPORTED,
                       "this time namespace shifts the monotonic clock away from the kernel's: "
                       "run " SR_REC_NAME " outside it, as with `nsenter --time --target 1`");
    capture->drain.living = calloc(1, sizeof(*capture->drain.living));
    if (!capture->drain.living)
        return sr_fail_memory(err);
    if (!sr_names_init(&capture->names, err) || !sr_cpus_open(capture, err))
        return false;
    capture->drain.describer =
        (struct sr_describer){.names = &capture->names, .cpu_count = capture->cpu_count};
    sr_isolation_withdraw(capture);
    is_loaded = load_hooks(capture, err);
    sr_isolation_settle(capture);
    return is_loaded && sr_sampling_start(capture, err) &&
           (!capture->probes || sr_probes_attach(capture->probes, err)) &&
           drop_admin(capture, err) && sr_sources_open(capture, err) &&
           sr_waits_open(capture, err) && sr_stalls_open(capture, err) &&
           sr_stacks_start(capture->stacks, err) &&
           (!capture->probes || sr_probes_watch(capture->probes, err));
}

/* SR_FIRST_ATTEMPT if none is worth making. */
static enum sr_attempt next_attempt(const struct sr_bpf *bpf)
{
    if (!bpf->was_refused)
        return SR_FIRST_ATTEMPT;
    if (bpf->settings->word_type)
        return SR_WITHOUT_DIRECT_READ;
    return bpf->settings->objects.features ? SR_WITHOUT_OBJECTS : SR_FIRST_ATTEMPT;
}

/* Verifiers differ between kernels, and one that refuses an extra must not cost the recording. */
static bool make_attempts(const struct sr_capture_options *options, struct sr_capture **out,
                          struct sr_error *err)
{
    enum sr_attempt attempt = SR_FIRST_ATTEMPT;

    do {
        struct sr_capture *capture = *out = calloc(1, sizeof(*capture));

        if (!capture)
            return sr_fail_memory(err);
        capture->options = *options;
        capture->attempt = attempt;
        capture->fill_marks = -1;
        if (set_up(capture, err))
            return true;
        attempt = next_attempt(&capture->bpf);
        sr_capture_close(capture);
    } while (attempt);
    return false;
}

bool sr_capture_open(const struct sr_capture_options *options, struct sr_capture **out,
                     struct sr_error *err)
{
    struct sr_capture *capture;

    if (!make_attempts(options, &capture, err))
        return false;
    if (capture->attempt == SR_WITHOUT_OBJECTS)
        sr_capture_warn(capture, "not recording the class object: this kernel refused its hooks");
    else if (capture->attempt)
        sr_capture_warn(capture,
                        "this kernel refused the faster hooks, so stacks cost a little more");
    /* Reading the kernel's symbols at first need would keep the rings waiting. */
    if (options->no_stacks && capture->header.classes & (SR_CLASS_WORKQUEUE | SR_CLASS_LOCK))
        sr_stacks_kallsyms(capture->stacks);
    if (options->command_tgid)
        sr_stacks_learn_mappings(capture->stacks, options->command_tgid);
    capture->header.facts |= sr_stacks_facts(capture->stacks);
    *out = capture;
    return true;
}

static void lock_dict(void *names)
{
    pthread_mutex_lock(&((struct sr_names *)names)->lock);
}

static void unlock_dict(void *names)
{
    pthread_mutex_unlock(&((struct sr_names *)names)->lock);
}

static bool open_writer(struct sr_capture *capture, struct sr_error *err)
{
    const struct sr_capture_options *options = &capture->options;
    struct sr_writer_options writer = {
        .sink = options->sink,
        .segment_ns = options->segment_ns,
        .no_index = options->no_index,
        .parallel = {capture->lane_count, sr_thread_pool_run, capture->pool},
        .guard = {lock_dict, unlock_dict, &capture->names}};

    return sr_writer_open(&capture->header, capture->names.dict, &writer, &capture->drain.writer,
                          err);
}

/* The hooks follow a thread's forks once they know of it, so a second round of seeding catches
 * the children of the time between the first snapshot and the first seeding. */
static bool take_first_snapshot(struct sr_capture *capture, struct sr_error *err)
{
    if (!sr_snapshot_take(capture, err))
        return false;
    if (!capture->bpf.settings->focus_threads)
        return true;
    sr_focus_warn_of_names(capture);
    return sr_focus_seed(capture, err) && sr_snapshot_take(capture, err) &&
           sr_focus_seed(capture, err);
}

bool sr_capture_start(struct sr_capture *capture, struct sr_error *err)
{
    int64_t enabled_ns;

    sr_focus_follow_cgroup(capture);
    sr_counters_start(capture);
    capture->header.wall_offset_ns = sr_wall_offset_ns();
    enabled_ns = sr_clock_now_ns();
    capture->bpf.control->enabled = true;
    if (!take_first_snapshot(capture, err))
        return false;
    /* What happened during the snapshot goes, with it, into the opening checkpoint. */
    capture->header.start_ns = sr_clock_now_ns() + 1;
    sr_rounds_start(capture);
    sr_stacks_read_sleepers(capture->stacks);
    return open_writer(capture, err) && sr_cpus_store_all(capture, enabled_ns, err);
}

void sr_capture_break_segment(struct sr_capture *capture)
{
    sr_writer_break_segment(capture->drain.writer);
}

struct sr_capture_totals sr_capture_totals(const struct sr_capture *capture)
{
    struct sr_capture_totals totals = capture->totals;
    struct sr_writer_totals written;

    if (!capture->drain.writer)
        return totals;
    written = sr_writer_totals(capture->drain.writer);
    totals.events = written.events;
    totals.bytes = written.bytes;
    totals.loss = written.loss;
    totals.lost_by_cause[SR_LOSS_LATE] = written.late;
    for (uint32_t cpu = 0; cpu < capture->cpu_count; cpu++)
        totals.lost_by_cause[SR_LOSS_SLOW_OUTPUT] += capture->drain.sources[cpu].discarded.count;
    for (int cause = 0; cause < SR_LOSS_CAUSES; cause++)
        totals.lost += totals.lost_by_cause[cause];
    return totals;
}

void sr_capture_close(struct sr_capture *capture)
{
    if (!capture)
        return;
    if (capture->bpf.control)
        capture->bpf.control->enabled = false;
    sr_probes_close(capture->probes);
    sr_objects_close(capture->drain.describer.objects);
    sr_stacks_close(capture->stacks);
    sr_sampling_stop(capture);
    sr_cpus_close(capture);
    sr_bpf_close(&capture->bpf);
    sr_sources_close(capture);
    sr_writer_free(capture->drain.writer);
    sr_names_free(&capture->names);
    sr_array_free(&capture->snapshot);
    sr_array_free(&capture->found_waits);
    sr_array_free(&capture->long_waits);
    sr_stalls_free(capture->stalls);
    free(capture->drain.living);
    free(capture);
}
