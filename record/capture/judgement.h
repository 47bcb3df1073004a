/* What a sleep's stacks say to the triggers, by the classifier that reports use. */
#ifndef SR_RECORD_CAPTURE_JUDGEMENT_H
#define SR_RECORD_CAPTURE_JUDGEMENT_H

#include "format/dict.h"

enum sr_judgement {
    SR_HOLDS_UP = 1 << 0,  /* The sleep trips wait>. */
    SR_ENDS_TURN = 1 << 1, /* It is a wait for work, so the turn that it fills is no lag. */
    SR_UNSETTLED = 1 << 2, /* Stacks or names that may yet come could change that. */
};

struct sr_stack_ids {
    uint32_t kernel, user;
};

struct sr_sleep_facts {
    struct sr_stack_ids stacks;
    uint32_t state, iowait;
};

/* By the names that the frames have now. */
uint32_t sr_judge_sleep(const struct sr_dict *dict, const struct sr_sleep_facts *sleep);

#endif
