#include "record/requests/exits.h"

#include "base/map.h"
#include "record/requests/instruction.h"
#include "symbols/eh_frame.h"

#include <fnmatch.h>

#define MAX_CODE_BYTES (1U << 18)
/* A compiler may put this many instructions between a table's addition and its jump. */
#define TABLE_REACH 3

/* A destructor's last call is often a jump to one of these. The request ends just before it. */
static const char *const cleanups[] = {
    "_Zd[al]Pv*",
    "free",
    "pthread_*_unlock",
    "pthread_cond_signal",
    "pthread_cond_broadcast",
    "sem_post",
    "_ZNSt18condition_variable10notify_*",
    "_ZNSt*basic_string*10_M_disposeEv",
};

struct sweep {
    const struct sr_probed_binary *binary;
    struct sr_fde_index index;
    struct sr_map starts; /* A set of the instructions' addresses. */
    sr_addresses targets, *exits;
    uint64_t code_bytes;
};

static bool fail_to_read(struct sr_error *err)
{
    return sr_fail(err, SR_UNSUPPORTED, "its code is not of a form that " SR_REC_NAME " can read");
}

/* The stretch of code around an address. A record in another encoding will not seem to cover it. */
static bool find_bounds(struct sweep *sweep, uint64_t address, struct sr_extent *code)
{
    struct {
        uint32_t length, cie;
        int32_t start;
        uint32_t size;
    } record;
    struct sr_fde fde;
    uint64_t offset;

    if (!sr_fde_find(&sweep->index, &sweep->binary->source, &sweep->binary->layout, address,
                     &fde) ||
        !sr_elf_offset_of(&sweep->binary->layout, fde.address, &offset) ||
        sr_source_read(&sweep->binary->source, offset, &record, sizeof(record)) != sizeof(record))
        return false;
    code->address = fde.address + 2 * sizeof(uint32_t) + (uint64_t)(int64_t)record.start;
    code->size = record.size;
    sweep->code_bytes += code->size;
    return address - code->address < code->size && sweep->code_bytes <= MAX_CODE_BYTES &&
           sr_elf_offset_of(&sweep->binary->layout, code->address, &code->offset);
}

/* The library's function that the code at this address jumps to; or NULL. */
static const char *import_at(const struct sweep *sweep, uint64_t address)
{
    uint8_t code[SR_STUB_BYTES] = {0};
    uint64_t offset, slot;

    if (!sr_probed_binary_code_offset(sweep->binary, address, &offset))
        return NULL;
    sr_source_read(&sweep->binary->source, offset, code, sizeof(code));
    slot = sr_stub_slot(code, address);
    return slot ? sr_probed_binary_import(sweep->binary, slot) : NULL;
}

static bool follow(struct sweep *sweep, uint64_t address, const struct sr_instruction *jump,
                   struct sr_extent code, struct sr_error *err)
{
    uint64_t target = address + (uint64_t)jump->distance;
    bool is_direct = jump->flow == SR_FLOW_JUMP || jump->flow == SR_FLOW_BRANCH;
    const char *import =
        is_direct && target - code.address < code.size ? NULL : import_at(sweep, target);

    for (size_t i = 0; import && jump->flow != SR_FLOW_BRANCH && i < SR_COUNT(cleanups); i++)
        if (fnmatch(cleanups[i], import, 0) == 0)
            return sr_array_push(sweep->exits, address) || sr_fail_memory(err);
    if (import && *import)
        return sr_fail(err, SR_UNSUPPORTED, "it can end by jumping to %.60s", import);
    if (!is_direct)
        return sr_fail(err, SR_UNSUPPORTED, "it can end by jumping through a pointer");
    return sr_array_push(&sweep->targets, target) || sr_fail_memory(err);
}

static bool read_instructions(struct sweep *sweep, const uint8_t *bytes, struct sr_extent code,
                              struct sr_error *err)
{
    struct sr_instruction each;

    for (uint64_t at = 0, since_addition = TABLE_REACH + 1; at < code.size; at += each.size) {
        uint64_t address = code.address + at;

        if (!sr_instruction_decode(bytes + at, (size_t)(code.size - at), &each))
            return fail_to_read(err);
        if (each.flow == SR_FLOW_JUMP_TO_REGISTER && since_addition <= TABLE_REACH)
            each.flow = SR_FLOW_JUMP_BY_TABLE;
        since_addition = each.flow == SR_FLOW_ADDS ? 0 : since_addition + 1;
        if (!sr_map_put(&sweep->starts, &address) ||
            (each.flow == SR_FLOW_RETURN && !sr_array_push(sweep->exits, address)))
            return sr_fail_memory(err);
        if (each.flow >= SR_FLOW_JUMP && each.flow != SR_FLOW_JUMP_BY_TABLE &&
            !follow(sweep, address, &each, code, err))
            return false;
    }
    return true;
}

static bool reach(struct sweep *sweep, uint64_t address, struct sr_error *err)
{
    struct sr_extent code;
    uint8_t *bytes;
    bool ok;

    if (sr_map_find(&sweep->starts, &address))
        return true;
    if (!find_bounds(sweep, address, &code))
        return fail_to_read(err);
    bytes = malloc((size_t)code.size);
    if (!bytes)
        return sr_fail_memory(err);
    ok = sr_source_read(&sweep->binary->source, code.offset, bytes, (size_t)code.size) == code.size
             ? read_instructions(sweep, bytes, code, err)
             : fail_to_read(err);
    free(bytes);
    return ok && (sr_map_find(&sweep->starts, &address) || fail_to_read(err));
}

bool sr_exits_find(const struct sr_probed_binary *binary, uint64_t function, sr_addresses *exits,
                   struct sr_error *err)
{
    struct sweep sweep = {.binary = binary, .starts = SR_MAP(uint64_t, char), .exits = exits};
    bool ok = reach(&sweep, function, err);

    for (size_t i = 0; ok && i < sweep.targets.count; i++)
        ok = reach(&sweep, sweep.targets.items[i], err);
    sr_fde_index_free(&sweep.index);
    sr_map_free(&sweep.starts);
    sr_array_free(&sweep.targets);
    return ok;
}
