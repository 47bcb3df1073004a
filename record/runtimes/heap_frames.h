/* The heap frames that go with a stack, for the sources that have them. */
#ifndef SR_RECORD_RUNTIMES_HEAP_FRAMES_H
#define SR_RECORD_RUNTIMES_HEAP_FRAMES_H

#include "record/runtimes/source.h"

#include "bpf/heap_frames.h"

/* What the hooks walk by. Store the field that turns a walk on last. */
static inline struct sr_heap_layouts *sr_heap_layouts_of(const struct sr_runtime *runtime)
{
    return (struct sr_heap_layouts *)runtime->slot->words;
}

/* Those that a hook sent with a copy, if they are of this kind; or NULL. */
const struct sr_heap_frames *sr_heap_frames_sent(const struct sr_stack_copy *copy,
                                                 enum sr_heap_kind kind);
/* A walk through the process's memory as it is now, for a thread that is asleep. The caller fills
 * in its layout. */
struct sr_heap_walk sr_heap_walk_late(const struct sr_runtime *runtime,
                                      const struct sr_stack_copy *copy);
/* Adds frames, for as long as `step` gives them. */
void sr_heap_walk_on(struct sr_heap_walk *walk,
                     bool (*step)(struct sr_heap_walk *walk, struct sr_heap_frame *frame),
                     struct sr_heap_frames *frames);

#endif
