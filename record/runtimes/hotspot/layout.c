/* Reads the tables of offsets that libjvm exports for debuggers, and finds its code. */
#include "record/runtimes/hotspot/jvm.h"
#include "record/stacks/machine.h"
#include "symbols/symtab.h"

#include <stdio.h>
#include <string.h>

#define MAX_TABLE_ROWS 4096
#define MAX_COUNTERS 1024
#define MAX_SEGMENT_SHIFT 12
#define UNLOADED_CLASSES "java.cls.unloadedClasses"
#define EXPORT_PREFIX "gHotSpotVM"

static const struct {
    const char *names;
    size_t offset;
    uint32_t first, last;
} facts[] = {
#define ROW(ours, theirs, first, last) \
    {" " theirs " ", offsetof(struct sr_jvm_layout, ours), first, last},
    SR_JVM_FACTS(ROW)
#undef ROW
};

enum export {
    FIELDS,
    FIELD_STRIDE,
    FIELD_TYPE,
    FIELD_NAME,
    FIELD_IS_STATIC,
    FIELD_OFFSET,
    FIELD_ADDRESS,
    TYPES,
    TYPE_STRIDE,
    TYPE_NAME,
    TYPE_SIZE,
    EXPORTS
};

static const char *const export_names[EXPORTS] = {"Structs",
                                                  "StructEntryArrayStride",
                                                  "StructEntryTypeNameOffset",
                                                  "StructEntryFieldNameOffset",
                                                  "StructEntryIsStaticOffset",
                                                  "StructEntryOffsetOffset",
                                                  "StructEntryAddressOffset",
                                                  "Types",
                                                  "TypeEntryArrayStride",
                                                  "TypeEntryTypeNameOffset",
                                                  "TypeEntrySizeOffset"};

struct table_reader {
    struct sr_jvm *jvm;
    uint64_t exports[EXPORTS];
    bool is_found[SR_COUNT(facts)];
};

static void note_export(void *context, const char *name, uint64_t address, uint64_t size)
{
    struct table_reader *reader = context;
    const struct sr_runtime *runtime = reader->jvm->runtime;

    (void)size;
    for (size_t i = 0; i < EXPORTS; i++)
        if (!strcmp(name + strlen(EXPORT_PREFIX), export_names[i]))
            reader->exports[i] = sr_runtime_word(runtime, runtime->bias + address);
}

/* `name` has a space on both sides. */
static void note_fact(struct table_reader *reader, const char *name, uint64_t value)
{
    for (size_t i = 0; i < SR_COUNT(facts); i++) {
        if (!strstr(facts[i].names, name))
            continue;
        memcpy((char *)&reader->jvm->layout + facts[i].offset, &value, sizeof(value));
        reader->is_found[i] = true;
    }
}

static void read_table(struct table_reader *reader, bool of_fields)
{
    const struct sr_runtime *runtime = reader->jvm->runtime;
    const uint64_t *exports = reader->exports;
    uint64_t stride = exports[of_fields ? FIELD_STRIDE : TYPE_STRIDE];
    char type[64], field[64], name[sizeof(type) + sizeof(field) + 2];
    struct sr_fields row;

    for (uint64_t i = 0; i < MAX_TABLE_ROWS; i++) {
        if (!sr_fields_read(runtime, exports[of_fields ? FIELDS : TYPES] + i * stride, stride,
                            &row) ||
            !sr_runtime_text(runtime,
                             sr_fields_word(&row, exports[of_fields ? FIELD_TYPE : TYPE_NAME]),
                             type, sizeof(type)))
            return;
        if (of_fields) {
            bool is_static = sr_fields_number(&row, exports[FIELD_IS_STATIC], 4);

            sr_runtime_text(runtime, sr_fields_word(&row, exports[FIELD_NAME]), field,
                            sizeof(field));
            snprintf(name, sizeof(name), " %s.%s ", type, field);
            note_fact(reader, name,
                      sr_fields_word(&row, exports[is_static ? FIELD_ADDRESS : FIELD_OFFSET]));
        } else {
            snprintf(name, sizeof(name), " %s ", type);
            note_fact(reader, name, sr_fields_word(&row, exports[TYPE_SIZE]));
        }
    }
}

static void refuse(struct sr_jvm *jvm, const char *reason)
{
    char name[32] = "HotSpot";

    if (jvm->version)
        snprintf(name, sizeof(name), "HotSpot %u", jvm->version);
    jvm->state = SR_JVM_REFUSED;
    sr_runtime_refuse(jvm->runtime, name, reason);
}

static bool read_tables(struct sr_jvm *jvm)
{
    const struct sr_image *image = jvm->runtime->image;
    struct table_reader reader = {.jvm = jvm};

    sr_symbols_visit(&image->source, &image->elf, &image->elf.dynsym, EXPORT_PREFIX, note_export,
                     &reader);
    read_table(&reader, true);
    read_table(&reader, false);
    jvm->version = (uint32_t)sr_runtime_number(jvm->runtime, jvm->layout.version, 4);
    /* It has exited, or may not be read. */
    if (!jvm->version)
        return false;
    /* Before Java 9, this was the virtual machine's own version. */
    if (jvm->version == 25 && !jvm->layout.heaps)
        jvm->version = 8;
    if (SR_MACHINE != EM_X86_64 ||
        (jvm->version != 11 && jvm->version != 17 && jvm->version != 21 && jvm->version != 25)) {
        refuse(jvm, "only 11, 17, 21 and 25 are known, on x86-64");
        return false;
    }
    for (size_t i = 0; i < SR_COUNT(facts); i++) {
        if (!reader.is_found[i] && facts[i].first <= jvm->version &&
            jvm->version <= facts[i].last) {
            refuse(jvm, "this build does not export the tables that others do");
            return false;
        }
    }
    return true;
}

static bool find_heaps(struct sr_jvm *jvm)
{
    const struct sr_runtime *runtime = jvm->runtime;
    const struct sr_jvm_layout *layout = &jvm->layout;
    uint64_t array = sr_runtime_word(runtime, layout->heaps);
    uint64_t items = sr_runtime_word(runtime, array + layout->array_data);
    uint64_t count = sr_runtime_number(runtime, array + layout->array_length, 4);

    for (jvm->heap_count = 0; jvm->heap_count < SR_MIN(count, SR_JVM_MAX_HEAPS);
         jvm->heap_count++) {
        uint64_t at = sr_runtime_word(runtime, items + 8 * jvm->heap_count);
        struct sr_jvm_heap *heap = &jvm->heaps[jvm->heap_count];

        *heap = (struct sr_jvm_heap){
            .low = sr_runtime_word(runtime, at + layout->heap_memory + layout->space_low),
            .high = sr_runtime_word(runtime, at + layout->heap_memory + layout->space_high),
            .segment_map =
                sr_runtime_word(runtime, at + layout->heap_segment_map + layout->space_low),
            .shift = (uint32_t)sr_runtime_number(runtime, at + layout->heap_segment_shift, 4)};
        if (!heap->segment_map || heap->shift > MAX_SEGMENT_SHIFT)
            return false;
    }
    return count != 0;
}

/* Under -XX:-UsePerfData there is no count of unloaded classes, and any collection may unload. */
static uint64_t find_epoch(const struct sr_jvm *jvm)
{
    const struct sr_runtime *runtime = jvm->runtime;
    const struct sr_jvm_layout *layout = &jvm->layout;
    uint64_t start = sr_runtime_word(runtime, layout->counters), heap;
    uint64_t at = start + sr_runtime_number(runtime, start + layout->counters_first, 4);
    uint64_t count = sr_runtime_number(runtime, start + layout->counters_count, 4);
    char name[sizeof(UNLOADED_CLASSES) + 1];
    struct sr_fields counter;

    for (uint64_t i = 0;
         i < SR_MIN(count, MAX_COUNTERS) && sr_fields_read(runtime, at, 32, &counter); i++) {
        sr_runtime_text(runtime, at + sr_fields_number(&counter, layout->counter_name, 4), name,
                        sizeof(name));
        if (!strcmp(name, UNLOADED_CLASSES))
            return at + sr_fields_number(&counter, layout->counter_value, 4);
        at += sr_fields_number(&counter, layout->counter_bytes, 4);
    }
    heap = sr_runtime_word(runtime, layout->java_heap);
    return heap ? heap + layout->collections : 0;
}

void sr_jvm_read_layout(struct sr_jvm *jvm)
{
    const struct sr_runtime *runtime = jvm->runtime;
    const struct sr_jvm_layout *layout = &jvm->layout;
    uint64_t queue;

    if (!jvm->version && !read_tables(jvm))
        return;
    queue = sr_runtime_word(runtime, layout->interpreter);
    jvm->interpreter_start = sr_runtime_word(runtime, queue + layout->queue_buffer);
    jvm->interpreter_end =
        jvm->interpreter_start + sr_runtime_number(runtime, queue + layout->queue_limit, 4);
    jvm->call_stub_return = sr_runtime_word(runtime, layout->call_stub_return);
    /* The interpreter is the last of these to be made. */
    if (!jvm->interpreter_start || !find_heaps(jvm) || !(jvm->epoch_address = find_epoch(jvm)))
        return;
    runtime->slot->epoch_address = jvm->epoch_address;
    jvm->state = SR_JVM_READY;
}
