/* The one place that names a frame or a stack. Names are not escaped yet. */
#ifndef SR_REPORT_PRINT_FRAMES_H
#define SR_REPORT_PRINT_FRAMES_H

#include "base/array.h"
#include "format/dict.h"
#include "report/print/json.h"

struct sr_frame_label {
    char text[128];
};

/* The function, else "libc.so.6+0x1a2b" (made in `label`), else "[unknown]". Never NULL. */
const char *sr_frame_name(const struct sr_dict *dict, uint32_t frame, struct sr_frame_label *label);

/* 0 if the stack is undefined or was not taken. */
size_t sr_stack_depth(const struct sr_dict *dict, uint32_t stack);
/* The name of the frame at `index` from the leaf, which is below the depth. */
const char *sr_stack_name_at(const struct sr_dict *dict, uint32_t stack, size_t index,
                             struct sr_frame_label *label);
/* Why a stack is partial or missing, in a few words; NULL for a complete one. */
const char *sr_stack_status_text(enum sr_stack_status status);
/* The same in brackets, to stand in for the stack's root. NULL for no stack too. */
const char *sr_stack_mark(const struct sr_dict *dict, uint32_t stack, struct sr_frame_label *label);

/* Adds the names of its frames to an open array. */
void sr_json_frames(struct sr_json *json, const struct sr_dict *dict, uint32_t stack);

#endif
