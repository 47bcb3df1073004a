#include "record/names/names.h"

#include <string.h>

#define OBJECTS_PER_GENERATION 32768
#define MAX_SYMBOL_BYTES 512
/* A symbol's end is only the next one's start, which may be far off. */
#define LARGEST_NAMED_VARIABLE_BYTES 65536

static const char *const vector_names[SR_VECTOR_COUNT] = {
#define VECTOR_NAME(name) #name,
    SR_VECTORS(VECTOR_NAME)};

static const char *const lock_names[SR_KNOWN_LOCKS] = {
    [SR_LOCK_MMAP] = "mmap_lock",
    [SR_LOCK_RUNQUEUE] = "rq_lock",
    [SR_LOCK_SIGNALS] = "siglock",
    [SR_LOCK_FILES] = "file_lock",
    [SR_LOCK_PAGE_TABLE] = "page_table_lock",
};

bool sr_names_init(struct sr_names *names, struct sr_error *err)
{
    *names = (struct sr_names){.lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP,
                               .dict = sr_dict_new(),
                               .name_limit.limit_bytes = sr_name_limit_bytes(0, 0),
                               .ids = SR_MAP(uint64_t, uint32_t),
                               .older_ids = SR_MAP(uint64_t, uint32_t),
                               .quotas = SR_MAP(uint32_t, struct sr_cgroup)};
    if (!names->dict)
        return sr_fail_memory(err);
    sr_dict_set_meter(names->dict, sr_name_limit_meter(&names->name_limit));
    for (int vector = 0; vector < SR_VECTOR_COUNT; vector++)
        names->vectors[vector] =
            sr_names_string(names, SR_ACCOUNT_KERNEL, vector_names[vector], SIZE_MAX);
    for (int lock = SR_LOCK_UNNAMED + 1; lock < SR_KNOWN_LOCKS; lock++)
        names->locks[lock] = sr_names_string(names, SR_ACCOUNT_KERNEL, lock_names[lock], SIZE_MAX);
    return !names->failed || sr_fail_memory(err);
}

void sr_names_free(struct sr_names *names)
{
    sr_array_free(&names->lasting);
    sr_map_free(&names->ids);
    sr_map_free(&names->older_ids);
    sr_map_free(&names->quotas);
    sr_dict_free(names->dict);
    names->dict = NULL;
}

bool sr_names_failed(struct sr_names *names)
{
    bool failed;

    pthread_mutex_lock(&names->lock);
    failed = names->failed;
    pthread_mutex_unlock(&names->lock);
    return failed;
}

uint32_t sr_names_string(struct sr_names *names, uint32_t account, const char *text,
                         size_t max_bytes)
{
    uint64_t refusals;
    uint32_t id;

    pthread_mutex_lock(&names->lock);
    refusals = names->name_limit.refusals;
    sr_dict_set_owner(names->dict, sr_owner(account, SR_FOR_NAME));
    id = sr_dict_add_string(names->dict, text, max_bytes);
    names->failed |= !id && names->name_limit.refusals == refusals;
    pthread_mutex_unlock(&names->lock);
    return id;
}

uint32_t sr_names_lasting(struct sr_names *names, const char *text)
{
    uint32_t id;

    pthread_mutex_lock(&names->lock);
    id = sr_names_string(names, SR_ACCOUNT_KERNEL, text, SR_MAX_STRING_BYTES);
    names->failed |= !sr_array_push(&names->lasting, id);
    pthread_mutex_unlock(&names->lock);
    return id;
}

uint32_t sr_names_find(struct sr_names *names, const char *text, size_t max_bytes)
{
    uint32_t id;

    pthread_mutex_lock(&names->lock);
    id = sr_dict_find_string(names->dict, text, max_bytes);
    pthread_mutex_unlock(&names->lock);
    return id;
}

uint64_t sr_names_take_refused(struct sr_names *names)
{
    uint64_t count;

    pthread_mutex_lock(&names->lock);
    count = names->name_limit.refused_names;
    names->name_limit.refused_names = 0;
    pthread_mutex_unlock(&names->lock);
    return count;
}

static struct sr_address_name *cache_slot(struct sr_address_name *slots, uint64_t address)
{
    return &slots[(address * UINT64_C(0x9e3779b97f4a7c15) >> 40) % SR_NAME_CACHE_SLOTS];
}

static uint32_t object_id(struct sr_names *names, uint64_t address)
{
    uint32_t *entry, id = 0;

    pthread_mutex_lock(&names->lock);
    entry = sr_map_put(&names->ids, &address);
    if (entry && !*entry) {
        const uint32_t *older = sr_map_find(&names->older_ids, &address);

        if (!older)
            names->last_id = names->last_id % UINT32_MAX + 1;
        *entry = older ? *older : names->last_id;
    }
    if (entry)
        id = *entry;
    names->failed |= !id;
    pthread_mutex_unlock(&names->lock);
    return id;
}

static uint32_t variable_name(struct sr_names *names, uint64_t address)
{
    struct sr_kernel_symbol symbol;

    /* Without KALLSYMS_ALL the only data symbols are the linker's marks, such as _sdata. */
    if (!names->stacks || !sr_kallsyms_at(sr_stacks_kallsyms(names->stacks), address, &symbol) ||
        symbol.is_code || symbol.name[0] == '_' ||
        address - symbol.start >= LARGEST_NAMED_VARIABLE_BYTES)
        return 0;
    return sr_names_string(names, SR_ACCOUNT_KERNEL, symbol.name, SIZE_MAX);
}

struct sr_address_name sr_names_object(struct sr_names *names, struct sr_name_cache *cache,
                                       uint64_t address, bool is_lock)
{
    struct sr_address_name *slot = cache_slot(cache->objects, address);

    if (slot->address != address)
        *slot = (struct sr_address_name){.address = address,
                                         .id = object_id(names, address),
                                         .name = is_lock ? variable_name(names, address) : 0};
    return *slot;
}

uint32_t sr_names_function(struct sr_names *names, struct sr_name_cache *cache, uint64_t address)
{
    struct sr_address_name *slot = cache_slot(cache->functions, address);
    char name[MAX_SYMBOL_BYTES];

    if (slot->address == address)
        return slot->name;
    /* A failure is not cached: the function's module may have been loaded just now. */
    if (!names->stacks || !sr_stacks_kernel_name(names->stacks, address, name, sizeof(name)))
        return 0;
    *slot = (struct sr_address_name){
        .address = address, .name = sr_names_string(names, SR_ACCOUNT_KERNEL, name, sizeof(name))};
    return slot->name;
}

bool sr_names_quota_is_news(struct sr_names *names, const struct sr_cgroup *cgroup)
{
    struct sr_cgroup *known;
    bool is_news = false;

    pthread_mutex_lock(&names->lock);
    if (cgroup->quota_ns || cgroup->weight || cgroup->shares) {
        known = sr_map_put(&names->quotas, &cgroup->path);
        names->failed |= !known;
        is_news = known &&
                  (known->quota_ns != cgroup->quota_ns || known->period_ns != cgroup->period_ns ||
                   known->weight != cgroup->weight || known->shares != cgroup->shares);
        if (is_news)
            *known = *cgroup;
    } else if (sr_map_find(&names->quotas, &cgroup->path)) {
        sr_map_remove(&names->quotas, &cgroup->path);
        is_news = true;
    }
    pthread_mutex_unlock(&names->lock);
    return is_news;
}

bool sr_names_age(struct sr_names *names)
{
    struct sr_map oldest = names->older_ids;

    if (names->ids.count < OBJECTS_PER_GENERATION)
        return false;
    names->older_ids = names->ids;
    names->ids = oldest;
    sr_map_clear(&names->ids);
    return true;
}

void sr_names_keep(struct sr_names *names)
{
    for (size_t i = 0; i < names->lasting.count; i++)
        sr_dict_keep(names->dict, SR_DEFINE_STRING, names->lasting.items[i]);
    for (int vector = 0; vector < SR_VECTOR_COUNT; vector++)
        sr_dict_keep(names->dict, SR_DEFINE_STRING, names->vectors[vector]);
    for (int lock = SR_LOCK_UNNAMED + 1; lock < SR_KNOWN_LOCKS; lock++)
        sr_dict_keep(names->dict, SR_DEFINE_STRING, names->locks[lock]);
    /* Those that an earlier sweep took belonged to cgroups that the trace has done with. It may be
     * about to forget the others too, so each is news again. */
    for (size_t i = names->quotas.count; i-- > 0;) {
        uint32_t path = *(const uint32_t *)sr_map_key_at(&names->quotas, i);

        ((struct sr_cgroup *)sr_map_value_at(&names->quotas, i))->period_ns = 0;
        if (!sr_dict_string(names->dict, path))
            sr_map_remove(&names->quotas, &path);
    }
}
