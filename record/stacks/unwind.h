/* Unwinds a user stack, and notes every register and word that the result depends on. */
#ifndef SR_RECORD_STACKS_UNWIND_H
#define SR_RECORD_STACKS_UNWIND_H

#include "record/runtimes/notices.h"
#include "record/stacks/namer.h"
#include "record/stacks/spaces.h"

#include "bpf/stacks_tables.h"

#define SR_MAX_STACK_WORDS (2 * SR_MAX_STACK_FRAMES + 16)

enum sr_read_result {
    SR_READ_DONE,
    SR_READ_NOT_COPIED, /* The thread may well have such a word. */
    SR_READ_INVALID,
};

struct sr_stack_copy {
    int64_t time_ns;
    uint32_t tgid;
    const uint64_t *registers; /* As the kernel saved them. */
    enum sr_read_result (*read)(void *context, uint64_t address, uint64_t *word);
    void *context;
    uint32_t owner;                             /* In the dictionary. */
    uint64_t process;                           /* As the hooks know it. */
    const struct sr_user_question *question;    /* NULL for a late stack, whose thread is asleep. */
    const struct sr_python_codes *python_codes; /* Only with a question. */
    uint64_t thread_pointer;                    /* Only without. */
    uint64_t memory_map;                        /* The address of its mm_struct. */
    uint32_t tid;
    char comm[SR_STACK_COMM_BYTES];
};

struct sr_stack_word {
    uint64_t address, value;
};

struct sr_unwound {
    uint32_t stack;               /* In the dictionary; 0 if there was no room. */
    bool is_provisional;          /* Something was lacking, and might not be next time. */
    bool is_doubted, is_for_once; /* See sr_walk_doubt and sr_walk_use_once. */
    bool met_new_file;
    uint64_t uncopied;  /* The address that would have let it go on, or 0. */
    uint64_t mappings;  /* The set of those used. */
    uint64_t watched;   /* See sr_walk_watch. */
    uint64_t registers; /* A bit for each saved one that was read, but for ip and sp. */
    size_t word_count;  /* May be more than fit. */
    struct sr_stack_word words[SR_MAX_STACK_WORDS];
    size_t guard_count; /* Likewise. */
    struct sr_stack_word guards[SR_MAX_GUARDS];
};

struct sr_unwinder_options {
    struct sr_spaces *spaces;
    struct sr_namer *namer;
    struct sr_dict_link *link;
    struct sr_stack_tables *tables;
    struct sr_notices *notices;
    int lock_probe_fd; /* The program stack_lock_probe. */
    uint32_t max_depth;
    void (*warn)(void *context, const char *message); /* Or NULL. */
    void *warn_context;
};

struct sr_unwinder;

struct sr_unwinder *sr_unwinder_new(const struct sr_unwinder_options *options);
void sr_unwinder_free(struct sr_unwinder *unwinder);

/* Threads may call these at once; they take turns. The address spaces must be up to date. */
void sr_unwind(struct sr_unwinder *unwinder, const struct sr_stack_copy *copy,
               struct sr_unwound *result);
typedef void sr_outdate_fn(void *context, uint32_t tgid, uint64_t watched, int64_t since_ns);

/* Tells of the results that name sources have found to be out of date. True while it should be
 * called often. */
bool sr_unwinder_poll(struct sr_unwinder *unwinder, sr_outdate_fn *outdate, void *context);
/* Closes idle files, and forgets the mappings that ended before a time. */
void sr_unwinder_tidy(struct sr_unwinder *unwinder, int64_t before_ns);

#endif
