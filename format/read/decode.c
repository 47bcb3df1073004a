#include "format/read/decode.h"

#include "base/array.h"
#include "format/codec/column.h"

#include <string.h>

#define NO_WORD 0xff

/* The columns of one type. A constant, or a sparse column's common code, is decoded once, into
 * the model. */
struct sr_section {
    struct sr_event model; /* Type 0 marks an event that this reader does not know. */
    uint8_t running_word, woken_word;
    uint8_t varying_count;
    uint32_t left;
    struct sr_column_reader times;
    struct varying {
        const struct sr_field *field;
        struct sr_column_reader column;
    } varying[SR_MAX_EVENT_FIELDS];
};

/* Some events of one section, within a batch. */
struct targets {
    struct sr_event *events;
    const uint16_t *offsets; /* In bytes, which spares a multiplication for each value. */
    size_t count;
};

static inline struct sr_event *target(struct targets to, size_t index)
{
    return (struct sr_event *)((char *)to.events + to.offsets[index]);
}

static bool store_wide(const struct sr_field *field, const uint64_t *codes, struct targets to)
{
    for (size_t i = 0; i < to.count; i++) {
        if (codes[i] >= (uint64_t)SR_MAX_TIME_NS)
            return false;
        sr_field_set(field, target(to, i), codes[i]);
    }
    return true;
}

/* A choice from a newer writer reads as "unknown", or else makes its whole event unknown. */
static void screen_choices(const struct sr_field *field, uint32_t highest, struct targets to)
{
    int unknown;

    if (highest && sr_name_at(field->names, highest - 1))
        return;
    unknown = sr_name_find(field->names, "unknown");
    for (size_t i = 0; i < to.count; i++) {
        struct sr_event *event = target(to, i);
        uint32_t *choice = &event->words[sr_field_word(field)];

        if (sr_name_at(field->names, *choice))
            continue;
        if (unknown < 0)
            event->type = 0;
        else
            *choice = (uint32_t)unknown;
    }
}

/* Stores a column's values, or its codes where they depend on earlier events. False if one is out
 * of range. */
static bool store(const struct sr_field *field, struct sr_column_reader *column, uint64_t *codes,
                  struct targets to)
{
    /* A tid's code is the tid plus 2, or 0 for the expected one, which is in range already. */
    uint32_t slack = column->predictor >= SR_PREDICT_RUNNING, step = !slack, highest = 0;
    unsigned word = sr_field_word(field);
    uint64_t bits = 0;

    if (field->size == sizeof(uint64_t))
        return store_wide(field, codes, to);
    if (column->predictor == SR_PREDICT_PREVIOUS) {
        uint32_t value = column->previous;

        for (size_t i = 0; i < to.count; i++) {
            bits |= codes[i];
            codes[i] = value += sr_step_of_code((uint32_t)codes[i]);
        }
        column->previous = value;
    }
    for (size_t i = 0; i < to.count; i++) {
        uint32_t value = (uint32_t)codes[i];

        bits |= codes[i];
        highest = SR_MAX(highest, value + step);
        target(to, i)->words[word] = value;
    }
    if (field->kind == SR_FIELD_CHOICE)
        screen_choices(field, bits >> 31 ? 0 : highest, to);
    return bits <= UINT32_MAX && highest <= sr_field_bound(field) + slack;
}

static bool claim_predictor(struct sr_section *section, const struct sr_field *field,
                            unsigned predictor)
{
    uint8_t *word = predictor == SR_PREDICT_RUNNING ? &section->running_word : &section->woken_word;

    if (predictor < SR_PREDICT_RUNNING)
        return predictor == SR_PREDICT_NOTHING || field->size == sizeof(uint32_t);
    if (field->kind != SR_FIELD_TID || *word != NO_WORD)
        return false;
    *word = (uint8_t)sr_field_word(field);
    return true;
}

/* An unknown choice in the model would hide the exceptions too. */
static bool is_modelled(const struct sr_field *field, const struct sr_column_reader *column)
{
    return column->predictor != SR_PREDICT_PREVIOUS &&
           (column->layout == SR_LAYOUT_CONSTANT ||
            (column->layout == SR_LAYOUT_SPARSE &&
             (field->kind != SR_FIELD_CHOICE || sr_name_at(field->names, column->constant))));
}

static bool add_column(struct sr_section *section, const struct sr_field *field,
                       struct sr_column_reader column)
{
    static const uint16_t first[] = {0};

    if (!claim_predictor(section, field, column.predictor))
        return false;
    if (is_modelled(field, &column)) {
        if (!store(field, &column, &column.constant, (struct targets){&section->model, first, 1}))
            return false;
        if (column.layout == SR_LAYOUT_CONSTANT)
            return true;
    }
    section->varying[section->varying_count++] = (struct varying){field, column};
    return true;
}

static bool open_section(struct sr_group_reader *group, size_t index, struct sr_decoding *decoding)
{
    struct sr_cursor *outline = &decoding->chunk.planes[SR_PLANE_OUTLINE];
    struct sr_section *section = &group->sections[index];
    uint8_t type = (uint8_t)sr_take_varint(outline, SR_WIRE_TYPES - 1);
    const struct sr_wire_type *wire = &decoding->schema->types[type];

    if (!wire->declared || group->section_of[type])
        return false;
    group->section_of[type] = (uint8_t)(index + 1);
    section->model =
        (struct sr_event){.cpu = group->cpu, .type = sr_is_event_type(type) ? type : 0};
    section->running_word = section->woken_word = NO_WORD;
    section->varying_count = 0;
    section->left = (uint32_t)sr_take_varint(outline, group->left);
    sr_column_open(&section->times, &decoding->chunk, section->left);
    for (size_t i = 0; i < wire->field_count; i++) {
        struct sr_column_reader column;

        sr_column_open(&column, &decoding->chunk, section->left);
        if (outline->failed ||
            (wire->fields[i] != SR_UNKNOWN_FIELD &&
             !add_column(section, &sr_schema[type].fields[wire->fields[i]], column)))
            return false;
    }
    return !outline->failed && section->times.predictor == SR_PREDICT_NOTHING;
}

static bool fail_malformed(struct sr_error *err)
{
    return sr_fail(err, SR_BAD_INPUT, "a group of events is malformed or has a value out of range");
}

bool sr_group_open(struct sr_group_reader *group, struct sr_decoding *decoding,
                   struct sr_error *err)
{
    struct sr_cursor *outline = &decoding->chunk.planes[SR_PLANE_OUTLINE];
    size_t declared = 0;

    memset(group, 0, sizeof(*group));
    group->cpu = (uint32_t)sr_take_varint(outline, SR_MAX_CPUS) - 1;
    group->left = (size_t)sr_take_varint(outline, SR_MAX_GROUP_EVENTS);
    group->time_ns = (int64_t)sr_take_varint(outline, SR_MAX_TIME_NS);
    group->running = (uint32_t)sr_take_varint(outline, SR_MAX_TIDS - 1);
    group->types = sr_plane_take(&decoding->chunk, SR_PLANE_TYPES, group->left).at;
    group->section_count = (size_t)sr_take_varint(outline, SR_MIN(group->left, SR_WIRE_TYPES - 1));
    if (outline->failed || !group->section_count || group->time_ns < decoding->first_ns)
        return fail_malformed(err);
    if (group->section_count > decoding->sections_left)
        return sr_fail(err, SR_BAD_INPUT, "its round is over the limit of %u sections",
                       SR_MAX_ROUND_SECTIONS);
    decoding->sections_left -= group->section_count;
    group->sections = malloc(group->section_count * sizeof(*group->sections));
    if (!group->sections)
        return sr_fail_memory(err);
    for (size_t i = 0; i < group->section_count; i++) {
        if (!open_section(group, i, decoding))
            return fail_malformed(err);
        declared += group->sections[i].left;
    }
    return declared == group->left || fail_malformed(err);
}

void sr_group_close(struct sr_group_reader *group)
{
    free(group->sections);
    group->sections = NULL;
    group->left = 0;
}

static bool fill_field(const struct sr_field *field, struct sr_column_reader *column,
                       uint64_t *codes, struct targets to)
{
    uint16_t places[SR_MAX_BATCH_EVENTS];

    if (!is_modelled(field, column))
        return sr_column_take(column, codes, to.count) && store(field, column, codes, to);
    if (!sr_column_take_exceptions(column, codes, places, &to.count))
        return false;
    for (size_t i = 0; i < to.count; i++)
        places[i] = to.offsets[places[i]];
    to.offsets = places;
    return !to.count || store(field, column, codes, to);
}

/* Leaves each event's step in time where its time belongs. */
static bool fill_section(struct sr_section *section, struct targets to)
{
    uint64_t codes[SR_MAX_BATCH_EVENTS], bits = 0;

    if (to.count > section->left || !sr_column_take(&section->times, codes, to.count))
        return false;
    section->left -= (uint32_t)to.count;
    for (size_t i = 0; i < to.count; i++) {
        struct sr_event *event = target(to, i);

        *event = section->model;
        event->time_ns = (int64_t)codes[i];
        bits |= codes[i];
    }
    for (size_t i = 0; i < section->varying_count; i++) {
        if (!fill_field(section->varying[i].field, &section->varying[i].column, codes, to))
            return false;
    }
    return bits < (uint64_t)SR_MAX_TIME_NS;
}

/* The one pass that must go in order: times, and tids that earlier events predict. */
static bool link_events(struct sr_group_reader *group, struct sr_event *events, size_t count,
                        int64_t last_ns, bool *all_known)
{
    const struct sr_section *sections = group->sections;
    const uint8_t *types = group->types;
    uint32_t running = group->running, woken = group->woken;
    int64_t time_ns = group->time_ns;
    bool known = true;

    for (size_t i = 0; i < count; i++) {
        struct sr_event *event = &events[i];
        uint8_t type = types[i];
        const struct sr_section *section = &sections[group->section_of[type] - 1];
        uint8_t running_word = section->running_word, woken_word = section->woken_word;

        event->time_ns = time_ns += event->time_ns;
        if (time_ns > last_ns)
            return false;
        if (running_word != NO_WORD)
            event->words[running_word] = sr_tid_of_code(event->words[running_word], running);
        if (woken_word != NO_WORD)
            event->words[woken_word] = sr_tid_of_code(event->words[woken_word], woken);
        running = type == SR_EVENT_SWITCH ? event->switched.next_tid : running;
        woken = type == SR_EVENT_WAKING ? event->waking.tid : woken;
        known &= event->type != 0;
    }
    group->running = running;
    group->woken = woken;
    group->time_ns = time_ns;
    *all_known = known;
    return true;
}

static size_t drop_unknown(struct sr_event *events, size_t count)
{
    size_t kept = 0;

    for (size_t i = 0; i < count; i++) {
        if (events[i].type)
            events[kept++] = events[i];
    }
    return kept;
}

/* With many CPUs, a group's columns leave the cache between its batches. Asking for all of them at
 * once makes those misses overlap. */
__attribute__((always_inline)) static inline void
prefetch_columns(const struct sr_group_reader *group)
{
    for (size_t i = 0; i < group->section_count; i++) {
        const struct sr_section *section = &group->sections[i];

        sr_column_prefetch(&section->times);
        for (size_t field = 0; field < section->varying_count; field++)
            sr_column_prefetch(&section->varying[field].column);
    }
}

bool sr_group_decode(struct sr_group_reader *group, struct sr_decoding *decoding,
                     struct sr_event *events, size_t *count, struct sr_error *err)
{
    size_t taken = SR_MIN(*count, group->left);
    /* Entry 0 counts the types that have no section. */
    uint16_t counts[SR_WIRE_TYPES];
    bool all_known;

    prefetch_columns(group);
    memset(counts, 0, (group->section_count + 1) * sizeof(*counts));
    for (size_t i = 0; i < taken; i++) {
        uint8_t section = group->section_of[group->types[i]];

        decoding->offsets[section][counts[section]++] = (uint16_t)(i * sizeof(*events));
    }
    if (counts[0])
        return fail_malformed(err);
    for (size_t i = 1; i <= group->section_count; i++) {
        if (counts[i] && !fill_section(&group->sections[i - 1],
                                       (struct targets){events, decoding->offsets[i], counts[i]}))
            return fail_malformed(err);
    }
    if (!link_events(group, events, taken, decoding->last_ns, &all_known))
        return fail_malformed(err);
    group->types += taken;
    group->left -= taken;
    *count = all_known ? taken : drop_unknown(events, taken);
    decoding->unknown_events += taken - *count;
    return true;
}
