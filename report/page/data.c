#include "report/page/data.h"

#include "base/system.h"
#include "base/units.h"
#include "report/input/clocks.h"
#include "report/print/text.h"

#include <string.h>

#define LONGEST_TEXT_BYTES 600

struct ranked {
    int64_t value;
    size_t index;
};

static int compare_ranked(const void *left, const void *right)
{
    const struct ranked *a = left, *b = right;

    if (a->value != b->value)
        return a->value > b->value ? -1 : 1;
    return (a->index > b->index) - (a->index < b->index);
}

size_t *sr_rank(const void *context, size_t count, int64_t (*value)(const void *, size_t))
{
    struct ranked *ranked = calloc(count + 1, sizeof(*ranked));
    size_t *order = ranked ? calloc(count + 1, sizeof(*order)) : NULL;

    if (order) {
        for (size_t i = 0; i < count; i++)
            ranked[i] = (struct ranked){value(context, i), i};
        qsort(ranked, count, sizeof(*ranked), compare_ranked);
        for (size_t i = 0; i < count; i++)
            order[i] = ranked[i].index;
    }
    free(ranked);
    return order;
}

void sr_data_table(struct sr_page_data *data, const char *name, const char *keys)
{
    sr_json_array(&data->json, name);
    sr_json_array(&data->json, NULL);
    while (*keys) {
        size_t length = strcspn(keys, " ");
        char key[32];

        snprintf(key, sizeof(key), "%.*s", (int)length, keys);
        sr_json_text(&data->json, NULL, key);
        keys += length + (keys[length] == ' ');
    }
    sr_json_end(&data->json);
}

void sr_data_instant(struct sr_page_data *data, const char *key, int64_t time_ns)
{
    sr_json_int(&data->json, key, time_ns - data->page->input->start_ns);
}

void sr_data_text(struct sr_page_data *data, const char *key, const char *text)
{
    char cut[LONGEST_TEXT_BYTES + sizeof("...")];

    if (text && strnlen(text, LONGEST_TEXT_BYTES + 1) > LONGEST_TEXT_BYTES) {
        snprintf(cut, sizeof(cut), "%.*s...", LONGEST_TEXT_BYTES, text);
        text = cut;
    }
    sr_json_text(&data->json, key, text);
}

uint64_t sr_data_size(const struct sr_page_data *data)
{
    int64_t size = ftello(data->json.file) - data->start;

    return size > 0 ? (uint64_t)size : 0;
}

static void write_heading(struct sr_page_data *data)
{
    const struct sr_page *page = data->page;
    const struct sr_input *input = page->input;
    /* The folders' names are no part of the trace, so redacting does not hide them. */
    const char *file = input->path + sr_folder_length(input->path);
    struct sr_json *json = &data->json;
    int64_t wall_ns = 0;
    bool has_wall_clock = sr_wall_time(input->reader, input->from_ns, &wall_ns);
    char word[256];

    sr_json_text(json, "program", SR_REP_NAME);
    sr_json_text(json, "version", SR_VERSION);
    sr_json_text(json, "title", strcmp(file, "-") != 0 ? file : "Scheduler trace");
    sr_json_text(json, "file", sr_shell_word(file, word, sizeof(word)));
    sr_data_text(data, "overview", page->findings.overview);
    sr_data_text(data, "trust", page->findings.trust);
    sr_json_bool(json, "trusted", page->findings.trusted);
    sr_json_uint(json, "events", page->events);
    sr_json_bool(json, "has_interrupts",
                 input->header->classes & (SR_CLASS_IRQ | SR_CLASS_SOFTIRQ));
    sr_data_instant(data, "from_ns", input->from_ns);
    sr_data_instant(data, "to_ns", input->to_ns);
    sr_json_int(json, "column_ns", page->column_ns);
    sr_json_int_if(json, "wall_from_us", has_wall_clock, wall_ns / SR_US);
}

static void write_names(struct sr_page_data *data)
{
    sr_json_array(&data->json, "names");
    for (size_t i = 0; i < data->page->names.indexes.count; i++)
        sr_json_text(&data->json, NULL, sr_page_name_at(data->page, i));
    sr_json_end(&data->json);
}

static bool write_parts(struct sr_page_data *data, struct sr_error *err)
{
    sr_json_object(&data->json, NULL);
    write_heading(data);
    sr_data_write_findings(data);
    if (!sr_data_write_requests(data, err))
        return false;
    if (!sr_data_write_tables(data))
        return sr_fail_memory(err);
    if (!sr_data_write_waits(data, err))
        return false;
    write_names(data);
    if (!sr_data_write_tracks(data))
        return sr_fail_memory(err);
    sr_json_end(&data->json);
    return true;
}

bool sr_page_write_data(struct sr_page *page, FILE *file, struct sr_error *err)
{
    struct sr_page_data data = {
        page, {.file = file}, ftello(file), SR_MAP(struct sr_place, uint32_t)};
    bool ok = write_parts(&data, err);

    sr_map_free(&data.places);
    if (ok && sr_data_size(&data) > page->most_bytes)
        return sr_fail(err, SR_BAD_INPUT,
                       "the page does not fit, with %s of tables and summaries; raise --max-size, "
                       "or narrow the window with --from and --to",
                       sr_show_size(sr_data_size(&data)).text);
    return ok;
}
