/* A JVM's stack and memory, with offsets that the input chooses too. */
#include "record/runtimes/hotspot/jvm.h"
#include "tests/fuzz/walk.h"

#define HEAD_BYTES 8
#define FACTS (sizeof(struct sr_jvm_layout) / sizeof(uint64_t))

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const uint32_t versions[] = {11, 17, 21, 25};
    static struct sr_runtime_slot slot;
    struct sr_runtime runtime = {.source = &sr_hotspot_source, .slot = &slot};
    struct sr_mapped_file *file;
    uint64_t facts[FACTS];
    struct sr_jvm *jvm;

    if (size < HEAD_BYTES + FACTS || !runtime.source->open(&runtime))
        return 0;
    memory = data;
    memory_bytes = size;
    jvm = runtime.state;
    for (size_t i = 0; i < FACTS; i++)
        facts[i] =
            data[HEAD_BYTES + i] < 250 ? data[HEAD_BYTES + i] : data[HEAD_BYTES + i] - 256ULL;
    memcpy(&jvm->layout, facts, sizeof(facts));
    jvm->version = versions[data[4] % 4];
    /* Otherwise it finds its code cache by those offsets. */
    if (data[5] & 1) {
        jvm->state = SR_JVM_READY;
        jvm->heaps[jvm->heap_count++] = (struct sr_jvm_heap){8, 1 << 16, 512, 7};
        jvm->interpreter_end = 1024;
        jvm->call_stub_return = 1024;
    }
    file = calloc(1, sizeof(*file) + 1);
    walk_input(&runtime, file);
    free(file);
    return 0;
}
