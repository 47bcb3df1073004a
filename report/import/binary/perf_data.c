/* perf.data: its tracepoints, its samples of the clock, and what it lost. */
#include "base/units.h"
#include "report/import/binary/perf_guess.h"
#include "report/import/binary/perf_stacks.h"
#include "report/import/letters.h"
#include "report/import/sources.h"

#include <inttypes.h>

#define MISC_SWITCH_PREEMPTED (1U << 14)
#define MISC_DROPPED_BY_FILTER (1U << 15)

/* clang-format off */
enum { TYPE_HARDWARE = 0, TYPE_SOFTWARE = 1, CYCLES = 0, CPU_CLOCK = 0, TASK_CLOCK = 1 };
/* clang-format on */

struct perf_ring {
    uint64_t lost, lost_in_all;
    /* With --overwrite, each round is a dump of the rings, newest first. */
    int64_t dumped_until_ns, oldest_ns, newest_ns;
    bool follows_on, was_stopped;
};

struct perf_reader {
    struct sr_perf_file file;
    struct sr_builder *builder;
    struct sr_perf_stacks *stacks;
    struct sr_perf_shape *shapes; /* For each event, while the formats are not known. */
    const struct sr_perf_event *clock;
    bool has_switches, is_backward;
    /* A round has all that happened before the one before it ended. */
    int64_t latest_ns, round_ns, whole_until_ns;
    struct perf_ring cpus[SR_MAX_CPUS];
};

static bool is_clock(const struct sr_perf_event *event)
{
    /* On a machine with two kinds of core, the top half says which. */
    if (event->type == TYPE_HARDWARE)
        return (uint32_t)event->config == CYCLES;
    return event->type == TYPE_SOFTWARE && event->config <= TASK_CLOCK;
}

static const struct sr_tracepoint *tracepoint_of(const struct perf_reader *reading,
                                                 const struct sr_perf_event *event)
{
    const struct sr_tracepoint *tracepoint =
        event->type == SR_PERF_TYPE_TRACEPOINT
            ? sr_tracepoint_of(&reading->file.tracepoints, event->config)
            : NULL;
    uint64_t needed = SR_PERF_TIME | SR_PERF_CPU | SR_PERF_RAW;

    if (tracepoint && (event->sample_fields & needed) != needed) {
        sr_builder_origin(reading->builder)->advice =
            "its events lack their time, CPU or fields. Record with 'perf record -R'";
        return NULL;
    }
    return tracepoint && tracepoint->type != SR_TRACEPOINT_STACK ? tracepoint : NULL;
}

static bool see_record(void *context, const struct sr_perf_record *record, struct sr_error *err)
{
    struct perf_reader *reading = context;
    struct sr_perf_file *file = &reading->file;
    struct sr_perf_sample sample;

    if (record->type != SR_PERF_SAMPLE)
        return sr_perf_stacks_see(reading->stacks, record) || sr_fail_memory(err);
    if (file->has_formats || !sr_perf_read_sample(file, record, &sample) ||
        sample.event->type != SR_PERF_TYPE_TRACEPOINT)
        return true;
    if (!reading->shapes &&
        !(reading->shapes = calloc(SR_PERF_MAX_EVENTS, sizeof(*reading->shapes))))
        return sr_fail_memory(err);
    sr_perf_shape_see(&reading->shapes[sample.event - file->events.items], sample.raw);
    return true;
}

static bool needs_first_walk(const struct sr_perf_file *file)
{
    bool needs = file->is_pipe || !file->has_formats ||
                 file->tracepoints.types & (1 << SR_EVENT_WORK_START | 1 << SR_EVENT_WORK_QUEUE);

    for (size_t i = 0; i < file->events.count; i++)
        needs |= file->events.items[i].sample_fields & SR_PERF_CALLCHAIN ||
                 is_clock(&file->events.items[i]);
    return needs;
}

static void choose_clock(struct perf_reader *reading, const struct sr_perf_event *event)
{
    uint64_t hz = event->by_frequency ? event->period : 0;
    char text[32];

    if (reading->clock || !is_clock(event) || !event->period ||
        !(event->sample_fields & SR_PERF_TIME))
        return;
    reading->clock = event;
    if (!hz && event->type == TYPE_SOFTWARE)
        hz = (uint64_t)SR_SECOND / event->period;
    snprintf(text, sizeof(text), "%" PRIu64, hz);
    if (hz)
        sr_header_set(&sr_builder_origin(reading->builder)->header, "sample_hz", text);
}

static void look_at_events(struct perf_reader *reading)
{
    const struct sr_perf_file *file = &reading->file;
    struct sr_origin *origin = sr_builder_origin(reading->builder);

    for (size_t i = 0; i < file->events.count; i++) {
        const struct sr_perf_event *event = &file->events.items[i];
        const struct sr_tracepoint *tracepoint = tracepoint_of(reading, event);

        choose_clock(reading, event);
        reading->is_backward |= event->is_backward;
        if (!tracepoint || tracepoint->type != SR_EVENT_SWITCH)
            continue;
        reading->has_switches = true;
        /* An event has an id for each CPU that it was opened on. */
        if (file->cpus_online && event->id_count && !file->is_cut)
            origin->scope = event->id_count < file->cpus_online ? SR_CPUS_SOME : SR_CPUS_ALL;
        else if (!origin->cpu_count && event->id_count > 1)
            origin->cpu_count = event->id_count;
    }
    origin->is_unordered = reading->is_backward;
    if (reading->is_backward)
        origin->starts = SR_STARTS_WHOLE; /* Each dump has its gaps. */
}

static bool take_damage(struct perf_reader *reading, uint64_t offset)
{
    sr_builder_lose_to_damage(reading->builder, offset);
    return true;
}

/* False for what an earlier dump had. */
static bool note_dumped(struct perf_ring *cpu, int64_t time_ns)
{
    if (time_ns <= cpu->dumped_until_ns) {
        cpu->follows_on = true;
        return false;
    }
    cpu->oldest_ns = cpu->oldest_ns ? SR_MIN(cpu->oldest_ns, time_ns) : time_ns;
    cpu->newest_ns = SR_MAX(cpu->newest_ns, time_ns);
    return true;
}

/* Each CPU's ring reaches back a different way, and perf marks no loss. */
static void end_dump(struct perf_reader *reading)
{
    for (uint32_t id = 0; reading->is_backward && id < SR_MAX_CPUS; id++) {
        struct perf_ring *cpu = &reading->cpus[id];
        int64_t since_ns = cpu->dumped_until_ns ? cpu->dumped_until_ns : -1;

        if (cpu->oldest_ns && (!cpu->follows_on || cpu->was_stopped))
            sr_builder_gap(reading->builder, (struct sr_import_gap){since_ns, cpu->oldest_ns, 0, id,
                                                                    0, SR_LOSS_RING_FULL});
        cpu->dumped_until_ns = cpu->newest_ns;
        cpu->oldest_ns = 0;
        cpu->follows_on = cpu->was_stopped = false;
    }
}

static bool add_stacks(struct perf_reader *reading, const struct sr_perf_sample *sample,
                       uint32_t misc, struct sr_tracer_record *record)
{
    struct sr_stack_pair pair;

    if (!sr_record_takes_stacks(record->type) ||
        (!sample->callchain.size && record->type != SR_EVENT_SAMPLE))
        return true;
    if (!sr_perf_stacks_take(reading->stacks, sample, misc, &pair))
        return false;
    sr_stack_pair_attach(&pair, record);
    if (record->type == SR_EVENT_SAMPLE)
        record->context =
            (uint8_t)(pair.context == SR_CONTEXT_UNKNOWN ? SR_CONTEXT_TASK : pair.context);
    return true;
}

static bool take_sample(struct perf_reader *reading, const struct sr_perf_record *from,
                        struct sr_error *err)
{
    struct sr_perf_sample sample;

    if (!sr_perf_read_sample(&reading->file, from, &sample))
        return take_damage(reading, from->offset);

    const struct sr_tracepoint *tracepoint = tracepoint_of(reading, sample.event);
    struct sr_tracer_record record = sr_record_at(sample.time_ns, sample.cpu, SR_RECORD_OTHER);
    bool is_tick = reading->clock && sample.event->type == reading->clock->type &&
                   (uint32_t)sample.event->config == (uint32_t)reading->clock->config;

    if ((!tracepoint && (sample.time_ns < 0 || (sample.cpu == SR_NO_CPU && !is_tick))) ||
        (sample.event->is_backward && sample.cpu != SR_NO_CPU &&
         !note_dumped(&reading->cpus[sample.cpu], sample.time_ns)))
        return true;
    reading->latest_ns = SR_MAX(reading->latest_ns, sample.time_ns);
    record.tid = sample.tid;
    if (tracepoint &&
        !sr_tracepoint_decode(&reading->file.tracepoints, tracepoint, sample.raw, &record))
        return sr_builder_put_broken(reading->builder, &record);
    if (is_tick && sample.tid != 0 && sample.tid != SR_NO_TID)
        record.type = SR_EVENT_SAMPLE;
    /* A sample's own ids are those of perf's pid namespace, and a tracepoint's the kernel's. */
    if (record.tid == sample.tid)
        record.tgid = sample.tgid;
    else if (sample.tid != SR_NO_TID && sample.tid != 0)
        sr_builder_origin(reading->builder)->has_local_tids = true;
    if (!add_stacks(reading, &sample, from->misc, &record))
        return sr_fail_memory(err);
    return sr_builder_put(reading->builder, &record);
}

static void take_loss(struct perf_reader *reading, const struct sr_perf_record *record)
{
    struct sr_bytes body = record->body;
    const struct sr_perf_id *id =
        sr_map_find(&reading->file.ids, &(uint64_t){sr_bytes_number(&body, 8)});
    uint64_t count = sr_bytes_number(&body, 8);
    uint32_t cpu = sr_perf_read_stamp(&reading->file, record).cpu;

    cpu = cpu >= SR_MAX_CPUS && id ? id->cpu : cpu;
    /* A ring that is written backwards loses what comes while it is being dumped. */
    if (id && cpu < SR_MAX_CPUS && reading->file.events.items[id->event].is_backward) {
        reading->cpus[cpu].was_stopped = true;
        return;
    }
    if (cpu >= SR_MAX_CPUS) {
        sr_builder_lose_everywhere(reading->builder, SR_LOSS_RING_FULL);
        return;
    }
    reading->cpus[cpu].lost += count;
    sr_builder_lose(reading->builder, 0, cpu, count, SR_LOSS_RING_FULL);
}

/* perf ends with each event's total. The kernel tells of a loss only when the ring has room again,
 * so only these show one at the very end. */
static void take_total_loss(struct perf_reader *reading, const struct sr_perf_record *record)
{
    struct sr_perf_sample stamp = sr_perf_read_stamp(&reading->file, record);
    const struct sr_perf_id *id = sr_map_find(&reading->file.ids, &stamp.id);
    struct sr_bytes body = record->body;

    if (id && id->cpu < SR_MAX_CPUS && !(record->misc & MISC_DROPPED_BY_FILTER) &&
        !reading->is_backward)
        reading->cpus[id->cpu].lost_in_all += sr_bytes_number(&body, 8);
}

static bool take_name(struct perf_reader *reading, const struct sr_perf_record *from)
{
    struct sr_bytes body = from->body;
    uint32_t tgid = (uint32_t)sr_bytes_number(&body, 4), tid = (uint32_t)sr_bytes_number(&body, 4);
    struct sr_slice name = sr_text_in(body.at, SR_MIN(body.size, SR_MAX_NAME_BYTES));
    struct sr_perf_sample stamp = sr_perf_read_stamp(&reading->file, from);
    struct sr_tracer_record record = sr_record_at(stamp.time_ns, SR_NO_CPU, SR_EVENT_RENAME);

    sr_builder_hint(reading->builder, tid, tgid, name);
    /* Switches have the names that hold at their time. */
    if (reading->has_switches || stamp.time_ns <= 0 || !reading->clock)
        return true;
    record.tids[0] = tid;
    record.names[0] = sr_builder_name(reading->builder, name);
    return sr_builder_put(reading->builder, &record);
}

/* From --switch-events. It says that a thread slept, and not how. */
static bool take_plain_switch(struct perf_reader *reading, const struct sr_perf_record *from)
{
    struct sr_perf_sample stamp = sr_perf_read_stamp(&reading->file, from);
    struct sr_tracer_record record = sr_record_at(stamp.time_ns, stamp.cpu, SR_EVENT_SWITCH);
    struct sr_bytes body = from->body;

    if (reading->has_switches || !(from->misc & SR_PERF_MISC_OWN) /* The incoming side. */)
        return true;
    sr_bytes_take(&body, 4);
    record.tid = record.tids[0] = stamp.tid;
    record.tgid = stamp.tgid;
    record.tids[1] = (uint32_t)sr_bytes_number(&body, 4);
    /* A thread that has exited has no ids any more. */
    if (stamp.tid == SR_NO_TID)
        record.values[0] = SR_LETTER_DEAD;
    else if (stamp.tid != 0 && !(from->misc & MISC_SWITCH_PREEMPTED))
        record.values[0] = SR_LETTER_S;
    return record.tids[1] == SR_NO_TID || sr_builder_put(reading->builder, &record);
}

static bool take_record(void *context, const struct sr_perf_record *record, struct sr_error *err)
{
    struct perf_reader *reading = context;

    switch (record->type) {
    case SR_PERF_SAMPLE:
        return take_sample(reading, record, err);
    case SR_PERF_DAMAGE:
        return take_damage(reading, record->offset);
    case SR_PERF_COMM:
        return take_name(reading, record);
    case SR_PERF_SWITCH_CPU_WIDE:
        return take_plain_switch(reading, record);
    case SR_PERF_LOST:
        take_loss(reading, record);
        return true;
    case SR_PERF_LOST_SAMPLES:
        take_total_loss(reading, record);
        return true;
    case SR_PERF_FINISHED_ROUND:
        if (reading->latest_ns > reading->round_ns)
            end_dump(reading);
        reading->whole_until_ns = reading->round_ns;
        reading->round_ns = reading->latest_ns;
        return true;
    default:
        return true;
    }
}

static void finish(struct perf_reader *reading)
{
    end_dump(reading);
    for (uint32_t id = 0; id < SR_MAX_CPUS; id++) {
        const struct perf_ring *cpu = &reading->cpus[id];

        if (cpu->lost_in_all > cpu->lost)
            sr_builder_lose(reading->builder, 0, id, cpu->lost_in_all - cpu->lost,
                            SR_LOSS_RING_FULL);
    }
    if (reading->file.is_cut)
        sr_builder_note_cut(reading->builder, reading->whole_until_ns);
}

static void guess_formats(struct perf_reader *reading)
{
    struct sr_origin *origin = sr_builder_origin(reading->builder);

    sr_perf_guess_formats(&reading->file, reading->shapes);
    origin->remark = "it lacks the formats of its events, which perf writes last. Only switches, "
                     "wakings and migrations can be told without them";
    origin->advice = origin->remark;
}

static bool read_file(struct perf_reader *reading, struct sr_error *err)
{
    struct sr_perf_file *file = &reading->file;

    if (!sr_perf_open(file, err) ||
        (needs_first_walk(file) && !sr_perf_walk(file, see_record, reading, err)))
        return false;
    /* Its events must stay where they are. */
    file->has_walked = true;
    if (reading->shapes && !file->has_formats)
        guess_formats(reading);
    sr_perf_stacks_settle(reading->stacks);
    look_at_events(reading);
    if (!sr_perf_walk(file, take_record, reading, err))
        return false;
    finish(reading);
    return sr_perf_stacks_name(reading->stacks) || sr_fail_memory(err);
}

bool sr_read_perf_data(const struct sr_input_file *input, struct sr_builder *builder,
                       struct sr_error *err)
{
    struct perf_reader *reading = calloc(1, sizeof(*reading));
    bool read;

    if (!reading)
        return sr_fail_memory(err);
    sr_builder_origin(builder)->source = "perf.data";
    sr_builder_origin(builder)->starts = SR_STARTS_IN_TURN;
    reading->builder = reading->file.builder = builder;
    reading->file.view = (struct sr_view){.file = input->file, .size = input->size};
    reading->stacks = sr_perf_stacks_new(&reading->file, input->written_at);
    reading->file.tracepoints.namer = sr_perf_stacks_namer(reading->stacks);
    read = reading->stacks ? read_file(reading, err) : sr_fail_memory(err);
    sr_perf_stacks_free(reading->stacks);
    sr_perf_close(&reading->file);
    free(reading->shapes);
    free(reading);
    return read;
}
