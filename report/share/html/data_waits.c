/* The stacks where threads waited, and the time spent at each: the flame graph. When there are too
 * many, the time of the least is kept without its stack. */
#include "report/print/frames.h"
#include "report/share/html/data.h"
#include "report/why/place.h"

/* Roughly. */
#define WAIT_ROW_BYTES 24
#define PLACE_BYTES 20

static int64_t time_at(const void *times, size_t index)
{
    return *(const int64_t *)sr_map_value_at(times, index);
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

/* First none, then those of the findings' threads, then by time; `order` ranks the waits. */
static bool choose_places(struct choice *choice, const size_t *order)
{
    const struct sr_page *page = choice->data->page;
    uint64_t room = page->most_bytes / 5;
    bool ok = choose_place(choice, &(struct sr_place){0}, UINT64_MAX);

    for (size_t i = 0; ok && i < page->timeline.tracks.count; i++) {
        const struct sr_track *track = &page->timeline.tracks.items[i];

        for (size_t at = 0; ok && track->focuses && at < track->spans.count; at++) {
            const struct sr_track_span *span = &track->spans.items[at];

            if (span->kind != SR_SPAN_MIXED && sr_span_is_involved(span))
                ok = choose_place(choice, &span->wait.place, room / 2);
        }
    }
    for (size_t i = 0; ok && i < page->waits.count; i++) {
        const struct sr_wait_key *key = sr_map_key_at(&page->waits, order[i]);

        ok = choose_place(choice, &key->place, room);
    }
    return ok;
}

/* The two stacks, then the kind of wait and the function that tells most. */
static bool write_place(struct choice *choice, const struct sr_place *place)
{
    struct sr_page_data *data = choice->data;
    const struct sr_dict *dict = data->page->input->dict;
    const uint32_t *user = sr_map_find(&choice->stacks, &place->user_stack);
    const uint32_t *kernel = sr_map_find(&choice->stacks, &place->kernel_stack);
    struct sr_frame_label label;
    bool ok;

    sr_json_array(&data->json, NULL);
    sr_json_uint(&data->json, NULL, *user);
    sr_json_uint(&data->json, NULL, *kernel);
    ok = write_name(data, sr_place_wait(dict, place->kernel_stack, place->user_stack).what) &&
         write_name(data, sr_place_function(dict, place->kernel_stack, place->user_stack, &label));
    sr_json_end(&data->json);
    return ok;
}

static bool write_places(struct sr_page_data *data, const size_t *order)
{
    struct choice choice = {data, SR_MAP(uint32_t, uint32_t), sr_data_size(data)};
    bool ok;

    sr_json_array(&data->json, "stacks");
    ok = choose_places(&choice, order);
    sr_json_end(&data->json);
    sr_json_array(&data->json, "places");
    for (size_t i = 0; ok && i < data->places.count; i++)
        ok = write_place(&choice, sr_map_key_at(&data->places, i));
    sr_json_end(&data->json);
    sr_map_free(&choice.stacks);
    return ok;
}

static bool fold_waits(const struct sr_page_data *data, const size_t *order, struct sr_map *folded)
{
    const struct sr_page *page = data->page;
    uint64_t most_rows = page->most_bytes / 12 / WAIT_ROW_BYTES;

    for (size_t i = 0; i < page->waits.count; i++) {
        struct sr_wait_key key = *(const struct sr_wait_key *)sr_map_key_at(&page->waits, order[i]);
        const struct sr_page_thread *thread = sr_replay_thread_at(page->replay, key.thread)->data;

        if (!thread->listed)
            key.thread = UINT32_MAX;
        if (!sr_map_find(&data->places, &key.place) ||
            (folded->count >= most_rows && !sr_map_find(folded, &key)))
            key.place = (struct sr_place){0};
        if (!add_time(folded, &key, time_at(&page->waits, order[i])))
            return false;
    }
    return true;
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
        sr_json_int(json, NULL, time_at(waits, i));
        sr_json_end(json);
    }
    sr_json_end(json);
}

bool sr_data_write_waits(struct sr_page_data *data)
{
    const struct sr_map *waits = &data->page->waits;
    struct sr_map folded = SR_MAP(struct sr_wait_key, int64_t);
    size_t *order = sr_rank(waits, waits->count, time_at);
    bool ok = order && write_places(data, order) && fold_waits(data, order, &folded);

    if (ok)
        write_rows(data, &folded);
    sr_map_free(&folded);
    free(order);
    return ok;
}
