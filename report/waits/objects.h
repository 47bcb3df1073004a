/* What waits were on, as reports tell objects apart: a server's million sockets are a few. */
#ifndef SR_REPORT_WAITS_OBJECTS_H
#define SR_REPORT_WAITS_OBJECTS_H

#include "format/schema.h"
#include "report/print/json.h"
#include "report/replay/replay.h"

/* Zeroed if there is nothing to tell. The serial number is 0 where many objects are taken as one.
 */
struct sr_object_key {
    uint32_t serial, kind, flags;
    uint32_t name, device, port;
};

/* `object` may be NULL. Only a lock's futex is worth a number: each thread parks on its own. */
struct sr_object_key sr_object_key_of(const struct sr_object *object, bool on_lock);

static inline bool sr_object_key_is_set(const struct sr_object_key *key)
{
    return key->kind != SR_OBJECT_OTHER || key->name;
}

static inline bool sr_object_is_socket(uint32_t kind)
{
    return kind == SR_OBJECT_TCP || kind == SR_OBJECT_UDP || kind == SR_OBJECT_UNIX;
}

/* Whether the holder is one thread, and not a process for which its leader stands. */
static inline bool sr_object_has_owner(uint32_t kind)
{
    return kind == SR_OBJECT_FUTEX || kind == SR_OBJECT_THREAD;
}

struct sr_object_label {
    char text[16];
};

/* Its path, variable or peer; else ":PORT", "#SERIAL" or "". */
const char *sr_object_name(const struct sr_dict *dict, const struct sr_object_key *key,
                           struct sr_object_label *label);
/* Writes the member "object": null, or {kind, name}. */
void sr_object_write_json(const struct sr_dict *dict, const struct sr_object_key *key,
                          struct sr_json *json);

#endif
