#include "report/import/notes.h"

#include "format/schema.h"
#include "report/import/pattern.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

bool sr_note_carries(uint32_t type)
{
    return sr_schema[type].event_class == 0 || type == SR_EVENT_FORK || type == SR_EVENT_RENAME ||
           type == SR_EVENT_REFILL;
}

static void put_encoded(FILE *file, const char *text)
{
    for (; *text; text++) {
        if (*text > ' ' && *text <= '~' && *text != '%' && *text != '&')
            putc(*text, file);
        else
            fprintf(file, "%%%02x", (unsigned char)*text);
    }
}

void sr_note_put_header(FILE *file, const struct sr_header *header)
{
    fprintf(file, SR_NOTE_PREFIX "trace %" PRId64 " %" PRIu64 " %" PRIu32 " %" PRIu32 "\n",
            header->start_ns, (uint64_t)header->wall_offset_ns, header->classes, header->facts);
    for (size_t i = 0; i < header->property_count; i++) {
        fputs(SR_NOTE_PREFIX "property ", file);
        put_encoded(file, header->properties[i].key);
        putc(' ', file);
        put_encoded(file, header->properties[i].value);
        putc('\n', file);
    }
}

void sr_note_put_event(FILE *file, const struct sr_dict *dict, const struct sr_event *event)
{
    fprintf(file, SR_NOTE_PREFIX "event %" PRId64 " %" PRIu32 " %s", event->time_ns, event->cpu,
            sr_schema[event->type].name);
    for (const struct sr_field *field = sr_schema[event->type].fields; field->name; field++) {
        uint64_t value = sr_field_get(field, event);
        const char *text = sr_field_is_string(field) ? sr_dict_string(dict, (uint32_t)value) : NULL;

        if (text) {
            fprintf(file, " %s=", field->name);
            put_encoded(file, text);
        } else if (value && field->kind != SR_FIELD_STACK && !sr_field_is_string(field)) {
            fprintf(file, " %s=%" PRIu64, field->name, value);
        }
    }
    putc('\n', file);
}

void sr_note_put_flags(FILE *file, uint32_t flags)
{
    fprintf(file, SR_NOTE_PREFIX "flags %" PRIu32 "\n", flags);
}

void sr_note_put_end(FILE *file, int64_t end_ns)
{
    fprintf(file, SR_NOTE_PREFIX "end %" PRId64 "\n", end_ns);
}

/* Ends the text's first word in place. Past the last word, it is empty. */
static char *take_word(char **text)
{
    char *word = *text, *end = word + strcspn(word, " ");

    *text = end + strspn(end, " ");
    *end = '\0';
    return word;
}

static bool read_number(const char *word, uint64_t max, uint64_t *number)
{
    return sr_take_decimal(&word, max, number) && !*word;
}

static bool take_time(char **text, int64_t *time_ns)
{
    uint64_t number;
    bool valid = read_number(take_word(text), SR_MAX_TIME_NS - 1, &number);

    *time_ns = valid ? (int64_t)number : 0;
    return valid;
}

static bool take_word32(char **text, uint32_t *word)
{
    uint64_t number;
    bool valid = read_number(take_word(text), UINT32_MAX, &number);

    *word = (uint32_t)number;
    return valid;
}

static const char *decode(char *word)
{
    char *to = word;

    for (const char *from = word; *from; from++) {
        if (from[0] == '%' && from[1] && from[2]) {
            *to++ = (char)strtol((const char[]){from[1], from[2], '\0'}, NULL, 16);
            from += 2;
        } else {
            *to++ = *from;
        }
    }
    *to = '\0';
    return word;
}

static bool is_in_range(const struct sr_field *field, uint64_t value)
{
    if (field->kind == SR_FIELD_TID)
        return value < SR_MAX_TIDS || value == SR_NO_TID;
    if (field->kind == SR_FIELD_CPU)
        return value < SR_MAX_CPUS || value == SR_NO_CPU;
    if (field->kind == SR_FIELD_CHOICE)
        return sr_name_at(field->names, value) != NULL;
    if (strstr(field->name, "_ns"))
        return value < SR_MAX_TIME_NS;
    return field->kind != SR_FIELD_STACK && (field->size == 8 || value <= UINT32_MAX);
}

static enum sr_note_kind parse_field(char *word, struct sr_dict *dict, struct sr_event *event)
{
    const struct sr_field *field = sr_schema[event->type].fields;
    size_t size = strcspn(word, "=");
    uint64_t value;

    while (field->name && !sr_slice_is((struct sr_slice){word, size}, field->name))
        field++;
    if (!field->name || !word[size])
        return SR_NOTE_BAD;
    word += size + 1;
    if (sr_field_is_string(field)) {
        if (!(value = sr_dict_add_string(dict, decode(word), SR_MAX_STRING_BYTES)))
            return SR_NOTE_NO_MEMORY;
    } else if (!read_number(word, UINT64_MAX, &value) || !is_in_range(field, value)) {
        return SR_NOTE_BAD;
    }
    sr_field_set(field, event, value);
    return SR_NOTE_EVENT;
}

static enum sr_note_kind parse_event(char *text, struct sr_dict *dict, struct sr_event *event)
{
    enum sr_note_kind kind = SR_NOTE_EVENT;

    if (!take_time(&text, &event->time_ns) || !take_word32(&text, &event->cpu) ||
        (event->cpu >= SR_MAX_CPUS && event->cpu != SR_NO_CPU))
        return SR_NOTE_BAD;

    const char *name = take_word(&text);

    event->type = sr_event_type_called(name);
    if (!event->type)
        return SR_NOTE_BAD;
    while (*text && kind == SR_NOTE_EVENT)
        kind = parse_field(take_word(&text), dict, event);
    return kind;
}

static bool parse_header(char *text, struct sr_header *header)
{
    uint64_t offset;
    uint32_t classes, facts;
    int64_t start_ns;

    if (!take_time(&text, &start_ns) || !read_number(take_word(&text), UINT64_MAX, &offset) ||
        !take_word32(&text, &classes) || !take_word32(&text, &facts) ||
        (int64_t)offset <= -SR_MAX_TIME_NS || (int64_t)offset >= SR_MAX_TIME_NS)
        return false;
    header->start_ns = start_ns;
    header->wall_offset_ns = (int64_t)offset;
    header->classes = classes & SR_CLASS_ALL;
    header->facts = facts & SR_FACT_ALL;
    return true;
}

enum sr_note_kind sr_note_parse(char *text, struct sr_dict *dict, struct sr_header *header,
                                struct sr_event *event)
{
    const char *kind = take_word(&text);

    *event = (struct sr_event){0};
    if (strcmp(kind, "event") == 0)
        return parse_event(text, dict, event);
    if (strcmp(kind, "flags") == 0 && take_word32(&text, &event->words[0]))
        return SR_NOTE_FLAGS;
    if (strcmp(kind, "end") == 0 && take_time(&text, &event->time_ns))
        return SR_NOTE_END;
    if (strcmp(kind, "trace") == 0 && parse_header(text, header))
        return SR_NOTE_HEADER;
    if (strcmp(kind, "property") != 0)
        return SR_NOTE_BAD;

    const char *key = decode(take_word(&text));

    return *key && sr_header_set(header, key, decode(text)) ? SR_NOTE_PROPERTY : SR_NOTE_BAD;
}
