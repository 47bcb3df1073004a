/* One CPU's events: each a message, or switches and wakings as compact columns. */
#include "report/import/binary/fields.h"
#include "report/import/binary/perfetto.h"
#include "report/import/letters.h"

/* clang-format off */
enum {
    BUNDLE_CPU = 1, BUNDLE_EVENT = 2, BUNDLE_FOLLOWS_LOSS = 3, BUNDLE_COMPACT = 4, BUNDLE_CLOCK = 5,
    BUNDLE_PREVIOUS_END_TIME = 10,
    EVENT_TIME = 1, EVENT_TID = 2, EVENT_FLAGS = 5,
    SWITCH_TIMES = 1, SWITCH_STATES = 2, SWITCH_TIDS = 3, COMPACT_NAMES = 5, SWITCH_NAMES = 6,
    WAKING_TIMES = 7, WAKING_TIDS = 8, WAKING_CPUS = 9, WAKING_NAMES = 11, WAKING_FLAGS = 12,
    COMPACT_FIELDS,
};

/* The field of FtraceEvent, and those of that message for each slot. */
static const struct message_fields {
    uint32_t field, type;
    uint8_t slots[SR_SLOTS];
} meanings[] = {
    {4, SR_EVENT_SWITCH, {2, 6, 4, 0, 1, 5}},
    {20, SR_EVENT_WAKING, {2, 0, 5, 0, 1}},
    {17, SR_EVENT_WAKEUP, {2, 0, 5, 0, 1}},
    {114, SR_EVENT_WAKEUP_NEW, {2, 0, 5, 0, 1}},
    {491, SR_EVENT_MIGRATE, {2, 0, 4, 5, 1}},
    {235, SR_EVENT_FORK, {1, 0, 3, 0, 2}},
    {239, SR_EVENT_FORK, {4, 2, 0, 0, 3, 1}},
    {236, SR_EVENT_RENAME, {1, 0, 0, 0, 3, 2}},
    {237, SR_EVENT_EXEC, {2, 3}},
    {238, SR_EVENT_EXIT, {2, 0, 0, 0, 1}},
    {36, SR_EVENT_IRQ_ENTRY, {0, 0, 1, 0, 2}},
    {37, SR_EVENT_IRQ_EXIT, {0, 0, 1}},
    {24, SR_EVENT_SOFTIRQ_ENTRY, {0, 0, 1}},
    {25, SR_EVENT_SOFTIRQ_EXIT, {0, 0, 1}},
    {26, SR_EVENT_SOFTIRQ_RAISE, {0, 0, 1}},
    {56, SR_RECORD_WORK_ACTIVATE, {0, 0, 1, 2}},
    {57, SR_EVENT_WORK_END, {0, 0, 1}},
    {58, SR_EVENT_WORK_START, {0, 0, 1, 2}},
    {59, SR_EVENT_WORK_QUEUE, {0, 0, 1, 2}},
};
/* clang-format on */

struct bundle {
    struct sr_bundles *bundles;
    struct sr_builder *builder;
    uint32_t cpu;
    bool follows_loss;
    int64_t before_ns, first_ns; /* The CPU's latest time before it, and its own earliest. */
};

struct sr_wire_field sr_wire_find(struct sr_cursor message, uint32_t number)
{
    struct sr_wire_field field, found = {0};

    while (sr_wire_next(&message, &field))
        if (field.number == number)
            found = field;
    return found;
}

/* Our export moves a tid that two threads would share up by the limit. */
static uint32_t tid_of(uint64_t number)
{
    return number <= INT32_MAX ? (uint32_t)number % SR_MAX_TIDS : SR_MAX_TIDS;
}

static bool put(struct bundle *bundle, const struct sr_tracer_record *record)
{
    int64_t *latest_ns = &bundle->bundles->latest_ns[bundle->cpu];

    if ((uint64_t)record->time_ns < (uint64_t)SR_MAX_TIME_NS) {
        *latest_ns = SR_MAX(*latest_ns, record->time_ns);
        bundle->first_ns = SR_MIN(bundle->first_ns, record->time_ns);
    }
    return sr_builder_put(bundle->builder, record);
}

static bool take_damage(struct bundle *bundle)
{
    sr_builder_note_damage(bundle->builder, bundle->bundles->offset);
    sr_builder_lose(bundle->builder, 0, bundle->cpu, 0, SR_LOSS_DAMAGE);
    return true;
}

static bool fill(const struct bundle *bundle, const struct message_fields *meaning,
                 struct sr_cursor message, struct sr_tracer_record *record)
{
    struct sr_tracepoint_fields fields = {0};
    struct sr_wire_field field;

    while (sr_wire_next(&message, &field)) {
        for (unsigned slot = 0; slot < SR_SLOTS; slot++) {
            if (meaning->slots[slot] != field.number)
                continue;
            fields.present |= 1U << slot;
            if (slot >= SR_SLOT_NAME)
                fields.names[slot - SR_SLOT_NAME] = sr_wire_text(&field);
            else
                fields.numbers[slot] = slot < SR_SLOT_VALUE ? tid_of(field.value) : field.value;
        }
    }
    record->type = (uint8_t)meaning->type;
    /* A writer may leave out a field that is 0, as the idle task's tid is. */
    if (record->type == SR_EVENT_SWITCH)
        fields.present |= 1U << SR_SLOT_TID | 1U << SR_SLOT_OTHER_TID;
    sr_fields_fill(&fields, bundle->builder, record);
    if (record->type == SR_EVENT_SWITCH)
        record->values[0] = sr_letters_of_bits(fields.numbers[SR_SLOT_VALUE]);
    if (record->type == SR_EVENT_WORK_START || record->type == SR_EVENT_WORK_QUEUE) {
        const struct sr_symbol_key key = {bundle->bundles->sequence,
                                          fields.numbers[SR_SLOT_OTHER_VALUE]};
        const uint32_t *name = sr_map_find(&bundle->bundles->symbols, &key);

        record->names[0] = name ? *name : 0;
    }
    return !message.failed;
}

static bool take_event(struct bundle *bundle, struct sr_cursor event)
{
    struct sr_tracer_record record = sr_record_at(-1, bundle->cpu, SR_RECORD_OTHER);
    struct sr_wire_field field;
    bool is_whole = true;

    while (sr_wire_next(&event, &field)) {
        if (field.number == EVENT_TIME)
            record.time_ns = (int64_t)field.value;
        else if (field.number == EVENT_TID)
            record.tid = tid_of(field.value);
        else if (field.number == EVENT_FLAGS)
            record.context = (uint8_t)sr_context_of_flags(field.value);
        for (size_t i = 0; field.is_bytes && i < SR_COUNT(meanings); i++)
            if (meanings[i].field == field.number)
                is_whole = fill(bundle, &meanings[i], field.bytes, &record);
    }
    return is_whole && !event.failed ? put(bundle, &record) : take_damage(bundle);
}

static uint64_t next(struct sr_cursor *column)
{
    return sr_take_varint(column, UINT64_MAX);
}

static uint32_t next_name(const struct bundle *bundle, struct sr_cursor *column)
{
    uint64_t index = next(column);

    column->failed |= index >= bundle->bundles->names.count;
    return column->failed ? 0 : bundle->bundles->names.items[index];
}

/* The outgoing thread is the one that the CPU's last switch went to, which the builder knows. */
static bool take_switches(struct bundle *bundle, struct sr_cursor *columns)
{
    for (uint64_t time_ns = 0; sr_cursor_left(&columns[SWITCH_TIMES]);) {
        time_ns += next(&columns[SWITCH_TIMES]);

        struct sr_tracer_record record =
            sr_record_at((int64_t)time_ns, bundle->cpu, SR_EVENT_SWITCH);

        record.values[0] = sr_letters_of_bits(next(&columns[SWITCH_STATES]));
        record.tids[1] = tid_of(next(&columns[SWITCH_TIDS]));
        record.names[1] = next_name(bundle, &columns[SWITCH_NAMES]);
        if (columns[SWITCH_TIMES].failed || columns[SWITCH_STATES].failed ||
            columns[SWITCH_TIDS].failed || columns[SWITCH_NAMES].failed)
            return take_damage(bundle);
        if (!put(bundle, &record))
            return false;
    }
    return true;
}

static bool take_wakings(struct bundle *bundle, struct sr_cursor *columns)
{
    for (uint64_t time_ns = 0; sr_cursor_left(&columns[WAKING_TIMES]);) {
        time_ns += next(&columns[WAKING_TIMES]);

        struct sr_tracer_record record =
            sr_record_at((int64_t)time_ns, bundle->cpu, SR_EVENT_WAKING);

        record.tids[0] = tid_of(next(&columns[WAKING_TIDS]));
        record.values[0] = (uint32_t)next(&columns[WAKING_CPUS]);
        record.names[0] = next_name(bundle, &columns[WAKING_NAMES]);
        if (sr_cursor_left(&columns[WAKING_FLAGS]))
            record.context = (uint8_t)sr_context_of_flags(next(&columns[WAKING_FLAGS]));
        if (columns[WAKING_TIMES].failed || columns[WAKING_TIDS].failed ||
            columns[WAKING_CPUS].failed || columns[WAKING_NAMES].failed)
            return take_damage(bundle);
        if (!put(bundle, &record))
            return false;
    }
    return true;
}

static bool take_compact(struct bundle *bundle, struct sr_cursor compact, struct sr_error *err)
{
    struct sr_cursor columns[COMPACT_FIELDS] = {{0}};
    struct sr_bundles *bundles = bundle->bundles;
    struct sr_wire_field field;

    bundles->names.count = 0;
    while (sr_wire_next(&compact, &field)) {
        struct sr_slice name = sr_wire_text(&field);

        name.size = SR_MIN(name.size, SR_MAX_NAME_BYTES);
        if (field.number == COMPACT_NAMES) {
            if (!sr_array_push(&bundles->names, sr_builder_name(bundle->builder, name)))
                return sr_fail_memory(err);
        } else if (field.number < COMPACT_FIELDS) {
            columns[field.number] = field.bytes;
        }
    }
    /* A waking comes before a switch of the same instant. */
    return compact.failed ? take_damage(bundle)
                          : take_wakings(bundle, columns) && take_switches(bundle, columns);
}

/* False if the bundle is malformed. */
static bool read_heading(struct bundle *bundle, struct sr_cursor message)
{
    struct sr_wire_field field;
    uint64_t cpu = 0, previous_end_ns = 0;

    while (sr_wire_next(&message, &field)) {
        if (field.number == BUNDLE_CPU)
            cpu = field.value;
        else if (field.number == BUNDLE_FOLLOWS_LOSS)
            bundle->follows_loss = field.value;
        else if (field.number == BUNDLE_CLOCK)
            bundle->bundles->has_other_clock |= field.value != 0;
        else if (field.number == BUNDLE_PREVIOUS_END_TIME)
            previous_end_ns = field.value;
    }
    if (message.failed || cpu >= SR_MAX_CPUS)
        return false;
    bundle->cpu = (uint32_t)cpu;
    bundle->before_ns = bundle->bundles->latest_ns[cpu];
    /* A whole bundle is missing. */
    bundle->follows_loss |= bundle->before_ns && previous_end_ns > (uint64_t)bundle->before_ns;
    return true;
}

bool sr_bundle_read(struct sr_bundles *bundles, struct sr_cursor message, struct sr_error *err)
{
    struct bundle bundle = {.bundles = bundles, .builder = bundles->builder, .first_ns = INT64_MAX};
    struct sr_wire_field field;

    if (!read_heading(&bundle, message)) {
        sr_builder_lose_to_damage(bundle.builder, bundles->offset);
        return true;
    }
    while (sr_wire_next(&message, &field))
        if ((field.number == BUNDLE_EVENT && !take_event(&bundle, field.bytes)) ||
            (field.number == BUNDLE_COMPACT && !take_compact(&bundle, field.bytes, err)))
            return false;
    if (bundle.follows_loss && bundle.first_ns == INT64_MAX)
        sr_builder_lose(bundle.builder, 0, bundle.cpu, 0, SR_LOSS_RING_FULL);
    else if (bundle.follows_loss)
        sr_builder_gap(bundle.builder, (struct sr_import_gap){
                                           bundle.before_ns ? bundle.before_ns : -1,
                                           bundle.first_ns, 0, bundle.cpu, 0, SR_LOSS_RING_FULL});
    return true;
}
