/* Turns what an unwind depended on into an entry that a hook can check. */
#ifndef SR_RECORD_STACKS_PATHS_H
#define SR_RECORD_STACKS_PATHS_H

#include "record/stacks/unwind.h"

/* One part of a path. It lacks its reference and check, and the values that its slots must hold. */
struct sr_draft_path {
    struct sr_unwind_path path;
    uint64_t values[SR_PATH_SLOTS];
    const struct sr_stack_word *guards; /* The result's. */
    size_t guard_count;
    const struct sr_stack_word *rest, *end; /* The words that are left for later parts. */
    uint64_t sp;
};

/* False if the dependencies are too many, or too scattered. It sorts the result's words. */
bool sr_path_draft(struct sr_unwound *unwound, const uint64_t *registers,
                   struct sr_draft_path *draft);
/* Moves on to the next part, which there must be. */
void sr_path_draft_next(struct sr_draft_path *draft);
void sr_path_seal(struct sr_draft_path *draft, uint64_t key, uint32_t ref);

/* Whether every stack with the question's fingerprint unwinds as this one did. */
bool sr_fingerprint_decides(const struct sr_unwound *unwound,
                            const struct sr_user_question *question);

#endif
