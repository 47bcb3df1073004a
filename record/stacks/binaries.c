#include "record/stacks/binaries.h"

#include "base/map.h"
#include "record/stacks/machine.h"
#include "record/stacks/rules.h"

#include <string.h>
#include <sys/random.h>

#define MAX_BINARIES 128
#define MAX_HELD_BYTES (12U << 20)
/* An open file keeps its file system from being unmounted, and a deleted one's space in use. */
#define IDLE_NS (10 * SR_SECOND)
#define RETRY_NS (100 * SR_MS)
#define ENTRY_CODE_BYTES 128
#define PLACE_OVERHEAD_BYTES 48

struct sr_binary {
    uint64_t key;
    enum sr_module_kind kind;
    struct sr_image *image;
    int64_t used_ns;
    int64_t checked_ns; /* When the file was last found intact, or failed to open. */
    uint32_t failed_tgid;
    bool is_retired;
    struct sr_rule_file file; /* Zeroed if there is no image. */
    struct sr_map places;     /* Twice the offset, plus 1 for a return -> struct sr_code_place * */
    size_t held_bytes, table_bytes; /* The first includes the second. */
    char path[];
};

struct sr_binaries {
    struct sr_namer *namer;
    unw_addr_space_t rule_space;
    struct sr_map by_key; /* -> struct sr_binary * */
    SR_ARRAY(struct sr_binary *) all;
    size_t held_bytes;
    int64_t now_ns, next_sweep_ns;
    uint64_t files_opened;
    uint64_t secret; /* Goes into made-up ids. */
    struct sr_source_cache cache;
};

struct sr_binaries *sr_binaries_new(struct sr_namer *namer)
{
    struct sr_binaries *binaries = calloc(1, sizeof(*binaries));

    if (!binaries)
        return NULL;
    binaries->namer = namer;
    if (getrandom(&binaries->secret, sizeof(binaries->secret), GRND_NONBLOCK) < 0)
        binaries->secret = (uint64_t)sr_clock_now_ns() ^ (uintptr_t)binaries;
    binaries->by_key = SR_MAP(uint64_t, struct sr_binary *);
    binaries->rule_space = sr_rule_space_new();
    if (binaries->rule_space)
        return binaries;
    free(binaries);
    return NULL;
}

/* Its places may be in use, so it goes at the next trim. */
static void retire(struct sr_binaries *binaries, struct sr_binary *binary)
{
    if (!binary->is_retired)
        sr_map_remove(&binaries->by_key, &binary->key);
    binary->is_retired = true;
}

static void drop(struct sr_binaries *binaries, size_t index)
{
    struct sr_binary *binary = binaries->all.items[index];

    retire(binaries, binary);
    binaries->all.items[index] = binaries->all.items[--binaries->all.count];
    binaries->held_bytes -= binary->held_bytes;
    for (size_t i = 0; i < binary->places.count; i++)
        free(*(struct sr_code_place **)sr_map_value_at(&binary->places, i));
    sr_map_free(&binary->places);
    sr_rule_file_free(&binary->file);
    sr_image_release(binary->image);
    free(binary);
}

void sr_binaries_free(struct sr_binaries *binaries)
{
    if (!binaries)
        return;
    while (binaries->all.count)
        drop(binaries, 0);
    sr_array_free(&binaries->all);
    sr_map_free(&binaries->by_key);
    unw_destroy_addr_space(binaries->rule_space);
    free(binaries);
}

static size_t least_recent(const struct sr_binaries *binaries)
{
    size_t oldest = 0;

    for (size_t i = 1; i < binaries->all.count; i++)
        if (binaries->all.items[i]->used_ns < binaries->all.items[oldest]->used_ns)
            oldest = i;
    return oldest;
}

void sr_binaries_trim(struct sr_binaries *binaries, int64_t now_ns)
{
    binaries->now_ns = now_ns;
    if (now_ns >= binaries->next_sweep_ns || binaries->all.count != binaries->by_key.count) {
        binaries->next_sweep_ns = now_ns + SR_SECOND;
        for (size_t i = binaries->all.count; i-- > 0;)
            if (binaries->all.items[i]->is_retired ||
                binaries->all.items[i]->used_ns < now_ns - IDLE_NS)
                drop(binaries, i);
    }
    while (binaries->all.count > MAX_BINARIES ||
           (binaries->all.count && binaries->held_bytes > MAX_HELD_BYTES))
        drop(binaries, least_recent(binaries));
}

static struct sr_binary *find(const struct sr_binaries *binaries, uint64_t key)
{
    struct sr_binary **slot = sr_map_find(&binaries->by_key, &key);

    return slot ? *slot : NULL;
}

/* Takes over the image. */
static struct sr_binary *add(struct sr_binaries *binaries, uint64_t key, enum sr_module_kind kind,
                             const char *path, struct sr_image *image)
{
    size_t size = strlen(path) + 1;
    struct sr_binary *binary = calloc(1, sizeof(*binary) + size), *old = find(binaries, key),
                     **slot;

    if (old)
        retire(binaries, old);
    if (!binary || !sr_array_reserve(&binaries->all, 1) ||
        !(slot = sr_map_put(&binaries->by_key, &key))) {
        sr_image_release(image);
        free(binary);
        return NULL;
    }
    binary->key = key;
    binary->kind = kind;
    binary->image = image;
    if (image) {
        binary->file.elf = &image->elf;
        binary->file.source = sr_source_cached(image->source, &binaries->cache);
    }
    binary->checked_ns = binaries->now_ns;
    binary->places = SR_MAP(uint64_t, struct sr_code_place *);
    memcpy(binary->path, path, size);
    binaries->all.items[binaries->all.count++] = binary;
    return *slot = binary;
}

static struct sr_binary *get_jit(struct sr_binaries *binaries,
                                 const struct sr_mapped_process *process)
{
    struct sr_binary *binary = find(binaries, process->serial);

    return binary ? binary : add(binaries, process->serial, SR_MODULE_JIT, "[jit]", NULL);
}

static struct sr_binary *get_vdso(struct sr_binaries *binaries, uint64_t key)
{
    struct sr_binary *binary = find(binaries, key);

    return binary ? binary : add(binaries, key, SR_MODULE_VDSO, SR_VDSO_PATH, sr_image_open_vdso());
}

/* For a file that cannot be had: frames get its path and their offsets, and no names. */
static struct sr_binary *get_stand_in(struct sr_binaries *binaries,
                                      const struct sr_mapped_file *file)
{
    struct sr_binary *binary = find(binaries, ~file->hash);

    return binary ? binary : add(binaries, ~file->hash, SR_MODULE_USER, file->path, NULL);
}

static struct sr_binary *open_file(struct sr_binaries *binaries, const struct sr_mapping *mapping,
                                   const struct sr_mapped_process *process)
{
    struct sr_binary *stand_in = find(binaries, ~mapping->file->hash);
    struct sr_image *image;

    if (stand_in && stand_in->failed_tgid == process->tgid &&
        binaries->now_ns < stand_in->checked_ns + RETRY_NS)
        return stand_in;
    binaries->files_opened++;
    image = sr_image_open_file(mapping, process);
    if (image)
        return add(binaries, mapping->file->hash, SR_MODULE_USER, mapping->file->path, image);
    stand_in = get_stand_in(binaries, mapping->file);
    if (stand_in) {
        stand_in->failed_tgid = process->tgid;
        stand_in->checked_ns = binaries->now_ns;
    }
    return stand_in;
}

uint64_t sr_binaries_files_opened(const struct sr_binaries *binaries)
{
    return binaries->files_opened;
}

static struct sr_binary *get_file(struct sr_binaries *binaries, const struct sr_mapping *mapping,
                                  const struct sr_mapped_process *process)
{
    struct sr_binary *binary = find(binaries, mapping->file->hash);

    if (binary && mapping->seen_ns >= binary->checked_ns) {
        binary->checked_ns = binaries->now_ns;
        if (!sr_image_is_intact(binary->image)) {
            retire(binaries, binary);
            binary = NULL;
        }
    }
    if (!binary)
        binary = open_file(binaries, mapping, process);
    if (!binary)
        return NULL;
    binary->used_ns = binaries->now_ns;
    if (binary->image && binary->image->modified_ns > mapping->seen_ns)
        return get_stand_in(binaries, mapping->file);
    /* Some JIT compilers map their code from a file in memory. */
    if ((!binary->image || !binary->image->elf.machine) && !strncmp(binary->path, "/memfd:", 7))
        return get_jit(binaries, process);
    return binary;
}

static bool has_code(const struct sr_image *image, uint64_t offset, const char *code, size_t size)
{
    char found[16];

    return sr_source_read(&image->source, offset, found, size) == size &&
           !memcmp(found, code, size);
}

#define HAS_CODE(image, offset, code) has_code(image, offset, code, sizeof(code) - 1)

static bool clears_frame_pointer(const struct sr_image *image, uint64_t call_offset)
{
    char code[32];
    size_t size = sr_source_read(&image->source, call_offset - sizeof(code), code, sizeof(code));

    return memmem(code, size, SR_CLEAR_FP_CODE, sizeof(SR_CLEAR_FP_CODE) - 1) != NULL;
}

/* Fills in how to leave a place in an ELF file, and the rule if that is by one. */
static void find_exit(struct sr_binaries *binaries, struct sr_code_place *place, bool is_return,
                      struct sr_rule *rule)
{
    const struct sr_image *image = place->image;

    /* The kernel makes a handler return there, without any call. */
    if (is_return && HAS_CODE(image, place->offset + 1, SR_SIGNAL_RETURN_CODE)) {
        place->exit = SR_EXIT_SIGNAL_RETURN;
        place->offset++;
    }
    place->has_address = sr_elf_address_of(&image->elf, place->offset, &place->address);
    if (!place->has_address || place->exit == SR_EXIT_SIGNAL_RETURN)
        return;
    if (sr_rule_find(binaries->rule_space, place->file, place->address, rule)) {
        place->exit = SR_EXIT_BY_RULE;
        place->is_signal_frame = rule->is_signal_frame;
    } else if (image->elf.entry && place->address - image->elf.entry < ENTRY_CODE_BYTES) {
        place->exit = SR_EXIT_NONE;
    } else if (is_return && clears_frame_pointer(image, place->offset)) {
        place->exit = SR_EXIT_NONE_IF_NO_FP;
    } else if (!is_return && HAS_CODE(image, place->offset - (sizeof(SR_SYSTEM_CALL_CODE) - 1),
                                      SR_SYSTEM_CALL_CODE)) {
        place->exit = SR_EXIT_BARE_LEAF;
    }
}

static struct sr_code_place *add_place(struct sr_binaries *binaries, uint64_t key,
                                       const struct sr_code_place *found,
                                       const struct sr_rule *rule)
{
    struct sr_binary *binary = found->binary;
    struct sr_code_place *place = malloc(sizeof(*place) + rule->size), **slot;
    size_t before = binary->held_bytes;

    if (!place || !(slot = sr_map_put(&binary->places, &key))) {
        free(place);
        return NULL;
    }
    *place = *found;
    memcpy(place->rule, rule->state, rule->size);
    binary->held_bytes -= binary->table_bytes;
    binary->table_bytes = sr_rule_file_size_bytes(&binary->file);
    binary->held_bytes += binary->table_bytes;
    binary->held_bytes += sizeof(*place) + rule->size + PLACE_OVERHEAD_BYTES;
    binaries->held_bytes += binary->held_bytes - before;
    return *slot = place;
}

static struct sr_binary *get_binary(struct sr_binaries *binaries, const struct sr_mapping *mapping,
                                    const struct sr_mapped_process *process)
{
    if (mapping->file->id.inode)
        return get_file(binaries, mapping, process);
    if (mapping->file->path[0])
        return get_vdso(binaries, mapping->file->hash);
    return get_jit(binaries, process);
}

struct sr_image *sr_binaries_image(struct sr_binaries *binaries, const struct sr_mapping *mapping,
                                   const struct sr_mapped_process *process)
{
    struct sr_binary *binary = get_binary(binaries, mapping, process);

    return binary ? binary->image : NULL;
}

struct sr_code_place *sr_binaries_place(struct sr_binaries *binaries,
                                        const struct sr_mapping *mapping,
                                        const struct sr_mapped_process *process, uint64_t ip,
                                        bool is_return)
{
    struct sr_binary *binary = get_binary(binaries, mapping, process);
    struct sr_code_place place = {.binary = binary}, **slot;
    struct sr_rule rule;
    uint64_t key;

    if (!binary)
        return NULL;
    binary->used_ns = binaries->now_ns;
    place.image = binary->image;
    place.file = &binary->file;
    place.offset = ip - is_return - mapping->start;
    if (binary->kind != SR_MODULE_JIT)
        place.offset += mapping->offset;
    key = (binary->kind == SR_MODULE_JIT ? ip : place.offset) * 2 + is_return;
    slot = sr_map_find(&binary->places, &key);
    if (slot)
        return *slot;
    /* Nothing can be dropped in the midst of a stack, and one can pass through many large files. */
    if (binaries->held_bytes > 2 * MAX_HELD_BYTES)
        return NULL;
    rule.size = 0;
    place.is_foreign = binary->kind == SR_MODULE_JIT || (place.image && !place.image->elf.machine);
    if (binary->kind == SR_MODULE_JIT)
        place.region = mapping->start;
    else if (place.image && sr_image_is_intact(place.image))
        find_exit(binaries, &place, is_return, &rule);
    return add_place(binaries, key, &place, &rule);
}

/* Two programs that ran from one path must not share frames, and so names. One without a build id
 * gets a made-up one. It must not give away the addresses that go into it. */
static void make_up_id(struct sr_module *module, const struct sr_code_place *place, uint64_t secret)
{
    uint64_t facts[] = {secret, place->binary->key, place->region,
                        place->image ? place->image->version : 0};
    uint32_t hash = (uint32_t)sr_hash_bytes(facts, sizeof(facts));

    memcpy(module->build_id, SR_MADE_UP_ID_PREFIX, 4);
    memcpy(module->build_id + 4, &hash, sizeof(hash));
    module->build_id_bytes = SR_MADE_UP_ID_BYTES;
}

static uint32_t add_module(const struct sr_code_place *place, uint64_t secret, struct sr_dict *dict)
{
    const struct sr_binary *binary = place->binary;
    struct sr_module module = {.kind = binary->kind};

    module.path = sr_dict_add_string(dict, binary->path, SR_MAX_STRING_BYTES);
    if (place->image && place->image->elf.build_id_bytes) {
        module.build_id_bytes = place->image->elf.build_id_bytes;
        memcpy(module.build_id, place->image->elf.build_id, module.build_id_bytes);
    } else if (place->image || place->is_foreign) {
        make_up_id(&module, place, secret);
    }
    return module.path ? sr_dict_add_module(dict, &module) : 0;
}

uint32_t sr_binaries_frame(struct sr_binaries *binaries, struct sr_code_place *place,
                           struct sr_dict *dict, uint32_t sweeps)
{
    struct sr_frame frame = {.offset = place->offset};
    uint32_t id;

    if (place->frame && place->sweeps == sweeps)
        return place->frame;
    frame.module = add_module(place, binaries->secret, dict);
    id = frame.module ? sr_dict_add_frame(dict, &frame) : 0;
    if (!id)
        return 0;
    /* If the namer is behind, the place stays new, and is sent again with its next stack. */
    if (id == place->frame || !place->has_address || sr_dict_frame(dict, id)->name ||
        sr_namer_request(binaries->namer, place->image, place->address, id)) {
        place->frame = id;
        place->sweeps = sweeps;
    }
    return id;
}
