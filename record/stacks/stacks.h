/* Turns the hooks' stack references into the dictionary's stack ids. Threads of its own drain the
 * ring of copies, unwind and name; they inherit the priority and signal mask of the thread that
 * calls sr_stacks_open and sr_stacks_start. Call everything from one thread, unless it says
 * otherwise, and without the dictionary's lock, but for sr_stacks_keep. */
#ifndef SR_RECORD_STACKS_STACKS_H
#define SR_RECORD_STACKS_STACKS_H

#include "base/error.h"
#include "format/dict.h"
#include "format/event.h"
#include "symbols/kallsyms.h"

#include "bpf/stacks_records.h"
#include "record/stacks/link.h"

#include <pthread.h>

struct bpf_object;

struct sr_stacks_options {
    bool enabled; /* If not, only the kernel's symbols are on offer. */
    bool verify;
    uint32_t max_stack; /* 0 for the default. */
    struct sr_dict *dict;
    pthread_mutex_t *dict_lock;
    void (*warn)(void *context, const char *message); /* From any thread; or NULL. */
    void *context;
};

struct sr_stacks_totals {
    uint64_t hits, misses, verified, mismatched;
};

struct sr_stack_resolver;

/* Call it before the object is loaded, even if stacks are off: it sets up, or turns off, the maps
 * and programs whose names begin with "stack_". With stacks, it starts reading the kernel's
 * symbols. */
SR_MUST_CHECK bool sr_stacks_open(const struct sr_stacks_options *options,
                                  struct bpf_object *object, struct sr_stack_resolver **out,
                                  struct sr_error *err);
/* Call it once the object is loaded, before the hooks are turned on. */
SR_MUST_CHECK bool sr_stacks_start(struct sr_stack_resolver *stacks, struct sr_error *err);
/* For a process that may have other mappings by the time its first stack is unwound. */
void sr_stacks_learn_mappings(struct sr_stack_resolver *stacks, uint32_t tgid);
/* Call it after the snapshot: the threads asleep now will get late user stacks. */
void sr_stacks_read_sleepers(struct sr_stack_resolver *stacks);
/* Call it once the hooks are off, before the last events are resolved: it answers and names what
 * is outstanding, for 0.7 s at most. */
void sr_stacks_finish(struct sr_stack_resolver *stacks);
/* Call it before closing the object. Accepts NULL. */
void sr_stacks_close(struct sr_stack_resolver *stacks);

/* SR_FACT_KERNEL_STACKS and SR_FACT_USER_STACKS, as far as they can be had. */
uint32_t sr_stacks_facts(const struct sr_stack_resolver *stacks);
void sr_stacks_cpu_came_online(struct sr_stack_resolver *stacks, uint32_t cpu);

/* Replaces the references in `refs` with stack ids. It returns false, changing nothing, while one
 * is still being unwound: hold the event, and the watermark at or before it, and ask again. With
 * `give_up` it always succeeds, using SR_STACK_NOT_UNWOUND. `time_ns` is the event's.
 * Any number of threads may call it at once. It never waits for a file. */
bool sr_stacks_resolve(struct sr_stack_resolver *stacks, int64_t time_ns, bool give_up,
                       struct sr_raw_stacks *refs);
/* Says that every event before this time has been resolved. Call it after each round. */
void sr_stacks_advance(struct sr_stack_resolver *stacks, int64_t watermark_ns);

/* Asks for the late stack of a thread that is asleep. */
void sr_stacks_want_late(struct sr_stack_resolver *stacks, uint32_t tid);
/* Moves out up to `capacity` late stacks and name sources' notices, and returns how many. Call it
 * until it returns 0, after choosing a round's watermark and before ending the round. */
size_t sr_stacks_take_late(struct sr_stack_resolver *stacks, struct sr_event *events,
                           size_t capacity);

/* The id of a kernel stack from bpf_get_task_stack, or 0. Waits for the kernel's symbols. */
uint32_t sr_stacks_add_kernel(struct sr_stack_resolver *stacks, const uint64_t *addresses,
                              size_t depth);

/* The kernel's symbols as of the start, waiting for them if need be (about 0.1 s).
 * NULL if they are hidden, which has been warned of. From any thread. */
const struct sr_kallsyms *sr_stacks_kallsyms(struct sr_stack_resolver *stacks);
/* Copies the name of the kernel symbol that holds an address, in a module loaded since too, once
 * the table has been read again. False if there is none. From any thread; waits like the above. */
bool sr_stacks_kernel_name(struct sr_stack_resolver *stacks, uint64_t address, char *name,
                           size_t size);

/* Spares the ids that references can still resolve to. Call it right before sr_writer_sweep,
 * holding the dictionary's lock across both. If the dictionary `is_crowded`, the hooks first
 * forget the stacks that no event has had since the last sweep. */
void sr_stacks_keep(struct sr_stack_resolver *stacks, bool is_crowded);

struct sr_stacks_totals sr_stacks_totals(struct sr_stack_resolver *stacks);

#endif
