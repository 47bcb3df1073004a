#include "format/codec/preamble.h"

#include "format/schema.h"

#include <inttypes.h>
#include <string.h>

#define NAME_BYTES 64
#define WIRE_STRING 7

/* The file has one kind for all strings, and one for all numbers. */
static unsigned wire_kind(const struct sr_field *field)
{
    if (sr_field_is_string(field))
        return WIRE_STRING;
    return field->kind == SR_FIELD_PRIVATE_NUMBER ? SR_FIELD_NUMBER : field->kind;
}

static void put_type(struct sr_buffer *body, unsigned type)
{
    const struct sr_field *fields = sr_schema[type].fields;
    size_t count = 0;

    while (fields[count].name)
        count++;
    sr_put_varint(body, type);
    sr_put_string(body, sr_schema[type].name);
    sr_put_varint(body, count);
    for (size_t i = 0; i < count; i++) {
        sr_put_string(body, fields[i].name);
        sr_put_varint(body, wire_kind(&fields[i]));
    }
}

void sr_preamble_put(struct sr_buffer *body, const struct sr_header *header)
{
    size_t type_count = 0;

    sr_put_bytes(body, SR_PREAMBLE_MARK, strlen(SR_PREAMBLE_MARK));
    sr_put_varint(body, 0); /* No required feature is defined yet. */
    sr_put_fixed(body, (uint64_t)header->wall_offset_ns, 8);
    sr_put_varint(body, header->classes);
    sr_put_varint(body, header->facts);
    sr_put_varint(body, header->property_count);
    for (size_t i = 0; i < header->property_count; i++) {
        sr_put_string(body, header->properties[i].key);
        sr_put_string(body, header->properties[i].value);
    }
    for (unsigned type = 1; type < SR_EVENT_TYPES; type++)
        type_count += sr_is_event_type(type);
    sr_put_varint(body, type_count);
    for (unsigned type = 1; type < SR_EVENT_TYPES; type++)
        if (sr_is_event_type(type))
            put_type(body, type);
}

static uint8_t find_field(size_t type, const char *name)
{
    for (uint8_t i = 0; type < SR_EVENT_TYPES && sr_schema[type].fields[i].name; i++) {
        if (strcmp(sr_schema[type].fields[i].name, name) == 0)
            return i;
    }
    return SR_UNKNOWN_FIELD;
}

static void take_type(struct sr_cursor *body, struct sr_wire_schema *schema)
{
    size_t number = (size_t)sr_take_varint(body, SR_WIRE_TYPES - 1);
    struct sr_wire_type *type = &schema->types[number];
    char name[NAME_BYTES];

    body->failed |= !number || type->declared;
    type->declared = true;
    sr_take_sized(body);
    type->field_count = (uint8_t)sr_take_varint(body, SR_MAX_WIRE_FIELDS);
    for (size_t i = 0; i < type->field_count; i++) {
        sr_take_string(body, name, sizeof(name));
        sr_take_varint(body, UINT64_MAX);
        type->fields[i] = find_field(number, name);
        if (type->fields[i] != SR_UNKNOWN_FIELD && memchr(type->fields, type->fields[i], i))
            body->failed = true;
    }
}

bool sr_fail_newer_format(struct sr_error *err, const char *what, uint64_t number)
{
    return sr_fail(err, SR_UNSUPPORTED,
                   "the trace needs %s %" PRIu64 ", which this version does not know; "
                   "read it with a newer " SR_REP_NAME,
                   what, number);
}

bool sr_preamble_take(struct sr_cursor body, struct sr_header *header,
                      struct sr_wire_schema *schema, struct sr_error *err)
{
    const uint8_t *mark = sr_take_bytes(&body, strlen(SR_PREAMBLE_MARK));
    uint64_t required = sr_take_varint(&body, UINT64_MAX);

    if (!mark || memcmp(mark, SR_PREAMBLE_MARK, strlen(SR_PREAMBLE_MARK)) != 0)
        return sr_fail(err, SR_BAD_INPUT, "the trace's header lacks its opening words");
    if (required)
        return sr_fail_newer_format(err, "format feature", (uint64_t)__builtin_ctzll(required));
    memset(header, 0, sizeof(*header));
    memset(schema, 0, sizeof(*schema));
    header->wall_offset_ns = (int64_t)sr_take_fixed(&body, 8);
    header->classes = sr_take_varint(&body, UINT64_MAX) & SR_CLASS_ALL;
    header->facts = sr_take_varint(&body, UINT64_MAX) & SR_FACT_ALL;
    for (uint64_t left = sr_take_varint(&body, SR_MAX_PROPERTIES); left; left--) {
        struct sr_property property;

        sr_take_string(&body, property.key, sizeof(property.key));
        sr_take_string(&body, property.value, sizeof(property.value));
        sr_header_set(header, property.key, property.value);
    }
    for (uint64_t left = sr_take_varint(&body, SR_WIRE_TYPES - 1); left; left--)
        take_type(&body, schema);
    if (body.failed || header->wall_offset_ns <= -SR_MAX_TIME_NS ||
        header->wall_offset_ns >= SR_MAX_TIME_NS)
        return sr_fail(err, SR_BAD_INPUT, "the trace's header is malformed or past a limit");
    return true;
}
