/* Puts CPython's frames in the place of the native frames that run them. */
#include "record/runtimes/heap_frames.h"
#include "record/runtimes/python/build.h"
#include "record/runtimes/python/code.h"
#include "record/runtimes/sources.h"
#include "record/stacks/machine.h"

#include <linux/futex.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>

#define FIRST_ANCHORED_MINOR 11
/* In 3.11 and 3.12 the evaluator can link its cframe before it has filled it in. */
#define PROLOGUE_BYTES 384
#define MAX_ERRNO 4095

struct python {
    struct sr_python_build build;
    uint64_t thread; /* Where the last search ended. */
    /* Of the stack that is being unwound. */
    uint64_t walk_serial;
    const struct sr_heap_frames *frames; /* Or NULL. */
    uint32_t next;
    bool is_entering, lacks_take_gil;
    struct sr_heap_frames late;
};

static bool recognizes(const struct sr_image *image)
{
    return sr_python_is_in(&image->source, &image->elf);
}

static bool open_python(struct sr_runtime *runtime)
{
    struct sr_python_layout *shared = &sr_heap_layouts_of(runtime)->python;
    struct sr_python_build build;
    struct python *python;
    uint64_t interpreters;

    if (!sr_python_build_read(&runtime->image->source, &runtime->image->elf, &build))
        return sr_runtime_refuse(runtime, build.name, "this release knows " SR_PYTHON_VERSIONS);
    python = runtime->state = calloc(1, sizeof(*python));
    if (!python)
        return false;
    interpreters = build.layout.interpreters + runtime->bias;
    build.layout.interpreters = 0;
    *shared = build.layout;
    __atomic_store_n(&shared->interpreters, interpreters, __ATOMIC_RELEASE);
    python->build = build;
    python->build.layout.interpreters = interpreters;
    return true;
}

static void close_python(struct sr_runtime *runtime)
{
    free(runtime->state);
}

static struct sr_heap_walk late_walk(const struct sr_runtime *runtime,
                                     const struct sr_unwind_walk *walk)
{
    const struct python *python = runtime->state;
    struct sr_heap_walk heap = sr_heap_walk_late(runtime, walk->copy);

    heap.layouts.python = python->build.layout;
    return heap;
}

static bool search_threads(struct sr_heap_walk *heap)
{
    for (int i = 0; i < 8 * SR_PYTHON_MAX_THREADS && sr_python_search(heap); i++)
        continue;
    return heap->frame;
}

/* Sleepers come nearly in the list's order, so the search goes on from where the last one ended. */
static const struct sr_heap_frames *read_sleeper(const struct sr_runtime *runtime,
                                                 const struct sr_unwind_walk *walk)
{
    struct sr_heap_walk heap = late_walk(runtime, walk);
    struct python *python = runtime->state;

    heap.thread = python->thread;
    if (!search_threads(&heap)) {
        heap.thread = 0;
        heap.interpreter = sr_heap_word(&heap, heap.layouts.python.interpreters);
        if (!search_threads(&heap))
            return NULL;
    }
    python->thread = heap.thread;
    python->late.count = 0;
    sr_heap_walk_on(&heap, sr_python_step, &python->late);
    return &python->late;
}

static void add_frame(const struct sr_runtime *runtime, struct sr_unwind_walk *walk,
                      const struct sr_heap_frame *frame)
{
    const struct sr_python_code *code = NULL;
    struct sr_python_place place;
    struct sr_python_code read;

    if (walk->copy->question) {
        code = sr_python_codes_find(walk->copy->python_codes, frame->code);
    } else {
        struct sr_heap_walk heap = late_walk(runtime, walk);

        code = sr_python_code_read(&heap, frame->code, &read) ? &read : NULL;
    }
    if (!code || !code->name_bytes)
        sr_walk_doubt(walk);
    if (!code) {
        sr_walk_add(walk, NULL, NULL, 0);
        return;
    }
    sr_python_code_place(code, frame->position, &place);
    /* From 3.13 a shim with this for its file finishes a call to a class. Tracebacks hide it. */
    if (strcmp(place.file, "__init__") != 0)
        sr_walk_add(walk, place.function, place.file, place.line);
}

static void add_frames(const struct sr_runtime *runtime, struct sr_unwind_walk *walk, uint32_t end)
{
    struct python *python = runtime->state;

    for (; python->next < end; python->next++)
        if (python->frames->items[python->next].code)
            add_frame(runtime, walk, &python->frames->items[python->next]);
    if (end == python->frames->count && python->frames->is_cut)
        sr_walk_cut_short(walk);
}

/* Where the frames end whose anchors are below a stack pointer. */
static uint32_t end_below(const struct python *python, const struct sr_unwind_walk *walk)
{
    uint64_t height = walk->sp - walk->copy->registers[SR_REGISTER_SP];
    uint32_t end = python->next;

    for (uint32_t i = end; i < python->frames->count; i++) {
        uint64_t anchor = (uint64_t)python->frames->items[i].anchor;

        if (anchor >= height)
            break;
        if (anchor)
            end = i + 1;
    }
    return end;
}

static bool has_code(const struct python *python, uint32_t end)
{
    for (uint32_t i = python->next; i < end; i++)
        if (python->frames->items[i].code)
            return true;
    return false;
}

static bool is_within(struct sr_extent extent, uint64_t address)
{
    return address - extent.address < extent.size;
}

/* A native frame's extent is known only at its caller, and so it is replaced from there. */
static void replace_callee(const struct sr_runtime *runtime, struct sr_unwind_walk *walk)
{
    struct python *python = runtime->state;
    uint32_t end = end_below(python, walk);

    if (walk->depth == 1 && python->is_entering)
        python->next = end;
    if (has_code(python, end))
        sr_walk_take_back(walk);
    if (end > python->next)
        add_frames(runtime, walk, end);
}

/* Before 3.11 none has one. Later, the outermost lack theirs if the walk was cut. */
static bool lacks_anchor(const struct python *python)
{
    for (uint32_t i = python->next; i < python->frames->count; i++)
        if (python->frames->items[i].anchor)
            return false;
    return python->next < python->frames->count;
}

static bool waits_for_gil(const struct sr_runtime *runtime, struct sr_unwind_walk *walk)
{
    const struct python *python = runtime->state;
    const uint64_t *registers = walk->copy->registers;
    uint64_t call = registers[SR_SAVED_CALL_NUMBER], futex = registers[SR_SAVED_FIRST_ARGUMENT];
    uint32_t operation = (uint32_t)(registers[SR_SAVED_SECOND_ARGUMENT] & ~FUTEX_CLOCK_REALTIME);
    bool is_futex = call == SYS_futex || call == SYS_restart_syscall;
    struct sr_heap_walk heap = late_walk(runtime, walk);

    if (operation != FUTEX_WAIT_PRIVATE && operation != FUTEX_WAIT_BITSET_PRIVATE)
        return false;
    /* Just after the call, the hooks cannot tell this stack from that of the wait. But x86-64 has
     * dropped the call's number, and arm64 has its result in place of the futex. */
    if (call == UINT64_MAX || (is_futex && futex + MAX_ERRNO <= MAX_ERRNO)) {
        sr_walk_doubt(walk);
        sr_walk_use_once(walk);
        return false;
    }
    return is_futex && is_within(python->build.runtime, futex - runtime->bias) &&
           sr_python_gil_at(&heap, futex);
}

/* Not only at the first frame, which another runtime's source may have taken. */
static void begin_walk(const struct sr_runtime *runtime, struct sr_unwind_walk *walk)
{
    struct python *python = runtime->state;
    const struct sr_python_build *build = &python->build;

    if (python->walk_serial == walk->serial)
        return;
    python->walk_serial = walk->serial;
    python->next = 0;
    python->lacks_take_gil =
        !walk->depth && !runtime->image->elf.symtab.symbols.size && waits_for_gil(runtime, walk);
    python->is_entering = !walk->depth &&
                          (build->layout.minor == 11 || build->layout.minor == 12) &&
                          walk->ip - runtime->bias - build->evaluator.address < PROLOGUE_BYTES;
    python->frames = walk->copy->question ? sr_heap_frames_sent(walk->copy, SR_HEAP_PYTHON)
                                          : read_sleeper(runtime, walk);
    if (python->frames && !walk->copy->question)
        sr_walk_use_once(walk);
}

static enum sr_walk_step step(struct sr_runtime *runtime, struct sr_unwind_walk *walk)
{
    struct python *python = runtime->state;
    const struct sr_python_build *build = &python->build;
    uint64_t address = walk->ip - walk->is_return - runtime->bias, offset;
    bool evaluates = is_within(build->evaluator, address) || is_within(build->cold_part, address);
    bool is_anchored = build->layout.minor >= FIRST_ANCHORED_MINOR;

    begin_walk(runtime, walk);
    /* Stripping takes the name of the one function that tells this wait from any other. */
    if (python->lacks_take_gil && sr_elf_offset_of(&runtime->image->elf, address, &offset)) {
        python->lacks_take_gil = false;
        sr_walk_add(walk, "take_gil", NULL, 0);
        if (!evaluates)
            return SR_STEP_NAMED;
    }
    if (!python->frames) {
        /* The hooks did not know the process yet. */
        if (evaluates && walk->depth)
            sr_walk_doubt(walk);
        return SR_STEP_NATIVE;
    }
    if (is_anchored && walk->depth)
        replace_callee(runtime, walk);
    if (!evaluates || !lacks_anchor(python))
        return SR_STEP_NATIVE;
    add_frames(runtime, walk, is_anchored ? python->frames->count : python->next + 1);
    return SR_STEP_NAMED;
}

/* Python's frames are known even where the native ones could not be followed. */
static void finish(struct sr_runtime *runtime, struct sr_unwind_walk *walk)
{
    const struct python *python = runtime->state;

    begin_walk(runtime, walk);
    if (python->frames)
        add_frames(runtime, walk, python->frames->count);
}

const struct sr_name_source sr_python_source = {
    .library = "libpython3*",
    .recognizes = recognizes,
    .open = open_python,
    .close = close_python,
    .step = step,
    .finish = finish,
};
