/* A process's memory, which holds what claims to be CPython or Go, to its heap frames. The input is
 * a version's layout, and then the memory, whose addresses are its offsets. */
#include "record/runtimes/heap_frames.h"
#include "record/runtimes/python/code.h"
#include "tests/fuzz/fuzz.h"

#include <stdlib.h>
#include <string.h>

static bool read_memory(const void *source, uint64_t address, void *bytes, size_t size)
{
    return sr_source_read(source, address, bytes, size) == size;
}

/* As a hook sends it: cut short, so that a read past its end is seen. */
static void name_frame(struct sr_heap_walk *walk, const struct sr_heap_frame *frame)
{
    static struct sr_code_question question;
    uint64_t generation = 0;
    struct sr_python_codes codes = sr_python_codes_new(&generation);
    struct sr_python_place place;

    if (!sr_python_code_read(walk, frame->code, &question.code))
        return;
    sr_python_codes_add(&codes, &question);
    sr_python_code_place(sr_python_codes_find(&codes, 0), frame->position, &place);
    if (strlen(place.function) > 2 * question.code.name_bytes)
        abort();
    sr_python_codes_free(&codes);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct sr_source memory = sr_source_of_buffer(data, size);
    struct sr_heap_walk walk = {.read = read_memory, .context = &memory};
    struct sr_heap_frames frames = {0};
    uint64_t pthread;

    if (!read_memory(&memory, 0, &walk.layouts, sizeof(walk.layouts)))
        return 0;
    walk.interpreter = sr_heap_word(&walk, walk.layouts.python.interpreters);
    for (int i = 0; i < SR_PYTHON_MAX_THREADS && sr_python_search(&walk); i++)
        continue;
    sr_heap_walk_on(&walk, sr_python_step, &frames);
    for (uint32_t i = 0; i < frames.count; i++)
        name_frame(&walk, &frames.items[i]);
    sr_python_gil_holder(&walk, size, &pthread);

    frames.count = 1;
    if (sr_go_begin(&walk, frames.items))
        sr_heap_walk_on(&walk, sr_go_step, &frames);
    return 0;
}
