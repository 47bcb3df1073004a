/* What the parts of V8's name source share. docs/internals.md has the plan. */
#ifndef SR_RECORD_RUNTIMES_V8_V8_H
#define SR_RECORD_RUNTIMES_V8_V8_H

#include "base/array.h"
#include "base/map.h"
#include "record/runtimes/memory.h"

#define SR_V8_MAX_INLINED 32
#define SR_V8_GUARDS 4
#define SR_V8_NAME_BYTES 256
#define SR_V8_FILE_BYTES 512
#define SR_V8_CACHED_WORDS 256

/* The constants that V8 exports for debuggers: X(ours, theirs after "v8dbg_"). Where there are two
 * names, a release has one. */
/* clang-format off */
#define SR_V8_FACTS(X)                                                                         \
    X(tagged_bytes, "TaggedSize")                                                              \
    X(first_other_type, "FirstNonstringType")                                                  \
    X(map_type, "class_Map__instance_type__uint16_t")                                          \
    X(type_of_function, "type_JSFunction__JS_FUNCTION_TYPE")                                   \
    X(type_of_shared, "type_SharedFunctionInfo__SHARED_FUNCTION_INFO_TYPE")                    \
    X(type_of_scope, "type_ScopeInfo__SCOPE_INFO_TYPE")                                        \
    X(type_of_script, "type_Script__SCRIPT_TYPE")                                              \
    X(type_of_bytecode, "type_BytecodeArray__BYTECODE_ARRAY_TYPE")                             \
    X(type_of_feedback, "type_FeedbackVector__FEEDBACK_VECTOR_TYPE")                           \
    X(type_of_code, "type_Code__CODE_TYPE")                                                    \
    X(type_of_stream, "type_InstructionStream__INSTRUCTION_STREAM_TYPE")                       \
    X(function_shared, "class_JSFunction__shared__SharedFunctionInfo")                         \
    X(shared_name, "class_SharedFunctionInfo__name_or_scope_info__Object "                     \
      "class_SharedFunctionInfo__name_or_scope_info__Tagged_Object_ "                          \
      "class_SharedFunctionInfo__name_or_scope_info__Tagged_NameOrScopeInfoT_")                \
    X(shared_script, "class_SharedFunctionInfo__script_or_debug_info__HeapObject "             \
      "class_SharedFunctionInfo__script__Tagged_HeapObject_")                                  \
    X(scope_locals, "scopeinfo_idx_ncontextlocals")                                            \
    X(scope_variables, "scopeinfo_idx_first_vars")                                             \
    X(script_name, "class_Script__name__Object")                                               \
    X(script_source, "class_Script__source__Object")                                           \
    X(stream_head_bytes, "class_InstructionStream__instruction_start__uintptr_t")              \
    X(data_literals, "DeoptimizationDataLiteralArrayIndex")                                    \
    X(data_id, "DeoptimizationDataOptimizationIdIndex")                                        \
    X(data_shared, "DeoptimizationDataSharedFunctionInfoIndex "                                \
      "DeoptimizationDataWrappedSharedFunctionInfoIndex")                                      \
    X(data_inlinings, "DeoptimizationDataInliningPositionsIndex")
/* clang-format on */

/* What a release does not export. */
struct sr_v8_release {
    uint32_t major, minor;
    uint8_t code_data, code_positions, code_size; /* Offsets in a Code. */
    uint8_t position_flag_bits;                   /* Below each step in a table of positions. */
    bool wraps_shared;                            /* In an optimised function's data. */
    bool has_fixed_position;                      /* In a ScopeInfo. */
    bool needs_translations;                      /* See maglev.c. */
};

struct sr_v8_layout {
#define SR_V8_MEMBER(ours, theirs) uint32_t ours;
    SR_V8_FACTS(SR_V8_MEMBER)
#undef SR_V8_MEMBER
    struct sr_v8_release release;
};

struct sr_v8_function {
    uint64_t script_id_address, script_id;
    uint32_t line;
    char name[SR_V8_NAME_BYTES], file[SR_V8_FILE_BYTES];
};

/* The object of machine code that holds an instruction. */
struct sr_v8_code {
    uint64_t start;
    uint64_t bytecode; /* Of baseline code, whose frames are laid out as the interpreter's. */
    /* Of optimised code: SharedFunctionInfos, innermost first, and words that tell it from other.
     */
    size_t function_count;
    uint64_t functions[SR_V8_MAX_INLINED];
    struct sr_stack_word guards[SR_V8_GUARDS];
};

struct sr_v8 {
    struct sr_runtime *runtime;
    struct sr_v8_layout layout;
    uint64_t stream_map;                            /* Once it has been seen. */
    struct sr_stack_word types[SR_V8_CACHED_WORDS]; /* Of maps that never move. */
    struct sr_stack_word calls[SR_V8_CACHED_WORDS]; /* Whether a builtin's is the interpreter's. */
    struct sr_map names;   /* A BytecodeArray, or a return address -> what source.c has found. */
    struct sr_map scripts; /* An address and an id -> how many lines start before each block. */
    size_t held_bytes;
};

static inline bool sr_v8_is_object(uint64_t word)
{
    return (word & 7) == 1 && !(word >> 56);
}

static inline uint64_t sr_v8_field(const struct sr_v8 *v8, uint64_t object, uint64_t offset)
{
    return sr_runtime_word(v8->runtime, object - 1 + offset);
}

/* A small integer, which is in the upper half of its word. */
static inline uint32_t sr_v8_integer(uint64_t word)
{
    return (uint32_t)(word >> 32);
}

/* layout.c: false, with a note, for an unknown release. */
bool sr_v8_read_layout(struct sr_v8 *v8);

/* heap.c. An object's type is SR_V8_NO_TYPE if it is no object. */
#define SR_V8_NO_TYPE UINT32_MAX
uint32_t sr_v8_type_of_map(struct sr_v8 *v8, uint64_t map);
uint32_t sr_v8_type_of(struct sr_v8 *v8, uint64_t object);
/* The SharedFunctionInfo of a closure or of its feedback, or 0. */
uint64_t sr_v8_shared_of(struct sr_v8 *v8, uint64_t object);
/* Its BytecodeArray, or 0; and the word that leads there. */
uint64_t sr_v8_bytecode_of(struct sr_v8 *v8, uint64_t shared, struct sr_stack_word *link);
bool sr_v8_function_read(struct sr_v8 *v8, uint64_t shared, struct sr_v8_function *function);

/* code.c: false if no such object is there. */
bool sr_v8_code_read(struct sr_v8 *v8, const struct sr_unwind_walk *walk, struct sr_v8_code *code);
/* 0 past the end. */
uint64_t sr_v8_item_of(const struct sr_v8 *v8, uint64_t array, uint64_t index);
/* For the caller to free; NULL if there are none, or too many. */
uint8_t *sr_v8_bytes_of(const struct sr_v8 *v8, uint64_t array, uint64_t *size);
/* Seven bits to a byte. */
uint64_t sr_v8_take_number(const uint8_t **at, const uint8_t *end);

/* maglev.c: the literals that are the functions at a return address, outermost first. `table` is
 * that of the code's safepoints. Returns how many, up to SR_V8_MAX_INLINED. */
size_t sr_v8_frames_at_call(const struct sr_v8 *v8, uint64_t data, uint64_t table, uint64_t offset,
                            uint32_t *literals);

#endif
