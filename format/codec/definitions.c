#include "format/codec/definitions.h"

#include "format/dict_entry.h"

#include <string.h>

void sr_definitions_start_segment(struct sr_definitions *definitions)
{
    definitions->segment = ++definitions->dict->segment;
}

static void put_content(struct sr_buffer *out, enum sr_definition_kind kind,
                        const struct sr_entry *entry)
{
    const void *content = entry->content;
    const struct sr_module *module = content;
    const struct sr_frame *frame = content;
    const struct sr_stack *stack = content;

    switch (kind) {
    case SR_DEFINE_STRING:
        sr_put_bytes(out, content, entry->size);
        break;
    case SR_DEFINE_MODULE:
        sr_put_varint(out, module->path);
        sr_put_varint(out, module->kind);
        sr_put_varint(out, module->build_id_bytes);
        sr_put_bytes(out, module->build_id, module->build_id_bytes);
        break;
    case SR_DEFINE_FRAME:
        sr_put_varint(out, frame->module);
        sr_put_varint(out, frame->flags);
        sr_put_varint(out, frame->name);
        sr_put_varint(out, frame->offset);
        break;
    default:
        sr_put_varint(out, stack->status);
        sr_put_varint(out, stack->depth);
        for (uint32_t i = 0; i < stack->depth; i++)
            sr_put_varint(out, stack->frames[i]);
    }
}

static void put_record(struct sr_definitions *definitions, enum sr_definition_kind kind,
                       uint32_t id)
{
    struct sr_buffer *records = &definitions->records[kind];

    sr_put_varint(records, kind);
    sr_put_varint(records, id);
    sr_put_sized(records, &definitions->scratch);
}

static void store_file_string(struct sr_definitions *definitions, uint32_t id)
{
    const char *text =
        sr_string_pool_get_once(&definitions->dict->file_strings, id, definitions->segment);

    if (!text)
        return;
    sr_put_bytes(&definitions->scratch, text, strlen(text));
    put_record(definitions, SR_DEFINE_STRING, id);
}

static void store(void *context, enum sr_definition_kind kind, uint32_t id)
{
    struct sr_definitions *definitions = context;
    struct sr_entry *entry = sr_dict_entry(definitions->dict, kind, id);

    if (!entry && kind == SR_DEFINE_STRING)
        store_file_string(definitions, id);
    if (!entry || entry->written_in == definitions->segment)
        return;
    entry->written_in = definitions->segment;
    sr_entry_visit(entry, kind, store, definitions);
    put_content(&definitions->scratch, kind, entry);
    put_record(definitions, kind, id);
}

void sr_definitions_need(struct sr_definitions *definitions, enum sr_definition_kind kind,
                         uint32_t id)
{
    sr_dict_keep(definitions->dict, kind, id);
    store(definitions, kind, id);
}

void sr_definitions_need_renamed(struct sr_definitions *definitions)
{
    struct sr_dict *dict = definitions->dict;

    for (size_t i = 0; i < dict->renamed_frames.count; i++)
        store(definitions, SR_DEFINE_FRAME, dict->renamed_frames.items[i]);
    dict->renamed_frames.count = 0;
}

void sr_definitions_free(struct sr_definitions *definitions)
{
    for (int kind = 0; kind < SR_DEFINITION_KINDS; kind++)
        sr_buffer_free(&definitions->records[kind]);
    sr_buffer_free(&definitions->scratch);
}

void sr_definition_skip(struct sr_cursor *records)
{
    sr_take_varint(records, UINT64_MAX);
    sr_take_varint(records, UINT64_MAX);
    sr_take_sized(records);
}

static uint32_t take_u32(struct sr_cursor *record)
{
    return (uint32_t)sr_take_varint(record, UINT32_MAX);
}

/* An id keeps its first meaning. False if memory ran out. */
static bool define(struct sr_dict *dict, enum sr_definition_kind kind, uint32_t id,
                   const void *content, size_t size)
{
    return sr_dict_entry(dict, kind, id) || sr_dict_define(dict, kind, id, content, size);
}

static bool take_string(struct sr_cursor *record, struct sr_dict *dict, uint32_t id)
{
    size_t size = sr_cursor_left(record);
    uint32_t *last_id = &dict->tables[SR_DEFINE_STRING].last_id;

    record->failed |= size > SR_MAX_STRING_BYTES || memchr(record->at, 0, size);
    if (record->failed || sr_dict_string(dict, id))
        return true;
    *last_id = SR_MAX(*last_id, id);
    return sr_string_pool_add(&dict->file_strings, id, record->at, size);
}

static bool take_module(struct sr_cursor *record, struct sr_dict *dict, uint32_t id)
{
    struct sr_module module = {0};
    const uint8_t *build_id;

    module.path = take_u32(record);
    module.kind = take_u32(record);
    if (module.kind > SR_MODULE_SOURCE)
        module.kind = SR_MODULE_USER;
    module.build_id_bytes = (uint32_t)sr_take_varint(record, SR_MAX_BUILD_ID_BYTES);
    build_id = sr_take_bytes(record, module.build_id_bytes);
    if (build_id)
        memcpy(module.build_id, build_id, module.build_id_bytes);
    return define(dict, SR_DEFINE_MODULE, id, &module, sizeof(module));
}

static bool take_frame(struct sr_cursor *record, struct sr_dict *dict, uint32_t id)
{
    const struct sr_frame *known = sr_dict_frame(dict, id);
    struct sr_frame frame = {0};

    frame.module = take_u32(record);
    frame.flags = take_u32(record);
    frame.name = take_u32(record);
    frame.offset = sr_take_varint(record, UINT64_MAX);
    /* Only the same frame may bring a name. */
    if (known && (known->module != frame.module || known->offset != frame.offset))
        return true;
    return define(dict, SR_DEFINE_FRAME, id, &frame, sizeof(frame)) &&
           (!frame.name || sr_dict_name_frame(dict, id, frame.name));
}

static bool take_stack(struct sr_cursor *record, struct sr_dict *dict, uint32_t id)
{
    /* Laid out as struct sr_stack. */
    uint32_t words[2 + SR_MAX_STACK_FRAMES];

    words[0] = take_u32(record);
    if (words[0] >= SR_STACK_STATUSES)
        words[0] = SR_STACK_BROKEN;
    words[1] = (uint32_t)sr_take_varint(record, SR_MAX_STACK_FRAMES);
    for (uint32_t i = 0; i < words[1]; i++)
        words[2 + i] = take_u32(record);
    return define(dict, SR_DEFINE_STACK, id, words, (2 + words[1]) * sizeof(*words));
}

static uint64_t count_all(const struct sr_dict *dict)
{
    uint64_t count = 0;

    for (int kind = 0; kind < SR_DEFINITION_KINDS; kind++)
        count += sr_dict_count(dict, kind);
    return count;
}

bool sr_definitions_take(struct sr_cursor body, struct sr_dict *dict, uint64_t max_count,
                         struct sr_error *err)
{
    static bool (*const take[SR_DEFINITION_KINDS])(struct sr_cursor *, struct sr_dict *,
                                                   uint32_t) = {take_string, take_module,
                                                                take_frame, take_stack};

    while (sr_cursor_left(&body)) {
        uint64_t kind = sr_take_varint(&body, UINT64_MAX);
        uint32_t id = take_u32(&body);
        struct sr_cursor record = sr_take_sized(&body);

        if (id && kind < SR_DEFINITION_KINDS && !take[kind](&record, dict, id))
            return sr_fail_memory(err);
        if (!id || record.failed)
            return sr_fail(err, SR_BAD_INPUT, "a definition is malformed or past a limit");
        if (count_all(dict) > max_count)
            return sr_fail(err, SR_BAD_INPUT,
                           "it has more definitions than the limit for its size");
    }
    return true;
}
