/* Reads a function from a small heap of our own, laid out as V8's, while its parts are moved. */
#include "record/runtimes/v8/v8.h"
#include "tests/unit/unit.h"

#include <string.h>

#define HEAP_START 4096
#define OBJECT_WORDS 16
#define NARROW_STRING 8
#define SCOPE_POSITION 4
#define SOURCE "// A comment.\n\nfunction turn() {}"

static const struct sr_v8_layout LAYOUT = {.first_other_type = 32,
                                           .map_type = 12,
                                           .type_of_shared = 39,
                                           .type_of_scope = 32,
                                           .type_of_script = 33,
                                           .shared_name = 24,
                                           .shared_script = 40,
                                           .scope_locals = 2,
                                           .scope_variables = 5,
                                           .script_name = 16,
                                           .script_source = 8,
                                           .release.has_fixed_position = true};

static uint64_t heap[32][OBJECT_WORDS];
static size_t object_count;

bool sr_runtime_read(const struct sr_runtime *runtime, uint64_t address, void *bytes, size_t size)
{
    (void)runtime;
    if (address < HEAP_START || address - HEAP_START + size > sizeof(heap))
        return false;
    memcpy(bytes, (char *)heap + address - HEAP_START, size);
    return true;
}

static uint64_t pointer_to(const uint64_t *object)
{
    return HEAP_START + 8 * (uint64_t)(object - heap[0]) + 1;
}

static uint64_t *new_object(uint64_t type)
{
    uint64_t *map = heap[++object_count], *object = heap[++object_count];

    map[0] = heap[0][0] = pointer_to(heap[0]);
    map[1] = type << 32;
    object[0] = pointer_to(map);
    return object;
}

static uint64_t *new_string(const char *text)
{
    uint64_t *string = new_object(NARROW_STRING);

    string[1] = (uint64_t)strlen(text) << 32;
    memcpy(string + 2, text, strlen(text) + 1);
    return string;
}

/* As the collector does, before it updates what points there. */
static void move(uint64_t *object)
{
    uint64_t *copy = memcpy(heap[++object_count], object, sizeof(heap[0]));

    object[0] = pointer_to(copy) - 1;
}

static void a_function_reads_the_same_while_its_parts_move(void)
{
    uint64_t *name = new_string("turn"), *file = new_string("paths.js");
    uint64_t *source = new_string(SOURCE), *scope = new_object(LAYOUT.type_of_scope);
    uint64_t *script = new_object(LAYOUT.type_of_script);
    uint64_t *shared = new_object(LAYOUT.type_of_shared);
    uint64_t *parts[] = {source, name, file, scope, script};

    shared[LAYOUT.shared_name / 8] = pointer_to(scope);
    shared[LAYOUT.shared_script / 8] = pointer_to(script);
    scope[SCOPE_POSITION] = (uint64_t)strcspn(SOURCE, "(") << 32;
    scope[1 + LAYOUT.scope_variables] = pointer_to(name);
    script[LAYOUT.script_name / 8] = pointer_to(file);
    script[LAYOUT.script_source / 8] = pointer_to(source);
    for (size_t i = 0; i < SR_COUNT(parts); i++) {
        struct sr_v8 v8 = {.layout = LAYOUT, .scripts = SR_MAP(struct sr_stack_word, void *)};
        struct sr_v8_function function = {0};

        move(parts[i]);
        CU_ASSERT(sr_v8_function_read(&v8, pointer_to(shared), &function));
        CU_ASSERT_STRING_EQUAL(function.name, "turn");
        CU_ASSERT_STRING_EQUAL(function.file, "paths.js");
        CU_ASSERT_EQUAL(function.line, 3);
        sr_map_free_with_values(&v8.scripts);
    }
}

SR_TEST_MAIN(SR_TEST(a_function_reads_the_same_while_its_parts_move))
