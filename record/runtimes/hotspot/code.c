/* Finds the block of the code cache that holds an instruction, and the methods inlined there. */
#include "record/runtimes/hotspot/jvm.h"
#include "record/runtimes/x86.h"

#include <string.h>

#define FREE_SEGMENT 0xff
#define SEGMENT_WINDOW 1024
#define MAX_SEGMENT_WINDOWS 64
#define MAX_FRAME_BYTES (1U << 20)
#define MAX_PCS (1U << 20)
#define PC_WINDOW_BYTES 2048

/* A compiled method's tables. */
struct debug_info {
    uint64_t method, pcs, pcs_end, scopes, metadata;
};

struct scopes {
    size_t count;
    uint64_t methods[SR_JVM_MAX_INLINED]; /* Innermost first. */
};

const struct sr_jvm_heap *sr_jvm_heap_of(const struct sr_jvm *jvm, uint64_t ip)
{
    for (size_t i = 0; i < jvm->heap_count; i++)
        if (jvm->heaps[i].low <= ip && ip < jvm->heaps[i].high)
            return &jvm->heaps[i];
    return NULL;
}

/* Each segment has a byte that says how far back to go, until one that starts a block. */
static uint64_t find_block(const struct sr_jvm *jvm, const struct sr_jvm_heap *heap, uint64_t ip)
{
    uint64_t segment = (ip - heap->low) >> heap->shift;
    uint8_t steps[SEGMENT_WINDOW];

    for (int window = 0; window < MAX_SEGMENT_WINDOWS; window++) {
        uint64_t first = segment - SR_MIN(segment, SEGMENT_WINDOW - 1);

        if (!sr_runtime_read(jvm->runtime, heap->segment_map + first, steps, segment - first + 1))
            return 0;
        while (segment >= first) {
            uint8_t step = steps[segment - first];

            if (!step)
                return heap->low + (segment << heap->shift);
            if (step == FREE_SEGMENT || step > segment)
                return 0;
            segment -= step;
        }
    }
    return 0;
}

/* A number takes up to five bytes, of which all but the last are high. From Java 20, none is 0. */
static uint32_t take_number(const struct sr_jvm *jvm, const uint8_t **at)
{
    uint32_t excluded = jvm->version >= 20, number = 0;

    for (int i = 0; i < 5; i++) {
        uint8_t byte = *(*at)++;

        number += (byte - excluded) << 6 * i;
        if (byte < 192)
            break;
    }
    return number;
}

/* Each scope starts with its caller's offset and its method's index. */
static bool read_scopes(const struct sr_jvm *jvm, const struct debug_info *info, uint32_t offset,
                        struct scopes *scopes)
{
    for (scopes->count = 0; offset; scopes->count++) {
        uint8_t bytes[10];
        const uint8_t *at = bytes;
        uint64_t index;

        if (scopes->count == SR_JVM_MAX_INLINED ||
            !sr_runtime_read(jvm->runtime, info->scopes + offset, bytes, sizeof(bytes)))
            return false;
        offset = take_number(jvm, &at);
        index = take_number(jvm, &at);
        scopes->methods[scopes->count] =
            sr_runtime_word(jvm->runtime, info->metadata + 8 * (index - 1));
    }
    return scopes->count && scopes->methods[scopes->count - 1] == info->method;
}

struct pc_record {
    int32_t offset;
    uint32_t scope;
};

/* The last record before an offset, and the first at or after it. A scope of 0 is none. */
static void find_records(const struct sr_jvm *jvm, const struct debug_info *info, int64_t offset,
                         struct pc_record *before, struct pc_record *after)
{
    const struct sr_jvm_layout *layout = &jvm->layout;
    uint64_t stride = layout->pc_bytes, low = 0, high;
    uint8_t window[PC_WINDOW_BYTES];

    *before = *after = (struct pc_record){0};
    if (stride < 8 || stride > 64 || layout->pc_offset > stride - 4 ||
        layout->pc_scope > stride - 4)
        return;
    high = SR_MIN((info->pcs_end - info->pcs) / stride, MAX_PCS);
    while ((high - low) * stride > sizeof(window)) {
        uint64_t middle = low + (high - low) / 2;

        if ((int32_t)sr_runtime_number(jvm->runtime,
                                       info->pcs + middle * stride + layout->pc_offset, 4) < offset)
            low = middle;
        else
            high = middle + 1;
    }
    if (!sr_runtime_read(jvm->runtime, info->pcs + low * stride, window, (high - low) * stride))
        return;
    for (const uint8_t *at = window; at < window + (high - low) * stride; at += stride) {
        struct pc_record record;

        memcpy(&record.offset, at + layout->pc_offset, 4);
        memcpy(&record.scope, at + layout->pc_scope, 4);
        *(record.offset < offset ? before : after) = record;
        if (record.offset >= offset)
            return;
    }
}

/* The compiler records only calls and safepoints. An instruction between two is taken to be in the
 * methods that both are in. True if it has a record of its own. */
static bool find_scopes(const struct sr_jvm *jvm, const struct debug_info *info, int64_t offset,
                        struct scopes *scopes)
{
    struct pc_record before, after;
    struct scopes earlier;
    size_t shared = 1;
    bool is_read;

    find_records(jvm, info, offset, &before, &after);
    is_read = read_scopes(jvm, info, after.scope, scopes);
    if (is_read && after.offset == offset)
        return true;
    if (!is_read || !read_scopes(jvm, info, before.scope, &earlier)) {
        *scopes = (struct scopes){1, {info->method}};
        return false;
    }
    while (shared < SR_MIN(scopes->count, earlier.count) &&
           scopes->methods[scopes->count - 1 - shared] ==
               earlier.methods[earlier.count - 1 - shared])
        shared++;
    memmove(scopes->methods, scopes->methods + scopes->count - shared, shared * sizeof(uint64_t));
    scopes->count = shared;
    return false;
}

static struct debug_info locate_debug_info(const struct sr_jvm *jvm, uint64_t blob,
                                           const struct sr_fields *head)
{
    const struct sr_jvm_layout *layout = &jvm->layout;
    struct debug_info info = {.method = sr_fields_word(head, layout->nmethod_method)};
    uint64_t pcs = sr_fields_number(head, layout->nmethod_pcs, 4);

    if (jvm->version >= 25) {
        uint64_t data = sr_fields_word(head, layout->nmethod_immutable_data);

        info.pcs = data + pcs;
        info.scopes = info.pcs_end = data + sr_fields_number(head, layout->nmethod_scopes, 4);
        info.metadata = sr_fields_word(head, layout->blob_mutable_data) +
                        sr_fields_number(head, layout->blob_relocation_size, 4);
    } else {
        info.pcs = blob + pcs;
        info.pcs_end = blob + sr_fields_number(head, layout->nmethod_dependencies, 4);
        info.scopes = sr_fields_word(head, layout->nmethod_scopes);
        info.metadata = blob + sr_fields_number(head, layout->nmethod_metadata, 4);
    }
    return info;
}

static bool read_head(const struct sr_jvm *jvm, uint64_t ip, struct sr_jvm_code *code,
                      struct sr_fields *head)
{
    const struct sr_jvm_layout *layout = &jvm->layout;
    uint64_t blob = code->block + layout->block_bytes, used = code->block + layout->block_used;
    uint64_t words, unique;
    int64_t complete;

    code->guards[0] =
        (struct sr_stack_word){used & ~7ULL, sr_runtime_word(jvm->runtime, used & ~7ULL)};
    if (!(code->guards[0].value >> used % 8 * 8 & 0xff) ||
        !sr_fields_read(jvm->runtime, blob, layout->nmethod_bytes, head) ||
        ip - blob > sr_fields_number(head, layout->blob_size, 4) ||
        !sr_runtime_text(jvm->runtime, sr_fields_word(head, layout->blob_name), code->name,
                         sizeof(code->name)))
        return false;
    code->is_method = !strcmp(code->name, "nmethod") || !strcmp(code->name, "native nmethod");
    /* The four bytes before the id never change. */
    unique = code->is_method ? layout->nmethod_compile_id - 4 : layout->blob_name;
    code->guards[1] = (struct sr_stack_word){blob + unique, sr_fields_word(head, unique)};
    code->start = jvm->version >= 25 ? blob + sr_fields_number(head, layout->blob_code, 4)
                                     : sr_fields_word(head, layout->blob_code);
    complete = jvm->version >= 25 ? (int16_t)sr_fields_number(head, layout->blob_frame_complete, 2)
                                  : (int32_t)sr_fields_number(head, layout->blob_frame_complete, 4);
    code->frame_complete = complete < 0 ? UINT64_MAX : code->start + (uint64_t)complete;
    words = sr_fields_number(head, layout->blob_frame_words, 4);
    code->frame_bytes = words <= MAX_FRAME_BYTES / 8 ? (uint32_t)words * 8 : 0;
    code->stubs =
        code->is_method ? blob + sr_fields_number(head, layout->nmethod_stubs, 4) : UINT64_MAX;
    /* A native method's wrapper has no stubs, and in some releases no offset for them. */
    if (code->stubs <= code->start)
        code->stubs = UINT64_MAX;
    code->original_pc = (uint32_t)sr_fields_number(head, layout->nmethod_original_pc, 4);
    return ip >= code->start;
}

struct sr_jvm_code *sr_jvm_code_read(const struct sr_jvm *jvm, uint64_t ip, bool is_return)
{
    const struct sr_jvm_heap *heap = sr_jvm_heap_of(jvm, ip - is_return);
    struct sr_jvm_code found = {.block = heap ? find_block(jvm, heap, ip - is_return) : 0}, *code;
    struct scopes scopes = {0};
    struct sr_nearby_code nearby;
    struct sr_fields head;

    if (!found.block || !read_head(jvm, ip, &found, &head))
        return NULL;
    if (found.is_method) {
        struct debug_info info =
            locate_debug_info(jvm, found.block + jvm->layout.block_bytes, &head);

        /* A record is at the end of its instruction, and an interrupted one has yet to run. */
        found.follows_call =
            find_scopes(jvm, &info, (int64_t)(ip - found.start) + !is_return, &scopes);
    }
    if (is_return && !found.follows_call)
        found.follows_call =
            sr_nearby_code_read(jvm->runtime, ip, &nearby) && sr_nearby_code_follows_call(&nearby);
    found.method_count = (uint16_t)scopes.count;
    /* It may have been freed meanwhile. */
    if (!sr_jvm_code_is_current(jvm, &found) ||
        !(code = malloc(sizeof(*code) + scopes.count * sizeof(*code->methods))))
        return NULL;
    *code = found;
    memcpy(code->methods, scopes.methods, scopes.count * sizeof(*code->methods));
    return code;
}

bool sr_jvm_code_is_current(const struct sr_jvm *jvm, const struct sr_jvm_code *code)
{
    uint64_t first = code->guards[0].address, second = code->guards[1].address - first;
    struct sr_fields words;

    return sr_fields_read(jvm->runtime, first, second + 8, &words) &&
           sr_fields_word(&words, 0) == code->guards[0].value &&
           sr_fields_word(&words, second) == code->guards[1].value;
}
