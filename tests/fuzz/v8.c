/* V8's stack and heap. The offsets are those of a real release, but the types' numbers are small,
 * for a search to find. */
#include "record/runtimes/v8/v8.h"

#include "tests/fuzz/walk.h"

#define HEAD_BYTES 8

bool sr_v8_read_layout(struct sr_v8 *v8)
{
    bool is_new = memory[4] & 1;

    v8->layout = (struct sr_v8_layout){.first_other_type = 32,
                                       .map_type = 12,
                                       .type_of_function = 40,
                                       .type_of_shared = 39,
                                       .type_of_scope = 32,
                                       .type_of_script = 33,
                                       .type_of_bytecode = 34,
                                       .type_of_feedback = 35,
                                       .type_of_code = 36,
                                       .type_of_stream = 37,
                                       .function_shared = 32,
                                       .shared_name = 24,
                                       .shared_script = 40,
                                       .scope_locals = 2,
                                       .scope_variables = 5,
                                       .script_name = 16,
                                       .script_source = 8,
                                       .stream_head_bytes = 32,
                                       .data_literals = 3,
                                       .data_id = 6,
                                       .data_shared = 7,
                                       .data_inlinings = 8,
                                       .release = {13, 6, 8, 16, 56, 1, is_new, is_new, is_new}};
    return true;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static struct sr_runtime_slot slot;
    struct sr_runtime runtime = {.source = &sr_v8_source, .slot = &slot};
    struct sr_mapped_file *file;

    if (size < HEAD_BYTES)
        return 0;
    memory = data;
    memory_bytes = size;
    file = calloc(1, sizeof(*file) + 2);
    runtime.image = calloc(1, sizeof(*runtime.image) + 2);
    /* In the binary, or in anonymous memory. */
    file->path[0] = runtime.image->path[0] = data[5] & 1 ? '/' : '\0';
    if (runtime.source->open(&runtime))
        walk_input(&runtime, file);
    free(runtime.image);
    free(file);
    return 0;
}
