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
