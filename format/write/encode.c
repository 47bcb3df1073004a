#include "format/write/encode.h"

#include "format/codec/column.h"

#include <string.h>

/* The events of one type, as positions in their group. */
struct section {
    const struct sr_event *events;
    const uint16_t *positions;
    size_t count;
};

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

static bool put_section(struct sr_encoder *encoder, struct section section, uint32_t type,
                        struct sr_body *body, struct sr_error *err)
{
    sr_put_fixed(&body->buffer, type, 1);
    sr_put_varint(&body->buffer, section.count);
    for (size_t i = 0; i < section.count; i++) {
        const struct sr_event *event = &section.events[section.positions[i]];

        encoder->codes[i] =
            section.positions[i] ? (uint64_t)(event->time_ns - event[-1].time_ns) : 0;
    }
    sr_column_put(body, encoder->codes, section.count, SR_PREDICT_NOTHING, false);

    for (const struct sr_field *field = sr_schema[type].fields; field->name; field++) {
        bool is_stack = field->kind == SR_FIELD_STACK;

        if (!gather(encoder->codes, section, field))
            return sr_fail(err, SR_BAD_INPUT, "the %s of a %s event is out of range", field->name,
                           sr_schema[type].name);
        if ((is_stack || sr_field_is_string(field)) &&
            !note_references(encoder, is_stack ? SR_DEFINE_STACK : SR_DEFINE_STRING, section.count))
            return sr_fail_memory(err);
        predict(encoder, section, field->predictor);
        sr_column_put(body, encoder->codes, section.count, field->predictor, true);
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

bool sr_encode_group(struct sr_encoder *encoder, struct sr_span group, struct sr_body *body,
                     struct sr_error *err)
{
    size_t counts[SR_EVENT_TYPES] = {0}, ends[SR_EVENT_TYPES] = {0}, section_count = 0;
    uint32_t running = first_running(group);
    uint8_t *types;

    sr_put_varint(&body->buffer, (uint32_t)(group.events->cpu + 1));
    sr_put_varint(&body->buffer, group.count);
    sr_put_varint(&body->buffer, (uint64_t)group.events->time_ns);
    sr_put_varint(&body->buffer, running);
    types = sr_buffer_room(&body->buffer, group.count);
    if (!types)
        return sr_fail_memory(err);
    survey(encoder, group, running, types, counts);
    for (uint32_t type = 1; type < SR_EVENT_TYPES; type++) {
        ends[type] = ends[type - 1] + counts[type - 1];
        section_count += counts[type] != 0;
    }
    for (size_t i = 0; i < group.count; i++)
        encoder->by_type[ends[types[i]]++] = (uint16_t)i;
    body->buffer.size += group.count;
    sr_body_break(body);

    sr_put_varint(&body->buffer, section_count);
    for (uint32_t type = 1; type < SR_EVENT_TYPES; type++) {
        struct section section = {group.events, &encoder->by_type[ends[type] - counts[type]],
                                  counts[type]};

        if (section.count && !put_section(encoder, section, type, body, err))
            return false;
    }
    return true;
}
