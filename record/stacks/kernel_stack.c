#include "record/stacks/kernel_stack.h"

#include "base/array.h"

#include "bpf/stacks_tables.h"

#include <string.h>

#define MAX_HOOK_DEPTH 8

static const char *const dispatchers[] = {"bpf_trace_run", "__bpf_trace_run", NULL};
static const char *const tracer_frames[] = {
    "bpf_trace_run", "__bpf_trace_", "__traceiter_", "bpf_prog_", "bpf_get_stack", "trace_", NULL};
/* The frame above one of these was interrupted, and made no call. */
static const char *const exception_entries[] = {"asm_", "el1h_64_", NULL};

static bool starts_with_any(const char *name, const char *const *prefixes)
{
    for (; *prefixes; prefixes++)
        if (!strncmp(name, *prefixes, strlen(*prefixes)))
            return true;
    return false;
}

static bool returns_into(const struct sr_kernel_namer *namer, uint64_t address,
                         const char *const *prefixes)
{
    struct sr_kernel_place place;

    return sr_kernel_symbols_find(namer->symbols, address - 1, &place) &&
           starts_with_any(place.name, prefixes);
}

size_t sr_kernel_hook_depth(const struct sr_kernel_namer *namer, const uint64_t *chain,
                            size_t depth)
{
    for (size_t i = 0; i < SR_MIN(depth, MAX_HOOK_DEPTH); i++)
        if (returns_into(namer, chain[i], dispatchers))
            return i + 1;
    return 0;
}

bool sr_kernel_is_exception_entry(const void *namer, uint64_t return_address)
{
    return returns_into(namer, return_address, exception_entries);
}

static size_t count_tracer_frames(const struct sr_kernel_namer *namer, const uint64_t *chain,
                                  size_t depth)
{
    size_t count = sr_kernel_hook_depth(namer, chain, depth);

    while (count < depth && returns_into(namer, chain[count], tracer_frames))
        count++;
    return count;
}

/* Each BPF program is a module of its own. */
static uint32_t add_frame(struct sr_dict *dict, const struct sr_kernel_place *place)
{
    struct sr_frame frame = {.offset = place->offset, .flags = place->flags};
    struct sr_module module = {.kind = SR_MODULE_KERNEL};
    const char *owner = strcmp(place->module, "bpf") ? place->module : place->name;
    char path[SR_KERNEL_NAME_BYTES + 2];

    snprintf(path, sizeof(path), "[%s]", *owner ? owner : "kernel");
    module.path = sr_dict_add_string(dict, path, sizeof(path));
    frame.module = module.path ? sr_dict_add_module(dict, &module) : 0;
    if (place->name[0])
        frame.name = sr_dict_add_string(dict, place->name, sizeof(place->name));
    return frame.module ? sr_dict_add_frame(dict, &frame) : 0;
}

static struct sr_known_frame find_frame(const struct sr_kernel_namer *namer, struct sr_dict *dict,
                                        uint64_t address, bool *is_provisional)
{
    struct sr_known_frame *known =
        &namer->frames->known[sr_mix(0, address) % SR_COUNT(namer->frames->known)];
    struct sr_known_frame found = {.address = address, .sweeps = namer->link->sweeps};
    struct sr_kernel_place place;

    if (known->frame && known->address == address && known->sweeps == found.sweeps)
        return *known;
    if (!sr_kernel_symbols_find(namer->symbols, address, &place) || !place.is_code) {
        place = (struct sr_kernel_place){.module = "unknown"};
        *is_provisional |= sr_kernel_symbols_are_stale(namer->symbols);
    }
    found.is_exception_entry = starts_with_any(place.name, exception_entries);
    found.frame = add_frame(dict, &place);
    if (!place.module[0])
        *known = found;
    return found;
}

struct sr_kernel_stack sr_kernel_stack_add(const struct sr_kernel_namer *namer,
                                           enum sr_chain_origin origin, uint32_t account,
                                           const uint64_t *chain, size_t depth)
{
    size_t first = origin < SR_CHAIN_OF_SAMPLE ? count_tracer_frames(namer, chain, depth) : 0;
    size_t kept = SR_MIN(depth - first, SR_MIN(namer->max_depth, SR_KERNEL_MAX_FRAMES)), count = 0;
    bool is_cut = first + kept < depth || depth >= namer->kernel_limit;
    bool is_return = origin != SR_CHAIN_OF_SAMPLE;
    struct sr_kernel_stack result = {0};
    uint32_t frames[SR_KERNEL_MAX_FRAMES];
    struct sr_dict *dict;

    /* Not while holding the dictionary. */
    sr_kernel_symbols_first(namer->symbols);
    dict = sr_link_lock(namer->link);
    if (!dict)
        return result;
    sr_dict_set_owner(
        dict, sr_owner(account, origin == SR_CHAIN_OF_SAMPLE ? SR_FOR_SAMPLE : SR_FOR_STACK));
    if (origin == SR_CHAIN_OF_SWITCH && kept)
        namer->frames->switch_address = chain[first];
    for (; count < kept; count++) {
        /* One sleep has one stack, at whichever end that is taken. */
        uint64_t address = origin == SR_CHAIN_OF_RESUME && !count ? namer->frames->switch_address
                                                                  : chain[first + count];
        struct sr_known_frame found =
            find_frame(namer, dict, address - is_return, &result.is_provisional);

        is_return = !found.is_exception_entry;
        frames[count] = found.frame;
        if (!frames[count])
            break;
    }
    if (count == kept)
        result.stack =
            sr_dict_add_stack(dict, is_cut ? SR_STACK_TRUNCATED : SR_STACK_COMPLETE, frames, kept);
    sr_link_unlock(namer->link);
    return result;
}
