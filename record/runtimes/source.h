/* A name source knows code that a binary's symbols and unwind tables say nothing of, or not enough:
 * a JIT compiler's, an interpreter's. It is asked about each native frame of a process that runs
 * its runtime, and may give any number of named frames for it, and the way to its caller.
 *
 * A stack is unwound some time after it was copied, and its result is used again for later ones.
 * So whatever a source reads outside the copy must be checked, and then guarded. All of it is
 * untrusted. One thread at a time calls a source. */
#ifndef SR_RECORD_RUNTIMES_SOURCE_H
#define SR_RECORD_RUNTIMES_SOURCE_H

#include "record/stacks/image.h"
#include "record/stacks/link.h"
#include "record/stacks/unwind.h"

#define SR_MAX_HELD_WORDS 8

/* One runtime in one run of a program. */
struct sr_runtime {
    const struct sr_name_source *source;
    struct sr_mapped_process process;
    void *state; /* The source's own. */
    /* The runtime's binary, and what to add to its linked addresses. NULL and 0 if it has none. */
    struct sr_image *image;
    uint64_t bias;
    struct sr_runtime_slot *slot; /* What the hooks know of the process. NULL without an image. */
    struct sr_runtimes *owner;
};

/* The native frame that an unwind has come to. */
struct sr_unwind_walk {
    const struct sr_stack_copy *copy;
    struct sr_mapping mapping; /* Which holds the instruction. */
    uint64_t ip, sp;
    bool is_return;  /* `ip` follows a call. Otherwise the frame was interrupted. */
    size_t depth;    /* How many native frames came before. */
    uint64_t serial; /* Differs for each unwind. */
};

enum sr_walk_step {
    SR_STEP_NATIVE,  /* Go on as if there were no source. The native frame follows any added. */
    SR_STEP_NAMED,   /* Likewise, but the added frames stand for the native one. */
    SR_STEP_LEFT,    /* They do, and sr_walk_leave has been called. */
    SR_STEP_STUCK,   /* They do, and the caller cannot be found. */
    SR_STEP_FINISHED /* They do, and there is no caller. */
};

/* The results that watched one of a set of things hold only until a time. */
struct sr_outdated {
    uint64_t set;
    int64_t since_ns;
};

struct sr_name_source {
    /* A glob for the file name of the runtime as a shared library. Programs are always looked at.
     */
    const char *library;
    /* Whether a binary holds the runtime. It is asked of every program, so it must be quick. NULL
     * for a source that is tried on code outside any ELF file, after the others. */
    bool (*recognizes)(const struct sr_image *image);
    /* Sets `state`. If it gives false, as after sr_runtime_refuse, frames stay native. */
    bool (*open)(struct sr_runtime *runtime);
    void (*close)(struct sr_runtime *runtime);
    enum sr_walk_step (*step)(struct sr_runtime *runtime, struct sr_unwind_walk *walk);
    /* May add frames once the native ones have ended. May be NULL. */
    void (*finish)(struct sr_runtime *runtime, struct sr_unwind_walk *walk);
    /* The memory that it holds, and a request to give that up. Called between unwinds. Both are
     * NULL if that does not grow. */
    size_t (*size_bytes)(const struct sr_runtime *runtime);
    void (*forget)(struct sr_runtime *runtime);
    /* Called twice a second or so, and at the end. May be NULL. */
    void (*tend)(struct sr_runtime *runtime);
    /* Tells what has changed since the last call, and returns whether to call it often. NULL unless
     * the source uses sr_walk_watch. */
    bool (*poll)(struct sr_runtime *runtime, struct sr_outdated *outdated);
};

/* Reads the process's memory as it is now. False unless all of it was there, and while that
 * would mean waiting for the process. */
bool sr_runtime_read(const struct sr_runtime *runtime, uint64_t address, void *bytes, size_t size);
/* Whether each of up to SR_MAX_HELD_WORDS words has its value now. */
bool sr_runtime_holds(const struct sr_runtime *runtime, const struct sr_stack_word *words,
                      size_t count);
/* Tells the user, once, that a runtime such as "HotSpot 8" will have only native frames. `reason`
 * ends a sentence. Returns false. */
bool sr_runtime_refuse(const struct sr_runtime *runtime, const char *name, const char *reason);
/* Gives the thread of a copy a name that is longer than the kernel's. */
void sr_runtime_name_thread(const struct sr_runtime *runtime, const struct sr_stack_copy *copy,
                            const char *name);
/* Names a frame that sr_walk_native_frame gave. */
void sr_runtime_name_frame(const struct sr_runtime *runtime, uint32_t frame, const char *name);

/* The result depends on what these two give, so the hooks compare it before they use that again. */
bool sr_walk_read_stack(struct sr_unwind_walk *walk, uint64_t address, uint64_t *word);
bool sr_walk_read_register(struct sr_unwind_walk *walk, unsigned dwarf_number, uint64_t *word);
/* For a word that only helps to find or check what other words decide. */
bool sr_walk_peek_stack(const struct sr_unwind_walk *walk, uint64_t address, uint64_t *word);
/* Whether the process had code at an address. */
bool sr_walk_is_code(const struct sr_unwind_walk *walk, uint64_t address);
/* The result holds for as long as a word of the process's memory keeps this value. */
void sr_walk_guard(struct sr_unwind_walk *walk, uint64_t address, uint64_t value);
/* The result holds until `poll` tells of one of a set. Each use of it waits for a poll. */
void sr_walk_watch(struct sr_unwind_walk *walk, uint64_t set);
/* Something was lacking that may be there next time. A sleeper gets a late stack. */
void sr_walk_doubt(struct sr_unwind_walk *walk);
/* The result depends on something that the hooks cannot compare, so it serves this stack alone. */
void sr_walk_use_once(struct sr_unwind_walk *walk);
/* The way to the caller is a guess. If the stack then breaks, the frames from here on are dropped.
 */
void sr_walk_guess(struct sr_unwind_walk *walk);

/* Adds a frame, innermost first, and copies its texts. Either may be NULL, and the line 0. */
void sr_walk_add(struct sr_unwind_walk *walk, const char *function, const char *file,
                 uint32_t line);
/* Adds the native frame, for a source that then leaves it. */
void sr_walk_add_native(struct sr_unwind_walk *walk);
/* Whether an unwind table covers the native frame. */
bool sr_walk_has_rule(struct sr_unwind_walk *walk);
/* Removes the frame that was added last. */
void sr_walk_take_back(struct sr_unwind_walk *walk);
/* Ends the stack here, as truncated. */
void sr_walk_cut_short(struct sr_unwind_walk *walk);
/* The native frame's id in the dictionary, or 0. */
uint32_t sr_walk_native_frame(struct sr_unwind_walk *walk);
/* Moves to the caller. Its frame pointer is saved at `fp_address`, or unchanged if that is 0. Its
 * other registers are lost. */
enum sr_walk_step sr_walk_leave(struct sr_unwind_walk *walk, uint64_t ip, uint64_t sp,
                                uint64_t fp_address);

#endif
