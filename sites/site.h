/* The one classifier: what a thread's stacks and state say about a wait. Every report uses it. */
#ifndef SR_SITES_SITE_H
#define SR_SITES_SITE_H

#include "base/units.h"
#include "format/event.h"
#include "sites/traits.h"

#define SR_SITE_FRAMES 3
/* Two sleeps at one site are one wait, unless the thread ran longer than this between them. */
#define SR_MAX_RETRY_NS (250 * SR_US)

struct sr_stacks {
    uint32_t kernel, user;
};

/* The program's own functions, innermost first, without its libraries' and its runtime's. */
struct sr_own_frames {
    uint32_t count;
    uint32_t frames[SR_SITE_FRAMES];
    const char *language; /* Of unnamed code that lies inside those; or NULL. */
};

struct sr_site {
    uint64_t identity; /* Equal for sites that differ only in plumbing, or in distant callers. */
    enum sr_mechanism mechanism;
    const char *what; /* "pipe read", "fsync"; NULL if the stacks do not say. */
    struct sr_stacks stacks;
    struct sr_own_frames own;
    uint32_t hints; /* Traits: LOOP and JIT of any frame, and the words of the innermost. */
    uint32_t depth; /* Of the program's own calls; 0 if an interpreter hides them. */
    bool iowait;
    bool has_user_stack;
};

/* A sleep with these stacks, either of which may be 0. */
struct sr_site sr_site_of(struct sr_classifier *classifier, struct sr_stacks stacks,
                          enum sr_task_state state, bool iowait);

/* Its futex has an owner, so it is a lock, whatever the stacks show. */
void sr_site_see_owner(struct sr_site *site);

static inline enum sr_role sr_site_role(const struct sr_site *site)
{
    return sr_mechanisms[site->mechanism].role;
}

static inline bool sr_site_is_kernel_lock(const struct sr_site *site)
{
    return site->mechanism == SR_BY_KERNEL_MUTEX || site->mechanism == SR_BY_KERNEL_RWSEM;
}

static inline bool sr_site_is(const struct sr_site *site, unsigned families)
{
    return sr_mechanisms[site->mechanism].family & families;
}

/* From the frame at `first`, outwards. Without a user stack, a kernel thread's functions. */
struct sr_own_frames sr_own_frames_of(struct sr_classifier *classifier, struct sr_stacks stacks,
                                      size_t first);

/* The system call that a kernel stack is in, or NULL. */
const char *sr_syscall_of(struct sr_classifier *classifier, uint32_t kernel_stack);

enum sr_mechanism sr_kernel_mechanism(struct sr_classifier *classifier, uint32_t kernel_stack);

/* The traits of all a stack's frames together. */
uint32_t sr_stack_traits(struct sr_classifier *classifier, uint32_t stack, bool in_kernel);

#endif
