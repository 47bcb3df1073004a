/* The dictionary's inside, for format/ alone. */
#ifndef SR_FORMAT_DICT_ENTRY_H
#define SR_FORMAT_DICT_ENTRY_H

#include "base/array.h"
#include "base/map.h"
#include "format/dict.h"
#include "format/string_pool.h"

struct sr_entry {
    uint32_t size;
    uint32_t written_in; /* The last segment that stored it, by sr_dict.segment; or 0. */
    uint32_t kept_in;    /* The last sr_dict.sweep during which it was in use. */
    uint32_t owner;
    uint64_t content[]; /* Text, or a struct of its kind. */
};

struct sr_dict {
    struct sr_dict_table {
        struct sr_map by_id;   /* uint32_t to struct sr_entry *. */
        struct sr_map by_hash; /* uint64_t to an id; only what sr_dict_add_* made. */
        uint32_t last_id;
    } tables[SR_DEFINITION_KINDS];
    struct sr_string_pool file_strings; /* They have no entry. */
    uint32_t segment, sweep, owner;
    struct sr_dict_meter meter;
    struct sr_shed_stacks shed;
    SR_ARRAY(uint32_t) renamed_frames; /* Named since they were stored. */
};

struct sr_entry *sr_dict_entry(const struct sr_dict *dict, enum sr_definition_kind kind,
                               uint32_t id);
/* Adds an entry under an id that is free. NULL if memory ran out. */
struct sr_entry *sr_dict_define(struct sr_dict *dict, enum sr_definition_kind kind, uint32_t id,
                                const void *content, size_t size);

typedef void sr_reference_fn(void *context, enum sr_definition_kind kind, uint32_t id);
/* Calls `visit` for each id that an entry names. */
void sr_entry_visit(const struct sr_entry *entry, enum sr_definition_kind kind,
                    sr_reference_fn *visit, void *context);

void sr_dict_sweep(struct sr_dict *dict);

#endif
