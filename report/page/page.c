#include "report/page/page.h"

#include <string.h>

#define LONGEST_NAME_BYTES 200

uint32_t sr_page_add_name(struct sr_page *page, const char *text)
{
    struct sr_page_names *names = &page->names;
    size_t bytes = strnlen(text, LONGEST_NAME_BYTES + 1);
    char cut[LONGEST_NAME_BYTES + sizeof("...")];
    uint32_t id, *number;

    if (bytes > LONGEST_NAME_BYTES) {
        snprintf(cut, sizeof(cut), "%.*s...", LONGEST_NAME_BYTES, text);
        text = cut;
    }
    id = sr_dict_add_string(names->dict, text, sizeof(cut));
    number = id ? sr_map_put(&names->indexes, &id) : NULL;
    if (!number)
        return 0;
    if (!*number) {
        *number = (uint32_t)names->indexes.count;
        names->bytes += bytes + sizeof("\"\",");
    }
    return *number;
}

const char *sr_page_name_at(const struct sr_page *page, size_t index)
{
    const uint32_t *id = sr_map_key_at(&page->names.indexes, index);

    return sr_dict_string(page->names.dict, *id);
}

void sr_cases_merge(struct sr_cases *into, const struct sr_cases *from)
{
    uint64_t count = into->count + from->count;
    int64_t total_ns = sr_add_ns(into->total_ns, from->total_ns);

    if (!into->count || from->max_ns > into->max_ns)
        *into = *from;
    into->count = count;
    into->total_ns = total_ns;
}

void sr_page_free(struct sr_page *page)
{
    for (size_t i = 0; i < page->rows.count; i++)
        sr_histogram_free(&page->rows.items[i].figures.delays);
    sr_array_free(&page->rows);
    sr_array_free(&page->spare_tracks);
    sr_array_free(&page->listed);
    sr_map_free(&page->focuses);
    sr_findings_free(&page->findings);
    sr_replay_free(page->replay);
    sr_timeline_free(&page->timeline);
    sr_dict_free(page->names.dict);
    sr_map_free(&page->names.indexes);
    sr_map_free(&page->work_names);
    sr_map_free(&page->object_names);
    sr_totals_free(&page->waits);
    sr_map_free(&page->heat);
    sr_map_free(&page->work);
    sr_map_free(&page->locks);
    sr_map_free(&page->losses);
}
