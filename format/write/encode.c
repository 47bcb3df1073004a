#include "format/write/encode.h"

#include "format/codec/column.h"

#include <string.h>

/* The events of one type, as positions in their group. */
struct section {
    const struct sr_event *events;
    const uint16_t *positions;
    size_t count;
};

/* The bits of the payload in which a section's events differ. */
static struct sr_event differences(struct section section)
{
    const struct sr_event *first = &section.events[section.positions[0]];
    struct sr_event differing = {0};

    for (size_t i = 1; i < section.count; i++) {
        for (size_t word = 0; word < SR_COUNT(first->words); word++)
            differing.words[word] |=
                section.events[section.positions[i]].words[word] ^ first->words[word];
    }
    return differing;
}

void sr_encoder_forget_references(struct sr_encoder *encoder)
{
    encoder->references.count = 0;
    memset(encoder->recent, 0, sizeof(encoder->recent));
}

static bool note_references(struct sr_encoder *encoder, enum sr_definition_kind kind, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        struct sr_reference used = {kind, (uint32_t)encoder->codes[i]};
        struct sr_reference *recent = &encoder->recent[used.id % SR_COUNT(encoder->recent)];

        if (!used.id || (recent->id == used.id && recent->kind == used.kind))
            continue;
        *recent = used;
        if (!sr_array_push(&encoder->references, used))
            return false;
    }
    return true;
}

/* Fills the codes with a field's values. False if one is out of range. */
static bool gather(uint64_t *codes, struct section section, const struct sr_field *field)
{
    unsigned word = sr_field_word(field);
    uint32_t highest = 0;

    if (field->size == sizeof(uint64_t)) {
        uint64_t bits = 0;

        for (size_t i = 0; i < section.count; i++)
            bits |= codes[i] = sr_field_get(field, &section.events[section.positions[i]]);
        return bits < (uint64_t)SR_MAX_TIME_NS;
    }
    for (size_t i = 0; i < section.count; i++) {
        uint32_t value = section.events[section.positions[i]].words[word];

        highest = SR_MAX(highest, value + 1);
        codes[i] = value;
    }
    return highest <= sr_field_bound(field);
}

static void predict(struct sr_encoder *encoder, struct section section, enum sr_predictor predictor)
{
    const uint32_t *expected = predictor == SR_PREDICT_RUNNING ? encoder->running : encoder->woken;
    uint64_t *codes = encoder->codes;
    uint32_t previous = 0;

    if (predictor == SR_PREDICT_PREVIOUS) {
        for (size_t i = 0; i < section.count; i++) {
            uint32_t value = (uint32_t)codes[i];

            codes[i] = sr_code_of_step(value - previous);
            previous = value;
        }
    } else if (predictor != SR_PREDICT_NOTHING) {
        for (size_t i = 0; i < section.count; i++)
            codes[i] = sr_code_of_tid((uint32_t)codes[i], expected[section.positions[i]]);
    }
}

static size_t first_plane(struct sr_bundle *bundle, uint32_t type)
{
    if (!bundle->first_plane[type]) {
        bundle->first_plane[type] = (uint16_t)bundle->out.count;
        bundle->out.count += 2;
        for (const struct sr_field *field = sr_schema[type].fields; field->name; field++)
            bundle->out.count += 2;
    }
    return bundle->first_plane[type];
}

static bool put_section(struct sr_encoder *encoder, struct section section, uint32_t type,
                        struct sr_bundle *bundle, struct sr_error *err)
{
    struct sr_buffer *outline = &bundle->out.planes[SR_PLANE_OUTLINE];
    struct sr_event differing = differences(section);
    size_t plane = first_plane(bundle, type);

    sr_put_varint(outline, type);
    sr_put_varint(outline, section.count);
    for (size_t i = 0; i < section.count; i++) {
        const struct sr_event *event = &section.events[section.positions[i]];

        encoder->codes[i] =
            section.positions[i] ? (uint64_t)(event->time_ns - event[-1].time_ns) : 0;
    }
    sr_column_put(&bundle->out, plane,
                  (struct sr_codes){encoder->codes, section.count, SR_PREDICT_NOTHING, false});

    for (const struct sr_field *field = sr_schema[type].fields; field->name; field++) {
        bool is_stack = field->kind == SR_FIELD_STACK;
        struct section read = section;

        /* Many columns are constant, and one code says all of those. */
        if (field->predictor == SR_PREDICT_NOTHING && !sr_field_get(field, &differing))
            read.count = 1;

        if (!gather(encoder->codes, read, field))
            return sr_fail(err, SR_BAD_INPUT, "the %s of a %s event is out of range", field->name,
                           sr_schema[type].name);
        if ((is_stack || sr_field_is_string(field)) &&
            !note_references(encoder, is_stack ? SR_DEFINE_STACK : SR_DEFINE_STRING, read.count))
            return sr_fail_memory(err);
        predict(encoder, read, field->predictor);
        plane += 2;
        sr_column_put(&bundle->out, plane,
                      (struct sr_codes){encoder->codes, read.count, field->predictor, true});
    }
    return true;
}

/* The thread that was running when the group began, if a switch tells. */
static uint32_t first_running(struct sr_span group)
{
    for (size_t i = 0; i < group.count; i++) {
        uint32_t tid = group.events[i].switched.prev_tid;

        if (group.events[i].type == SR_EVENT_SWITCH)
            return tid < SR_MAX_TIDS ? tid : 0;
    }
    return 0;
}

/* Stores the order of types, counts each, and notes what the predictors expect of each event. */
static void survey(struct sr_encoder *encoder, struct sr_span group, uint32_t running,
                   uint8_t *types, size_t *counts)
{
    uint32_t woken = 0;

    for (size_t i = 0; i < group.count; i++) {
        const struct sr_event *event = &group.events[i];

        types[i] = (uint8_t)event->type;
        counts[event->type]++;
        encoder->running[i] = running;
        encoder->woken[i] = woken;
        running = event->type == SR_EVENT_SWITCH ? event->switched.next_tid : running;
        woken = event->type == SR_EVENT_WAKING ? event->waking.tid : woken;
    }
}

bool sr_encode_group(struct sr_encoder *encoder, struct sr_span group, struct sr_bundle *bundle,
                     struct sr_error *err)
{
    size_t counts[SR_EVENT_TYPES] = {0}, ends[SR_EVENT_TYPES] = {0}, section_count = 0;
    uint32_t running = first_running(group);
    struct sr_buffer *outline = &bundle->out.planes[SR_PLANE_OUTLINE];
    uint8_t *types = sr_buffer_room(&bundle->out.planes[SR_PLANE_TYPES], group.count);

    bundle->out.count = SR_MAX(bundle->out.count, SR_PLANE_FIRST_FREE);
    sr_put_varint(outline, (uint32_t)(group.events->cpu + 1));
    sr_put_varint(outline, group.count);
    sr_put_varint(outline, (uint64_t)group.events->time_ns);
    sr_put_varint(outline, running);
    if (!types)
        return sr_fail_memory(err);
    survey(encoder, group, running, types, counts);
    for (uint32_t type = 1; type < SR_EVENT_TYPES; type++) {
        ends[type] = ends[type - 1] + counts[type - 1];
        section_count += counts[type] != 0;
    }
    for (size_t i = 0; i < group.count; i++)
        encoder->by_type[ends[types[i]]++] = (uint16_t)i;
    bundle->out.planes[SR_PLANE_TYPES].size += group.count;
    bundle->events += (uint32_t)group.count;

    sr_put_varint(outline, section_count);
    for (uint32_t type = 1; type < SR_EVENT_TYPES; type++) {
        struct section section = {group.events, &encoder->by_type[ends[type] - counts[type]],
                                  counts[type]};

        if (section.count && !put_section(encoder, section, type, bundle, err))
            return false;
    }
    return true;
}
