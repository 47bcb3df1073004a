#include "report/import/events.h"

#include "base/units.h"
#include "report/import/notes.h"
#include "report/import/tid_table.h"

#include <string.h>

/* Two of ftrace's instances each stamp their copy of an event. */
#define MAX_COPY_LAG_NS SR_MS

struct followed_thread {
    uint32_t name, tgid;
    uint32_t first_name, first_tgid; /* Of the thread that held this tid at the start. */
    bool is_first;                   /* That thread still holds it. */
    bool had_first, is_kernel, is_new, exiting;
};

struct followed_cpu {
    uint32_t tid; /* What it runs; SR_NO_TID if not known. */
    bool in_irq, in_softirq, in_timer;
    enum sr_context timer_context;
    struct sr_tracer_record latest;
};

struct sr_events {
    const struct sr_intake *intake;
    struct sr_event_sink sink;
    struct sr_tid_table threads;
    struct followed_cpu cpus[SR_MAX_CPUS + 1];
};

/* The record at hand. */
struct record_step {
    struct sr_events *events;
    const struct sr_tracer_record *record;
    struct followed_cpu *cpu;
    struct sr_event event; /* With its time, CPU and type. */
    uint32_t tid;          /* What the CPU was running. */
    enum sr_context context;
    struct sr_error *err;
};

struct sr_events *sr_events_new(const struct sr_intake *intake, struct sr_event_sink sink)
{
    struct sr_events *events = calloc(1, sizeof(*events));

    if (!events)
        return NULL;
    events->intake = intake;
    events->sink = sink;
    events->threads.value_bytes = sizeof(struct followed_thread);
    for (size_t cpu = 0; cpu < SR_COUNT(events->cpus); cpu++)
        events->cpus[cpu].tid = SR_NO_TID;
    return events;
}

void sr_events_free(struct sr_events *events)
{
    if (events)
        sr_tid_table_free(&events->threads);
    free(events);
}

static struct sr_thread_hint hint_for(const struct sr_events *events, uint32_t tid)
{
    const struct sr_thread_hint *hint = sr_map_find(&events->intake->hints, &tid);

    if (!hint || events->intake->origin.has_local_tids)
        return (struct sr_thread_hint){0, SR_NO_TID};
    return (struct sr_thread_hint){hint->name, hint->tgid ? hint->tgid : SR_NO_TID};
}

bool sr_events_first_holder(const struct sr_events *events, size_t index,
                            struct sr_thread_facts *facts)
{
    if (index >= events->threads.tids.count)
        return false;

    const struct followed_thread *thread = sr_tid_table_at(&events->threads, index);
    uint32_t tid = events->threads.tids.items[index];
    struct sr_thread_hint hint = hint_for(events, tid);

    *facts = (struct sr_thread_facts){
        .tid = tid,
        .tgid = thread->first_tgid != SR_NO_TID ? thread->first_tgid : hint.tgid,
        .parent_tid = SR_NO_TID,
        .name = thread->first_name ? thread->first_name : hint.name,
        .flags = thread->is_kernel ? SR_THREAD_KERNEL : 0,
    };
    if (!thread->had_first || (!facts->name && facts->tgid == SR_NO_TID))
        facts->tid = SR_NO_TID;
    return true;
}

static bool emit(struct record_step *step)
{
    const struct sr_event_sink *sink = &step->events->sink;

    return sink->take(sink->context, &step->event, step->record, step->err);
}

static bool emit_inferred(const struct record_step *step, struct sr_event event)
{
    const struct sr_event_sink *sink = &step->events->sink;

    event.time_ns = step->event.time_ns;
    event.cpu = step->event.cpu;
    return sink->take(sink->context, &event, NULL, step->err);
}

static bool is_tracked(const struct record_step *step, uint32_t tid)
{
    return tid != 0 && tid != SR_NO_TID && !step->events->intake->origin.has_notes;
}

static inline struct followed_thread *thread_of(const struct record_step *step, uint32_t tid,
                                                bool is_born)
{
    struct followed_thread *thread = sr_tid_table_find(&step->events->threads, tid);

    if (thread)
        return thread;
    if (!(thread = sr_tid_table_add(&step->events->threads, tid)))
        sr_error_set(step->err, SR_NO_MEMORY, "out of memory");
    else
        *thread = (struct followed_thread){
            .tgid = SR_NO_TID, .first_tgid = SR_NO_TID, .is_first = true, .had_first = !is_born};
    return thread;
}

static bool see_name(const struct record_step *step, uint32_t tid, uint32_t name)
{
    struct followed_thread *thread;

    if (!is_tracked(step, tid))
        return true;
    if (!(thread = thread_of(step, tid, false)))
        return false;
    if (!name || name == thread->name)
        return true;
    thread->name = name;
    if (thread->is_first && !thread->first_name) {
        thread->first_name = name;
        return true;
    }
    return emit_inferred(step, (struct sr_event){.type = SR_EVENT_RENAME, .rename = {tid, name}});
}

static bool see_process(const struct record_step *step)
{
    const struct sr_tracer_record *record = step->record;
    struct followed_thread *thread;

    if (!is_tracked(step, record->tid))
        return true;
    if (!(thread = thread_of(step, record->tid, false)))
        return false;
    if (record->tgid == SR_NO_TID || record->tgid == thread->tgid)
        return true;
    thread->tgid = record->tgid;
    if (thread->is_first) {
        thread->first_tgid = record->tgid;
        return true;
    }
    return emit_inferred(
        step, (struct sr_event){
                  .type = SR_EVENT_THREAD,
                  .thread = {.tid = record->tid, .tgid = record->tgid, .parent_tid = SR_NO_TID}});
}

/* No tracer says which threads are the kernel's, and `rep redact` keeps the names of those that
 * are. A user's thread can be in state I too. */
static bool is_kernel_idler(const struct record_step *step, const struct followed_thread *thread)
{
    const char *name = step->event.switched.state == SR_TASK_IDLE && thread->is_first
                           ? sr_dict_string(step->events->intake->dict, thread->name)
                           : NULL;

    return name && (strncmp(name, "kworker/", 8) == 0 || strncmp(name, "rcu_", 4) == 0);
}

static bool take_switch(struct record_step *step)
{
    const struct sr_tracer_record *record = step->record;
    struct sr_switch *switched = &step->event.switched;
    uint32_t prev_tid = record->tids[0] != SR_NO_TID ? record->tids[0] : step->cpu->tid;

    *switched = (struct sr_switch){.prev_tid = prev_tid,
                                   .next_tid = record->tids[1],
                                   .kernel_stack = record->kernel_stack,
                                   .user_stack = record->user_stack};
    if (!see_name(step, prev_tid, record->names[0]))
        return false;

    struct followed_thread *prev = sr_tid_table_find(&step->events->threads, prev_tid);

    sr_letters_read(record->values[0], step->events->intake->dialect, prev && prev->exiting,
                    switched);
    switched->flags |= record->flags;
    if (prev) {
        prev->is_kernel |= is_kernel_idler(step, prev);
        prev->is_new = false;
        if (switched->state == SR_TASK_DEAD || switched->state == SR_TASK_ZOMBIE) {
            prev->name = 0;
            prev->tgid = SR_NO_TID;
            prev->is_first = prev->exiting = false;
        }
    }
    step->cpu->tid = switched->next_tid;
    step->cpu->in_irq = step->cpu->in_softirq = step->cpu->in_timer = false;
    return emit(step) && see_name(step, record->tids[1], record->names[1]);
}

static bool take_waking(struct record_step *step)
{
    const struct sr_tracer_record *record = step->record;
    const struct sr_intake *intake = step->events->intake;
    /* An interrupt that came while a timer ran is not that timer. */
    bool by_timer = step->cpu->in_timer && step->cpu->timer_context == step->context;

    /* Before Linux 4.3, and in many people's habits, sched_wakeup is the only event of the two. */
    if (record->type == SR_EVENT_WAKEUP && !intake->counts[SR_EVENT_WAKING] &&
        !intake->origin.has_notes)
        step->event.type = SR_EVENT_WAKING;
    if (step->event.type == SR_EVENT_WAKEUP)
        step->event.wakeup = (struct sr_wakeup){record->tids[0], record->values[0]};
    else
        step->event.waking = (struct sr_waking){
            .tid = record->tids[0],
            .waker_tid = step->tid,
            .context = step->context,
            .flags = (by_timer ? SR_WAKING_TIMER : 0) | record->flags,
            .target_cpu = record->values[0],
            .kernel_stack = record->kernel_stack,
            .user_stack = record->user_stack,
        };
    return emit(step) && see_name(step, record->tids[0], record->names[0]);
}

static uint32_t tgid_of_child(const struct record_step *step, const struct followed_thread *child)
{
    const struct followed_thread *parent = sr_tid_table_find(&step->events->threads, step->tid);
    uint32_t tid = step->record->tids[0], birth = step->record->values[0];

    if (birth == SR_BIRTH_PROCESS)
        return tid;
    if (birth == SR_BIRTH_THREAD && parent && parent->tgid != SR_NO_TID)
        return parent->tgid;
    if (birth == SR_BIRTH_THREAD && parent && parent->is_first &&
        hint_for(step->events, step->tid).tgid != SR_NO_TID)
        return hint_for(step->events, step->tid).tgid;
    /* A hint may be of an earlier holder of the tid. */
    return child->is_first && !child->had_first ? hint_for(step->events, tid).tgid : SR_NO_TID;
}

/* task_newtask and sched_process_fork both tell of a birth. The first one counts. */
static bool take_fork(struct record_step *step)
{
    const struct sr_tracer_record *record = step->record;
    uint32_t parent_tid = record->tids[1] != SR_NO_TID ? record->tids[1] : step->tid;
    struct followed_thread *child = thread_of(step, record->tids[0], true);

    if (!child)
        return false;
    if (child->is_new && record->values[0] == SR_BIRTH_UNTOLD)
        return true;
    child->tgid = tgid_of_child(step, child);
    child->is_first = child->exiting = false;
    child->is_new = true;
    child->name = record->names[0];
    step->event.thread =
        (struct sr_thread_facts){record->tids[0], child->tgid, parent_tid, child->name, 0};
    return emit(step) && see_name(step, parent_tid, record->names[1]);
}

static bool take_exit(struct record_step *step)
{
    uint32_t tid = step->event.exit.tid = step->record->tids[0];

    if (!see_name(step, tid, step->record->names[0]))
        return false;

    struct followed_thread *thread = sr_tid_table_find(&step->events->threads, tid);

    if (thread)
        thread->exiting = true;
    return emit(step);
}

/* Some kernels leave the pid out. It is then the running thread's, as far as one can tell. */
static bool take_rename(const struct record_step *step)
{
    const struct sr_tracer_record *record = step->record;
    uint32_t tid = record->tids[0] != SR_NO_TID ? record->tids[0] : step->tid;

    return see_name(step, tid, record->names[1]) && see_name(step, tid, record->names[0]);
}

static bool take_work(struct record_step *step)
{
    const struct sr_tracer_record *record = step->record;

    if (record->type == SR_RECORD_WORK_ACTIVATE) {
        if (step->events->intake->counts[SR_EVENT_WORK_QUEUE])
            return true;
        step->event.type = SR_EVENT_WORK_QUEUE;
    }
    step->event.work = (struct sr_work){
        .tid = step->tid,
        .work = record->values[0],
        .name = record->type == SR_EVENT_WORK_END ? 0 : record->names[0],
        .context = step->event.type == SR_EVENT_WORK_QUEUE ? step->context : 0,
    };
    return emit(step);
}

static bool take_lock(struct record_step *step)
{
    const struct sr_tracer_record *record = step->record;
    struct sr_lock *lock = &step->event.lock;

    *lock = (struct sr_lock){.tid = step->tid, .lock = record->values[0], .context = step->context};
    if (record->type == SR_EVENT_LOCK_BEGIN) {
        lock->flags = record->values[1] & (2 * SR_LOCK_MUTEX - 1);
        lock->owner_tid = SR_NO_TID;
        lock->kernel_stack = record->kernel_stack;
        lock->user_stack = record->user_stack;
    }
    return emit(step);
}

static bool take_interrupt(struct record_step *step)
{
    uint32_t type = step->record->type, number = step->record->values[0];

    if (type == SR_EVENT_IRQ_ENTRY || type == SR_EVENT_IRQ_EXIT) {
        step->cpu->in_irq = type == SR_EVENT_IRQ_ENTRY;
        step->event.irq = (struct sr_irq){number, step->cpu->in_irq ? step->record->names[0] : 0};
        return emit(step);
    }
    step->event.softirq.vector = number;
    if (type == SR_EVENT_SOFTIRQ_RAISE) {
        step->event.softirq.context = step->context;
    } else {
        step->cpu->in_softirq = type == SR_EVENT_SOFTIRQ_ENTRY;
        step->event.softirq.flags = step->cpu->in_softirq ? step->record->flags : 0;
    }
    return emit(step);
}

static bool take_verbatim(struct record_step *step)
{
    memcpy(step->event.words, step->record->words, sizeof(step->event.words));
    if (step->event.type == SR_EVENT_LOST) {
        step->cpu->tid = SR_NO_TID;
        step->cpu->in_irq = step->cpu->in_softirq = step->cpu->in_timer = false;
    }
    return emit(step);
}

static bool take(struct record_step *step)
{
    const struct sr_tracer_record *record = step->record;

    switch (record->type) {
    case SR_EVENT_SWITCH:
        return take_switch(step);
    case SR_EVENT_WAKING:
    case SR_EVENT_WAKEUP:
    case SR_EVENT_WAKEUP_NEW:
        return take_waking(step);
    case SR_EVENT_MIGRATE:
        step->event.migrate =
            (struct sr_migrate){record->tids[0], record->values[0], record->values[1]};
        return emit(step) && see_name(step, record->tids[0], record->names[0]);
    case SR_EVENT_FORK:
        return take_fork(step);
    case SR_EVENT_EXEC:
        step->event.exec = (struct sr_exec){record->tids[0], record->tids[1]};
        return emit(step);
    case SR_EVENT_EXIT:
        return take_exit(step);
    case SR_EVENT_RENAME:
        return take_rename(step);
    case SR_EVENT_SAMPLE:
        step->event.sample = (struct sr_sample){.tid = step->tid,
                                                .context = step->context,
                                                .kernel_stack = record->kernel_stack,
                                                .user_stack = record->user_stack};
        return emit(step);
    case SR_EVENT_WORK_QUEUE:
    case SR_EVENT_WORK_START:
    case SR_EVENT_WORK_END:
    case SR_RECORD_WORK_ACTIVATE:
        return take_work(step);
    case SR_EVENT_LOCK_BEGIN:
    case SR_EVENT_LOCK_END:
        return take_lock(step);
    case SR_RECORD_TIMER_ENTRY:
    case SR_RECORD_TIMER_EXIT:
        step->cpu->in_timer = record->type == SR_RECORD_TIMER_ENTRY;
        step->cpu->timer_context = step->context;
        return true;
    default:
        return take_interrupt(step);
    }
}

/* Without the kernel's flags, only an open interrupt is certain: the file may lack other kinds. */
static enum sr_context context_of(const struct sr_tracer_record *record,
                                  const struct followed_cpu *cpu)
{
    if (record->context != SR_CONTEXT_UNKNOWN)
        return (enum sr_context)record->context;
    if (cpu->in_irq)
        return SR_CONTEXT_HARDIRQ;
    return cpu->in_softirq ? SR_CONTEXT_SOFTIRQ : SR_CONTEXT_UNKNOWN;
}

static bool is_copy(const struct sr_tracer_record *record, const struct sr_tracer_record *latest)
{
    return record->buffer != latest->buffer && record->type == latest->type &&
           record->time_ns - latest->time_ns <= MAX_COPY_LAG_NS &&
           memcmp(record->tids, latest->tids, sizeof(record->tids)) == 0 &&
           record->values[0] == latest->values[0];
}

bool sr_events_take(struct sr_events *events, const struct sr_tracer_record *record,
                    struct sr_error *err)
{
    struct followed_cpu *cpu = &events->cpus[record->cpu];
    struct record_step step = {
        .events = events,
        .record = record,
        .cpu = cpu,
        .event = {.time_ns = record->time_ns,
                  .cpu = record->cpu == SR_RECORD_NO_CPU ? SR_NO_CPU : record->cpu,
                  .type = record->type},
        .tid = record->tid != SR_NO_TID ? record->tid : cpu->tid,
        .context = context_of(record, cpu),
        .err = err,
    };

    if (record->is_verbatim || record->type == SR_EVENT_LOST)
        return take_verbatim(&step);
    if (is_copy(record, &cpu->latest) ||
        (events->intake->origin.has_notes && record->type < SR_EVENT_TYPES &&
         sr_note_carries(record->type)))
        return true;
    cpu->latest = *record;
    return see_process(&step) && take(&step);
}
