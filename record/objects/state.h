/* The inside of struct sr_objects, for this folder. */
#ifndef SR_RECORD_OBJECTS_STATE_H
#define SR_RECORD_OBJECTS_STATE_H

#include "record/objects/objects.h"

enum sr_query_kind {
    SR_QUERY_PEERS,
    SR_QUERY_FUTEXES,
    SR_QUERY_KINDS
};

/* By an object's identity, its serial number; by a query's key, the answer. */
struct sr_object_note {
    union {
        uint32_t serial, holder, name;
    };
    uint32_t flags;
    int64_t good_until_ns; /* Of an answer. */
};

/* What was not used while the newer half filled is forgotten. */
struct sr_object_table {
    struct sr_map newer, older;
};

/* Sockets come and go by the million, and must not push out the rest. */
enum sr_table_kind {
    SR_TABLE_SOCKETS,
    SR_TABLE_OTHERS,
    SR_TABLE_PEERS,
    SR_TABLE_VARIABLES,
    SR_TABLES
};

struct sr_objects {
    struct sr_names *names; /* Its lock guards the next two while lanes work. */
    struct sr_object_table tables[SR_TABLES];
    uint32_t last_serial;
    uint64_t round;
    struct sr_query_thread *query_threads[SR_QUERY_KINDS];
    sr_queries pending[SR_QUERY_KINDS];
    bool is_asked[SR_QUERY_KINDS]; /* In this round. */
    struct sr_map inner_tids; /* Of the last snapshot: from a tgid and an inner tid to a tid. */
    struct sr_object_lane found_lane;
};

/* NULL if it is absent and not to be added, or if memory ran out. */
struct sr_object_note *sr_objects_note(struct sr_objects *objects, enum sr_table_kind kind,
                                       uint64_t key, bool adds);
/* Adds what is known of the query's answer to `waited`. False if it is to be asked. */
bool sr_objects_recall(struct sr_objects *objects, const struct sr_query *query,
                       struct sr_waited *waited);
/* With the names' lock held. 0 if the text is empty or there is no room for it. */
uint32_t sr_objects_string(struct sr_objects *objects, uint32_t account, const char *text);

#endif
