/* Collects the frames that follow an event in perf script's text, or a stack event in ftrace's. */
#ifndef SR_REPORT_IMPORT_CALLCHAIN_H
#define SR_REPORT_IMPORT_CALLCHAIN_H

#include "format/dict.h"
#include "format/event.h"
#include "report/import/pattern.h"

struct sr_frame_text {
    struct sr_slice name, module; /* Either may be none. */
    uint64_t address;
    bool is_kernel;
};

struct sr_callchain_part {
    uint32_t frames[SR_MAX_STACK_FRAMES + 1];
    size_t depth;
};

struct sr_callchain {
    struct sr_callchain_part kernel, user;
    /* What the kernel's frames tell of the event. */
    enum sr_context context;
    bool in_timer;
};

bool sr_frame_text_parse(const char *line, bool is_perf, struct sr_frame_text *frame);

void sr_callchain_clear(struct sr_callchain *chain);
/* Both return false if memory ran out. */
SR_MUST_CHECK bool sr_callchain_add(struct sr_callchain *chain, struct sr_dict *dict,
                                    const struct sr_frame_text *frame);
SR_MUST_CHECK bool sr_callchain_attach(const struct sr_callchain *chain, struct sr_dict *dict,
                                       struct sr_event *event);

#endif
