/* Events as Perfetto's ftrace events, in bundles of one CPU. The compact form is not used: it
 * loses each CPU's first switch, and blames a waking on whatever was running. */
#include "report/export/perfetto.h"

#define BUNDLE_BYTES 32768
#define CLONE_THREAD_FLAG 0x10000

/* clang-format off */
enum {
    BUNDLE_CPU = 1, BUNDLE_EVENT = 2, BUNDLE_LOST_EVENTS = 3,
    EVENT_TIME = 1, EVENT_TID = 2, EVENT_FLAGS = 5, EVENT_BLOCKED_REASON = 18,
    FLAG_HARDIRQ = 0x08, FLAG_SOFTIRQ = 0x10, FLAG_NMI = 0x40,
    STATE_PREEMPTED = 0x100,
};

/* The field of FtraceEvent that holds each type. Within those, fields follow the kernel's order. */
static const unsigned event_fields[SR_PERFETTO_EVENT_FREE + 1] = {
    [SR_EVENT_SWITCH] = 4,         [SR_EVENT_WAKEUP] = 17,        [SR_EVENT_WAKING] = 20,
    [SR_EVENT_SOFTIRQ_ENTRY] = 24, [SR_EVENT_SOFTIRQ_EXIT] = 25,  [SR_EVENT_SOFTIRQ_RAISE] = 26,
    [SR_EVENT_IRQ_ENTRY] = 36,     [SR_EVENT_IRQ_EXIT] = 37,      [SR_EVENT_WORK_END] = 57,
    [SR_EVENT_WORK_START] = 58,    [SR_EVENT_WAKEUP_NEW] = 114,   [SR_EVENT_FORK] = 235,
    [SR_EVENT_RENAME] = 236,       [SR_EVENT_EXEC] = 237,         [SR_EVENT_EXIT] = 238,
    [SR_EVENT_MIGRATE] = 491,      [SR_PERFETTO_EVENT_FREE] = 240,
};
/* clang-format on */

/* A message whose fields are numbered from 1, in the order in which they are put. */
struct fields {
    struct sr_perfetto *perfetto;
    struct sr_proto *proto;
    const struct sr_ftrace_event *ftrace;
    unsigned count;
};

static void put_number(struct fields *fields, int64_t value)
{
    sr_proto_int(fields->proto, ++fields->count, value);
}

static void put_id(struct fields *fields, uint32_t id)
{
    put_number(fields, id == SR_NO_TID ? 0 : id);
}

static void put_text(struct fields *fields, const char *text)
{
    sr_proto_text(fields->proto, ++fields->count, text);
}

static void put_string(struct fields *fields, uint32_t id)
{
    put_text(fields, sr_dict_string(fields->perfetto->input->dict, id));
}

static void put_tid(struct fields *fields, const struct sr_thread *thread)
{
    put_number(fields, thread ? sr_perfetto_tid(fields->perfetto, thread) : 0);
}

static void put_name(struct fields *fields, const struct sr_thread *thread)
{
    put_text(fields, sr_replay_thread_name(fields->perfetto->replay, thread));
}

static void put_task(struct fields *fields, const struct sr_thread *thread, bool with_tgid)
{
    struct sr_task_label idle;

    if (thread) {
        put_name(fields, thread);
    } else {
        sr_task_label_of(fields->perfetto->replay, 0, fields->ftrace->event.cpu, &idle);
        put_text(fields, idle.name);
    }
    put_tid(fields, thread);
    if (with_tgid)
        put_id(fields, thread ? thread->tgid : 0);
    put_number(fields, thread && thread->has_attributes ? thread->priority : SR_NICE_0_PRIORITY);
}

static int64_t state_bits(const struct sr_switch *switched)
{
    if (switched->flags & SR_SWITCH_PREEMPT)
        return STATE_PREEMPTED;
    if (switched->state == SR_TASK_RUNNABLE)
        return 0;
    return 1 << (SR_MIN(switched->state, (uint32_t)SR_TASK_IDLE) - 1);
}

static void put_identity(struct fields *fields, const struct sr_event *event)
{
    struct sr_perfetto *perfetto = fields->perfetto;
    const struct sr_thread *thread = fields->ftrace->thread;

    if (event->type == SR_EVENT_FORK) {
        put_tid(fields, thread);
        put_name(fields, thread);
        put_number(fields,
                   sr_perfetto_process(perfetto, thread) != sr_perfetto_tid(perfetto, thread)
                       ? CLONE_THREAD_FLAG
                       : 0);
    } else if (event->type == SR_EVENT_RENAME) {
        put_tid(fields, thread);
        put_string(fields, thread->former_name);
        put_name(fields, thread);
    } else {
        put_text(fields, "");
        put_id(fields, event->exec.tid);
        put_id(fields, event->exec.old_tid);
    }
}

static void put_fields(struct fields *fields, const struct sr_event *event)
{
    const struct sr_thread *thread = fields->ftrace->thread;

    switch (event->type) {
    case SR_EVENT_SWITCH:
        put_task(fields, thread, false);
        put_number(fields, state_bits(&event->switched));
        put_task(fields, fields->ftrace->next, false);
        break;
    case SR_EVENT_WAKING:
    case SR_EVENT_WAKEUP_NEW:
    case SR_EVENT_WAKEUP:
        put_task(fields, thread, false);
        put_number(fields, true);
        put_id(fields, event->type == SR_EVENT_WAKEUP ? event->wakeup.target_cpu
                                                      : event->waking.target_cpu);
        break;
    case SR_EVENT_MIGRATE:
        put_task(fields, thread, false);
        put_id(fields, event->migrate.from_cpu);
        put_id(fields, event->migrate.to_cpu);
        break;
    case SR_EVENT_EXIT:
    case SR_PERFETTO_EVENT_FREE:
        put_task(fields, thread, event->type == SR_EVENT_EXIT);
        break;
    case SR_EVENT_FORK:
    case SR_EVENT_RENAME:
    case SR_EVENT_EXEC:
        put_identity(fields, event);
        break;
    case SR_EVENT_IRQ_ENTRY:
        put_number(fields, event->irq.irq);
        put_string(fields, event->irq.name);
        break;
    case SR_EVENT_IRQ_EXIT:
        put_number(fields, event->irq.irq);
        put_number(fields, true);
        break;
    case SR_EVENT_WORK_START:
    case SR_EVENT_WORK_END:
        put_number(fields, event->work.work);
        put_number(fields, (int64_t)sr_perfetto_kernel_symbol(fields->perfetto, event->work.name));
        break;
    default:
        put_number(fields, event->softirq.vector);
        break;
    }
}

static void put_io_wait(struct fields *fields, const struct sr_event *event)
{
    (void)event;
    put_tid(fields, fields->ftrace->thread);
    fields->count++; /* The caller's address. */
    put_number(fields, true);
}

static void put_event(struct fields fields, unsigned field,
                      void (*put)(struct fields *fields, const struct sr_event *event))
{
    static const unsigned flags[SR_CONTEXTS] = {
        [SR_CONTEXT_SOFTIRQ] = FLAG_SOFTIRQ,
        [SR_CONTEXT_HARDIRQ] = FLAG_HARDIRQ,
        [SR_CONTEXT_NMI] = FLAG_HARDIRQ | FLAG_NMI,
    };
    const struct sr_event *event = &fields.ftrace->event;
    const struct sr_thread *current = fields.ftrace->current;
    size_t outer = sr_proto_begin(fields.proto, BUNDLE_EVENT);

    sr_proto_int(fields.proto, EVENT_TIME, event->time_ns);
    sr_proto_uint(fields.proto, EVENT_TID, current ? sr_perfetto_tid(fields.perfetto, current) : 0);
    if (sr_event_context(event) != SR_CONTEXT_UNKNOWN)
        sr_proto_uint(fields.proto, EVENT_FLAGS, flags[sr_event_context(event)]);

    size_t inner = sr_proto_begin(fields.proto, field);

    put(&fields, event);
    sr_proto_end(fields.proto, inner);
    sr_proto_end(fields.proto, outer);
}

void sr_perfetto_flush_events(struct sr_perfetto *perfetto, const struct sr_cpu *cpu)
{
    struct sr_perfetto_cpu *pending = cpu->data;

    if (pending->events.bytes.count == 0 && !pending->events.failed)
        return;

    struct sr_proto *packet = sr_perfetto_begin(perfetto, SR_PACKET_FTRACE_EVENTS, -1);

    sr_proto_uint(packet, BUNDLE_CPU, cpu->id);
    sr_proto_append(packet, &pending->events);
    if (pending->after_loss)
        sr_proto_uint(packet, BUNDLE_LOST_EVENTS, true);
    sr_perfetto_end(perfetto);
    pending->events.bytes.count = 0;
    pending->after_loss = false;
}

static void mark_loss(struct sr_perfetto *perfetto, const struct sr_cpu *cpu)
{
    sr_perfetto_flush_events(perfetto, cpu);
    ((struct sr_perfetto_cpu *)cpu->data)->after_loss = true;
}

void sr_perfetto_put_loss(struct sr_perfetto *perfetto, const struct sr_event *event)
{
    const struct sr_cpu *cpu = sr_replay_find_cpu(perfetto->replay, event->cpu);

    if (!event->lost.classes)
        return;
    if (cpu)
        mark_loss(perfetto, cpu);
    for (size_t i = 0; !cpu && i < sr_replay_cpu_count(perfetto->replay); i++)
        mark_loss(perfetto, sr_replay_cpu_at(perfetto->replay, i));
}

bool sr_perfetto_has_event(uint32_t type)
{
    return event_fields[type] != 0;
}

void sr_perfetto_put_event(struct sr_perfetto *perfetto, const struct sr_ftrace_event *ftrace)
{
    const struct sr_event *event = &ftrace->event;
    const struct sr_cpu *cpu = sr_replay_find_cpu(perfetto->replay, event->cpu);
    struct sr_perfetto_cpu *pending = cpu->data;
    const struct fields fields = {perfetto, &pending->events, ftrace, 0};

    put_event(fields, event_fields[event->type], put_fields);
    if (event->type == SR_EVENT_SWITCH && event->switched.flags & SR_SWITCH_IOWAIT)
        put_event(fields, EVENT_BLOCKED_REASON, put_io_wait);
    if (pending->events.bytes.count >= BUNDLE_BYTES)
        sr_perfetto_flush_events(perfetto, cpu);
}
