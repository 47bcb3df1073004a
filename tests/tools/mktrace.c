/* Writes a trace from text, through the real writer: mktrace OUT < TEXT.
 * tests/support/trace.py makes the text and describes the values. The lines are:
 *
 *     header KEY=VALUE...
 *     TIME_NS CPU TYPE FIELD=VALUE...
 *     round WATERMARK_NS
 *     segment
 *     end END_NS
 */
#include "format/schema.h"
#include "format/writer.h"

#include <stdlib.h>
#include <string.h>

static struct sr_dict *dict;
static struct sr_error error;

static void check(bool ok, const char *what)
{
    if (!ok) {
        fprintf(stderr, "mktrace: %s\n", what);
        exit(1);
    }
}

/* Takes the text up to a separator, or all of it. NULL when none is left. */
static char *take(char **text, char separator)
{
    char *part = *text, *end = part ? strchr(part, separator) : NULL;

    *text = end ? end + 1 : NULL;
    if (end)
        *end = '\0';
    return part && (*part || end) ? part : NULL;
}

static uint8_t hex_byte(const char *digits)
{
    check(digits[0] && digits[1], "half a byte");
    return (uint8_t)strtol((char[]){digits[0], digits[1], 0}, NULL, 16);
}

static char *unquote(char *text)
{
    char *out = text;

    for (const char *in = text; *in; out++) {
        if (*in == '%') {
            *out = (char)hex_byte(in + 1);
            in += 3;
        } else {
            *out = *in++;
        }
    }
    *out = '\0';
    return text;
}

static uint64_t number(const char *text)
{
    char *end;
    uint64_t value;

    check(text != NULL, "a number is missing");
    value = strtoull(text, &end, 10);
    check(!*end || strcmp(text, "-") == 0, text);
    return *end ? SR_NO_TID : value;
}

static uint32_t choice(const char *const *names, const char *text)
{
    int index = sr_name_find(names, text);

    return index >= 0 ? (uint32_t)index : (uint32_t)number(text);
}

static uint32_t flags(const char *const *names, char *text)
{
    uint32_t bits = 0;

    for (const char *name; (name = take(&text, '|'));) {
        int index = sr_name_find(names, name);

        bits |= index >= 0 ? 1U << index : (uint32_t)number(name);
    }
    return bits;
}

static uint32_t string(const char *text)
{
    return sr_dict_add_string(dict, text, SR_MAX_STRING_BYTES);
}

static bool cut_suffix(char *text, const char *suffix)
{
    char *at = strstr(text, suffix);

    if (at)
        *at = '\0';
    return at != NULL;
}

/* A frame's offset is its name's id, so that each name is one frame. "0x10" has no name. */
static uint32_t frame(char *text, bool kernel)
{
    struct sr_module module = {.kind = kernel ? SR_MODULE_KERNEL : SR_MODULE_USER};
    struct sr_frame made = {.flags = cut_suffix(text, "!scheduler") ? SR_FRAME_SCHEDULER : 0};
    char *path;

    made.flags |= cut_suffix(text, "!locking") ? SR_FRAME_LOCKING : 0;
    made.offset = cut_suffix(text, "!elsewhere") ? UINT64_C(1) << 32 : 0;
    path = strrchr(text, '@');
    if (path) {
        char *build_id = ++path;

        path[-1] = '\0';
        take(&build_id, '#');
        for (; build_id && *build_id && module.build_id_bytes < SR_MAX_BUILD_ID_BYTES;
             build_id += 2)
            module.build_id[module.build_id_bytes++] = hex_byte(build_id);
    }
    if (path && !strcmp(path, "[jit]"))
        module.kind = SR_MODULE_JIT;
    module.path = string(path ? path : kernel ? "[kernel]" : "/bin/app");
    made.module = sr_dict_add_module(dict, &module);
    made.name = strncmp(text, "0x", 2) == 0 ? 0 : string(text);
    made.offset += made.name ? made.name : strtoull(text, NULL, 16);
    return sr_dict_add_frame(dict, &made);
}

static uint32_t stack(char *text, bool kernel)
{
    uint32_t frames[SR_MAX_STACK_FRAMES], status = SR_STACK_COMPLETE;
    size_t depth = 0;

    for (char *name; depth < SR_MAX_STACK_FRAMES && (name = take(&text, ';'));) {
        if (unquote(name)[0] == '#' && !depth)
            status = choice(sr_stack_status_names, name + 1);
        else
            frames[depth++] = frame(name, kernel);
    }
    return sr_dict_add_stack(dict, status, frames, depth);
}

static uint64_t field_value(const struct sr_field *field, char *text)
{
    bool absent = strcmp(text, "-") == 0;

    if (field->kind == SR_FIELD_STACK)
        return absent ? 0 : stack(text, field->name[0] == 'k');
    unquote(text);
    if (sr_field_is_string(field))
        return absent ? 0 : string(text);
    if (field->kind == SR_FIELD_FLAGS)
        return flags(field->names, text);
    return field->kind == SR_FIELD_CHOICE ? choice(field->names, text) : number(text);
}

static struct sr_event parse_event(const char *time, char *line)
{
    struct sr_event event = {.time_ns = (int64_t)number(time)};
    const char *type;

    event.cpu = (uint32_t)number(take(&line, ' '));
    type = take(&line, ' ');
    event.type = type ? sr_event_type_called(type) : 0;
    check(event.type != 0, "unknown event type");
    if (event.type == SR_EVENT_LOCK_BEGIN)
        event.lock.owner_tid = SR_NO_TID;
    if (event.type == SR_EVENT_THREAD || event.type == SR_EVENT_FORK)
        event.thread.parent_tid = SR_NO_TID;
    for (char *value; (value = take(&line, ' '));) {
        const struct sr_field *field = sr_schema[event.type].fields;
        const char *name = take(&value, '=');

        check(name && value, "a field lacks its value");
        while (field->name && strcmp(field->name, name) != 0)
            field++;
        check(field->name != NULL, name);
        sr_field_set(field, &event, field_value(field, value));
    }
    return event;
}

static struct sr_writer *open_writer(char *line, FILE *file)
{
    struct sr_header header = {.classes = SR_CLASS_ALL, .facts = SR_FACT_ALL};
    struct sr_writer_options options = {.sink = sr_sink_of_file(file)};
    struct sr_writer *writer = NULL;

    for (char *value; (value = take(&line, ' '));) {
        const char *key = take(&value, '=');

        check(key && value, "a header key lacks its value");
        unquote(value);
        if (strcmp(key, "start_ns") == 0)
            header.start_ns = (int64_t)number(value);
        else if (strcmp(key, "wall_offset_ns") == 0)
            header.wall_offset_ns = (int64_t)number(value);
        else if (strcmp(key, "classes") == 0)
            header.classes = flags(sr_class_names, value);
        else if (strcmp(key, "facts") == 0)
            header.facts = flags(sr_fact_names, value);
        else if (strcmp(key, "segment_events") == 0)
            options.segment_events = number(value);
        else
            check(sr_header_set(&header, key, value), key);
    }
    check(sr_writer_open(&header, dict, &options, &writer, &error), error.message);
    return writer;
}

static bool obey(struct sr_writer *writer, const char *word, char *line)
{
    struct sr_event event;

    if (strcmp(word, "round") == 0)
        return sr_writer_end_round(writer, (int64_t)number(line), &error);
    if (strcmp(word, "end") == 0)
        return sr_writer_finish(writer, (int64_t)number(line), &error);
    if (strcmp(word, "segment") == 0) {
        sr_writer_break_segment(writer);
        return true;
    }
    event = parse_event(word, line);
    return sr_writer_add(writer, &event, 1, &error);
}

int main(int argc, char **argv)
{
    FILE *file = argc == 2 ? fopen(argv[1], "wb") : NULL;
    struct sr_writer *writer = NULL;
    char *buffer = NULL;
    size_t capacity = 0;

    dict = sr_dict_new();
    check(file && dict, "usage: mktrace OUT < TEXT");
    while (getline(&buffer, &capacity, stdin) > 0) {
        char *rest = buffer, *line = take(&rest, '\n');
        const char *word = take(&line, ' ');

        if (word && !writer)
            writer = open_writer(line, file);
        else if (word)
            check(obey(writer, word, line), error.message);
    }
    free(buffer);
    sr_writer_free(writer);
    sr_dict_free(dict);
    return fclose(file) != 0;
}
