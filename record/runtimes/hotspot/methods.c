/* Names a Method. Its address means one method for as long as no class is unloaded: an epoch. */
#include "record/runtimes/hotspot/jvm.h"

#include <stdio.h>
#include <string.h>

/* A class that an agent redefines frees its old methods, and no count tells of that. */
#define FRESH_NS (2 * SR_SECOND)
#define ENTRY_OVERHEAD_BYTES 64

static bool read_symbol(const struct sr_jvm *jvm, uint64_t symbol, char *text, size_t size)
{
    size_t length = sr_runtime_number(jvm->runtime, symbol + jvm->layout.symbol_length, 2);

    length = SR_MIN(length, size - 1);
    if (!length || !sr_runtime_read(jvm->runtime, symbol + jvm->layout.symbol_body, text, length))
        length = 0;
    text[length] = '\0';
    return length && strlen(text) == length;
}

static bool read_pool_symbol(const struct sr_jvm *jvm, uint64_t pool, const struct sr_fields *head,
                             uint64_t index, char *text, size_t size)
{
    *text = '\0';
    return index && index < sr_fields_number(head, jvm->layout.pool_length, 4) &&
           read_symbol(jvm,
                       sr_runtime_word(jvm->runtime, pool + jvm->layout.pool_bytes + 8 * index),
                       text, size);
}

/* A hidden class's name ends with its address, which a trace must not hold. */
static void tidy_class_name(char *name)
{
    char *address = strstr(name, "+0x");

    if (address)
        *address = '\0';
    while ((name = strchr(name, '/')))
        *name = '.';
}

static bool is_permanent(const struct sr_jvm *jvm, uint64_t class)
{
    const struct sr_jvm_layout *layout = &jvm->layout;
    uint64_t data = sr_runtime_word(jvm->runtime, class + layout->class_loader_data);
    struct sr_fields loader;

    return sr_fields_read(jvm->runtime, data,
                          SR_MAX(layout->loader, layout->loader_is_for_one_class) + 8, &loader) &&
           !sr_fields_word(&loader, layout->loader) &&
           !sr_fields_number(&loader, layout->loader_is_for_one_class, 1);
}

static size_t method_bytes(const struct sr_jvm_method *method)
{
    return sizeof(*method) + strlen(method->name) + strlen(method->file) + ENTRY_OVERHEAD_BYTES;
}

static struct sr_jvm_method *read_method(const struct sr_jvm *jvm, uint64_t address)
{
    const struct sr_runtime *runtime = jvm->runtime;
    const struct sr_jvm_layout *layout = &jvm->layout;
    char class_name[SR_JVM_NAME_BYTES], name[SR_JVM_NAME_BYTES], file[SR_JVM_NAME_BYTES];
    struct sr_fields constant_part, head;
    struct sr_jvm_method *method;
    uint64_t pool, class, file_index;
    size_t name_bytes;

    if (!sr_fields_read(runtime, sr_runtime_word(runtime, address + layout->method_constant_part),
                        layout->constant_part_bytes, &constant_part))
        return NULL;
    pool = sr_fields_word(&constant_part, layout->constant_part_pool);
    if (!sr_fields_read(runtime, pool, layout->pool_bytes, &head))
        return NULL;
    class = sr_fields_word(&head, layout->pool_class);
    if (!read_symbol(jvm, sr_runtime_word(runtime, class + layout->class_name), class_name,
                     sizeof(class_name)) ||
        !read_pool_symbol(jvm, pool, &head,
                          sr_fields_number(&constant_part, layout->constant_part_name, 2), name,
                          sizeof(name)))
        return NULL;
    tidy_class_name(class_name);
    file_index = jvm->version == 11 ? sr_runtime_number(runtime, class + layout->source_file, 2)
                                    : sr_fields_number(&head, layout->source_file, 2);
    /* The index is of the class's own pool, which the methods that the JVM makes up do not use. */
    if (pool != sr_runtime_word(runtime, class + layout->class_pool))
        file_index = 0;
    read_pool_symbol(jvm, pool, &head, file_index, file, sizeof(file));
    name_bytes = strlen(class_name) + strlen(name) + 2;
    method = malloc(sizeof(*method) + name_bytes + strlen(file) + 1);
    if (!method)
        return NULL;
    *method = (struct sr_jvm_method){.pool_cache = sr_fields_word(&head, layout->pool_cache),
                                     .is_permanent = is_permanent(jvm, class)};
    snprintf(method->name, name_bytes, "%s.%s", class_name, name);
    method->file = memcpy(method->name + name_bytes, file, strlen(file) + 1);
    method->epoch = (uint32_t)sr_runtime_number(runtime, jvm->epoch_address, 4);
    method->read_ns = sr_clock_now_ns();
    return method;
}

static bool holds_for_copy(const struct sr_jvm *jvm, const struct sr_jvm_method *method)
{
    return method->epoch == jvm->epoch ||
           (method->is_permanent && method->read_ns <= jvm->copied_ns);
}

const struct sr_jvm_method *sr_jvm_method_at(struct sr_jvm *jvm, uint64_t address)
{
    struct sr_jvm_method **slot = sr_map_find(&jvm->methods, &address),
                         *known = slot ? *slot : NULL;
    struct sr_jvm_method *method;
    bool is_same;

    if (known && holds_for_copy(jvm, known) && jvm->copied_ns - known->read_ns < FRESH_NS)
        return known;
    method = read_method(jvm, address);
    /* The process has exited. */
    if (!method && known && holds_for_copy(jvm, known) && !sr_runtime_word(jvm->runtime, address))
        return known;
    if (!method || !(slot = sr_map_put(&jvm->methods, &address))) {
        free(method);
        return NULL;
    }
    is_same = known && holds_for_copy(jvm, known) && !strcmp(known->name, method->name);
    jvm->held_bytes += method_bytes(method) - (known ? method_bytes(known) : 0);
    free(known);
    *slot = method;
    return is_same || holds_for_copy(jvm, method) ? method : NULL;
}
