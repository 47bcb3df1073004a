/* No event shows what a running thread does, but samples and preemptions give glimpses. They land
 * all over its helpers, so what it was doing is the innermost function that most of them share. */
#ifndef SR_REPORT_WAITS_VOTE_H
#define SR_REPORT_WAITS_VOTE_H

#include "sites/site.h"

struct sr_choice {
    struct sr_stacks stacks; /* A glimpse that shows the function. */
    uint32_t frame;          /* 0 if no function is shared. */
    uint32_t position;       /* Of that frame, from the leaf. */
    /* Private. */
    int64_t weight;
    size_t height;
};

/* Holds a vote for each of several subjects. */
struct sr_vote {
    struct sr_classifier *classifier;
    struct sr_map functions, choices;
    size_t voters;
};

struct sr_vote sr_vote_new(struct sr_classifier *classifier);
void sr_vote_free(struct sr_vote *vote);

/* False if memory ran out. */
SR_MUST_CHECK bool sr_vote_cast(struct sr_vote *vote, uint32_t subject, struct sr_stacks glimpse,
                                int64_t weight);
void sr_vote_count(struct sr_vote *vote);
struct sr_choice sr_vote_choice(const struct sr_vote *vote, uint32_t subject);

#endif
