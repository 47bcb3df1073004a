/* The code that each process has mapped, and had a moment ago: a stack is unwound some time after
 * it was copied. Process ids are those of rec's pid namespace. Any thread may call these, and none
 * waits for a file. */
#ifndef SR_RECORD_STACKS_SPACES_H
#define SR_RECORD_STACKS_SPACES_H

#include "record/stacks/mapping.h"

struct sr_spaces;

struct sr_spaces *sr_spaces_new(void);
void sr_spaces_free(struct sr_spaces *spaces);

/* Changes, which must come in order of time. */
void sr_spaces_fork(struct sr_spaces *spaces, int64_t time_ns, uint32_t tgid, uint32_t parent_tgid);
void sr_spaces_exec(struct sr_spaces *spaces, int64_t time_ns, uint32_t tgid);
void sr_spaces_exit(struct sr_spaces *spaces, uint32_t tgid);
void sr_spaces_map(struct sr_spaces *spaces, int64_t time_ns, uint32_t tgid,
                   const struct sr_new_mapping *mapping);
/* Changes between these times were missed, so nothing known from before holds after. */
void sr_spaces_lose(struct sr_spaces *spaces, int64_t from_ns, int64_t to_ns);

/* Whether a process may have mappings from before we listened, which /proc should be asked for. */
bool sr_spaces_is_partial(struct sr_spaces *spaces, int64_t time_ns, uint32_t tgid);
/* Adds what /proc listed, after the changes until `listed_ns` have been applied. It is ignored if
 * the process of `time_ns` was gone by then. */
void sr_spaces_complete(struct sr_spaces *spaces, int64_t time_ns, uint32_t tgid, int64_t listed_ns,
                        const struct sr_new_mapping *mappings, size_t count);
/* For a partial process that /proc no longer has: its parent and when it forked, or false. */
bool sr_spaces_origin(struct sr_spaces *spaces, int64_t time_ns, uint32_t tgid,
                      uint32_t *parent_tgid, int64_t *fork_ns);
/* Takes over what has been learnt of that parent since. */
void sr_spaces_inherit(struct sr_spaces *spaces, int64_t time_ns, uint32_t tgid);

bool sr_spaces_find(struct sr_spaces *spaces, int64_t time_ns, uint32_t tgid, uint64_t address,
                    struct sr_mapping *mapping, struct sr_mapped_process *process);
/* Copies out the mappings of the files whose paths are wanted, and returns how many. */
size_t sr_spaces_select(struct sr_spaces *spaces, int64_t time_ns, uint32_t tgid,
                        bool (*is_wanted)(const char *path), struct sr_mapping *mappings,
                        size_t capacity);
/* False once it has run another program, or been forgotten. */
bool sr_spaces_is_current(struct sr_spaces *spaces, const struct sr_mapped_process *process);

/* When one of a set of mappings, by start address, was first replaced after `time_ns`. */
int64_t sr_spaces_valid_until(struct sr_spaces *spaces, int64_t time_ns, uint32_t tgid,
                              uint64_t mappings);
/* The time of the first replacement that has not been reviewed, or SR_NEVER. Takes no lock. */
int64_t sr_spaces_unreviewed_ns(struct sr_spaces *spaces);
/* The set of processes with replacements to review, or 0. */
uint64_t sr_spaces_begin_review(struct sr_spaces *spaces);
void sr_spaces_end_review(struct sr_spaces *spaces);

/* Forgets what ended before a time, unless it awaits review. */
void sr_spaces_prune(struct sr_spaces *spaces, int64_t before_ns);

#endif
