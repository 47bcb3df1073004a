/* Stacks and kernel symbols as Perfetto's interned data, each defined before its first use. */
#include "report/export/perfetto.h"
#include "report/print/frames.h"

/* clang-format off */
enum {
    FUNCTION_NAMES = 5, FRAMES = 6, CALLSTACKS = 7, BUILD_IDS = 16, MAPPING_PATHS = 17,
    MAPPINGS = 19, KERNEL_SYMBOLS = 26,
    ID = 1, STRING_TEXT = 2,
    FRAME_FUNCTION = 2, FRAME_MAPPING = 3, FRAME_OFFSET = 4,
    CALLSTACK_FRAME = 2,
    MAPPING_BUILD_ID = 2, MAPPING_PATH = 7,
};
/* clang-format on */

/* Ids of the trace are used as they are, plus one: Perfetto's start at 1, and ours may be 0. */
static uint64_t id_of(uint32_t id)
{
    return (uint64_t)id + 1;
}

static bool is_new(struct sr_perfetto *perfetto, unsigned kind, uint32_t id)
{
    uint64_t key = (uint64_t)kind << 32 | id;
    size_t count = perfetto->interned.count;

    perfetto->packet.failed |= !sr_map_put(&perfetto->interned, &key);
    return perfetto->interned.count > count;
}

static size_t begin_entry(struct sr_proto *packet, unsigned kind, uint64_t id)
{
    size_t mark = sr_proto_begin(packet, kind);

    sr_proto_uint(packet, ID, id);
    return mark;
}

static void put_string(struct sr_proto *packet, unsigned kind, uint32_t id, const char *text)
{
    size_t mark = begin_entry(packet, kind, id_of(id));

    sr_proto_text(packet, STRING_TEXT, text);
    sr_proto_end(packet, mark);
}

static void put_mapping(struct sr_perfetto *perfetto, uint32_t id)
{
    const struct sr_dict *dict = perfetto->input->dict;
    const struct sr_module *module = sr_dict_module(dict, id);
    const char *path = module ? sr_dict_string(dict, module->path) : NULL;
    struct sr_proto *packet = &perfetto->packet;

    /* Perfetto puts a slash before each part of a path. */
    put_string(packet, MAPPING_PATHS, id, path ? path + (*path == '/') : "unknown");

    size_t mark = begin_entry(packet, BUILD_IDS, id_of(id));

    sr_proto_bytes(packet, STRING_TEXT, module ? module->build_id : NULL,
                   module ? module->build_id_bytes : 0);
    sr_proto_end(packet, mark);
    mark = begin_entry(packet, MAPPINGS, id_of(id));
    sr_proto_uint(packet, MAPPING_BUILD_ID, id_of(id));
    sr_proto_uint(packet, MAPPING_PATH, id_of(id));
    sr_proto_end(packet, mark);
}

static void put_frame(struct sr_perfetto *perfetto, uint32_t id, const char *name)
{
    const struct sr_frame *frame = sr_dict_frame(perfetto->input->dict, id);
    struct sr_proto *packet = &perfetto->packet;
    uint32_t module = frame ? frame->module : 0;

    if (is_new(perfetto, MAPPINGS, module))
        put_mapping(perfetto, module);
    put_string(packet, FUNCTION_NAMES, id, name);

    size_t mark = begin_entry(packet, FRAMES, id_of(id));

    sr_proto_uint(packet, FRAME_FUNCTION, id_of(id));
    sr_proto_uint(packet, FRAME_MAPPING, id_of(module));
    sr_proto_uint(packet, FRAME_OFFSET, frame ? frame->offset : 0);
    sr_proto_end(packet, mark);
}

/* The frame that marks a partial stack. */
static uint32_t mark_of(const struct sr_stack *stack)
{
    return UINT32_MAX - stack->status;
}

static void put_new_frames(struct sr_perfetto *perfetto, uint32_t id)
{
    const struct sr_dict *dict = perfetto->input->dict;
    const struct sr_stack *stack = sr_dict_stack(dict, id);
    struct sr_frame_label label;

    for (uint32_t i = 0; stack && i < stack->depth; i++)
        if (is_new(perfetto, FRAMES, stack->frames[i]))
            put_frame(perfetto, stack->frames[i], sr_frame_name(dict, stack->frames[i], &label));
    if (stack && sr_stack_mark(dict, id, &label) && is_new(perfetto, FRAMES, mark_of(stack)))
        put_frame(perfetto, mark_of(stack), label.text);
}

static void list_frames(struct sr_proto *packet, const struct sr_stack *stack)
{
    if (stack && stack->status != SR_STACK_COMPLETE)
        sr_proto_uint(packet, CALLSTACK_FRAME, id_of(mark_of(stack)));
    for (uint32_t i = stack ? stack->depth : 0; i-- > 0;)
        sr_proto_uint(packet, CALLSTACK_FRAME, id_of(stack->frames[i]));
}

static void put_callstack(struct sr_perfetto *perfetto, uint64_t id, uint32_t kernel_stack,
                          uint32_t user_stack)
{
    struct sr_proto *packet = sr_perfetto_begin(perfetto, SR_PACKET_INTERNED_DATA, -1);

    put_new_frames(perfetto, user_stack);
    put_new_frames(perfetto, kernel_stack);

    size_t mark = begin_entry(packet, CALLSTACKS, id);

    list_frames(packet, sr_dict_stack(perfetto->input->dict, user_stack));
    list_frames(packet, sr_dict_stack(perfetto->input->dict, kernel_stack));
    sr_proto_end(packet, mark);
    sr_perfetto_end(perfetto);
}

uint64_t sr_perfetto_callstack(struct sr_perfetto *perfetto, uint32_t kernel_stack,
                               uint32_t user_stack)
{
    const struct sr_dict *dict = perfetto->input->dict;
    uint64_t key = (uint64_t)kernel_stack << 32 | user_stack;

    if (!sr_stack_depth(dict, kernel_stack) && !sr_stack_depth(dict, user_stack))
        return 0;

    uint64_t *id = sr_map_put(&perfetto->callstacks, &key);

    if (!id) {
        perfetto->packet.failed = true;
        return 0;
    }
    if (*id == 0) {
        *id = perfetto->callstacks.count;
        put_callstack(perfetto, *id, kernel_stack, user_stack);
    }
    return *id;
}

uint64_t sr_perfetto_kernel_symbol(struct sr_perfetto *perfetto, uint32_t name)
{
    const char *text = sr_dict_string(perfetto->input->dict, name);

    if (!text)
        return 0;
    if (is_new(perfetto, KERNEL_SYMBOLS, name)) {
        put_string(sr_perfetto_begin(perfetto, SR_PACKET_INTERNED_DATA, -1), KERNEL_SYMBOLS, name,
                   text);
        sr_perfetto_end(perfetto);
    }
    return id_of(name);
}
