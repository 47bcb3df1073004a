/* What reports say about stacks. Frames can be named late, so call these after the replay. */
#ifndef SR_REPORT_REPLAY_FRAMES_H
#define SR_REPORT_REPLAY_FRAMES_H

#include "format/dict.h"

struct sr_frame_label {
    char text[128];
};

/* The frame's function; if it has no name, "module+0xoffset", written to `spare`. Never NULL. */
const char *sr_frame_label(const struct sr_dict *dict, uint32_t frame,
                           struct sr_frame_label *spare);

/* The first frame of a kernel stack that is outside the locking code, or 0. */
uint32_t sr_lock_caller(const struct sr_dict *dict, uint32_t kernel_stack);

#endif
