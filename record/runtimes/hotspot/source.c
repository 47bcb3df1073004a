/* Unwinds and names the frames of HotSpot's interpreter, compiled methods and stubs, on x86-64. */
#include "record/runtimes/hotspot/jvm.h"
#include "record/runtimes/sources.h"
#include "record/runtimes/x86.h"
#include "symbols/symtab.h"

#include <string.h>

#define STUB_FILE "[jvm]"
#define RETRY_NS (10 * SR_MS)
#define MAX_HELD_BYTES (12U << 20)
#define ENTRY_OVERHEAD_BYTES 64
#define SHARED_ARCHIVE 0x800000000 /* The lowest address of any Method. */
#define MAX_STUB_FRAME_BYTES 1024
#define MAX_OPERAND_WORDS 256

/* In bytes below an interpreted frame's pointer. */
#define CALLER_SP 8
#define METHOD 24
#define POOL_CACHE 48
#define FIXED_PART 72
/* Above that of the stub through which C++ calls Java. */
#define CALL_STUB_THREAD 24

enum frame_state {
    FRAME_EMPTY,
    FRAME_HAS_FP, /* The caller's frame pointer, and no more. */
    FRAME_LACKS_FP,
    FRAME_WHOLE
};

static bool recognizes(const struct sr_image *image)
{
    return sr_dynsym_mentions(&image->source, &image->elf, "gHotSpotVMStructs");
}

static bool open_jvm(struct sr_runtime *runtime)
{
    struct sr_jvm *jvm = calloc(1, sizeof(*jvm));

    if (!jvm)
        return false;
    jvm->runtime = runtime;
    jvm->methods = SR_MAP(uint64_t, struct sr_jvm_method *);
    jvm->calls = SR_MAP(uint64_t, struct sr_jvm_code *);
    jvm->named_threads = SR_MAP(uint32_t, uint64_t);
    runtime->state = jvm;
    return true;
}

static void forget(struct sr_runtime *runtime)
{
    struct sr_jvm *jvm = runtime->state;

    sr_map_free_with_values(&jvm->methods);
    sr_map_free_with_values(&jvm->calls);
    sr_map_free(&jvm->named_threads);
    jvm->held_bytes = 0;
}

static void close_jvm(struct sr_runtime *runtime)
{
    forget(runtime);
    free(runtime->state);
}

static size_t size_bytes(const struct sr_runtime *runtime)
{
    const struct sr_jvm *jvm = runtime->state;

    return jvm->held_bytes + jvm->named_threads.count * ENTRY_OVERHEAD_BYTES;
}

static bool is_interpreter(const struct sr_jvm *jvm, uint64_t ip)
{
    return jvm->interpreter_start <= ip && ip < jvm->interpreter_end;
}

static bool is_compiled(const struct sr_jvm *jvm, uint64_t ip)
{
    return sr_jvm_heap_of(jvm, ip) && !is_interpreter(jvm, ip) && ip != jvm->call_stub_return;
}

/* What was read may since have been replaced, so the next such stack is unwound afresh. */
static enum sr_walk_step give_up(struct sr_unwind_walk *walk)
{
    sr_walk_doubt(walk);
    sr_walk_use_once(walk);
    return SR_STEP_STUCK;
}

static void add_method(struct sr_unwind_walk *walk, const struct sr_jvm_method *method)
{
    sr_walk_add(walk, method->name, method->file, 0);
}

/* While the interpreter enters or leaves a method, the frame pointer is the caller's. That is a
 * true frame too, unless compiled ones lie between: then their return addresses are about. */
static bool is_innermost_frame(const struct sr_jvm *jvm, struct sr_unwind_walk *walk, uint64_t fp)
{
    uint64_t word;

    if (fp - FIXED_PART - walk->sp > 8 * MAX_OPERAND_WORDS ||
        (sr_walk_read_register(walk, SR_X86_RAX, &word) && is_compiled(jvm, word)) ||
        (sr_walk_read_register(walk, SR_X86_R13, &word) && is_compiled(jvm, word)))
        return false;
    for (uint64_t at = walk->sp; at < fp - FIXED_PART; at += 8)
        if (!sr_walk_peek_stack(walk, at, &word) || is_compiled(jvm, word))
            return false;
    return true;
}

static enum sr_walk_step leave_interpreted(const struct sr_jvm *jvm, struct sr_unwind_walk *walk,
                                           uint64_t fp)
{
    uint64_t ip, sp = fp + 16;

    /* Only a compiled caller needs its stack pointer back, as it was before the arguments moved. */
    if (!sr_walk_read_stack(walk, fp + 8, &ip) ||
        (is_compiled(jvm, ip) && (!sr_walk_read_stack(walk, fp - CALLER_SP, &sp) || sp <= fp)))
        return SR_STEP_STUCK;
    return sr_walk_leave(walk, ip, sp, fp);
}

static enum sr_walk_step step_interpreted(struct sr_jvm *jvm, struct sr_unwind_walk *walk)
{
    const struct sr_jvm_method *method;
    uint64_t fp, address, cache;

    if (!sr_walk_read_register(walk, SR_X86_FP, &fp) || fp % 8 || fp < walk->sp)
        return SR_STEP_STUCK;
    /* The frame is being built: it has the link to its caller, and no method yet. */
    if (!walk->is_return && fp - walk->sp >= CALLER_SP && fp - walk->sp < FIXED_PART)
        return leave_interpreted(jvm, walk, fp);
    if ((!walk->is_return && !is_innermost_frame(jvm, walk, fp)) ||
        !sr_walk_read_stack(walk, fp - METHOD, &address) ||
        !sr_walk_peek_stack(walk, fp - POOL_CACHE, &cache))
        return SR_STEP_STUCK;
    method = sr_jvm_method_at(jvm, address);
    if (method && method->pool_cache == cache) {
        add_method(walk, method);
        if (!method->is_permanent)
            sr_walk_guard(walk, jvm->epoch_address,
                          sr_runtime_word(jvm->runtime, jvm->epoch_address) >> 32 << 32 |
                              jvm->epoch);
    } else if (walk->is_return) {
        sr_walk_add(walk, NULL, NULL, 0);
        give_up(walk);
    } else {
        return give_up(walk);
    }
    return leave_interpreted(jvm, walk, fp);
}

static enum sr_walk_step leave_compiled(struct sr_unwind_walk *walk, uint32_t frame_bytes,
                                        bool has_saved_fp)
{
    uint64_t sp = walk->sp + frame_bytes, ip;

    if (!frame_bytes || !sr_walk_read_stack(walk, sp - 8, &ip))
        return SR_STEP_STUCK;
    return sr_walk_leave(walk, ip, sp, has_saved_fp ? sp - 16 : 0);
}

/* False if one of them cannot be named. */
static bool add_methods(struct sr_jvm *jvm, struct sr_unwind_walk *walk,
                        const struct sr_jvm_code *code, size_t first)
{
    if (!code->is_method)
        sr_walk_add(walk, code->name, STUB_FILE, 0);
    /* Code that was compiled after the stack was copied would have methods that were not known. */
    for (size_t i = first; i < code->method_count; i++)
        if (!sr_jvm_method_at(jvm, code->methods[i]))
            return false;
    for (size_t i = first; i < code->method_count; i++) {
        const struct sr_jvm_method *method = sr_jvm_method_at(jvm, code->methods[i]);

        if (!method)
            return false;
        add_method(walk, method);
    }
    return true;
}

static size_t code_bytes(const struct sr_jvm_code *code)
{
    return code ? sizeof(*code) + code->method_count * sizeof(*code->methods) + ENTRY_OVERHEAD_BYTES
                : 0;
}

static const struct sr_jvm_code *call_at(struct sr_jvm *jvm, uint64_t ip)
{
    struct sr_jvm_code **slot = sr_map_find(&jvm->calls, &ip), *code;

    if (slot && sr_jvm_code_is_current(jvm, *slot))
        return *slot;
    code = sr_jvm_code_read(jvm, ip, true);
    if (!code || !(slot = sr_map_put(&jvm->calls, &ip))) {
        free(code);
        return NULL;
    }
    jvm->held_bytes += code_bytes(code) - code_bytes(*slot);
    free(*slot);
    return *slot = code;
}

static enum sr_walk_step step_from_call(struct sr_jvm *jvm, struct sr_unwind_walk *walk)
{
    const struct sr_jvm_code *code = call_at(jvm, walk->ip);

    /* A deoptimised frame returns to a stub, and keeps where it would have. */
    if (code && walk->ip >= code->stubs) {
        uint64_t block = code->block, ip;

        if (!sr_walk_read_stack(walk, walk->sp + code->original_pc, &ip))
            return SR_STEP_STUCK;
        code = call_at(jvm, ip);
        if (code && code->block != block)
            code = NULL;
    }
    if (!code)
        return give_up(walk);
    /* As at the barrier under a virtual thread's frames, whose callers are in the heap. */
    if (!code->follows_call && !(code->frame_bytes && !code->is_method))
        return code->is_method ? give_up(walk) : SR_STEP_STUCK;
    if (!add_methods(jvm, walk, code, 0))
        return give_up(walk);
    for (size_t i = 0; code->is_method && i < SR_COUNT(code->guards); i++)
        sr_walk_guard(walk, code->guards[i].address, code->guards[i].value);
    return code->frame_bytes ? leave_compiled(walk, code->frame_bytes, true)
                             : sr_leave_linked_frame(walk);
}

static bool is_any(const struct sr_nearby_code *nearby, const char *const *patterns)
{
    while (*patterns && !sr_nearby_code_is(nearby, 0, *patterns))
        patterns++;
    return *patterns != NULL;
}

static enum frame_state state_of(const struct sr_jvm_code *code, uint64_t ip,
                                 const struct sr_nearby_code *nearby)
{
    /* A return, the polls for a safepoint that come before it, and a prologue's first steps. */
    static const char *const without_frame[] = {"c3",
                                                "49 3b a7",
                                                "49 3b 67",
                                                "0f 87 .. .. .. .. c3",
                                                "4d 8b 97 .. .. .. .. 41 85 02 c3",
                                                "41 85 02 c3",
                                                "85 05 .. .. .. .. c3",
                                                "89 84 24 00 .0 f. ff",
                                                "55",
                                                NULL};
    static const char *const saves_fp[] = {"48 89 6c 24", "48 89 ac 24", NULL};
    static const char *const builds_frame[] = {"48 83 ec", "48 81 ec", "48 8b ec", "48 89 e5",
                                               NULL};
    uint64_t reach = ip - code->start;

    if (ip >= code->stubs || is_any(nearby, without_frame))
        return FRAME_EMPTY;
    if (sr_nearby_code_is(nearby, 0, "5d") ||
        (is_any(nearby, builds_frame) &&
         (sr_nearby_code_is(nearby, -1, "55") || sr_nearby_code_is(nearby, -4, "55 48 8b ec"))))
        return FRAME_HAS_FP;
    if (ip >= code->frame_complete || !code->is_method)
        return FRAME_WHOLE;
    if (is_any(nearby, saves_fp))
        return FRAME_LACKS_FP;
    if (sr_nearby_code_find(nearby, reach, "48 83 ec") ||
        sr_nearby_code_find(nearby, reach, "48 81 ec"))
        return FRAME_WHOLE;
    return code->frame_bytes == 16 && sr_nearby_code_find(nearby, reach, "ff 55") ? FRAME_WHOLE
                                                                                  : FRAME_EMPTY;
}

/* Most stubs keep a frame pointer. Those that dispatch a call have no frame. */
static enum sr_walk_step leave_stub(const struct sr_jvm *jvm, struct sr_unwind_walk *walk,
                                    const struct sr_jvm_code *code)
{
    uint64_t fp, ip;

    if (!strstr(code->name, "vtable") && !strstr(code->name, "dapter") &&
        !strstr(code->name, "InlineCache") && sr_walk_read_register(walk, SR_X86_FP, &fp) &&
        fp - walk->sp < MAX_STUB_FRAME_BYTES && sr_walk_peek_stack(walk, fp + 8, &ip) &&
        sr_jvm_heap_of(jvm, ip))
        return sr_leave_linked_frame(walk);
    if (!sr_walk_peek_stack(walk, walk->sp, &ip) || !sr_jvm_heap_of(jvm, ip))
        return SR_STEP_STUCK;
    return sr_leave_empty_frame(walk, false);
}

static enum sr_walk_step leave_interrupted(struct sr_jvm *jvm, struct sr_unwind_walk *walk,
                                           const struct sr_jvm_code *code)
{
    struct sr_nearby_code nearby;
    enum frame_state state;

    if (!sr_nearby_code_read(jvm->runtime, walk->ip, &nearby))
        return SR_STEP_STUCK;
    state = state_of(code, walk->ip, &nearby);
    if (walk->ip < code->stubs &&
        !add_methods(jvm, walk, code,
                     state == FRAME_WHOLE ? 0 : SR_MAX(code->method_count, 1U) - 1))
        return give_up(walk);
    sr_walk_guess(walk);
    if (state == FRAME_EMPTY || state == FRAME_HAS_FP)
        return sr_leave_empty_frame(walk, state == FRAME_HAS_FP);
    if (code->is_method || (code->frame_bytes && walk->ip >= code->frame_complete))
        return leave_compiled(walk, code->frame_bytes, state == FRAME_WHOLE);
    return leave_stub(jvm, walk, code);
}

static enum sr_walk_step step_from_interrupt(struct sr_jvm *jvm, struct sr_unwind_walk *walk)
{
    struct sr_jvm_code *code = sr_jvm_code_read(jvm, walk->ip, false);
    enum sr_walk_step outcome = code ? leave_interrupted(jvm, walk, code) : give_up(walk);

    for (size_t i = 0; code && i < SR_COUNT(code->guards); i++)
        sr_walk_guard(walk, code->guards[i].address, code->guards[i].value);
    free(code);
    return outcome;
}

static enum sr_walk_step step_out_of_java(struct sr_jvm *jvm, struct sr_unwind_walk *walk)
{
    uint64_t fp, thread;

    if (sr_walk_read_register(walk, SR_X86_FP, &fp) &&
        sr_walk_peek_stack(walk, fp + CALL_STUB_THREAD, &thread))
        sr_jvm_name_thread(jvm, walk, thread);
    return sr_leave_linked_frame(walk);
}

static void begin_walk(struct sr_jvm *jvm, const struct sr_unwind_walk *walk)
{
    const struct sr_user_question *question = walk->copy->question;

    if (jvm->held_bytes > MAX_HELD_BYTES)
        forget(jvm->runtime);
    jvm->walk_serial = walk->serial;
    jvm->copied_ns = walk->copy->time_ns;
    jvm->epoch = (uint32_t)(question && question->epoch & SR_EPOCH_WAS_READ
                                ? question->epoch
                                : sr_runtime_number(jvm->runtime, jvm->epoch_address, 4));
}

static enum sr_walk_step step(struct sr_runtime *runtime, struct sr_unwind_walk *walk)
{
    struct sr_jvm *jvm = runtime->state;

    if (walk->mapping.file->path[0] && !sr_jvm_heap_of(jvm, walk->ip))
        return SR_STEP_NATIVE;
    if (jvm->state == SR_JVM_STARTING && sr_clock_now_ns() - jvm->tried_ns > RETRY_NS) {
        sr_jvm_read_layout(jvm);
        jvm->tried_ns = sr_clock_now_ns();
        if (jvm->state == SR_JVM_READY)
            runtime->slot->lowest_pointer = SHARED_ARCHIVE;
    }
    if (jvm->state == SR_JVM_STARTING)
        sr_walk_doubt(walk);
    if (jvm->state != SR_JVM_READY || !sr_jvm_heap_of(jvm, walk->ip))
        return SR_STEP_NATIVE;
    if (jvm->walk_serial != walk->serial)
        begin_walk(jvm, walk);
    if (walk->is_return && walk->ip == jvm->call_stub_return)
        return step_out_of_java(jvm, walk);
    if (!is_interpreter(jvm, walk->ip))
        return walk->is_return ? step_from_call(jvm, walk) : step_from_interrupt(jvm, walk);
    if (!walk->is_return) {
        sr_walk_use_once(walk);
        sr_walk_add(walk, "Interpreter", STUB_FILE, 0);
        sr_walk_guess(walk);
    }
    return step_interpreted(jvm, walk);
}

const struct sr_name_source sr_hotspot_source = {.library = "libjvm.so*",
                                                 .recognizes = recognizes,
                                                 .open = open_jvm,
                                                 .close = close_jvm,
                                                 .step = step,
                                                 .size_bytes = size_bytes,
                                                 .forget = forget};
