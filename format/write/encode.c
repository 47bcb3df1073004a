#include "format/write/encode.h"

#include "format/codec/column.h"

#include <string.h>

/* Where the events of one type lie in the encoder's columns. */
struct section {
    size_t first, count;
};

void sr_encoder_forget_references(struct sr_encoder *encoder)
{
    encoder->references.count = 0;
    memset(encoder->recent, 0, sizeof(encoder->recent));
}

static bool note_references(struct sr_encoder *encoder, enum sr_definition_kind kind,
                            const uint32_t *ids, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        struct sr_reference used = {kind, ids[i]};
        struct sr_reference *recent = &encoder->recent[used.id % SR_COUNT(encoder->recent)];

        if (!used.id || (recent->id == used.id && recent->kind == used.kind))
            continue;
        *recent = used;
        if (!sr_array_push(&encoder->references, used))
            return false;
    }
    return true;
}

static bool is_constant(const uint32_t *values, size_t count)
{
    uint32_t differing = 0;

    for (size_t i = 0; i < count; i++)
        differing |= values[i] ^ values[0];
    return !differing;
}

/* Whether each value plus one, modulo 2^32, is at most `bound`. */
static bool is_within(const uint32_t *values, size_t count, uint32_t bound)
{
    uint32_t beyond = 0;

    for (size_t i = 0; i < count; i++)
        beyond |= values[i] + 1 > bound;
    return !beyond;
}

static void code_steps(uint32_t *restrict codes, const uint32_t *values, size_t count)
{
    codes[0] = sr_code_of_step(values[0]);
    for (size_t i = 1; i < count; i++)
        codes[i] = sr_code_of_step(values[i] - values[i - 1]);
}

static void code_tids(uint32_t *restrict codes, const uint32_t *tids, const uint32_t *expected,
                      size_t count)
{
    for (size_t i = 0; i < count; i++)
        codes[i] = sr_code_of_tid(tids[i], expected[i]);
}

/* NULL if they are all zero. */
static const uint32_t *high_halves(const uint32_t *values, size_t count)
{
    return !values[0] && is_constant(values, count) ? NULL : values;
}

/* A value past the format's range becomes the largest in it. The kernel takes such a limit from
 * its user, and that must not end the recording. */
static void code_wide_field(struct sr_encoder *encoder, struct section section,
                            const struct sr_field *field, struct sr_codes *out)
{
    const struct sr_event one = {.counter.value = 1};
    unsigned word = sr_field_word(field), is_little_endian = one.words[0];
    const uint32_t highest = (SR_MAX_TIME_NS - 1) >> 32;
    uint32_t *high = encoder->words[word + is_little_endian] + section.first;
    uint32_t *low = encoder->words[word + !is_little_endian] + section.first;
    uint32_t bits = 0;

    for (size_t i = 0; i < section.count; i++)
        bits |= high[i];
    for (size_t i = 0; bits > highest && i < section.count; i++) {
        low[i] = high[i] > highest ? UINT32_MAX : low[i];
        high[i] = SR_MIN(high[i], highest);
    }
    out->low = low;
    out->high = bits ? high : NULL;
}

/* False if a value is out of range. */
static bool code_field(struct sr_encoder *encoder, struct section section,
                       const struct sr_field *field, struct sr_codes *out)
{
    const uint32_t *values = encoder->words[sr_field_word(field)] + section.first;
    const uint32_t *expected =
        (field->predictor == SR_PREDICT_RUNNING ? encoder->running : encoder->woken) +
        section.first;

    *out = (struct sr_codes){encoder->codes, NULL, section.count, field->predictor, true};
    if (field->size == sizeof(uint64_t)) {
        code_wide_field(encoder, section, field, out);
        return true;
    }
    if (field->predictor == SR_PREDICT_NOTHING) {
        out->low = values;
        /* Many columns are constant, and one code says all of those. */
        out->count = is_constant(values, section.count) ? 1 : section.count;
    } else if (field->predictor == SR_PREDICT_PREVIOUS) {
        code_steps(encoder->codes, values, section.count);
    } else {
        code_tids(encoder->codes, values, expected, section.count);
    }
    return is_within(values, out->count, sr_field_bound(field));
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
    size_t plane = first_plane(bundle, type);

    sr_put_varint(outline, type);
    sr_put_varint(outline, section.count);
    sr_column_put(&bundle->out, plane,
                  (struct sr_codes){encoder->gaps + section.first,
                                    high_halves(encoder->gaps_high + section.first, section.count),
                                    section.count, SR_PREDICT_NOTHING, false});

    for (const struct sr_field *field = sr_schema[type].fields; field->name; field++) {
        bool is_stack = field->kind == SR_FIELD_STACK;
        struct sr_codes column;

        if (!code_field(encoder, section, field, &column))
            return sr_fail(err, SR_BAD_INPUT, "the %s of a %s event is out of range", field->name,
                           sr_schema[type].name);
        if ((is_stack || sr_field_is_string(field)) &&
            !note_references(encoder, is_stack ? SR_DEFINE_STACK : SR_DEFINE_STRING,
                             encoder->words[sr_field_word(field)] + section.first, column.count))
            return sr_fail_memory(err);
        plane += 2;
        sr_column_put(&bundle->out, plane, column);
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

static void list_types(struct sr_span group, uint8_t *restrict types, size_t *restrict counts)
{
    for (size_t i = 0; i < group.count; i++) {
        types[i] = (uint8_t)group.events[i].type;
        counts[group.events[i].type]++;
    }
}

/* Most of a busy network's events. They have two words at most, and no tid. */
static bool is_interrupt(const struct sr_event *event)
{
    return event->type >= SR_EVENT_IRQ_ENTRY && event->type <= SR_EVENT_SOFTIRQ_EXIT;
}

/* Fills the encoder's columns. Each of `places` starts at its section, and ends past it. */
static void transpose(struct sr_encoder *restrict encoder, struct sr_span group, uint32_t running,
                      size_t *restrict places)
{
    int64_t previous_ns = group.events->time_ns;
    uint32_t woken = 0;

    for (const struct sr_event *event = group.events; event < group.events + group.count; event++) {
        uint64_t gap_ns = (uint64_t)(event->time_ns - previous_ns);
        uint32_t next_tid = event->switched.next_tid, tid = event->waking.tid;
        size_t place = places[event->type]++;

        previous_ns = event->time_ns;
        encoder->gaps[place] = (uint32_t)gap_ns;
        encoder->gaps_high[place] = (uint32_t)(gap_ns >> 32);
        encoder->words[0][place] = event->words[0];
        encoder->words[1][place] = event->words[1];
        if (is_interrupt(event))
            continue;
#pragma GCC unroll 8
        for (size_t word = 2; word < SR_EVENT_WORDS; word++)
            encoder->words[word][place] = event->words[word];
        encoder->running[place] = running;
        encoder->woken[place] = woken;
        /* Without branches, since the order of types is hard to foresee. */
        running ^= (running ^ next_tid) & -(uint32_t)(event->type == SR_EVENT_SWITCH);
        woken ^= (woken ^ tid) & -(uint32_t)(event->type == SR_EVENT_WAKING);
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
    list_types(group, types, counts);
    for (uint32_t type = 1; type < SR_EVENT_TYPES; type++) {
        ends[type] = ends[type - 1] + counts[type - 1];
        section_count += counts[type] != 0;
    }
    transpose(encoder, group, running, ends);
    bundle->out.planes[SR_PLANE_TYPES].size += group.count;
    bundle->events += (uint32_t)group.count;

    sr_put_varint(outline, section_count);
    for (uint32_t type = 1; type < SR_EVENT_TYPES; type++) {
        struct section section = {ends[type] - counts[type], counts[type]};

        if (section.count && !put_section(encoder, section, type, bundle, err))
            return false;
    }
    return true;
}
