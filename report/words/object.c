#include "report/words/object.h"

#include <inttypes.h>

struct wording {
    struct sr_phrase *phrase;
    const struct sr_object *object;
    const char *name, *device; /* NULL if not known. */
    bool numbered;
};

static const char *text_of(const struct sr_dict *dict, uint32_t id)
{
    const char *text = sr_dict_string(dict, id);

    return text && *text ? text : NULL;
}

/* "pipe #7", or "a pipe". */
static void say_one(const struct wording *wording, const char *article, const char *noun)
{
    if (wording->numbered && wording->object->id)
        sr_say(wording->phrase, "%s #%" PRIu32, noun, wording->object->id);
    else
        sr_say(wording->phrase, "%s %s", article, noun);
}

static void say_named(const struct wording *wording, const char *article, const char *noun)
{
    if (wording->name)
        sr_say(wording->phrase, "%s %s", noun, wording->name);
    else
        say_one(wording, article, noun);
}

static void say_file(const struct wording *wording)
{
    if (wording->name)
        sr_say(wording->phrase, "%s", wording->name);
    else
        say_one(wording, "a", "file");
}

static void say_network_socket(const struct wording *wording)
{
    const struct sr_object *object = wording->object;
    bool is_tcp = object->kind == SR_OBJECT_TCP;

    if (wording->name) {
        sr_say(wording->phrase, "%s %s", is_tcp ? "TCP" : "UDP", wording->name);
    } else if (!is_tcp || object->flags & SR_OBJECT_ACCEPT) {
        sr_say(wording->phrase, "%s port %" PRIu32, is_tcp ? "TCP" : "UDP", object->port);
    } else {
        say_one(wording, "a", "TCP connection");
        sr_say(wording->phrase, " %s port %" PRIu32,
               object->flags & SR_OBJECT_ACCEPTED ? "to this host's" : "at this host's",
               object->port);
    }
}

void sr_say_object(struct sr_phrase *phrase, const struct sr_dict *dict,
                   const struct sr_object *object, bool numbered)
{
    const struct wording wording = {phrase, object, text_of(dict, object->name),
                                    text_of(dict, object->device), numbered};

    switch (object->kind) {
    case SR_OBJECT_FUTEX:
        say_named(&wording, "a", "futex");
        break;
    case SR_OBJECT_FLOCK:
    case SR_OBJECT_POSIX_LOCK:
    case SR_OBJECT_OFD_LOCK:
        sr_say(phrase, "a lock on ");
        say_file(&wording);
        break;
    case SR_OBJECT_THREAD:
        sr_say(phrase, "the end of a thread");
        break;
    case SR_OBJECT_CHILD:
        sr_say(phrase, "a child");
        break;
    case SR_OBJECT_PIPE:
        say_named(&wording, "a", "pipe");
        break;
    case SR_OBJECT_UNIX:
        say_named(&wording, "a", "Unix socket");
        break;
    case SR_OBJECT_EVENTFD:
        say_one(&wording, "an", "eventfd");
        break;
    case SR_OBJECT_TCP:
    case SR_OBJECT_UDP:
        say_network_socket(&wording);
        break;
    case SR_OBJECT_TIMER:
        say_one(&wording, "a", "timerfd");
        break;
    case SR_OBJECT_FILE:
    case SR_OBJECT_OTHER:
        say_file(&wording);
        if (wording.device)
            sr_say(phrase, " on %s", wording.device);
        break;
    }
}

void sr_say_object_key(struct sr_phrase *phrase, const struct sr_dict *dict,
                       const struct sr_object_key *key)
{
    const struct sr_object object = {.id = key->serial,
                                     .kind = (enum sr_object_kind)key->kind,
                                     .flags = key->flags,
                                     .name = key->name,
                                     .device = key->device,
                                     .port = key->port};

    sr_say_object(phrase, dict, &object, true);
}
