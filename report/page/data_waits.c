/* The stacks where threads waited, and the time spent at each: the flame graph. When there are too
 * many, the time of the least is kept without its stack. */
#include "report/page/data.h"
#include "report/print/frames.h"
#include "report/spill/sorter.h"
#include "sites/site.h"

/* Roughly. */
#define WAIT_ROW_BYTES 24
#define PLACE_BYTES 20

#define RANKING_BYTES (1U << 20)

struct wait {
    struct sr_wait_key key;
    int64_t ns;
    uint64_t serial;
};

/* All waits, the longest first. */
struct ranking {
    struct sr_sorter waits;
    uint64_t count;
};

static int compare_waits(const void *left, const void *right)
{
    const struct wait *a = left, *b = right;

    if (a->ns != b->ns)
        return a->ns > b->ns ? -1 : 1;
    return (a->serial > b->serial) - (a->serial < b->serial);
}

static bool rank_wait(void *context, const void *key, const void *ns, struct sr_error *err)
{
    struct ranking *ranking = context;
    const struct wait wait = {*(const struct sr_wait_key *)key, *(const int64_t *)ns,
                              ranking->count++};

    return sr_sorter_put(&ranking->waits, &wait, err);
}

static bool add_time(struct sr_map *times, const void *key, int64_t ns)
{
    int64_t *total_ns = sr_map_put(times, key);

    if (total_ns)
        *total_ns = sr_add_ns(*total_ns, ns);
    return total_ns != NULL;
}

static bool write_name(struct sr_page_data *data, const char *name)
{
    uint32_t number = sr_page_add_name(data->page, name ? name : "");

    sr_json_uint(&data->json, NULL, number - 1);
    return number != 0;
}

/* Stacks are written as they are chosen; places, which pair them, afterwards. */
struct choice {
    struct sr_page_data *data;
    struct sr_map stacks; /* The index of each, by id. */
    uint64_t start_size;
};

/* A stack that is partial or missing says so in place of its root. */
static bool write_stack(struct sr_page_data *data, uint32_t id)
{
    const struct sr_dict *dict = data->page->input->dict;
    struct sr_frame_label label;
    bool ok = true;

    sr_json_array(&data->json, NULL);
    for (size_t i = 0; ok && i < sr_stack_depth(dict, id); i++)
        ok = write_name(data, sr_stack_name_at(dict, id, i, &label));
    if (ok && sr_stack_mark(dict, id, &label))
        ok = write_name(data, label.text);
    sr_json_end(&data->json);
    return ok;
}

/* Gives a new key the next index. */
static bool number(struct sr_map *indexes, const void *key)
{
    uint32_t *index = sr_map_put(indexes, key);

    if (index)
        *index = (uint32_t)indexes->count - 1;
    return index != NULL;
}

static bool choose_stack(struct choice *choice, uint32_t id)
{
    return sr_map_find(&choice->stacks, &id) ||
           (number(&choice->stacks, &id) && write_stack(choice->data, id));
}

/* Does nothing once stacks, their names and places take `room`. */
static bool choose_place(struct choice *choice, const struct sr_place *place, uint64_t room)
{
    struct sr_page_data *data = choice->data;
    uint64_t others = data->page->names.bytes + data->places.count * PLACE_BYTES;

    if (sr_map_find(&data->places, place) ||
        sr_data_size(data) - choice->start_size + others > room)
        return true;
    return number(&data->places, place) && choose_stack(choice, place->user_stack) &&
           choose_stack(choice, place->kernel_stack);
}

static uint64_t room_for_places(const struct choice *choice)
{
    return choice->data->page->most_bytes / 5;
}

static bool choose_involved_places(struct choice *choice, const struct sr_track *track)
{
    struct sr_span_walk walk = sr_span_walk_of(&track->spans);
    struct sr_track_span span;

    while (track->focuses && sr_span_walk_next(&walk, &span)) {
        if (span.kind != SR_SPAN_MIXED && sr_span_is_involved(&span) &&
            !choose_place(choice, &span.wait.place, room_for_places(choice) / 2))
            return false;
    }
    return true;
}

static bool choose_place_of_wait(void *choice, const void *record, struct sr_error *err)
{
    const struct wait *wait = record;

    return choose_place(choice, &wait->key.place, room_for_places(choice)) || sr_fail_memory(err);
}

/* First none, then those of the findings' threads, then by time. */
static bool choose_places(struct choice *choice, struct ranking *ranking, struct sr_error *err)
{
    const struct sr_timeline *timeline = &choice->data->page->timeline;
    bool ok = choose_place(choice, &(struct sr_place){0}, UINT64_MAX);

    for (size_t i = 0; ok && i < timeline->tracks.count; i++)
        ok = choose_involved_places(choice, &timeline->tracks.items[i]);
    return ok ? sr_sorter_visit(&ranking->waits, choose_place_of_wait, choice, err)
              : sr_fail_memory(err);
}

/* The two stacks, then the kind of wait and the function that tells most. */
static bool write_place(struct choice *choice, struct sr_classifier *classifier,
                        const struct sr_place *place)
{
    struct sr_page_data *data = choice->data;
    const struct sr_dict *dict = data->page->input->dict;
    const uint32_t *user = sr_map_find(&choice->stacks, &place->user_stack);
    const uint32_t *kernel = sr_map_find(&choice->stacks, &place->kernel_stack);
    struct sr_site site =
        sr_site_of(classifier, (struct sr_stacks){place->kernel_stack, place->user_stack},
                   SR_TASK_SLEEPING, false);
    struct sr_frame_label label;
    bool ok;

    sr_json_array(&data->json, NULL);
    sr_json_uint(&data->json, NULL, *user);
    sr_json_uint(&data->json, NULL, *kernel);
    ok = write_name(data, site.what) &&
         write_name(data, site.own.count ? sr_frame_name(dict, site.own.frames[0], &label) : NULL);
    sr_json_end(&data->json);
    return ok;
}

static bool write_places(struct sr_page_data *data, struct ranking *ranking, struct sr_error *err)
{
    struct choice choice = {data, SR_MAP(uint32_t, uint32_t), sr_data_size(data)};
    struct sr_classifier classifier = sr_classifier_new(data->page->input->dict);
    bool ok;

    sr_json_array(&data->json, "stacks");
    ok = choose_places(&choice, ranking, err);
    sr_json_end(&data->json);
    sr_json_array(&data->json, "places");
    for (size_t i = 0; ok && i < data->places.count; i++)
        ok = write_place(&choice, &classifier, sr_map_key_at(&data->places, i)) ||
             sr_fail_memory(err);
    sr_json_end(&data->json);
    sr_classifier_free(&classifier);
    sr_map_free(&choice.stacks);
    return ok;
}

struct folding {
    const struct sr_page_data *data;
    struct sr_map rows; /* Nanoseconds, by sr_wait_key. */
};

static bool fold_wait(void *context, const void *record, struct sr_error *err)
{
    struct folding *folding = context;
    const struct wait *wait = record;
    const struct sr_page *page = folding->data->page;
    uint64_t most_rows = page->most_bytes / 12 / WAIT_ROW_BYTES;
    struct sr_wait_key key = wait->key;

    if (!sr_thread_set_has(&page->listed, key.thread))
        key.thread = UINT32_MAX;
    if (!sr_map_find(&folding->data->places, &key.place) ||
        (folding->rows.count >= most_rows && !sr_map_find(&folding->rows, &key)))
        key.place = (struct sr_place){0};
    return add_time(&folding->rows, &key, wait->ns) || sr_fail_memory(err);
}

static void write_rows(struct sr_page_data *data, const struct sr_map *waits)
{
    struct sr_json *json = &data->json;

    sr_data_table(data, "waits", "thread kind place ns");
    for (size_t i = 0; i < waits->count; i++) {
        const struct sr_wait_key *key = sr_map_key_at(waits, i);
        const uint32_t *place = sr_map_find(&data->places, &key->place);

        sr_json_array(json, NULL);
        sr_json_int(json, NULL, key->thread == UINT32_MAX ? -1 : (int64_t)key->thread);
        sr_json_uint(json, NULL, key->kind);
        sr_json_uint(json, NULL, *place);
        sr_json_int(json, NULL, *(const int64_t *)sr_map_value_at(waits, i));
        sr_json_end(json);
    }
    sr_json_end(json);
}

bool sr_data_write_waits(struct sr_page_data *data, struct sr_error *err)
{
    struct ranking ranking = {.waits = {.record_bytes = sizeof(struct wait),
                                        .max_bytes = RANKING_BYTES,
                                        .compare = compare_waits}};
    struct folding folding = {data, SR_MAP(struct sr_wait_key, int64_t)};
    bool ok = sr_totals_drain(&data->page->waits, rank_wait, &ranking, err) &&
              write_places(data, &ranking, err) &&
              sr_sorter_visit(&ranking.waits, fold_wait, &folding, err);

    if (ok)
        write_rows(data, &folding.rows);
    sr_map_free(&folding.rows);
    sr_sorter_free(&ranking.waits);
    return ok;
}
