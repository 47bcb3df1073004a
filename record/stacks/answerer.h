/* The thread that answers the hooks' questions. */
#ifndef SR_RECORD_STACKS_ANSWERER_H
#define SR_RECORD_STACKS_ANSWERER_H

#include "record/stacks/answers.h"
#include "record/stacks/kernel_stack.h"
#include "record/stacks/sideband.h"

/* What the threads work with, and do not own. */
struct sr_stack_tools {
    struct sr_stack_tables *tables;
    struct sr_answers *answers;
    struct sr_spaces *spaces;
    struct sr_sideband *sideband; /* NULL without user stacks, like the next two. */
    struct sr_unwinder *unwinder;
    struct sr_namer *namer;
    struct sr_kernel_namer kernel;
};

struct sr_answerer;

/* It sleeps on `epoll_fd`, to which it adds the ring. */
SR_MUST_CHECK bool sr_answerer_start(const struct sr_stack_tools *tools, int ring_fd, int epoll_fd,
                                     struct sr_answerer **out, struct sr_error *err);
/* Answers what it can by the deadline. False if its thread is still running. Accepts NULL. */
bool sr_answerer_stop(struct sr_answerer *answerer, int64_t deadline_ns);
/* Only once it has stopped. Accepts NULL. */
void sr_answerer_free(struct sr_answerer *answerer);

/* The rest may be called from any thread. */
void sr_answerer_rouse(struct sr_answerer *answerer);
void sr_answerer_advance(struct sr_answerer *answerer, int64_t watermark_ns);
void sr_answerer_count(struct sr_answerer *answerer, uint64_t *verified, uint64_t *mismatched);

#endif
