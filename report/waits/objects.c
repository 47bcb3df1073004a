#include "report/waits/objects.h"

#define TELLING_FLAGS                                                                 \
    (SR_OBJECT_ACCEPT | SR_OBJECT_OPENED | SR_OBJECT_ACCEPTED | SR_OBJECT_SENT_LAST | \
     SR_OBJECT_LOOPBACK)

struct sr_object_key sr_object_key_of(const struct sr_object *object, bool on_lock)
{
    struct sr_object_key key = {0};

    /* A lock that is built on a poll is not the descriptor that ends the poll. */
    if (!object || (on_lock && !sr_object_is_lock(object->kind)) ||
        (object->kind == SR_OBJECT_FUTEX && !on_lock && !object->name))
        return key;
    key.kind = object->kind;
    key.name = object->name;
    key.device = object->device;
    if (sr_object_is_socket(object->kind)) {
        key.flags = object->flags & TELLING_FLAGS;
        key.port = object->flags & SR_OBJECT_OPENED ? 0 : object->port;
    } else if (sr_object_is_lock(object->kind) || object->kind == SR_OBJECT_PIPE ||
               object->kind == SR_OBJECT_EVENTFD) {
        key.serial = object->id;
    }
    return key;
}

const char *sr_object_name(const struct sr_dict *dict, const struct sr_object_key *key,
                           struct sr_object_label *label)
{
    const char *name = sr_dict_string(dict, key->name);

    if (name && *name)
        return name;
    if (!key->port && !key->serial)
        return "";
    (void)snprintf(label->text, sizeof(label->text), "%c%lu", key->port ? ':' : '#',
                   (unsigned long)(key->port ? key->port : key->serial));
    return label->text;
}

void sr_object_write_json(const struct sr_dict *dict, const struct sr_object_key *key,
                          struct sr_json *json)
{
    struct sr_object_label label;

    if (!sr_object_key_is_set(key)) {
        sr_json_null(json, "object");
        return;
    }
    sr_json_object(json, "object");
    sr_json_text(json, "kind", sr_object_kind_names[key->kind]);
    sr_json_text(json, "name", sr_object_name(dict, key, &label));
    sr_json_end(json);
}
