#include "format/dict_entry.h"

#include <string.h>

const char *const sr_stack_status_names[] = {
    "complete", "truncated",  "broken",   "guessed", "rate_limited", "shed",
    "nested",   "unreadable", "filtered", "guest",   "not_unwound",  NULL};

struct sr_dict *sr_dict_new(void)
{
    struct sr_dict *dict = calloc(1, sizeof(*dict));

    for (int kind = 0; dict && kind < SR_DEFINITION_KINDS; kind++) {
        dict->tables[kind].by_id = SR_MAP(uint32_t, void *);
        dict->tables[kind].by_hash = SR_MAP(uint64_t, uint32_t);
    }
    if (dict)
        dict->file_strings = sr_string_pool_new();
    return dict;
}

static struct sr_entry *entry_at(const struct sr_dict_table *table, size_t index)
{
    return *(struct sr_entry **)sr_map_value_at(&table->by_id, index);
}

void sr_dict_free(struct sr_dict *dict)
{
    if (!dict)
        return;
    for (int kind = 0; kind < SR_DEFINITION_KINDS; kind++) {
        struct sr_dict_table *table = &dict->tables[kind];

        for (size_t i = 0; i < table->by_id.count; i++)
            free(entry_at(table, i));
        sr_map_free(&table->by_id);
        sr_map_free(&table->by_hash);
    }
    sr_string_pool_free(&dict->file_strings);
    sr_array_free(&dict->renamed_frames);
    free(dict);
}

struct sr_entry *sr_dict_entry(const struct sr_dict *dict, enum sr_definition_kind kind,
                               uint32_t id)
{
    struct sr_entry **entry = id ? sr_map_find(&dict->tables[kind].by_id, &id) : NULL;

    return entry ? *entry : NULL;
}

static void note_if_shed(struct sr_shed_stacks *shed, uint32_t id, const struct sr_stack *stack)
{
    if (stack->status != SR_STACK_RATE_LIMITED && stack->status != SR_STACK_SHED &&
        stack->status != SR_STACK_NESTED && stack->status != SR_STACK_NOT_UNWOUND)
        return;
    memmove(shed->ids + 1, shed->ids, sizeof(shed->ids) - sizeof(*shed->ids));
    shed->ids[0] = id;
}

struct sr_shed_stacks sr_dict_shed_stacks(const struct sr_dict *dict)
{
    return dict->shed;
}

struct sr_entry *sr_dict_define(struct sr_dict *dict, enum sr_definition_kind kind, uint32_t id,
                                const void *content, size_t size)
{
    struct sr_dict_table *table = &dict->tables[kind];
    /* The spare byte ends a string. */
    struct sr_entry *entry = calloc(1, sizeof(*entry) + size + 1);
    struct sr_entry **place = entry ? sr_map_put(&table->by_id, &id) : NULL;

    if (!place) {
        free(entry);
        return NULL;
    }
    memcpy(entry->content, content, size);
    if (kind == SR_DEFINE_STACK)
        note_if_shed(&dict->shed, id, content);
    entry->size = (uint32_t)size;
    entry->kept_in = dict->sweep - 1;
    table->last_id = SR_MAX(table->last_id, id);
    return *place = entry;
}

/* How many of a definition's first bytes tell it from others. */
static size_t identity_bytes(enum sr_definition_kind kind, size_t size)
{
    return kind == SR_DEFINE_FRAME ? offsetof(struct sr_frame, name) : size;
}

static uint32_t find(const struct sr_dict *dict, enum sr_definition_kind kind, uint64_t hash,
                     const void *content, size_t size)
{
    const uint32_t *known = sr_map_find(&dict->tables[kind].by_hash, &hash);
    const struct sr_entry *entry = known ? sr_dict_entry(dict, kind, *known) : NULL;

    if (!entry || entry->size != size ||
        memcmp(entry->content, content, identity_bytes(kind, size)) != 0)
        return 0;
    return *known;
}

/* Of two that collide, the newer takes the hash. The cost is a second id for the older. */
static uint32_t add_new(struct sr_dict *dict, enum sr_definition_kind kind, uint64_t hash,
                        const void *content, size_t size)
{
    struct sr_dict_table *table = &dict->tables[kind];
    const struct sr_dict_meter *meter = &dict->meter;
    uint32_t owner = dict->owner, *known;
    struct sr_entry *entry;

    if (table->last_id == UINT32_MAX ||
        (meter->charge && !meter->charge(meter->context, &owner, size)))
        return 0;
    known = sr_map_put(&table->by_hash, &hash);
    entry = known ? sr_dict_define(dict, kind, table->last_id + 1, content, size) : NULL;
    if (entry) {
        entry->owner = owner;
        return *known = table->last_id;
    }
    if (meter->refund)
        meter->refund(meter->context, owner, size);
    return 0;
}

static uint32_t add(struct sr_dict *dict, enum sr_definition_kind kind, const void *content,
                    size_t size)
{
    uint64_t hash = sr_hash_bytes(content, identity_bytes(kind, size));
    uint32_t id = find(dict, kind, hash, content, size);

    if (!id)
        id = add_new(dict, kind, hash, content, size);
    sr_dict_keep(dict, kind, id);
    return id;
}

void sr_dict_set_meter(struct sr_dict *dict, struct sr_dict_meter meter)
{
    dict->meter = meter;
}

void sr_dict_set_owner(struct sr_dict *dict, uint32_t owner)
{
    dict->owner = owner;
}

uint32_t sr_dict_owner(const struct sr_dict *dict, enum sr_definition_kind kind, uint32_t id)
{
    const struct sr_entry *entry = sr_dict_entry(dict, kind, id);

    return entry ? entry->owner : 0;
}

static size_t string_bytes(const char *text, size_t max_bytes)
{
    return strnlen(text, SR_MIN(max_bytes, SR_MAX_STRING_BYTES));
}

uint32_t sr_dict_add_string(struct sr_dict *dict, const char *text, size_t max_bytes)
{
    return add(dict, SR_DEFINE_STRING, text, string_bytes(text, max_bytes));
}

uint32_t sr_dict_find_string(const struct sr_dict *dict, const char *text, size_t max_bytes)
{
    size_t size = string_bytes(text, max_bytes);

    return find(dict, SR_DEFINE_STRING, sr_hash_bytes(text, size), text, size);
}

uint32_t sr_dict_add_module(struct sr_dict *dict, const struct sr_module *module)
{
    struct sr_module clean = {.path = module->path, .kind = module->kind};

    clean.build_id_bytes = SR_MIN(module->build_id_bytes, SR_MAX_BUILD_ID_BYTES);
    memcpy(clean.build_id, module->build_id, clean.build_id_bytes);
    return add(dict, SR_DEFINE_MODULE, &clean, sizeof(clean));
}

uint32_t sr_dict_add_frame(struct sr_dict *dict, const struct sr_frame *frame)
{
    uint32_t id = add(dict, SR_DEFINE_FRAME, frame, sizeof(*frame));

    return id && frame->name && !sr_dict_name_frame(dict, id, frame->name) ? 0 : id;
}

uint32_t sr_dict_add_source_frame(struct sr_dict *dict, const char *function, const char *file,
                                  uint32_t line)
{
    struct sr_module module = {.kind = SR_MODULE_SOURCE};
    struct sr_frame frame = {0};

    if ((file && !(module.path = sr_dict_add_string(dict, file, SR_MAX_STRING_BYTES))) ||
        (function && !(frame.name = sr_dict_add_string(dict, function, SR_MAX_STRING_BYTES))) ||
        !(frame.module = sr_dict_add_module(dict, &module)))
        return 0;
    frame.offset = (uint64_t)frame.name << SR_LINE_BITS | (line >> SR_LINE_BITS ? 0 : line);
    return sr_dict_add_frame(dict, &frame);
}

uint32_t sr_dict_add_stack(struct sr_dict *dict, enum sr_stack_status status,
                           const uint32_t *frames, size_t depth)
{
    /* Laid out as struct sr_stack. */
    uint32_t words[2 + SR_MAX_STACK_FRAMES];

    words[0] = depth > SR_MAX_STACK_FRAMES ? SR_STACK_TRUNCATED : status;
    words[1] = (uint32_t)SR_MIN(depth, SR_MAX_STACK_FRAMES);
    if (depth)
        memcpy(&words[2], frames, words[1] * sizeof(*frames));
    return add(dict, SR_DEFINE_STACK, words, (2 + words[1]) * sizeof(*frames));
}

bool sr_dict_name_frame(struct sr_dict *dict, uint32_t frame, uint32_t name)
{
    struct sr_entry *entry = sr_dict_entry(dict, SR_DEFINE_FRAME, frame);
    struct sr_frame *content = entry ? (void *)entry->content : NULL;

    if (!content || content->name == name)
        return true;
    if (entry->written_in && !sr_array_push(&dict->renamed_frames, frame))
        return false;
    entry->written_in = 0;
    content->name = name;
    sr_dict_keep(dict, SR_DEFINE_STRING, name);
    return true;
}

static const void *content_of(const struct sr_dict *dict, enum sr_definition_kind kind, uint32_t id)
{
    const struct sr_entry *entry = sr_dict_entry(dict, kind, id);

    return entry ? entry->content : NULL;
}

const char *sr_dict_string(const struct sr_dict *dict, uint32_t id)
{
    const char *text = sr_string_pool_get(&dict->file_strings, id);

    return text ? text : content_of(dict, SR_DEFINE_STRING, id);
}

const struct sr_module *sr_dict_module(const struct sr_dict *dict, uint32_t id)
{
    return content_of(dict, SR_DEFINE_MODULE, id);
}

const struct sr_frame *sr_dict_frame(const struct sr_dict *dict, uint32_t id)
{
    return content_of(dict, SR_DEFINE_FRAME, id);
}

const struct sr_stack *sr_dict_stack(const struct sr_dict *dict, uint32_t id)
{
    return content_of(dict, SR_DEFINE_STACK, id);
}

size_t sr_dict_count(const struct sr_dict *dict, enum sr_definition_kind kind)
{
    return dict->tables[kind].by_id.count +
           (kind == SR_DEFINE_STRING ? dict->file_strings.count : 0);
}

bool sr_dict_visit_file_strings(const struct sr_dict *dict,
                                bool (*visit)(void *context, const char *text), void *context)
{
    return sr_string_pool_visit(&dict->file_strings, visit, context);
}

uint32_t sr_dict_id_at(const struct sr_dict *dict, enum sr_definition_kind kind, size_t index)
{
    return *(const uint32_t *)sr_map_key_at(&dict->tables[kind].by_id, index);
}

void sr_entry_visit(const struct sr_entry *entry, enum sr_definition_kind kind,
                    sr_reference_fn *visit, void *context)
{
    const void *content = entry->content;
    const struct sr_module *module = content;
    const struct sr_frame *frame = content;
    const struct sr_stack *stack = content;

    if (kind == SR_DEFINE_MODULE) {
        visit(context, SR_DEFINE_STRING, module->path);
    } else if (kind == SR_DEFINE_FRAME) {
        visit(context, SR_DEFINE_MODULE, frame->module);
        visit(context, SR_DEFINE_STRING, frame->name);
    } else if (kind == SR_DEFINE_STACK) {
        for (uint32_t i = 0; i < stack->depth; i++)
            visit(context, SR_DEFINE_FRAME, stack->frames[i]);
    }
}

static void keep(void *context, enum sr_definition_kind kind, uint32_t id)
{
    struct sr_dict *dict = context;
    struct sr_entry *entry = sr_dict_entry(dict, kind, id);

    if (entry && entry->kept_in != dict->sweep) {
        entry->kept_in = dict->sweep;
        sr_entry_visit(entry, kind, keep, dict);
    }
}

void sr_dict_keep(struct sr_dict *dict, enum sr_definition_kind kind, uint32_t id)
{
    keep(dict, kind, id);
}

bool sr_dict_is_kept(const struct sr_dict *dict, enum sr_definition_kind kind, uint32_t id)
{
    const struct sr_entry *entry = sr_dict_entry(dict, kind, id);

    return entry && entry->kept_in == dict->sweep;
}

void sr_dict_sweep(struct sr_dict *dict)
{
    for (int kind = 0; kind < SR_DEFINITION_KINDS; kind++) {
        struct sr_dict_table *table = &dict->tables[kind];

        for (size_t i = table->by_id.count; i--;) {
            struct sr_entry *entry = entry_at(table, i);
            uint32_t id = sr_dict_id_at(dict, kind, i);
            uint64_t hash;

            if (entry->kept_in == dict->sweep)
                continue;
            hash = sr_hash_bytes(entry->content, identity_bytes(kind, entry->size));
            sr_map_remove(&table->by_hash, &hash);
            sr_map_remove(&table->by_id, &id);
            if (dict->meter.refund)
                dict->meter.refund(dict->meter.context, entry->owner, entry->size);
            free(entry);
        }
    }
    dict->sweep++;
}

const char *sr_frame_module_name(const struct sr_dict *dict, uint32_t frame_id)
{
    const struct sr_frame *frame = sr_dict_frame(dict, frame_id);
    const struct sr_module *module = frame ? sr_dict_module(dict, frame->module) : NULL;
    const char *path = module ? sr_dict_string(dict, module->path) : NULL;

    if (!path || !*path)
        return NULL;

    const char *slash = strrchr(path, '/');

    return slash && slash[1] ? slash + 1 : path;
}
