/* Gives ids to what the hooks send as text or as kernel addresses. Any thread may call these,
 * each with a cache of its own, unless it says otherwise. An id of 0 for text that exists means
 * that there was no room for it. */
#ifndef SR_RECORD_NAMES_NAMES_H
#define SR_RECORD_NAMES_NAMES_H

#include "base/array.h"
#include "base/map.h"
#include "bpf/records.h"
#include "record/names/name_limit.h"
#include "record/stacks/stacks.h"

#define SR_NAME_CACHE_SLOTS 512

struct sr_address_name {
    uint64_t address;
    uint32_t id;
    uint32_t name;
};

/* Zeros are an empty cache. */
struct sr_name_cache {
    struct sr_address_name objects[SR_NAME_CACHE_SLOTS];
    struct sr_address_name functions[SR_NAME_CACHE_SLOTS];
};

struct sr_names {
    pthread_mutex_t lock; /* Of the dictionary, and of all below. Recursive, for the sweep. */
    struct sr_dict *dict;
    struct sr_name_limit name_limit;
    struct sr_stack_resolver *stacks; /* For the kernel's symbols; may be NULL. */
    uint32_t vectors[SR_VECTOR_COUNT];
    uint32_t locks[SR_KNOWN_LOCKS];
    /* Private. */
    SR_ARRAY(uint32_t) lasting;
    struct sr_map ids, older_ids, quotas;
    uint32_t last_id;
    bool failed;
};

/* Free it even if this fails. */
SR_MUST_CHECK bool sr_names_init(struct sr_names *names, struct sr_error *err);
void sr_names_free(struct sr_names *names);
/* Whether memory has run out. */
bool sr_names_failed(struct sr_names *names);

uint32_t sr_names_string(struct sr_names *names, uint32_t account, const char *text,
                         size_t max_bytes);
/* For a name that the hooks hold: no sweep takes it. */
uint32_t sr_names_lasting(struct sr_names *names, const char *text);
/* Adds nothing: 0 unless the text has an id already. */
uint32_t sr_names_find(struct sr_names *names, const char *text, size_t max_bytes);
/* How many have found no room since the last call. */
uint64_t sr_names_take_refused(struct sr_names *names);
/* A lock's or work item's small id. A lock that is a global variable has a name too. */
struct sr_address_name sr_names_object(struct sr_names *names, struct sr_name_cache *cache,
                                       uint64_t address, bool is_lock);
/* 0 if the kernel's symbols are hidden. */
uint32_t sr_names_function(struct sr_names *names, struct sr_name_cache *cache, uint64_t address);
/* Whether this quota differs from what the trace has for the cgroup. */
bool sr_names_quota_is_news(struct sr_names *names, const struct sr_cgroup *cgroup);

/* While no other call is running: forgets objects that have not been seen for long, if there are
 * many. If it returns true, every cache must be emptied. */
bool sr_names_age(struct sr_names *names);
/* With the lock held, before a sweep. Every cache must be emptied. */
void sr_names_keep(struct sr_names *names);

#endif
