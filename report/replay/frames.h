/* What a kernel stack says about a lock or a softirq. */
#ifndef SR_REPORT_REPLAY_FRAMES_H
#define SR_REPORT_REPLAY_FRAMES_H

#include "format/dict.h"

/* The first frame of a kernel stack that is outside the locking code, or 0. */
uint32_t sr_lock_caller(const struct sr_dict *dict, uint32_t kernel_stack);
/* A waker that does so ends a wait for a lock without having held it. */
bool sr_stack_sends_signal(const struct sr_dict *dict, uint32_t kernel_stack);
/* Whether the thread is handling a page fault. */
bool sr_stack_is_in_fault(const struct sr_dict *dict, uint32_t kernel_stack);

struct sr_softirq_stack {
    bool is_read, has_vector;
    bool is_sent; /* It delivers to this host a packet that the running thread is sending. */
    uint32_t vector;
};

struct sr_softirq_stack sr_softirq_of_stack(const struct sr_dict *dict, uint32_t kernel_stack);

#endif
