#include "record/runtimes/heap_frames.h"

const struct sr_heap_frames *sr_heap_frames_sent(const struct sr_stack_copy *copy,
                                                 enum sr_heap_kind kind)
{
    const struct sr_user_question *question = copy->question;
    const struct sr_heap_frames *frames;

    if (!question || !question->heap_page)
        return NULL;
    frames = (const struct sr_heap_frames *)(question + 1) + question->heap_page;
    return frames->kind == kind && frames->count <= SR_HEAP_FRAMES ? frames : NULL;
}

static bool read_process(const void *runtime, uint64_t address, void *bytes, size_t size)
{
    return sr_runtime_read(runtime, address, bytes, size);
}

struct sr_heap_walk sr_heap_walk_late(const struct sr_runtime *runtime,
                                      const struct sr_stack_copy *copy)
{
    return (struct sr_heap_walk){.read = read_process,
                                 .context = runtime,
                                 .sp = copy->registers[SR_REGISTER_SP],
                                 .thread_pointer = copy->thread_pointer};
}

void sr_heap_walk_on(struct sr_heap_walk *walk,
                     bool (*step)(struct sr_heap_walk *walk, struct sr_heap_frame *frame),
                     struct sr_heap_frames *frames)
{
    while (walk->frame && frames->count < SR_HEAP_FRAMES &&
           step(walk, &frames->items[frames->count]))
        frames->count++;
    frames->is_cut = walk->frame != 0;
}
