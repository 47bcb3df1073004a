/* What the parts of HotSpot's name source share. docs/internals.md has the plan. */
#ifndef SR_RECORD_RUNTIMES_HOTSPOT_JVM_H
#define SR_RECORD_RUNTIMES_HOTSPOT_JVM_H

#include "base/array.h"
#include "base/map.h"
#include "record/runtimes/memory.h"

#define SR_JVM_MAX_HEAPS 4
#define SR_JVM_MAX_INLINED 48
#define SR_JVM_NAME_BYTES 512

/* What is taken from the tables that libjvm exports: X(ours, theirs, first and last release that
 * must have it). A field gives its offset, a static one its address, and a type its size. */
/* clang-format off */
#define SR_JVM_FACTS(X)                                                                           \
    X(version, "Abstract_VM_Version._vm_major_version", 11, 25)                                   \
    X(call_stub_return, "StubRoutines._call_stub_return_address", 11, 25)                         \
    X(interpreter, "AbstractInterpreter._code", 11, 25)                                           \
    X(queue_buffer, "StubQueue._stub_buffer", 11, 25)                                             \
    X(queue_limit, "StubQueue._buffer_limit", 11, 25)                                             \
    X(heaps, "CodeCache._heaps", 11, 25)                                                          \
    X(array_length, "GenericGrowableArray._len GrowableArrayBase._len", 11, 25)                   \
    X(array_data, "GrowableArray<int>._data", 11, 25)                                             \
    X(heap_memory, "CodeHeap._memory", 11, 25)                                                    \
    X(heap_segment_map, "CodeHeap._segmap", 11, 25)                                               \
    X(heap_segment_shift, "CodeHeap._log2_segment_size", 11, 25)                                  \
    X(space_low, "VirtualSpace._low_boundary", 11, 25)                                            \
    X(space_high, "VirtualSpace._high_boundary", 11, 25)                                          \
    X(block_bytes, "HeapBlock", 11, 25)                                                           \
    X(block_used, "HeapBlock::Header._used", 11, 25)                                              \
    X(blob_name, "CodeBlob._name", 11, 25)                                                        \
    X(blob_size, "CodeBlob._size", 11, 25)                                                        \
    X(blob_frame_words, "CodeBlob._frame_size", 11, 25)                                           \
    X(blob_frame_complete, "CodeBlob._frame_complete_offset", 11, 25)                             \
    X(blob_code, "CodeBlob._code_begin CodeBlob._code_offset", 11, 25)                            \
    X(blob_mutable_data, "CodeBlob._mutable_data", 25, 25)                                        \
    X(blob_relocation_size, "CodeBlob._relocation_size", 25, 25)                                  \
    X(nmethod_bytes, "nmethod", 11, 25)                                                           \
    X(nmethod_method, "CompiledMethod._method nmethod._method", 11, 25)                           \
    X(nmethod_compile_id, "nmethod._compile_id", 11, 25)                                          \
    X(nmethod_stubs, "nmethod._stub_offset", 11, 25)                                              \
    X(nmethod_original_pc, "nmethod._orig_pc_offset", 11, 25)                                     \
    X(nmethod_pcs, "nmethod._scopes_pcs_offset", 11, 25)                                          \
    X(nmethod_scopes, "CompiledMethod._scopes_data_begin nmethod._scopes_data_offset", 11, 25)    \
    X(nmethod_dependencies, "nmethod._dependencies_offset", 11, 21)                               \
    X(nmethod_metadata, "nmethod._metadata_offset", 11, 21)                                       \
    X(nmethod_immutable_data, "nmethod._immutable_data", 25, 25)                                  \
    X(pc_bytes, "PcDesc", 11, 25)                                                                 \
    X(pc_offset, "PcDesc._pc_offset", 11, 25)                                                     \
    X(pc_scope, "PcDesc._scope_decode_offset", 11, 25)                                            \
    X(method_constant_part, "Method._constMethod", 11, 25)                                        \
    X(constant_part_bytes, "ConstMethod", 11, 25)                                                 \
    X(constant_part_pool, "ConstMethod._constants", 11, 25)                                       \
    X(constant_part_name, "ConstMethod._name_index", 11, 25)                                      \
    X(pool_bytes, "ConstantPool", 11, 25)                                                         \
    X(pool_cache, "ConstantPool._cache", 11, 25)                                                  \
    X(pool_class, "ConstantPool._pool_holder", 11, 25)                                            \
    X(pool_length, "ConstantPool._length", 11, 25)                                                \
    X(source_file, "InstanceKlass._source_file_name_index ConstantPool._source_file_name_index",  \
      11, 25)                                                                                     \
    X(class_name, "Klass._name", 11, 25)                                                          \
    X(class_pool, "InstanceKlass._constants", 11, 25)                                             \
    X(class_loader_data, "Klass._class_loader_data", 11, 25)                                      \
    X(loader, "ClassLoaderData._class_loader", 11, 25)                                            \
    X(loader_is_for_one_class,                                                                    \
      "ClassLoaderData._is_anonymous ClassLoaderData._has_class_mirror_holder", 11, 25)           \
    X(symbol_length, "Symbol._length", 11, 25)                                                    \
    X(symbol_body, "Symbol._body", 11, 25)                                                        \
    X(counters, "PerfMemory._prologue", 11, 25)                                                   \
    X(counters_first, "PerfDataPrologue.entry_offset", 11, 25)                                    \
    X(counters_count, "PerfDataPrologue.num_entries", 11, 25)                                     \
    X(counter_bytes, "PerfDataEntry.entry_length", 11, 25)                                        \
    X(counter_name, "PerfDataEntry.name_offset", 11, 25)                                          \
    X(counter_value, "PerfDataEntry.data_offset", 11, 25)                                         \
    X(java_heap, "Universe._collectedHeap", 11, 25)                                               \
    X(collections, "CollectedHeap._total_collections", 11, 25)                                    \
    X(oop_base, "Universe._narrow_oop._base CompressedOops._narrow_oop._base CompressedOops._base", \
      11, 25)                                                                                     \
    X(oop_shift,                                                                                  \
      "Universe._narrow_oop._shift CompressedOops._narrow_oop._shift CompressedOops._shift", 11, 25) \
    X(thread_object, "JavaThread._threadObj", 11, 25)                                             \
    X(thread_stack_top, "JavaThread._stack_base", 11, 25)                                         \
    X(thread_stack_size, "JavaThread._stack_size", 11, 25)
/* clang-format on */

struct sr_jvm_layout {
#define SR_JVM_MEMBER(ours, theirs, first, last) uint64_t ours;
    SR_JVM_FACTS(SR_JVM_MEMBER)
#undef SR_JVM_MEMBER
};

struct sr_jvm_heap {
    uint64_t low, high, segment_map;
    uint32_t shift;
};

struct sr_jvm_method {
    uint64_t pool_cache; /* Which its interpreted frames hold too. */
    int64_t read_ns;
    uint32_t epoch;    /* In which it was read. */
    bool is_permanent; /* Its class is never unloaded. */
    const char *file;  /* Or "". */
    char name[];
};

/* A block of the code cache, as it is at one instruction. */
struct sr_jvm_code {
    uint64_t block;
    struct sr_stack_word guards[2]; /* They hold until it is freed. */
    uint64_t start, stubs;   /* Of its instructions, and of those that follow the method's. */
    uint64_t frame_complete; /* The instruction from which it has a frame. */
    uint32_t frame_bytes;    /* 0 if it has none, or keeps a frame pointer. */
    uint32_t original_pc;    /* Where a deoptimised frame has it, above the stack pointer. */
    bool is_method, follows_call;
    uint16_t method_count;
    char name[32];      /* Of a stub. */
    uint64_t methods[]; /* Innermost first. */
};

/* Where a thread's name is in the Java heap. */
struct sr_jvm_name_path {
    uint8_t encoding, name, value, length;
};

struct sr_jvm {
    struct sr_runtime *runtime;
    enum {
        SR_JVM_STARTING,
        SR_JVM_READY,
        SR_JVM_REFUSED
    } state;
    int64_t tried_ns;
    uint32_t version;
    struct sr_jvm_layout layout;
    uint64_t interpreter_start, interpreter_end, call_stub_return;
    size_t heap_count;
    struct sr_jvm_heap heaps[SR_JVM_MAX_HEAPS];
    uint64_t epoch_address; /* Of a count that grows when a class is unloaded. */
    uint64_t walk_serial;
    uint32_t epoch; /* When the stack was copied. */
    int64_t copied_ns;
    struct sr_map methods; /* Method * -> struct sr_jvm_method * */
    struct sr_map calls;   /* A return address -> struct sr_jvm_code * */
    size_t held_bytes;
    struct sr_map named_threads; /* tid -> a hash of the kernel's name */
    struct sr_jvm_name_path name_path;
};

/* layout.c: moves on from SR_JVM_STARTING, if the JVM has started. */
void sr_jvm_read_layout(struct sr_jvm *jvm);

/* methods.c: the method that was at an address when the stack was copied, or NULL if that cannot be
 * known. Valid until the next call. */
const struct sr_jvm_method *sr_jvm_method_at(struct sr_jvm *jvm, uint64_t address);

/* code.c: NULL outside the code cache. */
const struct sr_jvm_heap *sr_jvm_heap_of(const struct sr_jvm *jvm, uint64_t ip);
/* For the caller to free; or NULL. */
struct sr_jvm_code *sr_jvm_code_read(const struct sr_jvm *jvm, uint64_t ip, bool is_return);
bool sr_jvm_code_is_current(const struct sr_jvm *jvm, const struct sr_jvm_code *code);

/* threads.c: tells the whole name of the walk's thread, given its JavaThread. */
void sr_jvm_name_thread(struct sr_jvm *jvm, const struct sr_unwind_walk *walk, uint64_t thread);

#endif
