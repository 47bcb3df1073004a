#include "report/page/page.h"

#include "base/system.h"
#include "base/units.h"
#include "format/schema.h"
#include "report/input/clocks.h"
#include "report/page/heap.h"
#include "report/print/text.h"

#include <string.h>

static void write_list(struct sr_json *json, const char *key, const char *const *names)
{
    sr_json_array(json, key);
    for (; *names; names++)
        sr_json_text(json, NULL, *names);
    sr_json_end(json);
}

static void write_heading(struct sr_page *page)
{
    const struct sr_input *input = page->input;
    struct sr_json *json = &page->data.json;
    int64_t wall_ns = 0;
    bool has_wall_clock = sr_wall_time(input->reader, input->from_ns, &wall_ns);
    char word[256];

    sr_json_text(json, "program", SR_REP_NAME);
    sr_json_text(json, "version", SR_VERSION);
    sr_json_text(json, "title", strcmp(input->path, "-") != 0 ? input->path : "Scheduler trace");
    sr_json_text(json, "file", sr_shell_word(input->path, word, sizeof(word)));
    sr_json_int(json, "from_ns", input->from_ns - input->start_ns);
    sr_json_int(json, "to_ns", input->to_ns - input->start_ns);
    sr_json_int_if(json, "wall_from_us", has_wall_clock, wall_ns / SR_US);
    sr_json_int(json, "sample_period_ns", sr_sample_period_ns(input->header));
    sr_json_bool(json, "is_filtered",
                 sr_filter_picks_threads(&input->call->filter) || input->call->filter.cpus.count);
    sr_json_uint(json, "classes", input->header->classes);
    write_list(json, "class_names", sr_class_names);
    write_list(json, "step_names", sr_step_names);
}

static bool write_parts(struct sr_page *page, struct sr_error *err)
{
    static bool (*const stages[])(struct sr_page *, struct sr_error *) = {
        sr_page_write_findings, sr_page_write_explanations, sr_page_write_requests, sr_page_gather};
    struct sr_page_data *data = &page->data;

    sr_json_object(&data->json, NULL);
    write_heading(page);
    sr_heap_keep_large_blocks_apart();
    for (size_t i = 0; i < SR_COUNT(stages); i++) {
        if (!stages[i](page, err))
            return false;
        sr_buffer_free(&data->digits);
        sr_heap_trim();
    }
    sr_data_write_names(data);
    sr_page_write_tracks(page);
    sr_json_end(&data->json);
    if (data->out_of_memory)
        return sr_fail_memory(err);
    return sr_data_size(data) <= data->most_bytes ||
           sr_fail(err, SR_BAD_INPUT,
                   "the page does not fit, with %s of tables and summaries; raise --max-size, "
                   "or narrow the window with --from and --to",
                   sr_show_size(sr_data_size(data)).text);
}

bool sr_page_write_data(struct sr_input *input, FILE *file, uint64_t most_bytes,
                        struct sr_error *err)
{
    struct sr_page page = {.input = input,
                           .window = {input->from_ns, input->to_ns},
                           .timeline.window = {input->from_ns, input->to_ns},
                           .focuses = SR_MAP(uint32_t, uint32_t),
                           .places = SR_MAP(struct sr_stacks, uint32_t)};
    bool ok =
        (sr_data_start(&page.data, file, most_bytes, input->start_ns) || sr_fail_memory(err)) &&
        write_parts(&page, err);

    sr_data_free(&page.data);
    sr_findings_free(&page.findings);
    sr_array_free(&page.cases);
    sr_timeline_free(&page.timeline);
    sr_map_free(&page.focuses);
    sr_map_free(&page.places);
    return ok;
}
