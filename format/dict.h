/* A trace's definitions: the strings, modules, frames and stacks that events name by id.
 * Each kind has its own ids, which start at 1 and are never reused. Equal definitions that are
 * added here share an id. Pointers stay valid until that definition is swept or the dictionary
 * freed. A dictionary has no lock of its own. Add to a reader's only after a whole pass, when
 * all the file's ids are taken. */
#ifndef SR_FORMAT_DICT_H
#define SR_FORMAT_DICT_H

#include "base/error.h"
#include "format/limits.h"

#include <stddef.h>
#include <stdint.h>

enum sr_definition_kind {
    SR_DEFINE_STRING,
    SR_DEFINE_MODULE,
    SR_DEFINE_FRAME,
    SR_DEFINE_STACK,
    SR_DEFINITION_KINDS
};

enum sr_module_kind {
    SR_MODULE_USER,   /* An ELF file; a frame's offset is its offset in the file. */
    SR_MODULE_KERNEL, /* The kernel, a module or a BPF program; offsets count from its text. */
    SR_MODULE_JIT,    /* Anonymous memory; offsets count from the mapping's start. */
    SR_MODULE_VDSO,
    SR_MODULE_SOURCE, /* A source file of a runtime's; see sr_dict_add_source_frame. */
};

struct sr_module {
    uint32_t path; /* A string. */
    uint32_t kind;
    uint32_t build_id_bytes;
    uint8_t build_id[SR_MAX_BUILD_ID_BYTES];
};

enum sr_frame_flags {
    SR_FRAME_SCHEDULER = 1 << 0, /* In the kernel's scheduler text, sleeping locks included. */
    SR_FRAME_LOCKING = 1 << 1,   /* In the kernel's spinning lock text. */
};

struct sr_frame {
    uint64_t offset; /* Within the call instruction, for all but an interrupted frame. */
    uint32_t module;
    uint32_t name;  /* A string: the demangled function. */
    uint32_t flags; /* Neither this nor the name is part of the frame's identity. */
};

#define SR_LINE_BITS 24 /* The low bits of a source frame's offset. */

enum sr_stack_status {
    SR_STACK_COMPLETE,  /* Reaches the thread's entry. */
    SR_STACK_TRUNCATED, /* Cut by --max-stack or by the size of the copy. */
    SR_STACK_BROKEN,    /* The unwinder could go no further. */
    SR_STACK_GUESSED,   /* Part of it follows frame pointers. */
    /* From here on the stack was not taken, and has no frames. */
    SR_STACK_RATE_LIMITED,
    SR_STACK_SHED,
    SR_STACK_NESTED,     /* The scratch space was in use. */
    SR_STACK_UNREADABLE, /* Memory or mappings were gone. */
    SR_STACK_FILTERED,   /* Outside -p, -t or --cgroup. */
    SR_STACK_GUEST,
    SR_STACK_NOT_UNWOUND, /* The unwinder was behind. */
    SR_STACK_STATUSES
};

extern const char *const sr_stack_status_names[]; /* Ends with NULL. */

struct sr_stack {
    uint32_t status;
    uint32_t depth;
    uint32_t frames[]; /* Leaf first. */
};

/* The ids of the stacks that stand for one that was given up under load. Zeros fill it. */
struct sr_shed_stacks {
    uint32_t ids[8];
};

struct sr_dict;

struct sr_dict *sr_dict_new(void);
void sr_dict_free(struct sr_dict *dict);

/* Bounds a dictionary that sr_dict_add_* fills. `charge` may refuse a new definition of `size`
 * bytes, or change its owner; a sweep refunds those that it forgets. */
struct sr_dict_meter {
    bool (*charge)(void *context, uint32_t *owner, size_t size);
    void (*refund)(void *context, uint32_t owner, size_t size);
    void *context;
};

/* While the dictionary is empty. */
void sr_dict_set_meter(struct sr_dict *dict, struct sr_dict_meter meter);
/* Whom new definitions are charged to from now on. The number means something to the meter only. */
void sr_dict_set_owner(struct sr_dict *dict, uint32_t owner);
uint32_t sr_dict_owner(const struct sr_dict *dict, enum sr_definition_kind kind, uint32_t id);

/* Each returns the id, or 0 if memory ran out or the meter refused. Text ends at its first NUL or
 * at SR_MAX_STRING_BYTES, and a stack is truncated to SR_MAX_STACK_FRAMES. */
uint32_t sr_dict_add_string(struct sr_dict *dict, const char *text, size_t max_bytes);
uint32_t sr_dict_add_module(struct sr_dict *dict, const struct sr_module *module);
uint32_t sr_dict_add_frame(struct sr_dict *dict, const struct sr_frame *frame);
uint32_t sr_dict_add_stack(struct sr_dict *dict, enum sr_stack_status status,
                           const uint32_t *frames, size_t depth);

/* A function at a line of a source file. Either text may be NULL, and the line 0. */
uint32_t sr_dict_add_source_frame(struct sr_dict *dict, const char *function, const char *file,
                                  uint32_t line);

/* The id that sr_dict_add_string gave this text, or 0. */
uint32_t sr_dict_find_string(const struct sr_dict *dict, const char *text, size_t max_bytes);

/* Names a frame later. A writer that has stored the frame stores it again in its next round. */
SR_MUST_CHECK bool sr_dict_name_frame(struct sr_dict *dict, uint32_t frame, uint32_t name);

/* Each returns NULL for id 0 and for an id that is not defined, as after damage. Strings are
 * any bytes but NUL. Two ids from a file may have equal contents. */
const char *sr_dict_string(const struct sr_dict *dict, uint32_t id);
const struct sr_module *sr_dict_module(const struct sr_dict *dict, uint32_t id);
const struct sr_frame *sr_dict_frame(const struct sr_dict *dict, uint32_t id);
const struct sr_stack *sr_dict_stack(const struct sr_dict *dict, uint32_t id);
/* The last part of the path of the frame's module, or NULL. */
const char *sr_frame_module_name(const struct sr_dict *dict, uint32_t frame_id);

struct sr_shed_stacks sr_dict_shed_stacks(const struct sr_dict *dict);

/* For walking all definitions of a kind; but strings from a file are only counted. */
size_t sr_dict_count(const struct sr_dict *dict, enum sr_definition_kind kind);
uint32_t sr_dict_id_at(const struct sr_dict *dict, enum sr_definition_kind kind, size_t index);
/* Visits each string that is from a file, or until a visit returns false. */
bool sr_dict_visit_file_strings(const struct sr_dict *dict,
                                bool (*visit)(void *context, const char *text), void *context);

/* Spares a definition, and those that it names, from the next sweep: see sr_writer_sweep. */
void sr_dict_keep(struct sr_dict *dict, enum sr_definition_kind kind, uint32_t id);
/* Whether it has been added, written or kept since the last sweep. */
bool sr_dict_is_kept(const struct sr_dict *dict, enum sr_definition_kind kind, uint32_t id);

#endif
