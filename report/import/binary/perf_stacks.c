#include "report/import/binary/perf_stacks.h"

#include "report/import/binary/perf_names.h"

#define KERNEL_TGID UINT32_MAX
#define KERNEL_PATH "[kernel.kallsyms]"
#define MISC_BUILD_ID (1U << 14)
#define MAX_SEARCHED_CHANGES 4096
#define MAX_CACHED_CHAINS 65536

/* Numbers among a callchain's addresses that say whose the next ones are. */
#define CONTEXT_KERNEL ((uint64_t)-128)
#define CONTEXT_USER ((uint64_t)-512)
#define FIRST_CONTEXT ((uint64_t)-4095)

/* A change to a process's memory. */
struct memory_change {
    uint32_t tgid, order;
    int64_t time_ns;
    enum {
        MAPPED,
        FORKED,
        EXECUTED
    } kind;
    uint32_t other; /* The binary, or the parent. */
    uint64_t start, size, offset;
};

struct binary_key {
    uint64_t device, inode;
    uint32_t path;
    struct sr_perf_build_id build_id;
};

struct sr_perf_stacks {
    struct sr_perf_file *file;
    struct sr_dict *dict;
    time_t written_at;
    SR_ARRAY(struct memory_change) changes; /* By process, then time. */
    int64_t known_until_ns;
    struct sr_map binaries; /* Of struct sr_perf_binary. */
    struct sr_map chains;   /* By a hash of the addresses and of what they depend on. */
    struct sr_perf_kernel kernel;
    struct sr_kallsyms *symbols;
    bool has_looked_for_symbols;
    struct sr_callchain chain;
};

struct sr_perf_stacks *sr_perf_stacks_new(struct sr_perf_file *file, time_t written_at)
{
    struct sr_perf_stacks *stacks = calloc(1, sizeof(*stacks));

    if (!stacks)
        return NULL;
    stacks->file = file;
    stacks->dict = sr_builder_dict(file->builder);
    stacks->written_at = written_at;
    stacks->known_until_ns = INT64_MAX;
    stacks->binaries = SR_MAP(struct binary_key, struct sr_perf_binary);
    stacks->chains = SR_MAP(uint64_t, struct sr_stack_pair);
    return stacks;
}

void sr_perf_stacks_free(struct sr_perf_stacks *stacks)
{
    if (!stacks)
        return;
    for (size_t i = 0; i < stacks->binaries.count; i++)
        sr_array_free(&((struct sr_perf_binary *)sr_map_value_at(&stacks->binaries, i))->frames);
    sr_array_free(&stacks->changes);
    sr_map_free(&stacks->binaries);
    sr_map_free(&stacks->chains);
    sr_kallsyms_free(stacks->symbols);
    free(stacks);
}

static bool add_change(struct sr_perf_stacks *stacks, const struct sr_perf_record *record,
                       struct memory_change change)
{
    change.time_ns = SR_MAX(sr_perf_read_stamp(stacks->file, record).time_ns, 0);
    change.order = (uint32_t)stacks->changes.count;
    if (stacks->changes.count < SR_PERF_MAX_CHANGES)
        return sr_array_push(&stacks->changes, change);
    stacks->known_until_ns = SR_MIN(stacks->known_until_ns, change.time_ns);
    return true;
}

static void take_identity(const struct sr_perf_record *record, struct sr_bytes *body,
                          struct binary_key *key)
{
    struct sr_bytes identity = sr_bytes_part(body, 32);

    if (record->misc & MISC_BUILD_ID && !identity.failed) {
        key->build_id.size = SR_MIN(identity.at[0], sizeof(key->build_id.bytes));
        memcpy(key->build_id.bytes, identity.at + 4, key->build_id.size);
        return;
    }
    key->device = sr_bytes_number(&identity, 4) << 32;
    key->device |= sr_bytes_number(&identity, 4);
    key->inode = sr_bytes_number(&identity, 8);
}

/* Its path goes on with a symbol's name, and its offset is that symbol's address. */
static void see_kernel(struct sr_perf_stacks *stacks, const struct memory_change *change,
                       struct sr_slice path, const struct binary_key *key)
{
    struct sr_perf_kernel *kernel = &stacks->kernel;
    size_t skipped = strlen(KERNEL_PATH);

    *kernel = (struct sr_perf_kernel){
        .end = change->start + change->size, .anchor = change->offset, .build_id = key->build_id};
    snprintf(kernel->anchor_name, sizeof(kernel->anchor_name), "%.*s", (int)(path.size - skipped),
             path.text + skipped);
}

static bool see_mapping(struct sr_perf_stacks *stacks, const struct sr_perf_record *record)
{
    struct sr_bytes body = record->body;
    struct memory_change change = {.tgid = (uint32_t)sr_bytes_number(&body, 4), .kind = MAPPED};
    struct binary_key key;

    memset(&key, 0, sizeof(key));
    sr_bytes_take(&body, 4);
    change.start = sr_bytes_number(&body, 8);
    change.size = sr_bytes_number(&body, 8);
    change.offset = sr_bytes_number(&body, 8);
    if (record->type == SR_PERF_MMAP2)
        take_identity(record, &body, &key);

    struct sr_slice path = sr_text_in(body.at, body.size);

    if (body.failed || record->misc & SR_PERF_MISC_OWN /* Not code. */ ||
        SR_PERF_MODE(record->misc) > SR_PERF_MODE_USER)
        return true;
    if (SR_PERF_MODE(record->misc) == SR_PERF_MODE_KERNEL && sr_slice_starts(path, KERNEL_PATH)) {
        see_kernel(stacks, &change, path, &key);
        return true;
    }
    if (stacks->changes.count < SR_PERF_MAX_CHANGES) {
        struct sr_perf_binary *binary;
        size_t count = stacks->binaries.count;

        key.path = sr_builder_name(stacks->file->builder, path);
        if (!(binary = sr_map_put(&stacks->binaries, &key)))
            return false;
        if (stacks->binaries.count > count)
            *binary = (struct sr_perf_binary){.index = (uint32_t)count,
                                              .path = key.path,
                                              .build_id = key.build_id,
                                              .device = key.device,
                                              .inode = key.inode};
        change.other = binary->index;
    }
    return add_change(stacks, record, change);
}

bool sr_perf_stacks_see(struct sr_perf_stacks *stacks, const struct sr_perf_record *record)
{
    struct sr_bytes body = record->body;

    if (record->type == SR_PERF_MMAP || record->type == SR_PERF_MMAP2)
        return see_mapping(stacks, record);
    if (record->type != SR_PERF_COMM && record->type != SR_PERF_FORK)
        return true;

    struct memory_change change = {.tgid = (uint32_t)sr_bytes_number(&body, 4)};
    /* A name that an exec gave; or a fork that perf made up for a process that was there. */
    bool is_marked = record->misc & SR_PERF_MISC_OWN;

    change.kind = record->type == SR_PERF_FORK ? FORKED : EXECUTED;
    change.other = (uint32_t)sr_bytes_number(&body, 4);
    if (change.kind == FORKED ? is_marked || change.other == change.tgid : !is_marked)
        return true;
    return add_change(stacks, record, change);
}

static int compare_changes(const void *left, const void *right)
{
    const struct memory_change *a = left, *b = right;

    if (a->tgid != b->tgid)
        return a->tgid < b->tgid ? -1 : 1;
    if (a->time_ns != b->time_ns)
        return a->time_ns < b->time_ns ? -1 : 1;
    return a->order < b->order ? -1 : a->order > b->order;
}

static struct sr_perf_build_id listed_build_id(const struct sr_perf_stacks *stacks, uint32_t path)
{
    const struct sr_perf_build_id *id = sr_map_find(&stacks->file->build_ids, &path);

    return id ? *id : (struct sr_perf_build_id){0};
}

void sr_perf_stacks_settle(struct sr_perf_stacks *stacks)
{
    sr_array_sort(&stacks->changes, compare_changes);
    if (!stacks->kernel.build_id.size)
        stacks->kernel.build_id = listed_build_id(
            stacks, sr_dict_find_string(stacks->dict, KERNEL_PATH, strlen(KERNEL_PATH)));
}

/* How many changes are of an earlier process, or of this one up to that time. */
static size_t count_until(const struct sr_perf_stacks *stacks, uint32_t tgid, int64_t time_ns)
{
    const struct memory_change until = {.tgid = tgid, .order = UINT32_MAX, .time_ns = time_ns};
    size_t low = 0, high = stacks->changes.count;

    while (low < high) {
        size_t middle = low + (high - low) / 2;

        if (compare_changes(&stacks->changes.items[middle], &until) <= 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* Goes back through the first `count` changes, and from a fork on through the parent's. */
static const struct memory_change *mapping_at(const struct sr_perf_stacks *stacks, uint32_t tgid,
                                              size_t count, uint64_t address)
{
    for (size_t searched = 0; count && searched < MAX_SEARCHED_CHANGES; searched++) {
        const struct memory_change *change = &stacks->changes.items[--count];

        if (change->tgid != tgid || change->kind == EXECUTED)
            break;
        if (change->kind == FORKED)
            count = count_until(stacks, tgid = change->other, change->time_ns);
        else if (address - change->start < change->size)
            return change;
    }
    return NULL;
}

static struct sr_slice name_in_kernel(void *context, uint64_t address)
{
    struct sr_perf_stacks *stacks = context;
    struct sr_kernel_symbol symbol;

    if (!stacks->has_looked_for_symbols)
        stacks->symbols = sr_perf_find_kallsyms(&stacks->kernel);
    stacks->has_looked_for_symbols = true;
    if (!sr_kallsyms_at(stacks->symbols, address + stacks->kernel.shift, &symbol) ||
        !symbol.is_code)
        return (struct sr_slice){0};
    /* A module is loaded anywhere, so its symbols hold only if it is where it was. */
    if (*symbol.module) {
        const struct memory_change *module =
            mapping_at(stacks, KERNEL_TGID, count_until(stacks, KERNEL_TGID, INT64_MAX), address);

        if (stacks->kernel.shift || !module || module->start != symbol.base)
            return (struct sr_slice){0};
    }
    return (struct sr_slice){symbol.name, strlen(symbol.name)};
}

struct sr_address_namer sr_perf_stacks_namer(struct sr_perf_stacks *stacks)
{
    return (struct sr_address_namer){name_in_kernel, stacks};
}

static bool add_kernel_frame(struct sr_perf_stacks *stacks, uint64_t address)
{
    const struct sr_perf_kernel *kernel = &stacks->kernel;
    struct sr_call_site site = {.name = name_in_kernel(stacks, address), .is_kernel = true};

    if (kernel->anchor && address >= kernel->anchor && address < kernel->end &&
        address - kernel->anchor <= UINT32_MAX)
        site.offset = address - kernel->anchor;
    return sr_callchain_add(&stacks->chain, stacks->dict, &site);
}

static bool add_module(struct sr_perf_stacks *stacks, struct sr_perf_binary *binary)
{
    const char *path = sr_dict_string(stacks->dict, binary->path);
    struct sr_module module = {.path = binary->path, .kind = SR_MODULE_USER};

    if (path && strcmp(path, "[vdso]") == 0)
        module.kind = SR_MODULE_VDSO;
    else if (!path || path[0] != '/' || path[1] == '/') /* "//anon" */
        module =
            (struct sr_module){sr_dict_add_string(stacks->dict, "[jit]", 5), SR_MODULE_JIT, 0, {0}};
    if (!binary->build_id.size)
        binary->build_id = listed_build_id(stacks, binary->path);
    module.build_id_bytes = binary->build_id.size;
    memcpy(module.build_id, binary->build_id.bytes, binary->build_id.size);
    binary->is_anonymous = module.kind == SR_MODULE_JIT;
    return (binary->module = sr_dict_add_module(stacks->dict, &module)) != 0;
}

static bool add_user_frame(struct sr_perf_stacks *stacks, const struct memory_change *mapping,
                           uint64_t address)
{
    if (!mapping)
        return sr_callchain_add(&stacks->chain, stacks->dict, &(struct sr_call_site){0});

    struct sr_perf_binary *binary = sr_map_value_at(&stacks->binaries, mapping->other);
    size_t count = sr_dict_count(stacks->dict, SR_DEFINE_FRAME);

    if (!binary->module && !add_module(stacks, binary))
        return false;

    uint64_t offset = address - mapping->start + (binary->is_anonymous ? 0 : mapping->offset);
    uint32_t frame = sr_dict_add_frame(
        stacks->dict, &(struct sr_frame){.offset = offset, .module = binary->module});

    sr_callchain_add_user_frame(&stacks->chain, frame);
    return frame && (sr_dict_count(stacks->dict, SR_DEFINE_FRAME) == count ||
                     sr_array_push(&binary->frames, frame));
}

static bool add_frame(struct sr_perf_stacks *stacks, uint64_t context, uint32_t tgid,
                      size_t changes, uint64_t address)
{
    if (context == CONTEXT_KERNEL)
        return add_kernel_frame(stacks, address);
    return context != CONTEXT_USER ||
           add_user_frame(stacks, mapping_at(stacks, tgid, changes, address), address);
}

static bool read_chain(struct sr_perf_stacks *stacks, const struct sr_perf_sample *sample,
                       uint64_t context, size_t changes)
{
    struct sr_bytes addresses = sample->callchain;
    uint64_t step_back = 0;

    sr_callchain_clear(&stacks->chain);
    if (!addresses.size)
        return add_frame(stacks, context, sample->tgid, changes, sample->ip);
    for (size_t depth = 0; addresses.size && depth < 2 * SR_MAX_STACK_FRAMES; depth++) {
        uint64_t address = sr_bytes_number(&addresses, 8);

        if (address >= FIRST_CONTEXT)
            context = address;
        else if (address && !add_frame(stacks, context, sample->tgid, changes, address - step_back))
            return false;
        /* A return address may be past the end of the function that made the call. But any of the
         * kernel's frames may have been interrupted, at its first byte too. */
        step_back = address < FIRST_CONTEXT && context == CONTEXT_USER;
    }
    return true;
}

bool sr_perf_stacks_take(struct sr_perf_stacks *stacks, const struct sr_perf_sample *sample,
                         uint32_t misc, struct sr_stack_pair *pair)
{
    uint64_t context = SR_PERF_MODE(misc) == SR_PERF_MODE_KERNEL ? CONTEXT_KERNEL
                       : SR_PERF_MODE(misc) == SR_PERF_MODE_USER ? CONTEXT_USER
                                                                 : 0;
    size_t changes = sample->time_ns < stacks->known_until_ns && sample->tgid != KERNEL_TGID
                         ? count_until(stacks, sample->tgid, sample->time_ns)
                         : 0;
    const uint64_t parts[] = {sample->callchain.size
                                  ? sr_hash_bytes(sample->callchain.at, sample->callchain.size)
                                  : sample->ip,
                              context, sample->tgid, changes};
    uint64_t key = sr_hash_bytes(parts, sizeof(parts));
    struct sr_stack_pair *cached = sr_map_find(&stacks->chains, &key);

    if (cached) {
        *pair = *cached;
        return true;
    }
    if (stacks->chains.count == MAX_CACHED_CHAINS)
        sr_map_clear(&stacks->chains);
    if (!read_chain(stacks, sample, context, changes) ||
        !sr_callchain_finish(&stacks->chain, stacks->dict, pair) ||
        !(cached = sr_map_put(&stacks->chains, &key)))
        return false;
    *cached = *pair;
    return true;
}

bool sr_perf_stacks_name(struct sr_perf_stacks *stacks)
{
    for (size_t i = 0; i < stacks->binaries.count; i++) {
        const struct sr_perf_binary *binary = sr_map_value_at(&stacks->binaries, i);

        if (binary->frames.count && !binary->is_anonymous &&
            !sr_perf_name_frames(binary, stacks->dict, stacks->written_at))
            return false;
    }
    return true;
}
