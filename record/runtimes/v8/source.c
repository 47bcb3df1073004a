/* Unwinds and names the frames of V8's interpreter, compiled functions and builtins, on x86-64. All
 * keep a frame pointer, except at their edges and in small builtins. */
#include "record/runtimes/sources.h"
#include "record/runtimes/v8/v8.h"
#include "record/runtimes/x86.h"
#include "symbols/symtab.h"

#include <string.h>

#define BUILTIN_FILE "[v8]"
#define MAX_HELD_BYTES (8U << 20)
#define ENTRY_OVERHEAD_BYTES 64
#define LOWEST_HEAP_ADDRESS (UINT64_C(1) << 32)
#define MAX_PUSHED_WORDS 24
#define BYTECODE_LINK 16 /* To an object that was made with it. */
/* The interpreter calls the handler of a function's first bytecode, and the rest jump. */
#define DISPATCH_CALL "4b 8b 0c d7 ff d1"

/* In bytes below a frame's pointer. The first is an integer, in a frame that is no function's. */
#define CONTEXT 8
#define CLOSURE 16
#define BYTECODE 32
#define FEEDBACK 48
#define OLDER_FEEDBACK 40

/* What stands at a return address, or for a BytecodeArray, while its guards hold. */
struct names {
    struct sr_stack_word guards[SR_V8_GUARDS];
    uint64_t bytecode; /* Of baseline code, in place of frames. */
    int64_t read_ns;
    size_t size_bytes;
    char frames[]; /* Each is a line, a name and a file. */
};

static bool recognizes(const struct sr_image *image)
{
    return sr_dynsym_mentions(&image->source, &image->elf, "v8dbg_SmiTag");
}

static bool open_v8(struct sr_runtime *runtime)
{
    struct sr_v8 *v8 = calloc(1, sizeof(*v8));

    if (!v8)
        return false;
    v8->runtime = runtime;
    v8->names = SR_MAP(uint64_t, struct names *);
    v8->scripts = SR_MAP(struct sr_stack_word, void *);
    if (!sr_v8_read_layout(v8)) {
        free(v8);
        return false;
    }
    runtime->slot->lowest_pointer = LOWEST_HEAP_ADDRESS;
    runtime->state = v8;
    return true;
}

static void forget(struct sr_runtime *runtime)
{
    struct sr_v8 *v8 = runtime->state;

    sr_map_free_with_values(&v8->names);
    sr_map_free_with_values(&v8->scripts);
    v8->held_bytes = 0;
}

static void close_v8(struct sr_runtime *runtime)
{
    forget(runtime);
    free(runtime->state);
}

static size_t size_bytes(const struct sr_runtime *runtime)
{
    return ((const struct sr_v8 *)runtime->state)->held_bytes;
}

/* Frees them, and gives NULL, if memory ran out. */
static struct names *append(struct names *names, const struct sr_v8_function *function)
{
    size_t name_bytes = strlen(function->name) + 1, file_bytes = strlen(function->file) + 1;
    size_t size = names->size_bytes + sizeof(function->line) + name_bytes + file_bytes;
    struct names *longer = realloc(names, sizeof(*names) + size);
    char *at;

    if (!longer) {
        free(names);
        return NULL;
    }
    at = mempcpy(longer->frames + longer->size_bytes, &function->line, sizeof(function->line));
    memcpy(mempcpy(at, function->name, name_bytes), function->file, file_bytes);
    longer->size_bytes = size;
    return longer;
}

static void add_names(struct sr_unwind_walk *walk, const struct names *names)
{
    for (const char *at = names->frames; at < names->frames + names->size_bytes;) {
        const char *name = at + sizeof(uint32_t), *file = name + strlen(name) + 1;
        uint32_t line;

        memcpy(&line, at, sizeof(line));
        sr_walk_add(walk, name, file, line);
        at = file + strlen(file) + 1;
    }
    for (size_t i = 0; i < SR_V8_GUARDS; i++)
        sr_walk_guard(walk, names->guards[i].address, names->guards[i].value);
}

static void add_unknown(struct sr_unwind_walk *walk)
{
    sr_walk_add(walk, NULL, NULL, 0);
    sr_walk_doubt(walk);
    sr_walk_use_once(walk);
}

/* What was there before the stack was copied, and still is, was there then. */
static const struct names *recall(const struct sr_v8 *v8, const struct sr_unwind_walk *walk,
                                  uint64_t key)
{
    struct names **slot = sr_map_find(&v8->names, &key);

    return slot && (*slot)->read_ns <= walk->copy->time_ns &&
                   sr_runtime_holds(v8->runtime, (*slot)->guards, SR_V8_GUARDS)
               ? *slot
               : NULL;
}

/* Takes them over. NULL if they were moved or freed while they were read. */
static const struct names *remember(struct sr_v8 *v8, uint64_t key, struct names *names)
{
    struct names **slot = names && sr_runtime_holds(v8->runtime, names->guards, SR_V8_GUARDS)
                              ? sr_map_put(&v8->names, &key)
                              : NULL;

    if (!slot) {
        free(names);
        return NULL;
    }
    names->read_ns = *slot && !memcmp((*slot)->guards, names->guards, sizeof(names->guards))
                         ? (*slot)->read_ns
                         : sr_clock_now_ns();
    v8->held_bytes += names->size_bytes;
    v8->held_bytes += *slot ? -(*slot)->size_bytes : sizeof(*names) + ENTRY_OVERHEAD_BYTES;
    free(*slot);
    return *slot = names;
}

/* For the caller to free; NULL for code that is no function's. */
static struct names *name_code(struct sr_v8 *v8, const struct sr_v8_code *code)
{
    struct names *names = code->function_count || code->bytecode ? calloc(1, sizeof(*names)) : NULL;
    struct sr_v8_function function;

    if (!names)
        return NULL;
    memcpy(names->guards, code->guards, sizeof(names->guards));
    names->bytecode = code->bytecode;
    for (size_t i = 0; names && i < code->function_count; i++) {
        if (!sr_v8_function_read(v8, code->functions[i], &function))
            function = (struct sr_v8_function){0};
        else if (!function.script_id_address)
            strcpy(function.file, BUILTIN_FILE);
        names = append(names, &function);
    }
    return names;
}

/* Whether optimised code was there when the stack was copied, and has not since taken the place of
 * other code. `fp` is 0 if it had no frame to tell by. */
static bool is_original(struct sr_v8 *v8, const struct sr_unwind_walk *walk, uint64_t fp,
                        const struct sr_v8_code *code)
{
    uint64_t key = code->start - 2, closure; /* No return address, and no object. */
    struct names *mark;

    if (recall(v8, walk, key))
        return true;
    mark = calloc(1, sizeof(*mark));
    if (mark)
        memcpy(mark->guards, code->guards, sizeof(mark->guards));
    remember(v8, key, mark);
    return fp && sr_walk_peek_stack(walk, fp - CLOSURE, &closure) &&
           sr_v8_shared_of(v8, closure) == code->functions[code->function_count - 1];
}

/* The collector may have moved what a frame points to, and put something else there. So an object
 * counts only if it leads to the frame's own bytecode. */
static struct names *name_bytecode(struct sr_v8 *v8, uint64_t bytecode, uint64_t object)
{
    uint64_t shared = sr_v8_shared_of(v8, object);
    struct sr_v8_function function;
    struct sr_stack_word link;
    struct names *names;

    if (!shared || sr_v8_bytecode_of(v8, shared, &link) != bytecode ||
        !sr_v8_function_read(v8, shared, &function) || !(names = calloc(1, sizeof(*names))))
        return NULL;
    names->guards[0] = link;
    names->guards[1] = (struct sr_stack_word){bytecode - 1 + BYTECODE_LINK,
                                              sr_v8_field(v8, bytecode, BYTECODE_LINK)};
    names->guards[2] = (struct sr_stack_word){shared - 1 + v8->layout.shared_name,
                                              sr_v8_field(v8, shared, v8->layout.shared_name)};
    names->guards[3] = function.script_id_address
                           ? (struct sr_stack_word){function.script_id_address, function.script_id}
                           : link;
    return append(names, &function);
}

/* Only a frame that is sure to be laid out as the interpreter's can go by its bytecode alone. */
static void add_interpreted(struct sr_v8 *v8, struct sr_unwind_walk *walk, uint64_t fp,
                            bool is_sure)
{
    static const uint8_t ways[] = {CLOSURE, FEEDBACK, OLDER_FEEDBACK};
    const struct names *names = NULL;
    uint64_t bytecode, object;

    if (sr_walk_read_stack(walk, fp - BYTECODE, &bytecode) && sr_v8_is_object(bytecode)) {
        names = is_sure ? recall(v8, walk, bytecode) : NULL;
        for (size_t i = 0; !names && i < (is_sure ? SR_COUNT(ways) : 1); i++)
            if (sr_walk_peek_stack(walk, fp - ways[i], &object))
                names = remember(v8, bytecode, name_bytecode(v8, bytecode, object));
    }
    if (names)
        add_names(walk, names);
    else
        add_unknown(walk);
}

enum call {
    CALL_ORDINARY,
    CALL_BY_INTERPRETER,
    CALL_MADE_UP /* By the deoptimiser, to the start of a builtin that resumes the frame. */
};

static enum call call_before(struct sr_v8 *v8, uint64_t ip)
{
    struct sr_stack_word *known = &v8->calls[ip % SR_V8_CACHED_WORDS];
    struct sr_nearby_code nearby;

    if (known->address == ip)
        return (enum call)known->value;
    if (!sr_nearby_code_read(v8->runtime, ip, &nearby))
        return CALL_ORDINARY;
    *known = (struct sr_stack_word){ip, CALL_ORDINARY};
    if (sr_nearby_code_is(&nearby, -6, DISPATCH_CALL))
        known->value = CALL_BY_INTERPRETER;
    else if (sr_nearby_code_is(&nearby, -1, "cc") && !sr_nearby_code_follows_call(&nearby))
        known->value = CALL_MADE_UP;
    return (enum call)known->value;
}

enum owner {
    OWNED_BY_BUILTIN,
    OWNED_BY_SCRIPT,
    OWNER_IS_GONE
};

static enum owner owner_of(struct sr_v8 *v8, const struct sr_unwind_walk *walk, uint64_t fp)
{
    uint64_t context, closure, shared;
    struct sr_stack_word link;

    if (fp - walk->sp < BYTECODE || !sr_walk_peek_stack(walk, fp - CONTEXT, &context) ||
        !sr_v8_is_object(context) || !sr_walk_peek_stack(walk, fp - CLOSURE, &closure))
        return OWNED_BY_BUILTIN;
    shared = sr_v8_shared_of(v8, closure);
    if (!shared)
        return OWNER_IS_GONE;
    return sr_v8_bytecode_of(v8, shared, &link) ? OWNED_BY_SCRIPT : OWNED_BY_BUILTIN;
}

/* A builtin without a frame has pushed a few words at most, over its return address. */
static uint64_t find_return_address(const struct sr_unwind_walk *walk, uint64_t fp,
                                    size_t max_words)
{
    uint64_t word;

    for (uint64_t at = walk->sp; at < fp - BYTECODE && at < walk->sp + 8 * max_words; at += 8)
        if (sr_walk_peek_stack(walk, at, &word) && sr_walk_is_code(walk, word))
            return at;
    return 0;
}

/* False if it has its frame, as far as the instruction tells. */
static bool is_at_edge(const struct sr_nearby_code *nearby, bool *has_saved_fp)
{
    int since_epilogue = sr_nearby_code_find(nearby, 20, "48 8b e5 5d");

    *has_saved_fp = sr_nearby_code_is(nearby, -1, "55 48 89 e5");
    if (*has_saved_fp || sr_nearby_code_is(nearby, 0, "55 48 89 e5") ||
        sr_nearby_code_is(nearby, 0, "c3") || sr_nearby_code_is(nearby, 0, "c2"))
        return true;
    return since_epilogue && !sr_nearby_code_find(nearby, (uint64_t)since_epilogue - 4, "c2") &&
           !sr_nearby_code_find(nearby, (uint64_t)since_epilogue - 4, "c3") &&
           !sr_nearby_code_find(nearby, (uint64_t)since_epilogue - 4, "e9");
}

/* Or any other code that is no function's, such as a regular expression's. */
static enum sr_walk_step step_builtin(struct sr_v8 *v8, struct sr_unwind_walk *walk, uint64_t fp)
{
    enum owner owner = owner_of(v8, walk, fp);
    uint64_t slot, ip;

    if (owner == OWNED_BY_BUILTIN && !walk->mapping.file->path[0])
        return SR_STEP_NATIVE;
    sr_walk_add_native(walk);
    sr_walk_guess(walk);
    if (owner == OWNED_BY_BUILTIN)
        return sr_leave_linked_frame(walk);
    if (owner == OWNER_IS_GONE)
        sr_walk_doubt(walk);
    /* Which frame this runs in can differ from one time to the next. */
    sr_walk_use_once(walk);
    slot = find_return_address(walk, fp,
                               owner == OWNED_BY_SCRIPT ? MAX_PUSHED_WORDS : !walk->is_return);
    if (slot && sr_walk_read_stack(walk, slot, &ip))
        return sr_walk_leave(walk, ip, slot + 8, 0);
    if (!walk->is_return || !walk->mapping.file->path[0])
        add_interpreted(v8, walk, fp, false);
    return sr_leave_linked_frame(walk);
}

static enum sr_walk_step step_baseline(struct sr_v8 *v8, struct sr_unwind_walk *walk, uint64_t fp,
                                       uint64_t bytecode)
{
    uint64_t held;

    /* A builtin has yet to make its frame. */
    if (!sr_walk_read_stack(walk, fp - BYTECODE, &held) || held != bytecode) {
        sr_walk_doubt(walk);
        sr_walk_use_once(walk);
        sr_walk_guess(walk);
        return sr_leave_empty_frame(walk, false);
    }
    add_interpreted(v8, walk, fp, true);
    return sr_leave_linked_frame(walk);
}

static enum sr_walk_step step_from_call(struct sr_v8 *v8, struct sr_unwind_walk *walk, uint64_t fp)
{
    bool is_compiled = !walk->mapping.file->path[0];
    const struct names *names = is_compiled ? recall(v8, walk, walk->ip) : NULL;
    enum call call = names ? CALL_ORDINARY : call_before(v8, walk->ip);
    uint64_t context;
    bool has_context = sr_walk_peek_stack(walk, fp - CONTEXT, &context) && sr_v8_is_object(context);
    struct sr_v8_code code;

    if (call == CALL_BY_INTERPRETER || (call == CALL_MADE_UP && has_context && !is_compiled)) {
        add_interpreted(v8, walk, fp, true);
        return sr_leave_linked_frame(walk);
    }
    if (!names && is_compiled && has_context && sr_v8_code_read(v8, walk, &code)) {
        if (code.function_count && !is_original(v8, walk, fp, &code)) {
            add_unknown(walk);
            return sr_leave_linked_frame(walk);
        }
        names = remember(v8, walk->ip, name_code(v8, &code));
    }
    if (!names)
        return step_builtin(v8, walk, fp);
    add_names(walk, names);
    return names->bytecode ? step_baseline(v8, walk, fp, names->bytecode)
                           : sr_leave_linked_frame(walk);
}

static enum sr_walk_step step_from_interrupt(struct sr_v8 *v8, struct sr_unwind_walk *walk,
                                             uint64_t fp)
{
    bool has_code, has_saved_fp, is_empty;
    struct sr_nearby_code nearby;
    struct sr_v8_code code;
    struct names *names;

    if (!sr_nearby_code_read(v8->runtime, walk->ip, &nearby))
        return SR_STEP_NATIVE;
    is_empty = is_at_edge(&nearby, &has_saved_fp);
    has_code = !walk->mapping.file->path[0] && sr_v8_code_read(v8, walk, &code);
    if (has_code && code.bytecode) {
        sr_walk_use_once(walk);
        return step_baseline(v8, walk, fp, code.bytecode);
    }
    if (has_code && code.function_count) {
        is_empty |= walk->ip - code.start < SR_CODE_BEFORE_BYTES &&
                    !sr_nearby_code_find(&nearby, walk->ip - code.start, "55 48 89 e5") &&
                    find_return_address(walk, UINT64_MAX, 1);
        names = is_original(v8, walk, is_empty ? 0 : fp, &code) ? name_code(v8, &code) : NULL;
        if (names)
            add_names(walk, names);
        else
            add_unknown(walk);
        free(names);
    } else if (has_code && (is_empty || owner_of(v8, walk, fp) == OWNED_BY_BUILTIN)) {
        sr_walk_add(walk, "(regular expression)", BUILTIN_FILE, 0);
    } else if (is_empty) {
        sr_walk_add_native(walk);
    } else {
        sr_walk_use_once(walk);
        return step_builtin(v8, walk, fp);
    }
    sr_walk_guess(walk);
    return is_empty ? sr_leave_empty_frame(walk, has_saved_fp) : sr_leave_linked_frame(walk);
}

static enum sr_walk_step step(struct sr_runtime *runtime, struct sr_unwind_walk *walk)
{
    const char *path = walk->mapping.file->path;
    struct sr_v8 *v8 = runtime->state;
    uint64_t fp;

    /* The builtins are the part of the binary that has no unwind table. */
    if ((*path && strcmp(path, runtime->image->path) != 0) || sr_walk_has_rule(walk) ||
        !sr_walk_read_register(walk, SR_X86_FP, &fp) || fp < walk->sp)
        return SR_STEP_NATIVE;
    if (v8->held_bytes > MAX_HELD_BYTES)
        forget(runtime);
    return walk->is_return ? step_from_call(v8, walk, fp) : step_from_interrupt(v8, walk, fp);
}

const struct sr_name_source sr_v8_source = {.library = "libnode.so*",
                                            .recognizes = recognizes,
                                            .open = open_v8,
                                            .close = close_v8,
                                            .step = step,
                                            .size_bytes = size_bytes,
                                            .forget = forget};
