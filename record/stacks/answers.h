/* What references stand for: the answers to tickets, and those that sit in the hooks' tables.
 * Any thread may call these. */
#ifndef SR_RECORD_STACKS_ANSWERS_H
#define SR_RECORD_STACKS_ANSWERS_H

#include "record/stacks/paths.h"
#include "record/stacks/spaces.h"

struct sr_answer {
    int64_t asked_ns;
    uint64_t mappings; /* The set that a user stack depends on. */
    uint64_t watched;  /* That of the things that are polled. */
    uint32_t stack;
    uint32_t tgid, tid;  /* 0 for a kernel stack. The first is in rec's pid namespace. */
    bool is_provisional; /* It leaves the tables after a moment, so that it is asked again. */
    bool is_cut_short;   /* A late stack would say more. */
    bool fits_alike;
};

struct sr_answer sr_answer_of(const struct sr_unwound *unwound, const struct sr_stack_copy *copy,
                              uint32_t tid);

/* The maps, mapped. */
struct sr_hook_tables {
    struct sr_stack_tables *tables;
    struct sr_unwind_path *paths;
    uint32_t bucket_mask;
};

struct sr_answers;

/* An event comes less than `ticket_life_ns` after the question whose ticket it has; or, if it is
 * dated back into a sleep, up to half of that before. NULL if memory ran out. The dictionary is
 * used only here and before a sweep. */
struct sr_answers *sr_answers_new(struct sr_hook_tables hook, struct sr_spaces *spaces,
                                  struct sr_dict *dict, int64_t ticket_life_ns);
void sr_answers_free(struct sr_answers *answers);

/* False while it is not known. */
bool sr_answers_resolve(struct sr_answers *answers, int64_t time_ns, uint32_t ref, uint32_t *stack);
/* The stack of no frames that has this status. */
uint32_t sr_answers_missing(const struct sr_answers *answers, enum sr_stack_status status);

void sr_answers_close_ticket(struct sr_answers *answers, uint32_t ticket,
                             const struct sr_answer *answer);
void sr_answers_add_path(struct sr_answers *answers, uint64_t key, struct sr_draft_path *draft,
                         const struct sr_answer *answer);
/* Lets hooks recall a kernel chain by a hash. */
void sr_answers_add_chain(struct sr_answers *answers, uint64_t hash,
                          const struct sr_answer *answer);
bool sr_answers_is_provisional(struct sr_answers *answers, uint32_t ref);
/* Asks for a late stack for a thread. */
void sr_answers_want_late(struct sr_answers *answers, uint32_t tid);

/* Ends a process's answers that watched one of a set, as of a time. An sr_outdate_fn. */
void sr_answers_outdate(void *context, uint32_t tgid, uint64_t watched, int64_t since_ns);
/* Says that this has been done for every change before a time. Later events wait. */
void sr_answers_note_poll(struct sr_answers *answers, int64_t polled_ns);
/* Withdraws the answers whose mappings have been replaced. */
void sr_answers_review(struct sr_answers *answers);
/* Withdraws old provisional answers, and forgets tickets that no event from the watermark on has.
 */
void sr_answers_expire(struct sr_answers *answers, int64_t now_ns, int64_t watermark_ns);
/* Both with the dictionary's lock, before a sweep. */
void sr_answers_drop_unused(struct sr_answers *answers, const struct sr_dict *dict);
void sr_answers_keep(struct sr_answers *answers, struct sr_dict *dict);

#endif
