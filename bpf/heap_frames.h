/* Frames that are not on a thread's own stack: CPython's, and a goroutine's while its thread runs C
 * code. Equal native stacks can hide different ones, so they are walked at each event. Hooks walk
 * with this code, and so does rec for a thread that is asleep. All that it reads is untrusted. */
#ifndef SR_BPF_HEAP_FRAMES_H
#define SR_BPF_HEAP_FRAMES_H

#include "bpf/stacks_tables.h"

#define SR_HEAP_FRAMES 255 /* They fill a page. */
#define SR_HEAP_READ_WORDS 32
#define SR_PYTHON_MAX_THREADS 2048
#define SR_PYTHON_NAME_BYTES 1024
#define SR_PYTHON_LINES_BYTES 8192
#define SR_PYTHON_TEXT_WORDS ((2 * SR_PYTHON_NAME_BYTES + SR_PYTHON_LINES_BYTES) / 8)
/* The part of a code object that ends with its line table. None of it ever changes. */
#define SR_PYTHON_CODE_WORDS 11

enum sr_heap_kind {
    SR_HEAP_NONE,
    SR_HEAP_PYTHON,
    SR_HEAP_GO,
};

struct sr_heap_frame {
    /* Go: a return address. CPython: a code object; its address as walked, and its identity as
     * sent. 0 for a frame that only has an anchor. */
    uint64_t code;
    int32_t position; /* In the bytecode. */
    /* So many bytes above a stack pointer, or 0. Go: where the return address is. CPython: a place
     * in the native frame that runs this frame, and those since the last anchor. */
    int32_t anchor;
};

/* Innermost first. */
struct sr_heap_frames {
    uint32_t kind, count;
    uint32_t is_cut, padding;
    struct sr_heap_frame items[SR_HEAP_FRAMES];
};

/* Offsets in bytes, of what one build of CPython keeps where. */
struct sr_python_layout {
    uint64_t interpreters; /* The address of the list's head; 0 if there is no CPython. */
    uint16_t minor;
    uint16_t gil; /* From the list's head; or from 3.12, of an interpreter's pointer to it. */
    uint16_t interpreter_next, interpreter_threads;
    uint16_t thread_next, thread_id, thread_frame, thread_bytes;
    uint16_t frame_previous, frame_code, frame_position, frame_owner, frame_bytes;
    uint16_t code_window, code_instructions;
    uint16_t frame_copy, code_copies; /* Without the GIL, threads run copies of the bytecode. */
    uint16_t code_first_line, code_name, code_file; /* From the window's start. */
    uint16_t text_length, text_state, text_shift, text_ascii, text_wide;
    uint16_t bytes_length, bytes_data;
};

struct sr_heap_layouts {
    struct sr_python_layout python;
    int64_t goroutine_offset; /* From the thread pointer; 0 if there is no Go. */
};

/* What names a code object's frames. It is cut short after `size` bytes of text: the name, the file
 * and the line table, each padded with zeros to whole words. */
struct sr_python_code {
    uint32_t size;
    int32_t first_line;
    uint16_t minor;
    uint8_t name_width, file_width; /* Of a character. */
    uint16_t name_bytes, file_bytes;
    uint64_t lines_bytes;
    uint64_t text[SR_PYTHON_TEXT_WORDS + 1];
};

/* Hooks send each code once, while it runs. So its name is right even if it is freed at once. */
struct sr_code_question {
    struct sr_stack_question head; /* The key is its identity, a hash of the rest. */
    struct sr_python_code code;
};

struct sr_heap_walk {
#ifndef __bpf__
    bool (*read)(const void *context, uint64_t address, void *bytes, size_t size);
    const void *context;
#endif
    struct sr_heap_layouts layouts;
    uint64_t sp, thread_pointer;
    uint64_t interpreter, thread; /* The next to try. */
    uint64_t frame;               /* The next to read, or 0 at the end. */
    uint64_t bound;               /* CPython: the current cframe. Go: the top of the stack. */
    uint64_t words[SR_HEAP_READ_WORDS];
    uint64_t window[16];
};

#ifdef __bpf__
#define SR_HEAP_READ(walk, address, bytes, size) \
    (!bpf_probe_read_user(bytes, size, (const void *)(address)))
#else
#define SR_HEAP_READ(walk, address, bytes, size) (walk)->read((walk)->context, address, bytes, size)
#endif

/* Or the compiler tests one copy of a number and uses another, which the verifier does not trust.
 */
#define SR_PIN(number) __asm__ volatile("" : "+r"(number))

SR_SHARED bool sr_heap_load(struct sr_heap_walk *walk, uint64_t address, uint64_t size)
{
    SR_PIN(size);
    return size <= sizeof(walk->words) && SR_HEAP_READ(walk, address, walk->words, size);
}

/* Of what was last loaded: the word that begins at an offset, or the rest of the one that has it.
 */
SR_SHARED uint64_t sr_heap_field(const struct sr_heap_walk *walk, uint64_t offset)
{
    return walk->words[offset / 8 % SR_HEAP_READ_WORDS] >> offset % 8 * 8;
}

SR_SHARED uint64_t sr_heap_word(struct sr_heap_walk *walk, uint64_t address)
{
    return sr_heap_load(walk, address, 8) ? walk->words[0] : 0;
}

SR_SHARED int32_t sr_heap_anchor(const struct sr_heap_walk *walk, uint64_t address)
{
    return address - walk->sp - 1 < 0x7fffffff ? (int32_t)(address - walk->sp) : 0x7fffffff;
}

/* A pthread_t is the thread pointer, or on arm64 less than this below it. */
#define SR_PTHREAD_BYTES 4096
#if defined(__TARGET_ARCH_x86) || defined(__x86_64__)
#define SR_PTHREAD_TID 720 /* In glibc. */
#else
#define SR_PTHREAD_TID 208
#endif

/* True if this is the thread's own state, and has a frame. Otherwise it moves to the next state. */
SR_SHARED bool sr_python_try_thread(struct sr_heap_walk *walk)
{
    const struct sr_python_layout *layout = &walk->layouts.python;
    uint64_t frame, next;

    if (!sr_heap_load(walk, walk->thread, layout->thread_bytes)) {
        walk->thread = 0;
        return false;
    }
    next = sr_heap_field(walk, layout->thread_next);
    frame = sr_heap_field(walk, layout->thread_frame);
    if (walk->thread_pointer - sr_heap_field(walk, layout->thread_id) >= SR_PTHREAD_BYTES)
        frame = 0;
    walk->bound = frame;
    if (frame && (layout->minor == 11 || layout->minor == 12))
        frame = sr_heap_word(walk, frame + (layout->minor == 11 ? 8 : 0));
    walk->frame = frame;
    if (!frame)
        walk->thread = next;
    return frame;
}

/* One step through all interpreters' threads. False once it has found the frames, or the end. */
SR_SHARED bool sr_python_search(struct sr_heap_walk *walk)
{
    const struct sr_python_layout *layout = &walk->layouts.python;

    if (walk->thread)
        return !sr_python_try_thread(walk);
    if (!walk->interpreter)
        return false;
    walk->thread = sr_heap_word(walk, walk->interpreter + layout->interpreter_threads);
    walk->interpreter = sr_heap_word(walk, walk->interpreter + layout->interpreter_next);
    return true;
}

/* Words of the GIL. Its waiters sleep on a futex in its condition. */
#define SR_GIL_HOLDER 1
#define SR_GIL_LOCKED 2
#define SR_GIL_CONDITION 4
#define SR_GIL_CONDITION_BYTES 48

/* The GIL's address, if a futex is its; or 0. */
SR_SHARED uint64_t sr_python_gil_at(struct sr_heap_walk *walk, uint64_t futex)
{
    const struct sr_python_layout *layout = &walk->layouts.python;
    uint64_t gil = layout->interpreters + layout->gil;

    if (layout->minor >= 12)
        gil = sr_heap_word(walk, sr_heap_word(walk, layout->interpreters) + layout->gil);
    return futex - gil - SR_GIL_CONDITION * 8 < SR_GIL_CONDITION_BYTES ? gil : 0;
}

/* The holder's id in its own namespace, or 0. Before 3.11 that is a guess, so the caller checks it
 * against the holder's pthread_t. */
SR_SHARED uint32_t sr_python_gil_holder(struct sr_heap_walk *walk, uint64_t futex,
                                        uint64_t *pthread)
{
    const struct sr_python_layout *layout = &walk->layouts.python;
    uint64_t gil = sr_python_gil_at(walk, futex);

    if (!gil || !sr_heap_load(walk, gil, SR_GIL_CONDITION * 8) ||
        (uint32_t)walk->words[SR_GIL_LOCKED] != 1 ||
        !sr_heap_load(walk, walk->words[SR_GIL_HOLDER] + layout->thread_id, 16))
        return 0;
    *pthread = walk->words[0];
    return (uint32_t)(layout->minor >= 11 ? walk->words[1]
                                          : sr_heap_word(walk, *pthread + SR_PTHREAD_TID));
}

#define SR_PYTHON_OWNED_BY_C 3 /* And above. */

/* Reads the next frame. Until 3.10 each has a native frame to itself. In 3.11 the first that a
 * native frame runs is marked, and that frame holds a cframe. Later it holds a frame of its own. */
SR_SHARED bool sr_python_step(struct sr_heap_walk *walk, struct sr_heap_frame *frame)
{
    const struct sr_python_layout *layout = &walk->layouts.python;
    uint64_t address = walk->frame, position, owner, copy, instructions;

    if (!sr_heap_load(walk, address, layout->frame_bytes))
        return false;
    walk->frame = sr_heap_field(walk, layout->frame_previous);
    position = sr_heap_field(walk, layout->frame_position);
    owner = (uint8_t)sr_heap_field(walk, layout->frame_owner);
    frame->code = sr_heap_field(walk, layout->frame_code) & ~3ULL;
    instructions = frame->code + layout->code_instructions;
    copy = layout->frame_copy ? (uint32_t)sr_heap_field(walk, layout->frame_copy) : 0;
    if (copy)
        instructions = sr_heap_word(walk, sr_heap_word(walk, frame->code + layout->code_copies) +
                                              8 + copy * 8);
    frame->position = (int32_t)(position - instructions);
    frame->anchor = 0;
    if (layout->minor < 11) {
        frame->position = (int32_t)((uint32_t)position << (layout->minor == 10));
    } else if (layout->minor == 11 && owner) {
        frame->anchor = sr_heap_anchor(walk, walk->bound);
        if (walk->frame)
            walk->bound = sr_heap_word(walk, walk->bound + 16);
    } else if (owner >= SR_PYTHON_OWNED_BY_C) {
        *frame = (struct sr_heap_frame){.anchor = sr_heap_anchor(walk, address)};
    }
    return true;
}

SR_SHARED bool sr_python_load_window(struct sr_heap_walk *walk, uint64_t code)
{
    return SR_HEAP_READ(walk, code + walk->layouts.python.code_window, walk->window,
                        SR_PYTHON_CODE_WORDS * 8);
}

SR_SHARED uint64_t sr_python_window_field(const struct sr_heap_walk *walk, uint64_t offset)
{
    return walk->window[offset / 8 % 16] >> offset % 8 * 8;
}

/* Returns how many bytes it added. */
SR_SHARED uint64_t sr_python_append(struct sr_heap_walk *walk, struct sr_python_code *code,
                                    uint64_t address, uint64_t size)
{
    uint64_t first = code->size / 8;

    SR_PIN(first);
    SR_PIN(size);
    if (first > 2 * SR_PYTHON_NAME_BYTES / 8 || size > SR_PYTHON_LINES_BYTES)
        return 0;
    code->text[first + size / 8] = 0;
    if (!SR_HEAP_READ(walk, address, code->text + first, size))
        return 0;
    code->size += (uint32_t)(size + 7) & ~7U;
    return size;
}

/* Adds a str. Returns its bytes, and above them the width of a character; 0 if it cannot be had. */
SR_SHARED uint32_t sr_python_append_text(struct sr_heap_walk *walk, struct sr_python_code *code,
                                         uint64_t text)
{
    const struct sr_python_layout *layout = &walk->layouts.python;
    uint64_t state, length, width;

    if (!sr_heap_load(walk, text, layout->text_ascii))
        return 0;
    /* Three bits of width, one for text that follows its header, and one for ASCII. */
    state = sr_heap_field(walk, layout->text_state) >> layout->text_shift % 32;
    length = sr_heap_field(walk, layout->text_length);
    width = state & 7;
    if (!(state & 8) || length > SR_PYTHON_NAME_BYTES || length * width > SR_PYTHON_NAME_BYTES)
        return 0;
    text += state & 16 ? layout->text_ascii : layout->text_wide;
    return (uint32_t)(width << 16 | sr_python_append(walk, code, text, length * width));
}

/* Of the code object whose window is loaded. What cannot be read is left empty. */
SR_SHARED void sr_python_begin_code(const struct sr_heap_walk *walk, struct sr_python_code *code)
{
    code->size = 0;
    code->minor = walk->layouts.python.minor;
    code->first_line = (int32_t)sr_python_window_field(walk, walk->layouts.python.code_first_line);
}

SR_SHARED void sr_python_set_texts(struct sr_python_code *code, uint32_t name, uint32_t file)
{
    code->name_bytes = (uint16_t)name;
    code->name_width = (uint8_t)(name >> 16);
    code->file_bytes = (uint16_t)file;
    code->file_width = (uint8_t)(file >> 16);
}

SR_SHARED void sr_python_append_lines(struct sr_heap_walk *walk, struct sr_python_code *code)
{
    uint64_t lines = walk->window[SR_PYTHON_CODE_WORDS - 1];
    uint64_t size = sr_heap_word(walk, lines + walk->layouts.python.bytes_length);

    code->lines_bytes =
        sr_python_append(walk, code, lines + walk->layouts.python.bytes_data,
                         size < SR_PYTHON_LINES_BYTES ? size : SR_PYTHON_LINES_BYTES);
}

/* Words of Go's g, and of its m. Go 1.25 took a word out of the saved registers that both have. */
#define SR_GO_STACK_LOW 0
#define SR_GO_STACK_HIGH 1
#define SR_GO_THREAD 6
#define SR_GO_SAVED_SP 7
#define SR_GO_SAVED_FP 12
#define SR_GO_CURRENT 23

/* True if the thread has left a goroutine's stack for its own. Each offset is checked: the
 * goroutine must point back at the thread. Gives a first frame, which may have no code. */
SR_SHARED bool sr_go_begin(struct sr_heap_walk *walk, struct sr_heap_frame *frame)
{
    uint64_t running = sr_heap_word(walk, walk->thread_pointer + walk->layouts.goroutine_offset);
    uint64_t thread = running ? sr_heap_word(walk, running + SR_GO_THREAD * 8) : 0;
    uint64_t current, is_old;

    if (!thread || !sr_heap_load(walk, thread + SR_GO_CURRENT * 8, 16))
        return false;
    /* After it comes a pointer that is set only as a program dies. */
    is_old = walk->words[1] != 0;
    current = is_old ? walk->words[1] : walk->words[0];
    if (!current || current == running || !sr_heap_load(walk, current, (SR_GO_SAVED_FP + 2) * 8) ||
        walk->words[SR_GO_THREAD] != thread)
        return false;
    walk->sp = walk->words[SR_GO_SAVED_SP];
    walk->bound = walk->words[SR_GO_STACK_HIGH];
    walk->frame = is_old ? walk->words[SR_GO_SAVED_FP + 1] : walk->words[SR_GO_SAVED_FP];
    if (walk->sp < walk->words[SR_GO_STACK_LOW] || walk->sp >= walk->bound)
        return false;
    /* Before Go 1.21 the functions that switch stacks have no frame. */
    *frame =
        (struct sr_heap_frame){walk->frame == walk->sp ? 0 : sr_heap_word(walk, walk->sp), 0, 0};
    return true;
}

SR_SHARED bool sr_go_step(struct sr_heap_walk *walk, struct sr_heap_frame *frame)
{
    uint64_t address = walk->frame;

    if (address < walk->sp || address >= walk->bound || !sr_heap_load(walk, address, 16))
        return false;
    *frame = (struct sr_heap_frame){walk->words[1], 0, sr_heap_anchor(walk, address + 8)};
    walk->frame = walk->words[0];
    return true;
}

#endif
