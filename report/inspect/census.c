#include "report/inspect/census.h"

#include "base/map.h"

#include <string.h>

struct thread_marks {
    const struct sr_cpu *running_on;
    bool has_run;
    bool born_in_focus; /* Until it is found to have escaped. */
};

struct cpu_marks {
    uint32_t running; /* An index. */
    bool has_switched;
};

static bool is_filtered(const struct sr_census *census, uint32_t kernel_id, uint32_t user_id)
{
    const struct sr_stack *stack =
        sr_dict_stack(census->input->dict, kernel_id ? kernel_id : user_id);

    return stack && stack->status == SR_STACK_FILTERED;
}

/* The stacks of a thread's first wakeup are its creator's. */
static void note_birth(struct sr_census *census, const struct sr_waking *first)
{
    const struct sr_thread *thread = sr_replay_find_thread(census->replay, first->tid);

    if (thread && (first->kernel_stack || first->user_stack))
        ((struct thread_marks *)thread->data)->born_in_focus =
            !is_filtered(census, first->kernel_stack, first->user_stack);
}

static bool note_escape(struct sr_census *census, const struct sr_handover *handover)
{
    const struct sr_switch *switched = &handover->event->switched;
    const struct sr_thread *thread = handover->prev;
    struct thread_marks *marks = thread ? thread->data : NULL;

    if (!marks || !marks->born_in_focus || !census->trust.loss.escapes ||
        !is_filtered(census, switched->kernel_stack, switched->user_stack))
        return true;
    marks->born_in_focus = false;
    return census->escaped_count++ >= SR_CENSUS_MAX_LISTED ||
           sr_array_push(&census->escaped, (struct sr_escaped_thread){thread->tid, thread->name});
}

/* A thread that was switched in on one CPU leaves from another, which was running something else:
 * the second record is in the wrong stream, whatever rec believed. */
static bool on_handover(void *context, const struct sr_handover *handover)
{
    struct sr_census *census = context;
    struct cpu_marks *cpu = handover->cpu->data;

    if (handover->prev) {
        struct thread_marks *prev = handover->prev->data;

        census->foreign_switches += cpu->has_switched && cpu->running != handover->prev->index &&
                                    prev->running_on && prev->running_on != handover->cpu;
        prev->running_on = NULL;
        prev->has_run = true;
    }
    if (handover->next) {
        struct thread_marks *next = handover->next->data;

        next->running_on = handover->cpu;
        next->has_run = true;
    }
    *cpu = (struct cpu_marks){handover->next ? handover->next->index : SR_NO_THREAD, true};
    return note_escape(census, handover);
}

static bool on_loss(void *context, const struct sr_event *event)
{
    struct sr_census *census = context;

    sr_trust_loss(&census->trust, event);
    if (event->lost.cause == SR_LOSS_OWNERSHIP)
        census->dropped_records += SR_MIN(SR_MAX(event->lost.count, 1), UINT32_MAX);
    return census->gaps.count == SR_CENSUS_MAX_LISTED || sr_array_push(&census->gaps, *event);
}

static bool on_anomaly(void *context, const struct sr_anomaly *anomaly)
{
    struct sr_census *census = context;

    sr_trust_anomaly(&census->trust, anomaly);
    return census->anomalies.count == SR_CENSUS_MAX_LISTED ||
           sr_array_push(&census->anomalies, *anomaly);
}

static bool on_cpu_interval(void *context, const struct sr_cpu_interval *interval)
{
    sr_trust_cpu_interval(&((struct sr_census *)context)->trust, interval);
    return true;
}

/* With `is_sampled`, stacks that are shed were left out by design. */
static void count_stacks(struct sr_census *census, uint32_t kernel_id, uint32_t user_id,
                         bool is_sampled)
{
    const struct sr_stack *kernel = sr_dict_stack(census->input->dict, kernel_id);
    const struct sr_stack *user = sr_dict_stack(census->input->dict, user_id);

    if (is_sampled && (kernel || user) && (kernel ? kernel : user)->status == SR_STACK_SHED)
        census->stacks.estimated++;
    else if ((kernel && kernel->status > SR_STACK_GUESSED) ||
             (user && user->status > SR_STACK_GUESSED))
        census->stacks.skipped++;
    else if (kernel || user)
        census->stacks.captured++;
}

static bool note_string(struct sr_sparse_set *seen, uint32_t id)
{
    return id == 0 || sr_sparse_set_add(seen, id);
}

static bool note_object(struct sr_census *census, uint32_t kind, uint32_t name, uint32_t device)
{
    enum sr_object_name_sort sort = kind == SR_OBJECT_FUTEX ? SR_VARIABLE_NAMES
                                    : kind == SR_OBJECT_TCP || kind == SR_OBJECT_UDP
                                        ? SR_PEER_ADDRESSES
                                        : SR_WAITED_PATHS;

    return note_string(&census->object_names[sort], name) &&
           note_string(&census->object_names[SR_DEVICE_NAMES], device);
}

static bool note_cgroup(struct sr_census *census, uint32_t id)
{
    const char *path = sr_dict_string(census->input->dict, id);

    return !path || strcmp(path, "/") == 0 || note_string(&census->cgroups, id);
}

static bool note_names(struct sr_census *census, const struct sr_event *event)
{
    switch (event->type) {
    case SR_EVENT_WAIT:
    case SR_EVENT_READY:
        return note_object(census, event->waited.kind, event->waited.name, event->waited.device);
    case SR_EVENT_BLOCK:
        return note_object(census, SR_OBJECT_FILE, 0, event->block.device) &&
               note_cgroup(census, event->block.cgroup);
    case SR_EVENT_IO_LIMIT:
        return note_object(census, SR_OBJECT_FILE, 0, event->io_limit.device) &&
               note_cgroup(census, event->io_limit.cgroup);
    case SR_EVENT_RECLAIM:
        return note_cgroup(census, event->reclaim.cgroup);
    case SR_EVENT_REQUEST_BEGIN:
        return note_string(&census->object_names[SR_REQUEST_NAMES], event->request.name);
    default:
        return true;
    }
}

static bool note_unread_runtime(struct sr_census *census, struct sr_unread_runtime runtime)
{
    for (size_t i = 0; i < census->unread_runtimes.count; i++)
        if (census->unread_runtimes.items[i].name == runtime.name)
            return true;
    return census->unread_runtimes.count == SR_CENSUS_MAX_LISTED ||
           sr_array_push(&census->unread_runtimes, runtime);
}

static void note_stacks(struct sr_census *census, const struct sr_event *event)
{
    if ((event->type == SR_EVENT_SWITCH && event->switched.stack_flags & SR_STACKS_ARE_PRESUMED) ||
        (event->type == SR_EVENT_WAKING && event->waking.flags & SR_WAKING_PRESUMED))
        census->stacks.estimated++;
    else if (event->type == SR_EVENT_SWITCH)
        count_stacks(census, event->switched.kernel_stack, event->switched.user_stack,
                     event->switched.stack_flags & SR_STACKS_ARE_SAMPLED);
    else if (event->type == SR_EVENT_WAKING || event->type == SR_EVENT_WAKEUP_NEW)
        count_stacks(census, event->waking.kernel_stack, event->waking.user_stack, false);
    else if (event->type == SR_EVENT_SAMPLE)
        count_stacks(census, event->sample.kernel_stack, event->sample.user_stack, false);
    else if (event->type == SR_EVENT_LOCK_BEGIN)
        count_stacks(census, event->lock.kernel_stack, event->lock.user_stack, false);
}

static bool on_event(void *context, const struct sr_event *event)
{
    struct sr_census *census = context;

    sr_trust_event(&census->trust, event);
    note_stacks(census, event);
    if (event->type == SR_EVENT_WAKEUP_NEW)
        note_birth(census, &event->waking);
    return event->type == SR_EVENT_UNREAD_RUNTIME
               ? note_unread_runtime(census, event->unread_runtime)
               : note_names(census, event);
}

static bool on_interval(void *context, const struct sr_interval *interval)
{
    struct sr_census *census = context;
    const struct sr_thread *thread = interval->thread;
    const struct sr_object *object = interval->object;
    struct thread_marks *marks = thread->data;

    sr_trust_interval(&census->trust, interval);
    /* Its name may have come afterwards. */
    if (object && !note_object(census, object->kind, object->name, object->device))
        return false;
    if (!(census->input->header->facts & SR_FACT_USER_STACKS))
        return true;
    marks->has_run |= interval->state == SR_RUNNING;
    /* A new thread has no stack to take until it first runs. */
    if (interval->state == SR_RUNNING || interval->state == SR_UNKNOWN ||
        (thread->flags & SR_THREAD_KERNEL) || (thread->forked && !marks->has_run))
        return true;

    const struct sr_stack *stack =
        sr_dict_stack(census->input->dict, sr_interval_for_totals(interval).user_stack);
    size_t kind = marks->has_run ? SR_COVERAGE_NONE : SR_COVERAGE_BEFORE_TRACE;
    int64_t ns =
        SR_MIN(interval->end_ns - interval->start_ns, INT64_MAX - census->stacks.off_cpu_ns);

    if (stack && stack->status < SR_STACK_STATUSES)
        kind = stack->status;
    census->stacks.by_kind_ns[kind] += ns;
    census->stacks.off_cpu_ns += ns;
    return true;
}

static bool on_gone(void *context, const struct sr_thread *thread)
{
    struct sr_census *census = context;

    for (size_t i = 0; i < thread->names.count && !(thread->flags & SR_THREAD_KERNEL); i++)
        if (!note_string(&census->thread_names, thread->names.items[i]))
            return false;
    return true;
}

static bool count_user_symbols(struct sr_census *census, struct sr_sparse_set *seen)
{
    const struct sr_dict *dict = census->input->dict;

    for (size_t i = 0; i < sr_dict_count(dict, SR_DEFINE_FRAME); i++) {
        const struct sr_frame *frame = sr_dict_frame(dict, sr_dict_id_at(dict, SR_DEFINE_FRAME, i));
        const struct sr_module *module = sr_dict_module(dict, frame->module);

        if ((!module || module->kind != SR_MODULE_KERNEL) && !note_string(seen, frame->name))
            return false;
    }
    census->identifying.user_symbols = seen->count;
    return true;
}

static bool count_identifying_data(struct sr_census *census)
{
    const struct sr_dict *dict = census->input->dict;
    struct sr_sparse_set seen = SR_SPARSE_SET;
    bool counted = count_user_symbols(census, &seen);

    sr_map_free(&seen.words);
    census->identifying.thread_names = census->thread_names.count;
    for (int sort = 0; sort < SR_OBJECT_NAME_SORTS; sort++)
        census->identifying.object_names[sort] = census->object_names[sort].count;
    for (size_t i = 0; i < sr_dict_count(dict, SR_DEFINE_MODULE); i++) {
        const struct sr_module *module =
            sr_dict_module(dict, sr_dict_id_at(dict, SR_DEFINE_MODULE, i));

        census->identifying.paths +=
            (module->kind == SR_MODULE_USER || module->kind == SR_MODULE_SOURCE) && module->path;
        census->identifying.build_ids += module->build_id_bytes > 0;
    }
    for (size_t i = 0; i < sr_replay_cgroup_count(census->replay); i++)
        counted = counted && note_cgroup(census, sr_replay_cgroup_at(census->replay, i)->path);
    census->identifying.cgroups = census->cgroups.count;
    return counted;
}

static bool list_cpus(struct sr_census *census)
{
    for (uint32_t id = 0; id < SR_MAX_CPUS; id++)
        if (sr_replay_find_cpu(census->replay, id) && !sr_array_push(&census->cpus, id))
            return false;
    return true;
}

static struct sr_observer observer_for(struct sr_census *census)
{
    uint32_t facts = census->input->header->facts;

    census->thread_names = census->cgroups = SR_SPARSE_SET;
    for (int sort = 0; sort < SR_OBJECT_NAME_SORTS; sort++)
        census->object_names[sort] = SR_SPARSE_SET;
    sr_trust_start(&census->trust, census->input);
    census->stacks.recorded = facts & (SR_FACT_KERNEL_STACKS | SR_FACT_USER_STACKS);
    return (struct sr_observer){
        .context = census,
        .thread_data_bytes = sizeof(struct thread_marks),
        .cpu_data_bytes = sizeof(struct cpu_marks),
        .releases_threads = true,
        .handover = on_handover,
        .loss = on_loss,
        .anomaly = on_anomaly,
        .event = on_event,
        .interval = on_interval,
        .cpu_interval = on_cpu_interval,
        .gone = on_gone,
    };
}

struct checkpoint_names {
    struct sr_census *census;
    bool has_memory;
};

static bool on_checkpoint_event(void *context, const struct sr_event *event)
{
    struct checkpoint_names *names = context;

    return names->has_memory = note_names(names->census, event);
}

/* It has the names of open requests, and of what each thread last waited on. */
static bool note_checkpoint(struct sr_census *census, struct sr_error *err)
{
    struct checkpoint_names names = {census, true};

    return sr_input_visit_checkpoint(census->input, on_checkpoint_event, &names, err) &&
           (names.has_memory || sr_fail_memory(err));
}

bool sr_census_take(const struct sr_call *call, size_t index, struct sr_census *census,
                    struct sr_error *err)
{
    if (!sr_input_open(call, index, &census->input, err))
        return false;

    const struct sr_observer observer = observer_for(census);
    const char *source = sr_header_get(census->input->header, "source");

    if (!(census->replay = sr_replay_new(census->input->reader, &observer)))
        return sr_fail_memory(err);
    if (!note_checkpoint(census, err) || !sr_replay_run(census->replay, SR_WHOLE_TRACE, err))
        return sr_fail_within(err, "%s", census->input->name);
    census->status = sr_reader_status(census->input->reader);
    census->totals = sr_replay_totals(census->replay);
    /* Missing switches look the same as misplaced ones, and text may lack any line. */
    if (census->trust.loss.scheduling.gaps || (source && strcmp(source, "rec") != 0))
        census->foreign_switches = 0;
    return (list_cpus(census) && count_identifying_data(census)) || sr_fail_memory(err);
}

void sr_census_free(struct sr_census *census)
{
    sr_map_free(&census->thread_names.words);
    sr_map_free(&census->cgroups.words);
    for (int sort = 0; sort < SR_OBJECT_NAME_SORTS; sort++)
        sr_map_free(&census->object_names[sort].words);
    sr_array_free(&census->cpus);
    sr_array_free(&census->gaps);
    sr_array_free(&census->escaped);
    sr_array_free(&census->unread_runtimes);
    sr_array_free(&census->anomalies);
    sr_replay_free(census->replay);
    sr_input_close(census->input);
}

uint64_t sr_census_ownership_violations(const struct sr_census *census)
{
    return census->dropped_records + census->foreign_switches;
}

bool sr_census_is_sound(const struct sr_census *census)
{
    return census->status->finished && census->status->damage_count == 0 &&
           !census->input->was_damaged && census->status->recording_count == 1 &&
           sr_census_ownership_violations(census) == 0;
}
