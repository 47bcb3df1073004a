#include "record/capture/translate.h"

#include "base/array.h"

#include <assert.h>
#include <string.h>

size_t sr_translate_nothing(const struct sr_record *record, struct sr_event *events)
{
    (void)record;
    (void)events;
    return 0;
}

size_t sr_translate_switch(const struct sr_record *record, struct sr_event *events)
{
    const struct sr_raw_switch *raw = (const void *)record->head;

    events->switched = (struct sr_switch){.prev_tid = record->head->subject,
                                          .next_tid = raw->next_tid,
                                          .state = raw->state,
                                          .flags = record->head->flags,
                                          .kernel_stack = raw->stacks.kernel,
                                          .user_stack = raw->stacks.user,
                                          .stack_flags = raw->stack_flags};
    if (raw->state == SR_TASK_DEAD || raw->state == SR_TASK_ZOMBIE)
        sr_tid_set_put(record->living, record->head->subject, false);
    return 1;
}

size_t sr_translate_waking(const struct sr_record *record, struct sr_event *events)
{
    const struct sr_raw_waking *raw = (const void *)record->head;

    events->waking = (struct sr_waking){.tid = record->head->subject,
                                        .waker_tid = raw->waker_tid,
                                        .context = raw->context,
                                        .flags = record->head->flags,
                                        .target_cpu = raw->target_cpu,
                                        .kernel_stack = raw->stacks.kernel,
                                        .user_stack = raw->stacks.user};
    if (record->head->flags & SR_WAKING_RELEASED &&
        record->ring->released_tid == record->head->subject) {
        events->waking.object = record->ring->released_object;
        record->ring->released_tid = 0;
    }
    return 1;
}

size_t sr_translate_sample(const struct sr_record *record, struct sr_event *events)
{
    const struct sr_raw_waking *raw = (const void *)record->head;

    events->sample = (struct sr_sample){.tid = record->head->subject,
                                        .weight = record->head->flags,
                                        .context = raw->context,
                                        .kernel_stack = raw->stacks.kernel,
                                        .user_stack = raw->stacks.user};
    return 1;
}

size_t sr_translate_wakeup(const struct sr_record *record, struct sr_event *events)
{
    const struct sr_raw_pair *pair = (const void *)record->head;

    events->wakeup = (struct sr_wakeup){record->head->subject, pair->first};
    return 1;
}

size_t sr_translate_migrate(const struct sr_record *record, struct sr_event *events)
{
    const struct sr_raw_pair *pair = (const void *)record->head;

    events->migrate = (struct sr_migrate){record->head->subject, pair->first, pair->second};
    return 1;
}

size_t sr_translate_exec(const struct sr_record *record, struct sr_event *events)
{
    const struct sr_raw_pair *pair = (const void *)record->head;

    events->exec = (struct sr_exec){record->head->subject, pair->first};
    sr_tid_set_put(record->living, pair->first, false);
    sr_tid_set_put(record->living, record->head->subject, true);
    return 1;
}

size_t sr_translate_exit(const struct sr_record *record, struct sr_event *events)
{
    events->exit.tid = record->head->subject;
    return 1;
}

size_t sr_translate_rename(const struct sr_record *record, struct sr_event *events)
{
    const struct sr_raw_rename *raw = (const void *)record->head;

    events->rename = (struct sr_rename){
        record->head->subject,
        sr_names_string(record->describer->names, raw->account, raw->name, sizeof(raw->name))};
    return 1;
}

static uint32_t read_irq_name(const struct sr_record *record)
{
    struct sr_names *names = record->describer->names;
    uint32_t *name = &record->ring->irq_names[record->head->flags % SR_IRQ_SLOTS];

    if (record->head->subject >= SR_IRQ_VECTOR_BASE)
        return names->vectors[record->head->flags % SR_VECTOR_COUNT];
    if (record->size >= sizeof(struct sr_raw_named_irq))
        *name = sr_names_string(names, SR_ACCOUNT_KERNEL,
                                ((const struct sr_raw_named_irq *)record->head)->name,
                                SR_IRQ_NAME_BYTES);
    return *name;
}

size_t sr_translate_irq_entry(const struct sr_record *record, struct sr_event *events)
{
    events->irq = (struct sr_irq){record->head->subject, read_irq_name(record)};
    return 1;
}

size_t sr_translate_irq_exit(const struct sr_record *record, struct sr_event *events)
{
    events->irq.irq = record->head->subject;
    return 1;
}

size_t sr_translate_work(const struct sr_record *record, struct sr_event *events)
{
    const struct sr_raw_work *raw = (const void *)record->head;
    struct sr_names *names = record->describer->names;

    events->work =
        (struct sr_work){.tid = record->head->subject,
                         .work = sr_names_object(names, record->cache, raw->address, false).id,
                         .context = record->head->flags};
    if (record->head->type != SR_EVENT_WORK_END)
        events->work.name = sr_names_function(names, record->cache, raw->function);
    return 1;
}

size_t sr_translate_lock_begin(const struct sr_record *record, struct sr_event *events)
{
    const struct sr_raw_lock_begin *raw = (const void *)record->head;
    struct sr_names *names = record->describer->names;
    struct sr_address_name lock = sr_names_object(names, record->cache, raw->address, true);

    events->lock = (struct sr_lock){
        .tid = record->head->subject,
        .lock = lock.id,
        .context = record->head->flags,
        .flags = raw->flags & (2 * SR_LOCK_MUTEX - 1),
        /* The owner may have exited, and its memory been put to other use. */
        .owner_tid = raw->owner_tid < SR_MAX_TIDS ? raw->owner_tid : SR_NO_TID,
        .name = raw->known_as ? names->locks[raw->known_as % SR_KNOWN_LOCKS] : lock.name,
        .kernel_stack = raw->stacks.kernel,
        .user_stack = raw->stacks.user};
    return 1;
}

size_t sr_translate_lock_end(const struct sr_record *record, struct sr_event *events)
{
    const struct sr_raw_lock_end *raw = (const void *)record->head;
    struct sr_names *names = record->describer->names;

    events->lock =
        (struct sr_lock){.tid = record->head->subject,
                         .lock = sr_names_object(names, record->cache, raw->address, true).id,
                         .context = record->head->flags};
    return 1;
}

/* The time of such news is read before its room is reserved, or is no measurement, so it may be
 * moved up to the watermark. */
static int64_t time_of_news(const struct sr_record *record, int64_t time_ns)
{
    return time_ns < record->start_ns ? time_ns : SR_MAX(time_ns, record->watermark_ns);
}

size_t sr_translate_description(const struct sr_record *record, struct sr_event *events)
{
    int64_t time_ns = time_of_news(record, events->time_ns);
    size_t count = sr_describe(record->describer, (const void *)record->head, record->size, events);

    if (record->head->type != SR_EVENT_REFILL)
        sr_tid_set_put(record->living, record->head->subject, true);
    for (size_t i = 0; i < count; i++) {
        events[i].time_ns = time_ns;
        events[i].cpu = record->head->cpu;
    }
    return count;
}

static size_t translate_death(const struct sr_record *record, struct sr_event *events)
{
    events->time_ns = time_of_news(record, events->time_ns);
    events->type = SR_EVENT_SNAPSHOT;
    events->snapshot = (struct sr_snapshot){
        .tid = record->head->subject, .state = SR_TASK_DEAD, .task_cpu = record->head->cpu};
    sr_tid_set_put(record->living, record->head->subject, false);
    return 1;
}

/* It goes inside the sleep, unless that is written already. */
static size_t translate_owed_stacks(const struct sr_record *record, struct sr_event *events)
{
    const struct sr_raw_owed_stacks *raw = (const void *)record->head;

    events->time_ns = (int64_t)raw->woken_ns - 1;
    events->type = SR_EVENT_STACK;
    events->stack = (struct sr_late_stack){raw->head.subject, raw->stacks.kernel, raw->stacks.user};
    return events->time_ns >= record->watermark_ns && raw->stacks.kernel < SR_REF_SKIPPED &&
           raw->stacks.user < SR_REF_SKIPPED;
}

/* clang-format off */
#define ROW(constant, number, name, class, translator, kept, fields) \
    [number] = {sr_translate_##translator, SR_CLASS_##class},
static const struct {
    sr_translate_fn *translate;
    uint32_t event_class;
} records[SR_RAW_TYPES] = {
    SR_EVENTS(ROW)
    [SR_RAW_DESCRIPTION] = {sr_translate_description, SR_CLASS_SCHED},
    [SR_RAW_DEATH] = {translate_death, SR_CLASS_SCHED},
    [SR_RAW_CGROUP_PATH] = {sr_translate_cgroup_path, SR_CLASS_BLOCK | SR_CLASS_MEMORY},
    [SR_RAW_RELEASE] = {sr_translate_release, SR_CLASS_OBJECT},
    [SR_RAW_FOUND_SOFTIRQ] = {sr_translate_found_softirq, SR_CLASS_SOFTIRQ},
    [SR_RAW_OWED_STACKS] = {translate_owed_stacks, SR_CLASS_NONE},
};
/* clang-format on */

size_t sr_translate(const struct sr_record *record, struct sr_event *events)
{
    assert(record->head->type < SR_RAW_TYPES && records[record->head->type].translate);
    return records[record->head->type].translate(record, events);
}

uint32_t sr_record_class(const struct sr_raw_head *head)
{
    assert(head->type < SR_RAW_TYPES);
    return records[head->type].event_class;
}

void sr_translate_discarded(const struct sr_record *record)
{
    if (record->head->type == SR_EVENT_IRQ_ENTRY)
        read_irq_name(record);
    if (record->head->type == SR_RAW_CGROUP_PATH)
        sr_translate_cgroup_path(record, NULL);
}

void sr_ring_memory_keep(const struct sr_ring_memory *memory, struct sr_dict *dict)
{
    for (int slot = 0; slot < SR_IRQ_SLOTS; slot++)
        sr_dict_keep(dict, SR_DEFINE_STRING, memory->irq_names[slot]);
    for (int slot = 0; slot < SR_CGROUP_SLOTS; slot++)
        sr_dict_keep(dict, SR_DEFINE_STRING, memory->cgroups[slot].path);
}
