#include "record/runtimes/notices.h"

#include "base/array.h"

#include <string.h>

#define MAX_NOTICES 8192

struct notice {
    struct sr_event event;
    uint32_t owner;
    char *texts[2];
};

struct sr_notices {
    pthread_mutex_t lock;
    SR_ARRAY(struct notice) waiting;
};

struct sr_notices *sr_notices_new(void)
{
    struct sr_notices *notices = calloc(1, sizeof(*notices));

    if (notices)
        pthread_mutex_init(&notices->lock, NULL);
    return notices;
}

static void free_texts(const struct notice *notice)
{
    free(notice->texts[0]);
    free(notice->texts[1]);
}

void sr_notices_free(struct sr_notices *notices)
{
    if (!notices)
        return;
    for (size_t i = 0; i < notices->waiting.count; i++)
        free_texts(&notices->waiting.items[i]);
    sr_array_free(&notices->waiting);
    pthread_mutex_destroy(&notices->lock);
    free(notices);
}

void sr_notices_add(struct sr_notices *notices, const struct sr_event *event, uint32_t owner,
                    const char *first, const char *second)
{
    struct notice notice = {*event, owner, {strdup(first), strdup(second)}};

    pthread_mutex_lock(&notices->lock);
    if (!notice.texts[0] || !notice.texts[1] || notices->waiting.count == MAX_NOTICES ||
        !sr_array_push(&notices->waiting, notice))
        free_texts(&notice);
    pthread_mutex_unlock(&notices->lock);
}

/* False if there is no room for its strings. */
static bool make_event(const struct notice *notice, struct sr_dict_link *link,
                       struct sr_event *event)
{
    struct sr_dict *dict = sr_link_lock(link);
    uint32_t first, second;

    if (!dict)
        return false;
    sr_dict_set_owner(dict, notice->owner);
    first = sr_dict_add_string(dict, notice->texts[0], SR_MAX_STRING_BYTES);
    second = sr_dict_add_string(dict, notice->texts[1], SR_MAX_STRING_BYTES);
    sr_link_unlock(link);
    *event = notice->event;
    if (event->type == SR_EVENT_WHOLE_NAME) {
        event->whole_name.name = first;
        event->whole_name.comm = second;
    } else {
        event->unread_runtime.name = first;
        event->unread_runtime.cause = second;
    }
    return first && second;
}

size_t sr_notices_take(struct sr_notices *notices, struct sr_dict_link *link, int64_t watermark_ns,
                       struct sr_event *events, size_t capacity)
{
    size_t count = 0;

    pthread_mutex_lock(&notices->lock);
    while (count < capacity && notices->waiting.count) {
        struct notice *notice = &notices->waiting.items[--notices->waiting.count];

        notice->event.time_ns = SR_MAX(notice->event.time_ns, watermark_ns);
        count += make_event(notice, link, &events[count]);
        free_texts(notice);
    }
    pthread_mutex_unlock(&notices->lock);
    return count;
}
