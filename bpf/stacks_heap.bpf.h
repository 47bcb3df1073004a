/* Walks the current thread's heap frames into scratch space, and hashes them. The hash goes into
 * the key of the native stack's path, so a path matches only while these frames are the same. */
#ifndef SR_BPF_STACKS_HEAP_H
#define SR_BPF_STACKS_HEAP_H

#include "bpf/heap_frames.h"
#include "bpf/stacks_scratch.bpf.h"

#define SEARCH_GROUP 32
#define HASH_GROUP 32
#define NO_FRAMES_MS 20
#define UNKNOWN_CODE 1
/* From 3.12 a code object has a serial number. Before that, one that is freed can be followed by
 * another with all the same pointers, so its text is compared too: always while it is new, and then
 * after 1/1024 of its age, up to this many microseconds. */
#define FIRST_NUMBERED_MINOR 12
#define MAX_TRUST_US 4096

_Static_assert(sizeof(struct sr_heap_frames) == SR_COPY_PAGE_BYTES, "sent as a page of a copy");
_Static_assert(sizeof(struct sr_heap_layouts) <= SR_RUNTIME_WORDS * 8, "kept in a runtime's slot");

struct heap_scratch {
    struct sr_heap_walk walk;
    uint64_t process, hash, now_us;
    uint64_t error; /* With --verify-stacks: how the identity that was trusted differs. */
    struct sr_heap_frames frames;
    struct sr_code_question question;
};

struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(max_entries, SR_SITES);
    __uint(key_size, sizeof(uint32_t));
    __uint(value_size, sizeof(struct heap_scratch));
} stack_heap SEC(".maps");

static __always_inline struct heap_scratch *get_heap(uint32_t slot)
{
    return stack_settings.user ? bpf_map_lookup_elem(&stack_heap, &slot) : NULL;
}

static __always_inline const struct sr_heap_frames *heap_frames_of(uint32_t slot)
{
    const struct heap_scratch *heap = get_heap(slot);

    return heap ? &heap->frames : NULL;
}

__noinline uint32_t stack_add_text(uint32_t slot, uint64_t offset)
{
    struct heap_scratch *heap = get_heap(slot);

    if (!heap)
        return 0;
    return sr_python_append_text(&heap->walk, &heap->question.code,
                                 sr_python_window_field(&heap->walk, offset));
}

__noinline uint64_t stack_hash_text(uint32_t slot, uint64_t first, uint64_t count, uint64_t hash)
{
    struct heap_scratch *heap = get_heap(slot);
    const uint64_t *words;

    if (!heap || first > SR_PYTHON_TEXT_WORDS - HASH_GROUP)
        return 0;
    barrier_var(first);
    words = heap->question.code.text + first;
#pragma nounroll
    for (uint32_t i = 0; i < HASH_GROUP && count; i++, count--) {
        barrier_var(count);
        hash = sr_mix(hash, words[i]);
    }
    return hash;
}

/* Reads the code whose window is loaded, and returns a hash of it. */
__noinline uint64_t stack_read_code(uint32_t slot)
{
    struct heap_scratch *heap = get_heap(slot);
    struct sr_python_code *code;
    uint64_t hash, count;
    uint32_t name;

    if (!heap)
        return 0;
    code = &heap->question.code;
    sr_python_begin_code(&heap->walk, code);
    name = stack_add_text(slot, heap->walk.layouts.python.code_name);
    sr_python_set_texts(code, name, stack_add_text(slot, heap->walk.layouts.python.code_file));
    sr_python_append_lines(&heap->walk, code);
    hash =
        sr_mix(sr_mix(sr_mix(0, ((uint64_t *)code)[0]), ((uint64_t *)code)[1]), code->lines_bytes);
    count = code->size / 8;
#pragma nounroll
    for (uint64_t first = 0; first < SR_PYTHON_TEXT_WORDS && count; first += HASH_GROUP) {
        hash = stack_hash_text(slot, first, count, hash);
        count = count > HASH_GROUP ? count - HASH_GROUP : 0;
        barrier_var(count);
    }
    return hash | UNKNOWN_CODE << 1;
}

/* False if rec has not got the code that was last read, and there is no room to send it. */
static __always_inline bool send_code(struct heap_scratch *heap, struct sr_stack_tables *tables,
                                      uint64_t identity)
{
    uint64_t *sent = &tables->sent_codes[identity / 4 % SR_SENT_CODES];
    uint64_t note = identity + tables->code_generation, size;

    if (*sent == note)
        return true;
    if (!ring_is_below(7))
        return false;
    heap->question.head = (struct sr_stack_question){
        .time_ns = bpf_ktime_get_ns(), .key = identity, .kind = SR_QUESTION_CODE};
    size = *(volatile uint32_t *)&heap->question.code.size;
    barrier_var(size);
    if (size > SR_PYTHON_TEXT_WORDS * 8 ||
        bpf_ringbuf_output(&stack_ring, &heap->question,
                           __builtin_offsetof(struct sr_code_question, code.text) + size,
                           BPF_RB_NO_WAKEUP))
        return false;
    *sent = note;
    return true;
}

static __always_inline bool is_trusted(const struct heap_scratch *heap,
                                       const volatile struct sr_known_code *known)
{
    uint32_t read_us = known->read_us, unread_us = (uint32_t)heap->now_us - read_us;

    return heap->walk.layouts.python.minor >= FIRST_NUMBERED_MINOR ||
           (unread_us < MAX_TRUST_US && unread_us < (read_us - known->first_us) / 1024);
}

static __always_inline uint64_t identify_code(struct heap_scratch *heap, uint32_t slot,
                                              uint64_t address)
{
    struct sr_stack_tables *tables = get_stack_tables();
    uint64_t hash = sr_mix(heap->process, address), identity;
    volatile struct sr_known_code *known;

    if (!tables || !sr_python_load_window(&heap->walk, address))
        return UNKNOWN_CODE;
    known = &tables->known_codes[hash % SR_KNOWN_CODES];
    hash += tables->code_generation;
#pragma unroll
    for (int i = 0; i < SR_PYTHON_CODE_WORDS; i++)
        hash = (hash << 23 | hash >> 41) + heap->walk.window[i] * 0x9e3779b97f4a7c15ULL;
    identity = known->identity;
    if (known->check == (hash ^ identity) && is_trusted(heap, known)) {
        if (stack_settings.verify)
            heap->error = identity ^ stack_read_code(slot);
        return identity ^ heap->error;
    }
    identity = stack_read_code(slot);
    if (!send_code(heap, tables, identity))
        return UNKNOWN_CODE;
    /* Text that was in a page that was not present may be there next time. */
    if (!heap->question.code.name_bytes || !heap->question.code.file_bytes)
        return identity;
    if (known->check != (hash ^ identity))
        known->first_us = (uint32_t)heap->now_us;
    known->read_us = (uint32_t)heap->now_us;
    known->identity = identity;
    known->check = hash ^ identity;
    return identity;
}

static __always_inline void keep_frame(struct heap_scratch *heap, const struct sr_heap_frame *frame)
{
    heap->hash = sr_mix(sr_mix(heap->hash, frame->code ^ heap->error),
                        (uint64_t)frame->position << 32 | (uint32_t)frame->anchor);
    heap->error = 0;
    heap->frames.count++;
}

/* False if there is no frame after this one. */
__noinline uint32_t stack_take_heap_frame(uint32_t slot)
{
    struct heap_scratch *heap = get_heap(slot);
    struct sr_heap_frame *frame;
    uint64_t index;

    if (!heap)
        return false;
    index = heap->frames.count;
    barrier_var(index);
    if (index >= SR_HEAP_FRAMES)
        return false;
    frame = &heap->frames.items[index];
    if (heap->frames.kind == SR_HEAP_GO) {
        if (!sr_go_step(&heap->walk, frame))
            return false;
    } else if (!sr_python_step(&heap->walk, frame)) {
        return false;
    } else if (frame->code) {
        frame->code = identify_code(heap, slot, frame->code);
    }
    keep_frame(heap, frame);
    return heap->walk.frame != 0;
}

__noinline uint32_t stack_search_thread(uint32_t slot)
{
    struct heap_scratch *heap = get_heap(slot);

    return heap && sr_python_search(&heap->walk);
}

__noinline uint32_t stack_search_group(uint32_t slot)
{
#pragma nounroll
    for (int i = 0; i < SEARCH_GROUP; i++)
        if (!stack_settings.user || !stack_search_thread(slot))
            return false;
    return true;
}

/* The thread's state is where it was last time, or else in one of the interpreters' lists. New
 * threads come first there. */
static __always_inline bool begin_python(struct heap_scratch *heap, uint32_t slot, uint64_t key)
{
    uint64_t thread = sr_mix(0, bpf_get_current_pid_tgid()), now_ns, *known;
    struct sr_stack_tables *tables = get_stack_tables();

    if (!tables)
        return false;
    thread = sr_mix(thread, heap->process);
    known = &tables->python_threads[thread % SR_PYTHON_THREADS];
    /* Another thread's entry comes out as an address that cannot be read. */
    heap->walk.thread = *known ^ thread;
    heap->walk.interpreter = heap->walk.frame = 0;
    stack_search_thread(slot);
    if (heap->walk.frame)
        return true;
    now_ns = bpf_ktime_get_ns();
    if (recall_recent(tables, key + thread, now_ns, NO_FRAMES_MS))
        return false;
    heap->walk.thread = 0;
    heap->walk.interpreter = sr_heap_word(&heap->walk, heap->walk.layouts.python.interpreters);
#pragma nounroll
    for (int i = 0; i < SR_PYTHON_MAX_THREADS / SEARCH_GROUP && stack_search_group(slot); i++)
        continue;
    if (heap->walk.frame)
        *known = heap->walk.thread ^ thread;
    else
        remember_recent(tables, key + thread, now_ns, SR_REF_UNREADABLE);
    return heap->walk.frame != 0;
}

__noinline uint32_t stack_begin_heap(uint32_t slot, uint64_t key)
{
    struct heap_scratch *heap = get_heap(slot);

    if (!heap)
        return false;
    if (heap->walk.layouts.python.interpreters && begin_python(heap, slot, key)) {
        heap->frames.kind = SR_HEAP_PYTHON;
        if (heap->walk.layouts.python.minor < FIRST_NUMBERED_MINOR)
            heap->now_us = bpf_ktime_get_ns() / 1024;
        return true;
    }
    if (!heap->walk.layouts.goroutine_offset || !sr_go_begin(&heap->walk, heap->frames.items))
        return false;
    heap->frames.kind = SR_HEAP_GO;
    keep_frame(heap, heap->frames.items);
    return true;
}

/* A hash of the frames, or 0 if there are none. */
static __always_inline uint64_t walk_heap(const struct sr_heap_layouts *layouts, uint32_t slot,
                                          uint64_t process, uint64_t key, uint64_t sp,
                                          uint64_t thread_pointer)
{
    struct heap_scratch *heap = get_heap(slot);

    if (!heap)
        return 0;
    heap->walk.layouts = *layouts;
    heap->walk.sp = sp;
    heap->walk.thread_pointer = thread_pointer;
    heap->process = process;
    heap->hash = heap->frames.count = 0;
    if (!stack_begin_heap(slot, key))
        return 0;
#pragma nounroll
    for (int i = 0; i < SR_HEAP_FRAMES && stack_take_heap_frame(slot); i++)
        continue;
    heap->frames.is_cut = heap->walk.frame != 0;
    return sr_mix(heap->hash, heap->frames.is_cut) | 1;
}

#endif
