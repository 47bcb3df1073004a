#include "report/requests/shortlist.h"

static int compare_entries(const void *left, const void *right)
{
    const struct sr_listed *a = left, *b = right;

    if (a->key != b->key)
        return a->key < b->key ? -1 : 1;
    return sr_request_compare(&a->request, &b->request);
}

void sr_shortlist_settle(struct sr_shortlist *list)
{
    sr_array_sort(&list->entries, compare_entries);
    list->entries.count = SR_MIN(list->entries.count, list->most);
    list->is_full = list->entries.count == list->most;
}

bool sr_shortlist_offer(struct sr_shortlist *list, uint64_t key, const struct sr_request *request)
{
    const struct sr_listed entry = {key, *request};

    if (!list->most ||
        (list->is_full && compare_entries(&entry, &list->entries.items[list->most - 1]) > 0))
        return true;
    if (!sr_array_push(&list->entries, entry))
        return false;
    if (list->entries.count == 2 * list->most)
        sr_shortlist_settle(list);
    return true;
}
