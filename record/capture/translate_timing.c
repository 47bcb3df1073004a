/* Events about timers, real-time limits and IPIs. */
#include "base/array.h"
#include "record/capture/translate.h"

static uint64_t time_between(int64_t from_ns, int64_t to_ns)
{
    return from_ns < to_ns ? (uint64_t)to_ns - (uint64_t)from_ns : 0;
}

static uint32_t name_idle_state(const struct sr_record *record, uint32_t index)
{
    char *name;

    if (index >= SR_IDLE_STATES)
        return 0;
    name = record->ring->idle_states[index];
    if (!*name && !sr_machine_idle_state(record->head->cpu, index, name))
        *name = '\n';
    return *name == '\n' ? 0
                         : sr_names_string(record->describer->names, SR_ACCOUNT_KERNEL, name,
                                           SR_IDLE_NAME_BYTES);
}

size_t sr_translate_timer(const struct sr_record *record, struct sr_event *events)
{
    const struct sr_raw_timer *raw = (const void *)record->head;

    events->timer = (struct sr_timer){.overdue_ns = time_between(raw->due_ns, events->time_ns),
                                      .slack_ns = raw->slack_ns,
                                      .tid = raw->head.subject,
                                      .flags = raw->head.flags,
                                      .idle_state = name_idle_state(record, raw->idle_state - 1)};
    return 1;
}

size_t sr_translate_depleted(const struct sr_record *record, struct sr_event *events)
{
    const struct sr_raw_limit *raw = (const void *)record->head;

    events->depleted =
        (struct sr_depleted){.duration_ns = time_between(events->time_ns, (int64_t)raw->until_ns),
                             .runtime_ns = raw->runtime_ns,
                             .period_ns = raw->period_ns,
                             .tid = raw->head.subject,
                             .flags = raw->head.flags};
    return 1;
}

size_t sr_translate_reserved(const struct sr_record *record, struct sr_event *events)
{
    const struct sr_raw_limit *raw = (const void *)record->head;

    events->reserved = (struct sr_reserved){raw->runtime_ns, raw->period_ns, raw->head.flags};
    return 1;
}

size_t sr_translate_ipi(const struct sr_record *record, struct sr_event *events)
{
    const struct sr_raw_ipi *raw = (const void *)record->head;
    struct sr_names *names = record->describer->names;
    struct sr_cpu_set cpus = {0};
    char list[SR_CPU_LIST_BYTES];

    cpus.words[raw->word % SR_COUNT(cpus.words)] = raw->cpus;
    sr_show_cpu_mask(&cpus, record->describer->cpu_count, list);
    events->ipi = (struct sr_ipi){
        .tid = raw->head.subject,
        .context = raw->head.flags,
        .to_cpus = sr_names_string(names, SR_ACCOUNT_KERNEL, list, sizeof(list)),
        .name = raw->function ? sr_names_function(names, record->cache, raw->function) : 0};
    return 1;
}
