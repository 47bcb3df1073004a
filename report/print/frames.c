#include "report/print/frames.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#define UNKNOWN "[unknown]"

const char *sr_frame_name(const struct sr_dict *dict, uint32_t frame_id,
                          struct sr_frame_label *label)
{
    const struct sr_frame *frame = sr_dict_frame(dict, frame_id);

    if (!frame)
        return UNKNOWN;

    const char *name = sr_dict_string(dict, frame->name);

    if (name && *name)
        return name;

    const char *module = sr_frame_module_name(dict, frame_id);

    if (!module)
        return UNKNOWN;
    snprintf(label->text, sizeof(label->text), "%.100s+0x%" PRIx64, module, frame->offset);
    return label->text;
}

size_t sr_stack_depth(const struct sr_dict *dict, uint32_t stack_id)
{
    const struct sr_stack *stack = sr_dict_stack(dict, stack_id);

    return stack ? stack->depth : 0;
}

const char *sr_stack_name_at(const struct sr_dict *dict, uint32_t stack, size_t index,
                             struct sr_frame_label *label)
{
    return sr_frame_name(dict, sr_dict_stack(dict, stack)->frames[index], label);
}

const char *sr_stack_status_text(enum sr_stack_status status)
{
    static const char *const texts[SR_STACK_STATUSES] = {
        [SR_STACK_TRUNCATED] = "cut short",
        [SR_STACK_BROKEN] = "not unwound to the end",
        [SR_STACK_GUESSED] = "partly guessed from frame pointers",
        [SR_STACK_RATE_LIMITED] = "over the rate limit",
        [SR_STACK_SHED] = "shed under pressure",
        [SR_STACK_NESTED] = "inside another hook",
        [SR_STACK_UNREADABLE] = "memory unreadable",
        [SR_STACK_FILTERED] = "outside the filter",
        [SR_STACK_GUEST] = "in a virtual machine",
        [SR_STACK_NOT_UNWOUND] = "the unwinder was behind",
    };

    return status < SR_STACK_STATUSES ? texts[status] : "not taken";
}

const char *sr_stack_mark(const struct sr_dict *dict, uint32_t stack_id,
                          struct sr_frame_label *label)
{
    const struct sr_stack *stack = sr_dict_stack(dict, stack_id);
    const char *status = stack ? sr_stack_status_text((enum sr_stack_status)stack->status) : NULL;

    if (!status)
        return NULL;
    snprintf(label->text, sizeof(label->text), "[%s]", status);
    return label->text;
}

void sr_json_frames(struct sr_json *json, const struct sr_dict *dict, uint32_t stack)
{
    struct sr_frame_label label;

    for (size_t i = 0; i < sr_stack_depth(dict, stack); i++)
        sr_json_text(json, NULL, sr_stack_name_at(dict, stack, i, &label));
}
