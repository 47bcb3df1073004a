/* Stands in for the unwinder and for a process, whose stack and memory are both the input, over and
 * over. A target that includes this links neither. */
#ifndef SR_TESTS_FUZZ_WALK_H
#define SR_TESTS_FUZZ_WALK_H

#include "record/runtimes/sources.h"
#include "tests/fuzz/fuzz.h"

#include <stdlib.h>
#include <string.h>

#define MAX_FRAMES 8
#define MAX_READS 200000 /* For one frame. More would hold up every other process's stacks. */
#define UNMAPPED (UINT64_C(1) << 40)

static const uint8_t *memory;
static size_t memory_bytes, reads;

bool sr_runtime_read(const struct sr_runtime *runtime, uint64_t address, void *bytes, size_t size)
{
    (void)runtime;
    if (++reads > MAX_READS)
        abort();
    for (size_t done = 0, part; done < size; done += part) {
        size_t at = (address + done) % memory_bytes;

        part = size - done < memory_bytes - at ? size - done : memory_bytes - at;
        memcpy((char *)bytes + done, memory + at, part);
    }
    return (address || size > 512) && address < UNMAPPED;
}

bool sr_runtime_holds(const struct sr_runtime *runtime, const struct sr_stack_word *words,
                      size_t count)
{
    uint64_t value;

    for (size_t i = 0; i < count; i++)
        if (!sr_runtime_read(runtime, words[i].address, &value, 8) || value != words[i].value)
            return false;
    return true;
}

bool sr_walk_peek_stack(const struct sr_unwind_walk *walk, uint64_t address, uint64_t *word)
{
    (void)walk;
    return sr_runtime_read(NULL, address, word, 8);
}

bool sr_walk_read_stack(struct sr_unwind_walk *walk, uint64_t address, uint64_t *word)
{
    return sr_walk_peek_stack(walk, address, word);
}

bool sr_walk_read_register(struct sr_unwind_walk *walk, unsigned dwarf_number, uint64_t *word)
{
    *word = 0;
    sr_runtime_read(NULL, walk->sp + dwarf_number, word, 1);
    *word = walk->sp + 8 * *word;
    return true;
}

bool sr_walk_is_code(const struct sr_unwind_walk *walk, uint64_t address)
{
    return address - walk->mapping.start < UINT16_MAX;
}

void sr_walk_add(struct sr_unwind_walk *walk, const char *function, const char *file, uint32_t line)
{
    (void)walk, (void)line;
    free(strdup(function ? function : ""));
    free(strdup(file ? file : ""));
}

void sr_runtime_name_thread(const struct sr_runtime *runtime, const struct sr_stack_copy *copy,
                            const char *name)
{
    (void)runtime;
    if (strncmp(name, copy->comm, strlen(copy->comm)) != 0)
        abort();
}

enum sr_walk_step sr_walk_leave(struct sr_unwind_walk *walk, uint64_t ip, uint64_t sp,
                                uint64_t fp_address)
{
    (void)fp_address;
    if (sp <= walk->sp && walk->sp < UNMAPPED)
        abort();
    walk->ip = ip;
    walk->sp = sp;
    walk->is_return = true;
    return SR_STEP_LEFT;
}

/* clang-format off */
bool sr_runtime_refuse(const struct sr_runtime *runtime, const char *name, const char *reason)
{ (void)runtime, (void)name, (void)reason; return false; }
void sr_walk_guard(struct sr_unwind_walk *walk, uint64_t address, uint64_t value)
{ (void)walk, (void)address, (void)value; }
bool sr_walk_has_rule(struct sr_unwind_walk *walk) { return walk->ip % 16 == 15; }
void sr_walk_add_native(struct sr_unwind_walk *walk) { (void)walk; }
void sr_walk_doubt(struct sr_unwind_walk *walk) { (void)walk; }
void sr_walk_guess(struct sr_unwind_walk *walk) { (void)walk; }
void sr_walk_use_once(struct sr_unwind_walk *walk) { (void)walk; }
/* clang-format on */

/* Twice, so that the second time finds what the first has kept. The input's first bytes say where.
 */
static void walk_input(struct sr_runtime *runtime, struct sr_mapped_file *file)
{
    struct sr_stack_copy copy = {.time_ns = INT64_MAX / 2, .comm = "aaaaaaaaaaaaaaa"};

    for (uint64_t serial = 1; serial <= 2; serial++) {
        struct sr_unwind_walk walk = {.copy = &copy,
                                      .mapping = {.start = 8, .file = file},
                                      .ip = 8 + memory[0] + 256U * memory[1],
                                      .sp = 256 + 8U * memory[2],
                                      .is_return = memory[3] & 1,
                                      .serial = serial};

        do
            reads = 0;
        while (runtime->source->step(runtime, &walk) == SR_STEP_LEFT && ++walk.depth < MAX_FRAMES);
    }
    runtime->source->close(runtime);
}

#endif
