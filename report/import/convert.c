/* Makes events of one line. Text repeats names in every event, and a trace states each once. */
#include "report/import/notes.h"
#include "report/import/pass.h"

#include <string.h>

#define CLONE_THREAD_FLAG 0x10000

/* The line being converted. */
struct line {
    struct sr_import_pass *pass;
    const struct sr_prefix *prefix;
    const struct sr_captures *fields;
    struct sr_text_cpu *cpu;
    struct sr_event event; /* With its time, CPU and type. */
    uint32_t tid;          /* What the CPU was running. */
    enum sr_context context;
};

static bool add_string(const struct line *line, struct sr_slice text, uint32_t *id)
{
    *id = text.text ? sr_dict_add_string(line->pass->dict, text.text, text.size) : 0;
    return *id || !text.text || sr_fail_memory(line->pass->err);
}

static struct sr_text_thread *thread_of(const struct line *line, uint32_t tid)
{
    struct sr_map *threads = &line->pass->found.threads;
    size_t count = threads->count;
    struct sr_text_thread *thread = sr_map_put(threads, &tid);

    if (!thread)
        sr_error_set(line->pass->err, SR_NO_MEMORY, "out of memory");
    else if (threads->count > count)
        *thread =
            (struct sr_text_thread){.tgid = SR_NO_TID, .first_tgid = SR_NO_TID, .is_first = true};
    return thread;
}

static bool is_tracked(const struct line *line, uint32_t tid)
{
    return tid != 0 && tid != SR_NO_TID && !line->pass->found.has_notes;
}

static bool emit_other(const struct line *line, struct sr_event event)
{
    event.time_ns = line->event.time_ns;
    event.cpu = line->event.cpu;
    return sr_import_emit(line->pass, &event);
}

/* Emits the line's own event, to which a stack may follow. */
static bool emit(struct line *line)
{
    line->cpu->stack_owner = line->pass->queued + 1;
    return sr_import_emit(line->pass, &line->event);
}

static bool see_name(const struct line *line, uint32_t tid, struct sr_slice text)
{
    if (!is_tracked(line, tid) || !text.text)
        return true;

    struct sr_text_thread *thread = thread_of(line, tid);
    const char *held = thread ? sr_dict_string(line->pass->dict, thread->name) : NULL;

    if (held && sr_slice_is(text, held))
        return true;
    if (!thread || !add_string(line, text, &thread->name))
        return false;
    if (thread->is_first && !thread->first_name) {
        thread->first_name = thread->name;
        return true;
    }
    return emit_other(line,
                      (struct sr_event){.type = SR_EVENT_RENAME, .rename = {tid, thread->name}});
}

/* The name column is looked up when the text is printed, so it is only a last resort. */
static bool see_task_column(const struct line *line)
{
    const struct sr_prefix *prefix = line->prefix;

    if (!is_tracked(line, prefix->tid))
        return true;

    struct sr_text_thread *thread = thread_of(line, prefix->tid);

    if (!thread || (thread->is_first && !thread->column_name &&
                    !add_string(line, prefix->name, &thread->column_name)))
        return false;
    if (prefix->tgid == SR_NO_TID || prefix->tgid == thread->tgid)
        return true;
    thread->tgid = prefix->tgid;
    if (thread->is_first) {
        thread->first_tgid = prefix->tgid;
        return true;
    }
    return emit_other(
        line, (struct sr_event){
                  .type = SR_EVENT_THREAD,
                  .thread = {.tid = prefix->tid, .tgid = prefix->tgid, .parent_tid = SR_NO_TID}});
}

/* Text does not say which threads are the kernel's, and `rep redact` keeps the names of those that
 * are. A user's thread can be in state I too. */
static bool is_kernel_idler(const struct sr_switch *switched, struct sr_slice name)
{
    return switched->state == SR_TASK_IDLE &&
           (sr_slice_starts(name, "kworker/") || sr_slice_starts(name, "rcu_"));
}

static bool convert_switch(struct line *line)
{
    const struct sr_captures *fields = line->fields;
    struct sr_switch *switched = &line->event.switched;

    *switched = (struct sr_switch){.prev_tid = fields->tids[0], .next_tid = fields->tids[1]};
    if (!see_name(line, switched->prev_tid, fields->names[0]))
        return false;

    struct sr_text_thread *prev = sr_map_find(&line->pass->found.threads, &switched->prev_tid);

    sr_state_parse(fields->words[0], prev && prev->exiting, switched);
    switched->flags |= line->pass->noted_flags;
    if (prev) {
        prev->is_kernel |= prev->is_first && is_kernel_idler(switched, fields->names[0]);
        prev->is_new = false;
        prev->woken_by_type = 0;
        if (switched->state == SR_TASK_DEAD || switched->state == SR_TASK_ZOMBIE) {
            prev->name = 0;
            prev->tgid = SR_NO_TID;
            prev->is_first = prev->exiting = false;
        }
    }
    line->pass->found.unchained_switches +=
        line->cpu->tid != SR_NO_TID && line->cpu->tid != switched->prev_tid;
    line->cpu->tid = switched->next_tid;
    line->cpu->has_switched = true;
    line->cpu->in_irq = line->cpu->in_softirq = line->cpu->in_timer = false;
    return emit(line) && see_name(line, switched->next_tid, fields->names[1]);
}

/* A thread that is woken twice on one CPU has run there in between, seen or not. */
static void note_waking(const struct line *line, uint32_t tid, uint32_t target_cpu)
{
    struct sr_text_thread *thread = sr_map_find(&line->pass->found.threads, &tid);

    if (!thread || line->event.type == SR_EVENT_WAKEUP_NEW)
        return;
    if (thread->woken_by_type == line->event.type && thread->woken_on_cpu == target_cpu)
        line->pass->cpus[target_cpu].ran_unseen = true;
    if (!thread->woken_by_type || thread->woken_by_type == line->event.type) {
        thread->woken_by_type = line->event.type;
        thread->woken_on_cpu = target_cpu;
    }
}

static bool convert_waking(struct line *line)
{
    const struct sr_text_survey *survey = line->pass->survey;
    uint32_t tid = line->fields->tids[0], target_cpu = line->fields->cpus[0];
    /* An interrupt that came while a timer ran is not that timer. */
    bool by_timer = line->cpu->in_timer && line->cpu->timer_context == line->context;

    /* Before Linux 4.3, and in many people's habits, sched_wakeup is the only event of the two. */
    if (line->event.type == SR_EVENT_WAKEUP && survey && survey->wakeups_stand_in)
        line->event.type = SR_EVENT_WAKING;
    if (line->event.type == SR_EVENT_WAKEUP)
        line->event.wakeup = (struct sr_wakeup){tid, target_cpu};
    else
        line->event.waking = (struct sr_waking){
            .tid = tid,
            .waker_tid = line->tid,
            .context = line->context,
            .flags = (by_timer ? SR_WAKING_TIMER : 0) | line->pass->noted_flags,
            .target_cpu = target_cpu,
        };
    line->pass->found.has_flags |= line->context != SR_CONTEXT_UNKNOWN;
    if (!emit(line) || !see_name(line, tid, line->fields->names[0]))
        return false;
    note_waking(line, tid, target_cpu);
    return true;
}

static uint32_t tgid_of_child(const struct line *line)
{
    const struct sr_text_thread *parent = sr_map_find(&line->pass->found.threads, &line->tid);
    struct sr_slice clone_flags = line->fields->words[0];

    if (!clone_flags.text)
        return SR_NO_TID;
    if (!(strtoull(clone_flags.text, NULL, 16) & CLONE_THREAD_FLAG))
        return line->fields->tids[0];
    return parent ? parent->tgid : SR_NO_TID;
}

/* task_newtask and sched_process_fork both tell of a birth. The first one counts. */
static bool convert_fork(struct line *line)
{
    const struct sr_captures *fields = line->fields;
    uint32_t tgid = tgid_of_child(line);
    uint32_t parent_tid = fields->names[1].text ? fields->tids[1] : line->tid;
    struct sr_text_thread *child = thread_of(line, fields->tids[0]);

    if (!child)
        return false;
    if (child->is_new && !fields->words[0].text)
        return true;
    child->is_first = child->exiting = false;
    child->is_new = true;
    child->tgid = tgid;
    if (!add_string(line, fields->names[0], &child->name))
        return false;
    line->event.thread =
        (struct sr_thread_facts){fields->tids[0], tgid, parent_tid, child->name, 0};
    return emit(line) && see_name(line, parent_tid, fields->names[1]);
}

static bool convert_exit(struct line *line)
{
    uint32_t tid = line->event.exit.tid = line->fields->tids[0];

    if (!see_name(line, tid, line->fields->names[0]))
        return false;

    struct sr_text_thread *thread = sr_map_find(&line->pass->found.threads, &tid);

    if (thread)
        thread->exiting = true;
    return emit(line);
}

/* Some kernels leave the pid out. It is then the running thread's, as far as the text can tell. */
static bool convert_rename(const struct line *line)
{
    uint32_t tid = line->fields->tids[0] ? line->fields->tids[0] : line->tid;

    return see_name(line, tid, line->fields->names[1]) &&
           see_name(line, tid, line->fields->names[0]);
}

static bool object_id(const struct line *line, struct sr_slice address, uint32_t *id)
{
    uint64_t key = sr_hash_bytes(address.text, address.size);
    uint32_t *known = sr_map_put(&line->pass->objects, &key);

    if (!known)
        return sr_fail_memory(line->pass->err);
    if (!*known)
        *known = (uint32_t)line->pass->objects.count;
    *id = *known;
    return true;
}

static bool convert_work(struct line *line)
{
    struct sr_work *work = &line->event.work;
    struct sr_slice address = line->fields->words[0], function = line->fields->words[1];

    /* Early in boot every address prints the same, so a queueing cannot be matched to its run. */
    if (line->event.type == SR_EVENT_WORK_QUEUE && sr_slice_has(address, "ptrval"))
        return true;
    if (sr_slice_has(function, "0xffff"))
        function = (struct sr_slice){0};
    work->tid = line->tid;
    work->context = line->event.type == SR_EVENT_WORK_QUEUE ? line->context : 0;
    return object_id(line, address, &work->work) &&
           (line->event.type == SR_EVENT_WORK_END || add_string(line, function, &work->name)) &&
           emit(line);
}

static bool convert_lock(struct line *line)
{
    struct sr_lock *lock = &line->event.lock;

    *lock = (struct sr_lock){.tid = line->tid, .context = line->context};
    if (line->event.type == SR_EVENT_LOCK_BEGIN) {
        lock->flags = sr_lock_flags_parse(line->fields->words[1]);
        lock->owner_tid = SR_NO_TID;
    }
    return object_id(line, line->fields->words[0], &lock->lock) && emit(line);
}

static bool convert_interrupt(struct line *line)
{
    uint32_t type = line->event.type, number = (uint32_t)line->fields->number;

    if (type == SR_EVENT_IRQ_ENTRY || type == SR_EVENT_IRQ_EXIT) {
        line->cpu->in_irq = type == SR_EVENT_IRQ_ENTRY;
        line->event.irq.irq = number;
        return (!line->cpu->in_irq ||
                add_string(line, line->fields->names[0], &line->event.irq.name)) &&
               emit(line);
    }
    line->event.softirq.vector = number;
    if (type == SR_EVENT_SOFTIRQ_RAISE)
        line->event.softirq.context = line->context;
    else
        line->cpu->in_softirq = type == SR_EVENT_SOFTIRQ_ENTRY;
    return emit(line);
}

static bool convert(struct line *line)
{
    const struct sr_captures *fields = line->fields;

    switch (line->event.type) {
    case SR_EVENT_SWITCH:
        return convert_switch(line);
    case SR_EVENT_WAKING:
    case SR_EVENT_WAKEUP:
    case SR_EVENT_WAKEUP_NEW:
        return convert_waking(line);
    case SR_EVENT_MIGRATE:
        line->event.migrate =
            (struct sr_migrate){fields->tids[0], fields->cpus[0], fields->cpus[1]};
        return emit(line) && see_name(line, fields->tids[0], fields->names[0]);
    case SR_EVENT_FORK:
        return convert_fork(line);
    case SR_EVENT_EXEC:
        line->event.exec = (struct sr_exec){fields->tids[0], fields->tids[1]};
        return emit(line);
    case SR_EVENT_EXIT:
        return convert_exit(line);
    case SR_EVENT_RENAME:
        return convert_rename(line);
    case SR_EVENT_WORK_QUEUE:
    case SR_EVENT_WORK_START:
    case SR_EVENT_WORK_END:
        return convert_work(line);
    case SR_EVENT_LOCK_BEGIN:
    case SR_EVENT_LOCK_END:
        return convert_lock(line);
    case SR_LINE_TIMER_ENTRY:
    case SR_LINE_TIMER_EXIT:
        line->cpu->in_timer = line->event.type == SR_LINE_TIMER_ENTRY;
        line->cpu->timer_context = line->context;
        line->pass->found.header.facts |= SR_FACT_TIMERS;
        return true;
    default:
        return convert_interrupt(line);
    }
}

/* Without a flags column, only an open interrupt is certain: the text may lack other kinds. */
static enum sr_context context_of(const struct sr_prefix *prefix, const struct sr_text_cpu *cpu)
{
    if (prefix->context != SR_CONTEXT_UNKNOWN)
        return prefix->context;
    if (cpu->in_irq)
        return SR_CONTEXT_HARDIRQ;
    return cpu->in_softirq ? SR_CONTEXT_SOFTIRQ : SR_CONTEXT_UNKNOWN;
}

bool sr_import_convert(struct sr_import_pass *pass, const struct sr_event_text *text)
{
    const struct sr_prefix *prefix = &text->prefix;
    struct sr_text_cpu *cpu = &pass->cpus[prefix->cpu];
    struct line line = {
        .pass = pass,
        .prefix = prefix,
        .fields = &text->fields,
        .cpu = cpu,
        .event = {.time_ns = prefix->time_ns, .cpu = prefix->cpu, .type = text->type},
        .tid = prefix->tid != SR_NO_TID ? prefix->tid : cpu->tid,
        .context = context_of(prefix, cpu),
    };

    if (pass->found.has_notes && text->type < SR_EVENT_TYPES && sr_note_carries(text->type))
        return true;
    return see_task_column(&line) && convert(&line);
}
