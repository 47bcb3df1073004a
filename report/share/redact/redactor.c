#include "report/share/redact/redactor.h"

#include "base/units.h"
#include "format/schema.h"
#include "report/replay/filter.h"
#include "report/share/copy.h"
#include "report/share/redact/kernel_names.h"
#include "report/share/redact/kernel_words.h"
#include "report/share/redact/mixing.h"
#include "sites/traits.h"

#include <inttypes.h>
#include <string.h>

/* A BPF program is in the kernel, but the rest of its name is its author's. */
#define BPF_PREFIX "bpf_prog_"
/* Above any offset in a file, and any that stands for one. */
#define HIDDEN_OFFSETS (UINT64_C(1) << 52)
#define MOST_THREAD_NAME_MEMOS 8192

/* What the new id of a definition is remembered by. The first values are field kinds. */
enum {
    AS_MODULE = 100,
    AS_FRAME,
};

struct memo_key {
    uint32_t use, id;
};

struct redactor {
    const struct sr_redaction *options;
    const struct sr_dict *from;
    struct sr_dict *to;
    struct sr_kernel_names kernel_names;
    struct sr_map memos, thread_name_memos; /* The second are forgotten when they are many. */
    SR_ARRAY(char) text;
    struct sr_mixing mixing;
    uint64_t hidden_offsets;
    bool out_of_memory; /* Sticks, so that the functions below can return plain ids. */
};

static uint32_t checked(struct redactor *redactor, uint32_t id)
{
    redactor->out_of_memory |= !id;
    return id;
}

static bool matches(const sr_patterns *patterns, const char *text)
{
    for (size_t i = 0; i < patterns->count; i++) {
        if (!strcmp(patterns->items[i], text) || sr_glob_matches(patterns->items[i], text))
            return true;
    }
    return false;
}

static bool stays(const struct redactor *redactor, const char *text, bool is_public)
{
    return !*text || (!matches(&redactor->options->hide, text) &&
                      (is_public || matches(&redactor->options->keep, text)));
}

static struct sr_pseudonym pseudonym_of(struct redactor *redactor, enum sr_name_kind kind,
                                        const char *name)
{
    struct sr_pseudonym pseudonym = {0};

    checked(redactor,
            sr_pseudonyms_get(redactor->options->pseudonyms, kind, name, strlen(name), &pseudonym));
    return pseudonym;
}

static uint32_t add_string(struct redactor *redactor, const char *text)
{
    return checked(redactor, sr_dict_add_string(redactor->to, text, SR_MAX_STRING_BYTES));
}

/* The one test that lets a name stay for what it is used as. */
static bool is_believed(const struct redactor *redactor, bool seems_public)
{
    return seems_public && !redactor->mixing.suspected;
}

static uint32_t add_name(struct redactor *redactor, enum sr_name_kind kind, const char *name,
                         bool seems_public)
{
    if (stays(redactor, name, is_believed(redactor, seems_public)))
        return add_string(redactor, name);
    return add_string(redactor, pseudonym_of(redactor, kind, name).text);
}

/* The end of a kernel thread's long name often tells of a volume, an interface or a server. */
static uint32_t add_thread_name(struct redactor *redactor, const char *name)
{
    if (!stays(redactor, name, false) && stays(redactor, name, true) &&
        sr_has_only_kernel_words(name, SR_COMM_BYTES) &&
        is_believed(redactor, sr_kernel_names_has(&redactor->kernel_names, name)))
        return checked(redactor, sr_dict_add_string(redactor->to, name, SR_COMM_BYTES));
    return add_name(redactor, SR_NAME_THREAD, name, false);
}

/* Keeps a NUL after the text. */
static void append(struct redactor *redactor, const char *text)
{
    size_t bytes = strlen(text);

    if (!checked(redactor, sr_array_reserve(&redactor->text, bytes + 1)))
        return;
    memcpy(redactor->text.items + redactor->text.count, text, bytes + 1);
    redactor->text.count += bytes;
}

/* Replaces a path name by name, so that what was below a cgroup still is, and a file in two
 * folders still has one name. A pattern may match one name, or the whole path. */
static uint32_t add_path(struct redactor *redactor, const char *path, enum sr_name_kind kind,
                         enum sr_name_kind last_kind)
{
    bool hidden = matches(&redactor->options->hide, path), kept = stays(redactor, path, false);
    char *names = strdup(path);

    redactor->text.count = 0;
    checked(redactor, names != NULL);
    for (char *name = names, *slash; name; name = slash ? slash + 1 : NULL) {
        slash = strchr(name, '/');
        if (slash)
            *slash = '\0';
        if (!*name || (!hidden && stays(redactor, name, kept)))
            append(redactor, name);
        else
            append(redactor, pseudonym_of(redactor, slash ? kind : last_kind, name).text);
        append(redactor, slash ? "/" : "");
    }
    free(names);
    return redactor->out_of_memory ? 0 : add_string(redactor, redactor->text.items);
}

/* The port tells which service was called, and nothing of whose it is. */
static uint32_t add_object_name(struct redactor *redactor, const char *name)
{
    const char *colon = strrchr(name, ':');
    size_t digits = colon ? strspn(colon + 1, "0123456789") : 0;
    char text[64];

    if (strchr(name, '/'))
        return add_path(redactor, name, SR_NAME_FOLDER, SR_NAME_FILE);
    if (!digits || digits > 5 || colon[1 + digits] || colon == name ||
        name[strspn(name, "0123456789abcdef.:[]")] || strlen(name) >= sizeof(text))
        return add_name(redactor, SR_NAME_LABEL, name, false);
    snprintf(text, sizeof(text), "%.*s", (int)(colon - name), name);
    if (stays(redactor, text, false))
        return add_string(redactor, name);
    snprintf(text, sizeof(text), "%s%s", pseudonym_of(redactor, SR_NAME_ADDRESS, text).text, colon);
    return add_string(redactor, text);
}

static uint32_t translate_string(struct redactor *redactor, enum sr_field_kind kind, uint32_t id)
{
    const char *text = sr_dict_string(redactor->from, id);

    switch (kind) {
    case SR_FIELD_THREAD_NAME:
        return add_thread_name(redactor, text);
    case SR_FIELD_CGROUP_PATH:
        return add_path(redactor, text, SR_NAME_CGROUP, SR_NAME_CGROUP);
    case SR_FIELD_KERNEL_NAME:
        return add_name(redactor, SR_NAME_KERNEL, text, sr_mixing_spares(&redactor->mixing, id));
    case SR_FIELD_IRQ_NAME:
        return add_name(redactor, SR_NAME_KERNEL, text,
                        sr_mixing_spares(&redactor->mixing, id) &&
                            sr_has_only_kernel_words(text, SIZE_MAX));
    case SR_FIELD_CPU_LIST:
        return is_believed(redactor, !text[strspn(text, "0123456789,-")])
                   ? add_string(redactor, text)
                   : 0;
    case SR_FIELD_FILE_PATH:
        return add_path(redactor, text, SR_NAME_FOLDER, SR_NAME_FILE);
    case SR_FIELD_DEVICE_NAME:
        return add_name(redactor, SR_NAME_DEVICE, text, false);
    case SR_FIELD_OBJECT_NAME:
        return add_object_name(redactor, text);
    case SR_FIELD_LABEL:
        return add_name(redactor, SR_NAME_LABEL, text, false);
    case SR_FIELD_NUMBER:
    case SR_FIELD_SIGNED:
    case SR_FIELD_CHOICE:
    case SR_FIELD_FLAGS:
    case SR_FIELD_TID:
    case SR_FIELD_CPU:
    case SR_FIELD_STACK:
    case SR_FIELD_PRIVATE_NUMBER:
        break;
    }
    return 0;
}

static const char *path_of(const struct redactor *redactor, const struct sr_module *module)
{
    const char *path = module ? sr_dict_string(redactor->from, module->path) : NULL;

    return path ? path : "";
}

static const char *file_of(const char *path)
{
    const char *slash = strrchr(path, '/');

    return slash ? slash + 1 : path;
}

static bool file_matches(const sr_patterns *patterns, const char *path)
{
    return *path && (matches(patterns, path) || matches(patterns, file_of(path)));
}

static bool is_kept_file(const struct redactor *redactor, const struct sr_module *module)
{
    const char *path = path_of(redactor, module);

    return file_matches(&redactor->options->keep, path) &&
           !file_matches(&redactor->options->hide, path);
}

static bool is_kernels(const struct redactor *redactor, const struct sr_module *module)
{
    return module && (module->kind == SR_MODULE_KERNEL || module->kind == SR_MODULE_VDSO) &&
           !strstr(path_of(redactor, module), BPF_PREFIX) &&
           !file_matches(&redactor->options->hide, path_of(redactor, module));
}

/* The new id spells its pseudonym's number, and is as long as the old one or four bytes. */
static void replace_build_id(struct redactor *redactor, const struct sr_module *module,
                             struct sr_module *copy)
{
    char hex[2 * SR_MAX_BUILD_ID_BYTES + 1];
    uint32_t number;

    sr_store_hex(hex, module->build_id, module->build_id_bytes);
    number = pseudonym_of(redactor, SR_NAME_BUILD, hex).number;
    copy->build_id_bytes = SR_MAX(module->build_id_bytes, 4);
    for (size_t i = copy->build_id_bytes; number; number >>= 8)
        copy->build_id[--i] = (uint8_t)number;
}

static uint32_t translate_module(struct redactor *redactor, const struct sr_module *module)
{
    const char *path = path_of(redactor, module);
    struct sr_module copy = {.kind = module->kind};

    if (is_kernels(redactor, module) && !strchr(path, '/') &&
        sr_mixing_spares(&redactor->mixing, module->path))
        copy.path = add_string(redactor, path);
    else if (module->path)
        copy.path = add_path(redactor, path, SR_NAME_FOLDER,
                             sr_is_system_library(file_of(path)) ? SR_NAME_SYSTEM : SR_NAME_FILE);
    if (is_believed(redactor, is_kept_file(redactor, module))) {
        copy.build_id_bytes = module->build_id_bytes;
        memcpy(copy.build_id, module->build_id, module->build_id_bytes);
    } else if (module->build_id_bytes) {
        replace_build_id(redactor, module, &copy);
    }
    return checked(redactor, sr_dict_add_module(redactor->to, &copy));
}

/* Findings tell a mutex from a condition, and a program's own functions from its ways to wait, by
 * their names. So a pseudonym ends with what its name told of that. */
static uint32_t add_function(struct redactor *redactor, uint32_t id, const struct sr_module *module)
{
    const char *name = sr_dict_string(redactor->from, id);
    bool is_bpf = strncmp(name, BPF_PREFIX, strlen(BPF_PREFIX)) == 0;
    bool is_public =
        sr_is_main(name) || is_believed(redactor, is_kept_file(redactor, module)) ||
        (is_kernels(redactor, module) && !is_bpf && sr_mixing_spares(&redactor->mixing, id));
    const char *prefix = is_bpf ? BPF_PREFIX : "";
    char text[sizeof(BPF_PREFIX) + sizeof(struct sr_pseudonym) + sizeof(struct sr_tags)];

    if (stays(redactor, name, is_public))
        return add_string(redactor, name);
    snprintf(text, sizeof(text), "%s%s%s", prefix,
             pseudonym_of(redactor, SR_NAME_FUNCTION, name + strlen(prefix)).text,
             sr_tags_of(path_of(redactor, module), name).text);
    return add_string(redactor, text);
}

/* A frame without a name can still tell by its file how it waits. */
static uint32_t add_nameless(struct redactor *redactor, const struct sr_frame *frame,
                             const struct sr_module *module)
{
    struct sr_tags tags = sr_tags_of(path_of(redactor, module), "");
    char text[sizeof(struct sr_pseudonym) + sizeof(tags)];

    if (!strstr(tags.text, ".on-"))
        return 0;
    snprintf(text, sizeof(text), "+0x%" PRIx64, frame->offset);
    snprintf(text, sizeof(text), "%s%s", pseudonym_of(redactor, SR_NAME_FUNCTION, text).text,
             tags.text);
    return add_string(redactor, text);
}

/* A few offsets tell which binary this is, and so its functions, to anyone who has a copy. Reports
 * show only those of frames without a name, so only those need a pseudonym. */
static uint64_t translate_offset(struct redactor *redactor, const struct sr_frame *frame,
                                 const struct sr_module *module)
{
    const char *name = sr_dict_string(redactor->from, frame->name);
    char text[24];

    if (is_believed(redactor, is_kernels(redactor, module) || is_kept_file(redactor, module)))
        return frame->offset;
    if (module && module->kind == SR_MODULE_SOURCE)
        return (uint64_t)redactor->hidden_offsets++ << SR_LINE_BITS;
    if ((name && *name) || !*path_of(redactor, module))
        return HIDDEN_OFFSETS + redactor->hidden_offsets++;
    snprintf(text, sizeof(text), "+0x%" PRIx64, frame->offset);
    return SR_OFFSET_PSEUDONYMS + pseudonym_of(redactor, SR_NAME_OFFSET, text).number;
}

static uint32_t translate(struct redactor *redactor, uint32_t use, uint32_t id);

static uint32_t translate_frame(struct redactor *redactor, const struct sr_frame *frame)
{
    const struct sr_module *module = sr_dict_module(redactor->from, frame->module);
    const char *name = sr_dict_string(redactor->from, frame->name);
    struct sr_frame copy = {
        .offset = translate_offset(redactor, frame, module),
        .module = translate(redactor, AS_MODULE, frame->module),
        .flags = frame->flags & (SR_FRAME_SCHEDULER | SR_FRAME_LOCKING),
    };

    if (name)
        copy.name = add_function(redactor, frame->name, module);
    else if (!is_kept_file(redactor, module))
        copy.name = add_nameless(redactor, frame, module);
    return checked(redactor, sr_dict_add_frame(redactor->to, &copy));
}

static uint32_t translate_stack(struct redactor *redactor, const struct sr_stack *stack)
{
    uint32_t frames[SR_MAX_STACK_FRAMES];

    for (uint32_t i = 0; i < stack->depth; i++)
        frames[i] = translate(redactor, AS_FRAME, stack->frames[i]);
    return checked(redactor, sr_dict_add_stack(redactor->to, stack->status, frames, stack->depth));
}

static uint32_t translate_anew(struct redactor *redactor, uint32_t use, uint32_t id)
{
    const struct sr_dict *from = redactor->from;

    if (use == AS_MODULE)
        return sr_dict_module(from, id) ? translate_module(redactor, sr_dict_module(from, id)) : 0;
    if (use == AS_FRAME)
        return sr_dict_frame(from, id) ? translate_frame(redactor, sr_dict_frame(from, id)) : 0;
    if (use == SR_FIELD_STACK)
        return sr_dict_stack(from, id) ? translate_stack(redactor, sr_dict_stack(from, id)) : 0;
    return sr_dict_string(from, id) ? translate_string(redactor, use, id) : 0;
}

static uint32_t translate(struct redactor *redactor, uint32_t use, uint32_t id)
{
    const struct memo_key key = {use, id};
    struct sr_map *memos =
        use == SR_FIELD_THREAD_NAME ? &redactor->thread_name_memos : &redactor->memos;
    uint32_t *memo = id ? sr_map_find(memos, &key) : &id;
    uint32_t translated;

    if (memo)
        return *memo;
    translated = translate_anew(redactor, use, id);
    memo = sr_map_put(memos, &key);
    if (checked(redactor, memo != NULL))
        *memo = translated;
    return translated;
}

static enum sr_definition_kind kind_for(uint32_t use)
{
    if (use == AS_MODULE)
        return SR_DEFINE_MODULE;
    if (use == AS_FRAME)
        return SR_DEFINE_FRAME;
    return use == SR_FIELD_STACK ? SR_DEFINE_STACK : SR_DEFINE_STRING;
}

static bool forget_thread_names(void *context)
{
    struct redactor *redactor = context;

    if (redactor->thread_name_memos.count <
        SR_MAX(MOST_THREAD_NAME_MEMOS, redactor->memos.count / 4))
        return false;
    sr_map_clear(&redactor->thread_name_memos);
    for (size_t i = 0; i < redactor->memos.count; i++) {
        const struct memo_key *key = sr_map_key_at(&redactor->memos, i);

        sr_dict_keep(redactor->to, kind_for(key->use),
                     *(const uint32_t *)sr_map_value_at(&redactor->memos, i));
    }
    return true;
}

static uint64_t known_flags(const struct sr_field *field)
{
    uint64_t mask = 0;

    for (const char *const *name = field->names; *name; name++)
        mask = mask << 1 | 1;
    return mask;
}

static uint64_t redact_field(struct redactor *redactor, const struct sr_field *field,
                             uint64_t value)
{
    switch (field->kind) {
    case SR_FIELD_NUMBER:
    case SR_FIELD_SIGNED:
    case SR_FIELD_CHOICE:
    case SR_FIELD_TID:
    case SR_FIELD_CPU:
        return value;
    case SR_FIELD_PRIVATE_NUMBER:
        return 0;
    case SR_FIELD_FLAGS:
        return value ? value & known_flags(field) : 0;
    default:
        return translate(redactor, field->kind, (uint32_t)value);
    }
}

static bool redact_event(void *context, struct sr_event *event, struct sr_error *err)
{
    struct redactor *redactor = context;
    const struct sr_event original = *event;

    memset(event->words, 0, sizeof(event->words));
    for (const struct sr_field *field = sr_schema[event->type].fields; field->name; field++)
        sr_field_set(field, event, redact_field(redactor, field, sr_field_get(field, &original)));
    /* A program's own id gives way to rec's count. */
    if (event->type == SR_EVENT_REQUEST_BEGIN && event->request.flags & SR_REQUEST_HAS_ID)
        event->request.id_low = event->request.serial;
    return !redactor->out_of_memory || sr_fail_memory(err);
}

/* NULL drops the property. `spare` may hold the result. */
static const char *redact_property(struct redactor *redactor, const struct sr_property *property,
                                   struct sr_pseudonym *spare)
{
    static const char *const public_keys[] = {"kernel",    "machine",        "writer",  "source",
                                              "sample_hz", "budget_percent", "missing", NULL};
    /* That the recording was filtered matters to a reader; by what is private. */
    static const char *const filter_keys[] = {"work", "focus", NULL};
    bool is_public = sr_name_find(public_keys, property->key) >= 0;

    if (is_public || sr_name_find(filter_keys, property->key) >= 0)
        return stays(redactor, property->value, is_public) ? property->value : "(redacted)";
    if (strcmp(property->key, "host") != 0)
        return NULL;
    if (stays(redactor, property->value, false))
        return property->value;
    *spare = pseudonym_of(redactor, SR_NAME_HOST, property->value);
    return spare->text;
}

static void redact_header(struct redactor *redactor, const struct sr_header *header,
                          struct sr_header *copy)
{
    copy->start_ns = header->start_ns;
    copy->wall_offset_ns = header->wall_offset_ns;
    copy->classes = header->classes & SR_CLASS_ALL;
    copy->facts = header->facts & SR_FACT_ALL;
    for (size_t i = 0; i < header->property_count; i++) {
        struct sr_pseudonym spare;
        const char *value = redact_property(redactor, &header->properties[i], &spare);

        if (value)
            sr_header_set(copy, header->properties[i].key, value);
    }
    sr_header_set(copy, "redacted", "yes");
}

static bool avoid_name(void *pseudonyms, const char *text)
{
    return sr_pseudonyms_avoid(pseudonyms, text);
}

static bool note_event(void *context, const struct sr_event *event, struct sr_error *err)
{
    struct redactor *redactor = context;

    return (sr_mixing_note(&redactor->mixing, event) || sr_fail_memory(err)) &&
           sr_kernel_names_visit(&redactor->kernel_names, event, err);
}

static bool survey(struct redactor *redactor, struct sr_reader *reader, struct sr_error *err)
{
    if (!sr_copy_survey(reader, 0, INT64_MAX, note_event, redactor, err))
        return false;
    sr_kernel_names_finish(&redactor->kernel_names);
    return sr_mixing_finish(&redactor->mixing, redactor->from) || sr_fail_memory(err);
}

bool sr_redact(struct sr_reader *reader, struct sr_redaction *redaction, struct sr_sink sink,
               struct sr_error *err)
{
    struct redactor redactor = {
        .options = redaction,
        .from = sr_reader_dict(reader),
        .to = sr_dict_new(),
        .kernel_names = sr_kernel_names_of(sr_reader_dict(reader)),
        .mixing = sr_mixing_of(reader),
        .memos = SR_MAP(struct memo_key, uint32_t),
        .thread_name_memos = SR_MAP(struct memo_key, uint32_t),
    };
    struct sr_header header = {0};
    const struct sr_copy_options copying = {
        .command = "redact",
        .sink = sink,
        .header = &header,
        .dict = redactor.to,
        .compression_level = SR_SHARING_COMPRESSION,
        .rewrite = redact_event,
        .wants_sweep = forget_thread_names,
        .context = &redactor,
    };
    bool ok = (redactor.to || sr_fail_memory(err)) && survey(&redactor, reader, err);

    if (ok) {
        redaction->distrusted = redactor.mixing.suspected;
        checked(&redactor,
                sr_dict_visit_file_strings(redactor.from, avoid_name, redaction->pseudonyms));
        redact_header(&redactor, sr_reader_header(reader), &header);
        ok = (!redactor.out_of_memory || sr_fail_memory(err)) &&
             sr_copy_trace(reader, &copying, NULL, err);
    }
    sr_dict_free(redactor.to);
    sr_kernel_names_free(&redactor.kernel_names);
    sr_mixing_free(&redactor.mixing);
    sr_map_free(&redactor.memos);
    sr_map_free(&redactor.thread_name_memos);
    sr_array_free(&redactor.text);
    return ok;
}
