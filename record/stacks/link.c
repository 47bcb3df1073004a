#include "record/stacks/link.h"

struct sr_dict *sr_link_lock(struct sr_dict_link *link)
{
    pthread_mutex_lock(&link->lock);
    if (!link->dict) {
        pthread_mutex_unlock(&link->lock);
        return NULL;
    }
    pthread_mutex_lock(link->dict_lock);
    return link->dict;
}

void sr_link_unlock(struct sr_dict_link *link)
{
    pthread_mutex_unlock(link->dict_lock);
    pthread_mutex_unlock(&link->lock);
}

void sr_link_cut(struct sr_dict_link *link)
{
    pthread_mutex_lock(&link->lock);
    link->dict = NULL;
    pthread_mutex_unlock(&link->lock);
}

void sr_link_name_frame(struct sr_dict_link *link, uint32_t frame, const char *name)
{
    struct sr_dict *dict = sr_link_lock(link);
    uint32_t id;

    if (!dict)
        return;
    if (sr_dict_frame(dict, frame)) {
        sr_dict_set_owner(dict, sr_owner(sr_dict_owner(dict, SR_DEFINE_FRAME, frame), SR_FOR_NAME));
        id = sr_dict_add_string(dict, name, SR_MAX_STRING_BYTES);
        (void)(id && sr_dict_name_frame(dict, frame, id));
    }
    sr_link_unlock(link);
}
