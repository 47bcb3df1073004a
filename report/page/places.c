/* A place is the pair of stacks at which a thread waited or was sampled. When there are too many,
 * the page goes without those that have the least time. */
#include "report/page/gather.h"
#include "report/print/frames.h"

#define PLACE_BYTES 20 /* Roughly. */

/* Stacks are written as they are chosen; places, which pair them, afterwards. */
struct choice {
    struct sr_page *page;
    struct sr_map stacks; /* The index of each, by id. */
    uint64_t start_size, used;
};

static uint64_t size_with_names(const struct sr_page_data *data)
{
    return sr_data_size(data) + data->name_bytes;
}

/* Leaf first. A stack that is partial or missing says so in place of its root. */
static void write_stack(struct sr_page *page, uint32_t id)
{
    const struct sr_dict *dict = page->input->dict;
    struct sr_page_data *data = &page->data;
    struct sr_frame_label label;

    for (size_t i = 0; i < sr_stack_depth(dict, id); i++)
        sr_data_number(data, sr_data_add_name(data, sr_stack_name_at(dict, id, i, &label)));
    if (sr_stack_mark(dict, id, &label))
        sr_data_number(data, sr_data_add_name(data, label.text));
    sr_data_end_numbers(data, NULL);
}

/* Gives a new key the next index. False if it had one, or memory ran out. */
static bool number(struct sr_page *page, struct sr_map *indexes, const void *key)
{
    uint32_t *index = sr_map_find(indexes, key) ? NULL : sr_map_put(indexes, key);

    if (index)
        *index = (uint32_t)indexes->count - 1;
    page->data.out_of_memory |= !sr_map_find(indexes, key);
    return index != NULL;
}

/* Does nothing once stacks, their names and places take that many parts in four of their share. */
static void choose(struct choice *choice, struct sr_stacks place, unsigned quarters)
{
    struct sr_page *page = choice->page;

    if (choice->used > sr_data_share(&page->data, SR_SHARE_STACKS) / 4 * quarters ||
        !number(page, &page->places, &place))
        return;
    if (number(page, &choice->stacks, &place.user))
        write_stack(page, place.user);
    if (number(page, &choice->stacks, &place.kernel))
        write_stack(page, place.kernel);
    choice->used =
        size_with_names(&page->data) - choice->start_size + page->places.count * PLACE_BYTES;
}

static void choose_of_track(struct choice *choice, const struct sr_track *track, bool only_involved)
{
    struct sr_span_walk walk = sr_span_walk_of(&track->spans);
    struct sr_track_span span;

    while ((track->focuses || !only_involved) && sr_span_walk_next(&walk, &span))
        if (span.kind != SR_SPAN_MIXED && (!only_involved || sr_span_is_involved(&span)))
            choose(choice, span.wait.place, only_involved ? 1 : 4);
}

static int64_t total_at(const void *series, size_t index)
{
    return sr_series_record_at(series, index)->total_ns;
}

/* Returns whether any record had lost its place. */
static bool choose_of_series(struct choice *choice, const struct sr_series *series,
                             unsigned quarters)
{
    size_t count = sr_series_count(series), *order = sr_rank(series, count, total_at);
    bool has_folded = false;

    choice->page->data.out_of_memory |= !order;
    for (size_t i = 0; order && i < count; i++) {
        const uint32_t *subject = sr_series_key_at(series, order[i])->subject;

        if (subject[1] == SR_FOLDED)
            has_folded = true;
        else
            choose(choice, (struct sr_stacks){subject[1], subject[2]}, quarters);
    }
    free(order);
    return has_folded;
}

/* First none, then those of the findings' threads, then by time. */
static void choose_all(struct choice *choice, const struct sr_gathering *gathering)
{
    const struct sr_timeline *timeline = &choice->page->timeline;
    bool has_folded;

    choose(choice, (struct sr_stacks){0}, 4);
    for (size_t i = 0; i < timeline->tracks.count; i++)
        choose_of_track(choice, &timeline->tracks.items[i], true);
    choose_of_series(choice, &gathering->series[SR_SERIES_SAMPLES], 2);
    has_folded = choose_of_series(choice, &gathering->series[SR_SERIES_OFF_CPU], 4);
    for (size_t i = 0; has_folded && i < timeline->tracks.count; i++)
        choose_of_track(choice, &timeline->tracks.items[i], false);
}

/* The two stacks, then the kind of wait and the function that tells most. */
static void write_place(struct choice *choice, struct sr_classifier *classifier,
                        const struct sr_stacks *place)
{
    struct sr_page_data *data = &choice->page->data;
    struct sr_site site = sr_site_of(classifier, *place, SR_TASK_SLEEPING, false);
    struct sr_frame_label label;

    sr_json_array(&data->json, NULL);
    sr_data_id(data, *(const uint32_t *)sr_map_find(&choice->stacks, &place->user));
    sr_data_id(data, *(const uint32_t *)sr_map_find(&choice->stacks, &place->kernel));
    sr_data_name(data, site.what);
    sr_data_name(data, site.own.count ? sr_frame_name(classifier->dict, site.own.frames[0], &label)
                                      : NULL);
    sr_json_end(&data->json);
}

void sr_places_write(struct sr_gathering *gathering)
{
    struct sr_page *page = gathering->page;
    struct choice choice = {page, SR_MAP(uint32_t, uint32_t), size_with_names(&page->data), 0};
    struct sr_classifier classifier = sr_classifier_new(page->input->dict);

    sr_json_array(&page->data.json, "stacks");
    choose_all(&choice, gathering);
    sr_json_end(&page->data.json);
    sr_data_table(&page->data, "places", "user kernel @what @function");
    for (size_t i = 0; !page->data.out_of_memory && i < page->places.count; i++)
        write_place(&choice, &classifier, sr_map_key_at(&page->places, i));
    sr_json_end(&page->data.json);
    sr_classifier_free(&classifier);
    sr_map_free(&choice.stacks);
}
