#include "sites/site.h"

#include "base/array.h"
#include "base/glob.h"

#include <string.h>

/* Frames beyond these called the code that waits, and say nothing about how it waits. */
#define KERNEL_REACH 32
#define USER_REACH 10

static const struct sr_stack *frames_of(const struct sr_classifier *classifier, uint32_t id)
{
    static const struct sr_stack none;
    const struct sr_stack *stack = sr_dict_stack(classifier->dict, id);

    return stack ? stack : &none;
}

static const char *without_prefix(const char *name)
{
    static const char *const prefixes[] = {"__x64_sys_", "__arm64_sys_", "__ia32_sys_", "__do_sys_",
                                           "__se_sys_",  "__sys_",       "ksys_"};

    for (size_t i = 0; i < SR_COUNT(prefixes); i++)
        if (strncmp(name, prefixes[i], strlen(prefixes[i])) == 0)
            return name + strlen(prefixes[i]);
    return NULL;
}

const char *sr_syscall_of(struct sr_classifier *classifier, uint32_t kernel_stack)
{
    const struct sr_stack *stack = frames_of(classifier, kernel_stack);
    const char *outermost = "a system call";

    for (size_t i = 0; i < stack->depth; i++) {
        const struct sr_frame *frame = sr_dict_frame(classifier->dict, stack->frames[i]);
        const char *name = frame ? sr_dict_string(classifier->dict, frame->name) : NULL;

        if (!name)
            continue;
        if (without_prefix(name))
            return without_prefix(name);
        /* A call's entry function is often a tail call, and so is missing from the stack. */
        if (sr_glob_matches("do_syscall_*", name) || sr_glob_matches("el0_svc*", name))
            return outermost;
        if (sr_traits_tell(sr_traits_of(classifier, stack->frames[i], true)))
            outermost = name;
    }
    return NULL;
}

uint32_t sr_stack_traits(struct sr_classifier *classifier, uint32_t stack_id, bool in_kernel)
{
    const struct sr_stack *stack = frames_of(classifier, stack_id);
    uint32_t flags = 0;

    for (size_t i = 0; i < stack->depth; i++)
        flags |= sr_traits_of(classifier, stack->frames[i], in_kernel).flags;
    return flags;
}

enum sr_mechanism sr_kernel_mechanism(struct sr_classifier *classifier, uint32_t kernel_stack)
{
    const struct sr_stack *stack = frames_of(classifier, kernel_stack);

    for (size_t i = 0; i < SR_MIN(stack->depth, KERNEL_REACH); i++) {
        enum sr_mechanism mechanism = sr_traits_of(classifier, stack->frames[i], true).mechanism;

        if (mechanism != SR_MECHANISMS)
            return mechanism;
    }
    return SR_BY_UNKNOWN;
}

/* A futex is many things, and so is a condition. Each caller may say more, but none can change a
 * role that is sure. */
static enum sr_mechanism refine(struct sr_classifier *classifier, enum sr_mechanism kernels,
                                uint32_t user_stack)
{
    const struct sr_stack *stack = frames_of(classifier, user_stack);
    enum sr_mechanism found = kernels;
    bool sure = false, in_runtime = true;

    for (size_t i = 0; i < stack->depth && found != SR_BY_GIL; i++) {
        struct sr_traits traits = sr_traits_of(classifier, stack->frames[i], false);
        enum sr_mechanism next = traits.mechanism;
        /* A runtime's library is as deep as it likes, but ends at the program's own frames. */
        bool is_near = i < USER_REACH || (in_runtime && traits.flags & SR_TRAIT_JIT);

        in_runtime &= !sr_traits_tell(traits);
        if (!is_near || next == SR_MECHANISMS ||
            !(sr_mechanisms[next].over & sr_mechanisms[kernels].family))
            continue;
        if (!sure || sr_mechanisms[next].role == sr_mechanisms[found].role)
            found = next;
        sure = sr_mechanisms[found].role != SR_ROLE_UNKNOWN && found != SR_BY_PYTHON_LOCK;
    }
    return found;
}

static enum sr_mechanism mechanism_of(struct sr_classifier *classifier, struct sr_stacks stacks,
                                      enum sr_task_state state, bool iowait)
{
    enum sr_mechanism kernels = sr_kernel_mechanism(classifier, stacks.kernel);

    switch (state) {
    case SR_TASK_STOPPED:
        return SR_BY_STOP;
    case SR_TASK_TRACED:
        return SR_BY_TRACER;
    case SR_TASK_FROZEN:
        return SR_BY_FREEZER;
    case SR_TASK_IDLE:
    case SR_TASK_PARKED:
        return SR_BY_KERNEL_IDLE;
    default:
        if (kernels == SR_BY_UNKNOWN && (iowait || state == SR_TASK_BLOCKED))
            return SR_BY_BLOCKING;
        return refine(classifier, kernels, stacks.user);
    }
}

/* In a stripped program, offsets are all there is. In an interpreter they are its own. */
static bool is_stripped(struct sr_classifier *classifier, const struct sr_stack *stack)
{
    size_t plumbing = 0;

    for (size_t i = 0; i < stack->depth; i++) {
        struct sr_traits traits = sr_traits_of(classifier, stack->frames[i], false);

        /* _start is the last. */
        plumbing += (traits.flags & (SR_TRAIT_PLUMBING | SR_TRAIT_SYSTEM)) == SR_TRAIT_PLUMBING &&
                    i + 1 < stack->depth;
    }
    return !plumbing;
}

/* The trait of the frames to pass over: libraries', if the program has frames of its own. */
static uint32_t foreign_trait(struct sr_classifier *classifier, const struct sr_stack *stack,
                              bool in_kernel)
{
    for (size_t i = 0; i < stack->depth; i++) {
        struct sr_traits traits = sr_traits_of(classifier, stack->frames[i], in_kernel);

        if (sr_traits_tell(traits) && !(traits.flags & (SR_TRAIT_LIBRARY | SR_TRAIT_MAIN)))
            return SR_TRAIT_LIBRARY;
    }
    return 0;
}

static void add_frames(struct sr_classifier *classifier, const struct sr_stack *stack, size_t first,
                       bool in_kernel, struct sr_own_frames *own)
{
    uint32_t last_resort = 0, foreign = foreign_trait(classifier, stack, in_kernel);
    bool has_names = false; /* Of a runtime's own frames. */

    for (size_t i = first; i < stack->depth && own->count < SR_SITE_FRAMES; i++) {
        struct sr_traits traits = sr_traits_of(classifier, stack->frames[i], in_kernel);

        if (traits.language && !own->count && !own->language)
            own->language = traits.language->name;
        has_names |= traits.flags & SR_TRAIT_JIT && traits.flags & SR_TRAIT_NAMED;
        if (has_names && !own->count)
            own->language = NULL;
        if (!sr_traits_tell(traits) || traits.flags & foreign)
            continue;
        if (!(traits.flags & (SR_TRAIT_MAIN | (own->count ? 0 : SR_TRAIT_WRAPPER))))
            own->frames[own->count++] = stack->frames[i];
        else if (!last_resort || !(traits.flags & SR_TRAIT_MAIN))
            last_resort = stack->frames[i];
    }
    if (!own->count && last_resort && !own->language)
        own->frames[own->count++] = last_resort;
}

struct sr_own_frames sr_own_frames_of(struct sr_classifier *classifier, struct sr_stacks stacks,
                                      size_t first)
{
    const struct sr_stack *stack = frames_of(classifier, stacks.user);
    struct sr_own_frames own = {0};

    if (!stack->depth) {
        if (!sr_syscall_of(classifier, stacks.kernel))
            add_frames(classifier, frames_of(classifier, stacks.kernel), first, true, &own);
        return own;
    }
    add_frames(classifier, stack, first, false, &own);
    if (own.count || !is_stripped(classifier, stack))
        return own;
    for (size_t i = first; i < stack->depth && !own.count; i++)
        if (!(sr_traits_of(classifier, stack->frames[i], false).flags &
              (SR_TRAIT_NAMED | SR_TRAIT_SYSTEM | SR_TRAIT_JIT)))
            own.frames[own.count++] = stack->frames[i];
    return own;
}

static uint64_t mix(uint64_t hash, uint64_t more)
{
    return (hash ^ more ^ hash >> 29) * UINT64_C(0x9e3779b97f4a7c15);
}

/* A stripped program's waits differ only in offsets, so those count towards the identity. */
static void read_user_stack(struct sr_classifier *classifier, struct sr_site *site)
{
    const struct sr_stack *stack = frames_of(classifier, site->stacks.user);
    bool stripped = is_stripped(classifier, stack), worded = false;
    uint32_t passed = SR_TRAIT_WRAPPER | foreign_trait(classifier, stack, false);

    site->has_user_stack = stack->depth > 0;
    for (size_t i = 0; i < stack->depth; i++) {
        struct sr_traits traits = sr_traits_of(classifier, stack->frames[i], false);
        bool unnamed = !(traits.flags & (SR_TRAIT_NAMED | SR_TRAIT_SYSTEM | SR_TRAIT_JIT));

        /* A loop that runs inside another's turn is not that loop's wait for work. */
        if ((traits.flags & SR_TRAIT_LOOP) && sr_site_is(site, SR_FAMILY_POLL))
            site->identity = mix(site->identity, SR_TRAIT_LOOP);
        site->hints |= traits.flags & (SR_TRAIT_LOOP | SR_TRAIT_JIT);
        if (!(unnamed ? stripped : sr_traits_tell(traits)) || (traits.flags & passed))
            continue;
        if (!worded)
            site->hints |= traits.flags & (SR_TRAIT_TAKES | SR_TRAIT_GIVES | SR_TRAIT_ACQUIRES);
        worded = true;
        if (site->depth++ < SR_SITE_FRAMES)
            site->identity = mix(site->identity, traits.identity);
    }
}

struct sr_site sr_site_of(struct sr_classifier *classifier, struct sr_stacks stacks,
                          enum sr_task_state state, bool iowait)
{
    struct sr_site site = {.mechanism = mechanism_of(classifier, stacks, state, iowait),
                           .stacks = stacks,
                           .own = sr_own_frames_of(classifier, stacks, 0)};

    site.what = sr_mechanisms[site.mechanism].label;
    site.identity = mix(0, site.mechanism);
    site.iowait = iowait;
    if (!site.what)
        site.what = sr_syscall_of(classifier, stacks.kernel);
    if (site.what && !sr_mechanisms[site.mechanism].label)
        site.identity = mix(site.identity, sr_hash_bytes(site.what, strlen(site.what)));
    read_user_stack(classifier, &site);
    for (size_t i = 0; !site.has_user_stack && i < site.own.count; i++)
        site.identity =
            mix(site.identity, sr_traits_of(classifier, site.own.frames[i], true).identity);
    return site;
}

void sr_site_see_owner(struct sr_site *site)
{
    if (site->mechanism != SR_BY_FUTEX && site->mechanism != SR_BY_UNKNOWN)
        return;
    site->mechanism = SR_BY_MUTEX;
    site->what = sr_mechanisms[SR_BY_MUTEX].label;
    site->identity = mix(site->identity, SR_BY_MUTEX);
}
