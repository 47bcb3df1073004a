/* Unwinds Go code by its own table, with inlined calls, and crosses from a thread's own stack to
 * that of the goroutine that it works for. */
#include "base/array.h"
#include "base/map.h"
#include "record/runtimes/heap_frames.h"
#include "record/runtimes/sources.h"
#include "record/stacks/machine.h"
#include "symbols/go/pclntab.h"

#include <stdlib.h>
#include <string.h>

#define MAX_CALLS 32
#define MAX_BYTES (4U << 20)
#define OVERHEAD_BYTES 48
#define PUSHED_BYTES (SR_CALL_PUSHES ? 8 : 0)
#define DWARF_LINK 30
#define DWARF_R12 12

enum function_kind {
    ORDINARY,
    NOT_GO,
    OUTERMOST,
    UNKNOWN_SIZE,
    SWITCHES,    /* It left the goroutine's stack, and will return there. */
    CALLS_C,     /* Likewise, but only if runtime.cgocall called it. */
    INTERRUPTS,  /* The runtime faked the call, so its caller made none. */
    HOLDS_RETURN /* Around vfork, in a register. */
};

static const struct {
    const char *name;
    enum function_kind kind;
} special_functions[] = {
    {"runtime.mcall", OUTERMOST},         {"runtime.morestack", OUTERMOST},
    {"runtime.sigtramp", OUTERMOST},      {"runtime.systemstack", SWITCHES},
    {"runtime.asmcgocall", CALLS_C},      {"runtime.cgocallback", ORDINARY},
    {"runtime.asyncPreempt", INTERRUPTS}, {"runtime.sigpanic", INTERRUPTS},
};

/* What is known of an address. */
struct go_place {
    enum function_kind kind;
    int32_t frame_bytes;
    size_t count;
    struct {
        char *function, *file;
        uint32_t line;
    } calls[]; /* Innermost first. */
};

struct go {
    struct sr_go_table table;
    int64_t goroutine_offset;
    struct sr_map places; /* Linked address -> struct go_place * */
    size_t bytes;
};

static bool recognizes(const struct sr_image *image)
{
    return image->elf.go.data.size;
}

/* Go code loads the goroutine from thread-local storage, whose offset only the linker knew. */
static int64_t find_goroutine_offset(const struct sr_image *image, const struct sr_go_table *table)
{
    uint64_t entry = sr_go_entry_of(table, &image->source, "runtime.systemstack"), offset;
    uint8_t code[48];
    int32_t found;

    if (image->elf.machine != EM_X86_64 || !sr_elf_offset_of(&image->elf, entry, &offset) ||
        sr_source_read(&image->source, offset, code, sizeof(code)) != sizeof(code))
        return 0;
    for (const uint8_t *at = code + 4; at + 9 <= code + sizeof(code); at++) {
        /* A load through fs: from a constant, or from a register that was just given one. */
        if (at[0] != 0x64 || (at[1] & 0xf8) != 0x48 || at[2] != 0x8b)
            continue;
        memcpy(&found, (at[3] & 0xc7) == 4 && at[4] == 0x25 ? at + 5 : at - 4, sizeof(found));
        return found < 0 && found % 8 == 0 ? found : 0;
    }
    return 0;
}

static bool open_go(struct sr_runtime *runtime)
{
    struct sr_go_table table;
    struct go *go;

    if (!sr_go_table_find(&runtime->image->source, &runtime->image->elf, &table))
        return sr_runtime_refuse(runtime, "A Go program",
                                 "its table of functions is not that of Go 1.18 to 1.26");
    go = runtime->state = malloc(sizeof(*go));
    if (!go)
        return false;
    *go = (struct go){table, find_goroutine_offset(runtime->image, &table),
                      SR_MAP(uint64_t, struct go_place *), 0};
    sr_heap_layouts_of(runtime)->goroutine_offset = go->goroutine_offset;
    return true;
}

static size_t size_bytes(const struct sr_runtime *runtime)
{
    return ((const struct go *)runtime->state)->bytes;
}

static void free_place(struct go_place *place)
{
    for (size_t i = 0; i < place->count; i++) {
        free(place->calls[i].function);
        free(place->calls[i].file);
    }
    free(place);
}

static void forget(struct sr_runtime *runtime)
{
    struct go *go = runtime->state;

    for (size_t i = 0; i < go->places.count; i++)
        free_place(*(struct go_place **)sr_map_value_at(&go->places, i));
    sr_map_free(&go->places);
    go->bytes = 0;
}

static void close_go(struct sr_runtime *runtime)
{
    forget(runtime);
    free(runtime->state);
}

static enum function_kind kind_of(const struct sr_go_function *function, const char *name)
{
    for (size_t i = 0; name && i < SR_COUNT(special_functions); i++)
        if (!strcmp(name, special_functions[i].name))
            return special_functions[i].kind;
    if (function->flags & SR_GO_TOP_FRAME)
        return OUTERMOST;
    if (function->frame_bytes < 0 && SR_CALL_PUSHES)
        return HOLDS_RETURN;
    return function->flags & SR_GO_WRITES_SP || function->frame_bytes < 0 ? UNKNOWN_SIZE : ORDINARY;
}

static size_t text_bytes(const char *text)
{
    return text ? strlen(text) + OVERHEAD_BYTES : 0;
}

static struct go_place *read_place(struct go *go, const struct sr_source *source, uint64_t address)
{
    struct sr_go_call calls[MAX_CALLS];
    struct sr_go_function function;
    size_t count = 0;
    struct go_place *place;

    if (sr_go_function_at(&go->table, source, address, &function))
        count = sr_go_calls_at(&go->table, source, &function, address, calls, SR_COUNT(calls));
    place = malloc(sizeof(*place) + count * sizeof(*place->calls));
    if (!place)
        return NULL;
    *place = (struct go_place){.kind = NOT_GO, .count = count};
    go->bytes += sizeof(*place) + OVERHEAD_BYTES;
    for (size_t i = 0; i < count; i++) {
        place->calls[i].function = sr_go_name(&go->table, source, calls[i].name);
        place->calls[i].file = sr_go_file(&go->table, source, calls[i].file);
        place->calls[i].line = calls[i].line;
        go->bytes += text_bytes(place->calls[i].function) + text_bytes(place->calls[i].file);
    }
    if (count) {
        place->frame_bytes = function.frame_bytes;
        place->kind = kind_of(&function, place->calls[count - 1].function);
    }
    return place;
}

/* Valid until the next call. NULL outside Go code. */
static const struct go_place *find_place(struct sr_runtime *runtime, uint64_t ip)
{
    uint64_t address = ip - runtime->bias, offset;
    struct go *go = runtime->state;
    struct go_place *place, **slot;

    if (!sr_elf_offset_of(&runtime->image->elf, address, &offset))
        return NULL;
    slot = sr_map_find(&go->places, &address);
    if (!slot) {
        if (go->bytes > MAX_BYTES)
            forget(runtime);
        place = read_place(go, &runtime->image->source, address);
        if (!place)
            return NULL;
        if (!sr_image_is_intact(runtime->image) || !(slot = sr_map_put(&go->places, &address))) {
            free_place(place);
            return NULL;
        }
        *slot = place;
    }
    return (*slot)->kind == NOT_GO ? NULL : *slot;
}

static void add_calls(struct sr_unwind_walk *walk, const struct go_place *place)
{
    for (size_t i = 0; i < place->count; i++)
        sr_walk_add(walk, place->calls[i].function, place->calls[i].file, place->calls[i].line);
}

static bool is_cgocall(const struct go_place *place)
{
    const char *name = place->calls[place->count - 1].function;

    return name && !strcmp(name, "runtime.cgocall");
}

/* The hooks followed frame pointers. Each return address must be where the table expects it. */
static bool add_goroutine(struct sr_runtime *runtime, struct sr_unwind_walk *walk,
                          const struct sr_heap_frames *frames, enum function_kind from)
{
    uint32_t first = !frames->items[0].code;
    int64_t expected = 0;

    for (uint32_t i = first; i < frames->count; i++) {
        const struct sr_heap_frame *frame = &frames->items[i];
        const struct go_place *place = find_place(runtime, frame->code - 1);

        if (!place ||
            (i == first ? from == CALLS_C && !is_cgocall(place) : frame->anchor != expected))
            return false;
        add_calls(walk, place);
        if (place->kind != ORDINARY)
            return place->kind == OUTERMOST;
        expected = (int64_t)frame->anchor + 8 + place->frame_bytes;
    }
    return false;
}

static enum sr_walk_step cross(struct sr_runtime *runtime, struct sr_unwind_walk *walk,
                               enum function_kind from)
{
    const struct sr_heap_frames *frames = sr_heap_frames_sent(walk->copy, SR_HEAP_GO);
    struct sr_heap_walk heap = sr_heap_walk_late(runtime, walk->copy);
    struct sr_heap_frames late = {.count = 1};

    heap.layouts.goroutine_offset = ((const struct go *)runtime->state)->goroutine_offset;
    if (!walk->copy->question && heap.layouts.goroutine_offset && sr_go_begin(&heap, late.items)) {
        sr_heap_walk_on(&heap, sr_go_step, &late);
        sr_walk_use_once(walk);
        frames = &late;
    }
    if (frames && add_goroutine(runtime, walk, frames, from))
        return SR_STEP_FINISHED;
    /* The hooks may not have known the process yet. */
    if (!frames && heap.layouts.goroutine_offset)
        sr_walk_doubt(walk);
    sr_walk_cut_short(walk);
    return SR_STEP_STUCK;
}

static enum sr_walk_step leave(struct sr_unwind_walk *walk, const struct go_place *place)
{
    uint64_t top = walk->sp + (uint64_t)(int64_t)place->frame_bytes, ip;
    uint64_t fp_address = (SR_CALL_PUSHES ? top : walk->sp) - 8;
    enum sr_walk_step outcome;
    bool is_read;

    if (place->kind == HOLDS_RETURN)
        is_read = sr_walk_read_register(walk, DWARF_R12, &ip);
    else if (SR_CALL_PUSHES || place->frame_bytes)
        is_read = sr_walk_read_stack(walk, SR_CALL_PUSHES ? top : walk->sp, &ip);
    else
        is_read = !walk->depth && sr_walk_read_register(walk, DWARF_LINK, &ip);
    if (!is_read)
        return SR_STEP_STUCK;
    outcome = sr_walk_leave(walk, ip, top + PUSHED_BYTES, place->frame_bytes > 0 ? fp_address : 0);
    walk->is_return = place->kind != INTERRUPTS;
    return outcome;
}

static enum sr_walk_step step(struct sr_runtime *runtime, struct sr_unwind_walk *walk)
{
    const struct go_place *place = find_place(runtime, walk->ip - walk->is_return);

    if (!place)
        return SR_STEP_NATIVE;
    add_calls(walk, place);
    switch (place->kind) {
    case OUTERMOST:
        return SR_STEP_FINISHED;
    case SWITCHES:
    case CALLS_C:
        return walk->depth ? cross(runtime, walk, place->kind) : SR_STEP_NAMED;
    case INTERRUPTS:
        /* On arm64 the faked call also takes room on the stack, and frame pointers skip that. */
        return SR_CALL_PUSHES ? leave(walk, place) : SR_STEP_NAMED;
    case UNKNOWN_SIZE:
        return SR_STEP_NAMED;
    default:
        return leave(walk, place);
    }
}

const struct sr_name_source sr_go_source = {
    .recognizes = recognizes,
    .open = open_go,
    .close = close_go,
    .step = step,
    .size_bytes = size_bytes,
    .forget = forget,
};
