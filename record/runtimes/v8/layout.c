/* Reads the constants that V8 exports for debuggers. */
#include "record/runtimes/v8/v8.h"
#include "record/stacks/machine.h"
#include "symbols/symtab.h"

#include <stdio.h>
#include <string.h>

#define FACT_PREFIX "v8dbg_"
#define VERSION_PREFIX "_ZN2v88internal7Version6"
#define MAX_FACT 4096

/* Those of Node 20, 22, 24 and 26. */
static const struct sr_v8_release releases[] = {
    {11, 3, .code_data = 16, .code_positions = 24, .code_size = 56, .position_flag_bits = 1},
    {12, 4, .code_data = 8, .code_positions = 16, .code_size = 52, .position_flag_bits = 1},
    {13, 6, .code_data = 8, .code_positions = 16, .code_size = 56, .position_flag_bits = 1,
     .wraps_shared = true, .has_fixed_position = true, .needs_translations = true},
    {14, 6, .code_data = 8, .code_positions = 16, .code_size = 56, .position_flag_bits = 2,
     .wraps_shared = true, .has_fixed_position = true},
};

static const struct {
    const char *names;
    size_t offset;
} facts[] = {
#define ROW(ours, theirs) {" " theirs " ", offsetof(struct sr_v8_layout, ours)},
    SR_V8_FACTS(ROW)
#undef ROW
};

struct constant_reader {
    struct sr_v8 *v8;
    uint32_t major, minor;
    bool is_found[SR_COUNT(facts)];
};

/* From the file, as the process may not have mapped its data yet. */
static uint32_t constant_at(const struct sr_image *image, uint64_t address)
{
    uint32_t value = 0;
    uint64_t offset;

    if (sr_elf_offset_of(&image->elf, address, &offset))
        sr_source_read(&image->source, offset, &value, sizeof(value));
    return value;
}

static void note_version(void *context, const char *name, uint64_t address, uint64_t size)
{
    struct constant_reader *reader = context;

    (void)size;
    if (!strcmp(name, VERSION_PREFIX "major_E"))
        reader->major = constant_at(reader->v8->runtime->image, address);
    if (!strcmp(name, VERSION_PREFIX "minor_E"))
        reader->minor = constant_at(reader->v8->runtime->image, address);
}

static void note_fact(void *context, const char *name, uint64_t address, uint64_t size)
{
    struct constant_reader *reader = context;
    char spaced[SR_V8_NAME_BYTES + 2];

    (void)size;
    snprintf(spaced, sizeof(spaced), " %s ", name + strlen(FACT_PREFIX));
    for (size_t i = 0; i < SR_COUNT(facts); i++) {
        uint32_t value;

        if (!strstr(facts[i].names, spaced))
            continue;
        value = constant_at(reader->v8->runtime->image, address);
        memcpy((char *)&reader->v8->layout + facts[i].offset, &value, sizeof(value));
        reader->is_found[i] = value < MAX_FACT;
    }
}

bool sr_v8_read_layout(struct sr_v8 *v8)
{
    const struct sr_image *image = v8->runtime->image;
    struct constant_reader reader = {.v8 = v8};
    char name[48] = "Node";
    bool is_whole = true;

    sr_symbols_visit(&image->source, &image->elf, &image->elf.dynsym, VERSION_PREFIX, note_version,
                     &reader);
    sr_symbols_visit(&image->source, &image->elf, &image->elf.dynsym, FACT_PREFIX, note_fact,
                     &reader);
    if (reader.major)
        snprintf(name, sizeof(name), "Node with V8 %u.%u", reader.major, reader.minor);
    for (size_t i = 0; i < SR_COUNT(releases); i++)
        if (releases[i].major == reader.major && releases[i].minor == reader.minor)
            v8->layout.release = releases[i];
    if (SR_MACHINE != EM_X86_64 || !v8->layout.release.major)
        return sr_runtime_refuse(v8->runtime, name,
                                 "only Node 20, 22, 24 and 26 are known, on x86-64");
    for (size_t i = 0; i < SR_COUNT(facts); i++)
        is_whole &= reader.is_found[i];
    if (!is_whole || v8->layout.tagged_bytes != sizeof(uint64_t))
        return sr_runtime_refuse(v8->runtime, name, "this build lays out its heap in another way");
    return true;
}
