/* Collects the frames of one of a tracer's stacks, leaf first. */
#ifndef SR_REPORT_IMPORT_CALLCHAIN_H
#define SR_REPORT_IMPORT_CALLCHAIN_H

#include "format/dict.h"
#include "report/import/pattern.h"
#include "report/import/record.h"

struct sr_call_site {
    struct sr_slice name, module; /* Either may be none. */
    uint64_t offset;              /* In its module, for want of a name. Never a kernel address. */
    bool is_kernel;
};

struct sr_callchain_part {
    uint32_t frames[SR_MAX_STACK_FRAMES + 1];
    size_t depth;
};

struct sr_callchain {
    struct sr_callchain_part kernel, user;
    enum sr_context context;
    bool in_timer;
};

struct sr_stack_pair {
    uint32_t kernel, user;
    /* What the kernel's frames tell of the event. */
    enum sr_context context;
    bool in_timer;
};

void sr_callchain_clear(struct sr_callchain *chain);
void sr_callchain_add_user_frame(struct sr_callchain *chain, uint32_t frame);
/* Both return false if memory ran out. */
SR_MUST_CHECK bool sr_callchain_add(struct sr_callchain *chain, struct sr_dict *dict,
                                    const struct sr_call_site *site);
SR_MUST_CHECK bool sr_callchain_finish(const struct sr_callchain *chain, struct sr_dict *dict,
                                       struct sr_stack_pair *stacks);

bool sr_record_takes_stacks(uint32_t type);
void sr_stack_pair_attach(const struct sr_stack_pair *stacks, struct sr_tracer_record *record);

#endif
