/* The two tables of `rep requests`: each name's percentiles, and the slowest, each with its main
 * cause, its stretches on threads and its tree. */
#include "report/page/page.h"
#include "report/requests/words.h"

#include <inttypes.h>

#define MOST_REQUESTS 200
#define MOST_LEGS 16
#define MOST_STEPS 40
#define REQUEST_BYTES 600 /* Roughly. */

struct slow_request {
    uint64_t number;
    struct sr_studied studied;
    struct sr_explanation why;
};

typedef SR_ARRAY(struct slow_request) slow_requests;

static void write_names(struct sr_page *page, const struct sr_request_census *census)
{
    static const unsigned per_mille[] = {500, 900, 990, 1000};
    struct sr_page_data *data = &page->data;
    struct sr_json *json = &data->json;

    sr_data_table(data, "request_names",
                  "@name count total_ns p50_ns p90_ns p99_ns max_ns unfinished abandoned lost");
    for (size_t i = 0; i < census->kinds.count; i++) {
        const struct sr_request_kind *kind = sr_request_kind_at(census, i);

        sr_json_array(json, NULL);
        sr_data_name(data, sr_request_name(page->input->dict, kind->name));
        sr_json_uint(json, NULL, kind->lengths.count);
        sr_json_int(json, NULL, kind->lengths.total_ns);
        for (size_t at = 0; at < SR_COUNT(per_mille); at++)
            sr_json_int_if(json, NULL, kind->lengths.count != 0,
                           sr_histogram_percentile(&kind->lengths, per_mille[at]));
        sr_json_uint(json, NULL, kind->unfinished);
        sr_json_uint(json, NULL, kind->abandoned);
        sr_json_uint(json, NULL, kind->lost);
        sr_json_end(json);
    }
    sr_json_end(json);
}

static void write_legs(struct sr_page_data *data, const struct sr_route *route)
{
    sr_json_array(&data->json, NULL);
    for (size_t i = 0, written = 0; i < route->legs.count && written < MOST_LEGS; i++) {
        const struct sr_leg *leg = &route->legs.items[i];

        if (leg->kind == SR_LEG_QUEUED)
            continue;
        written++;
        sr_json_array(&data->json, NULL);
        sr_json_uint(&data->json, NULL, leg->tid);
        sr_data_instant(data, leg->start_ns);
        sr_data_instant(data, i + 1 < route->legs.count ? leg[1].start_ns : route->request.end_ns);
        sr_json_end(&data->json);
    }
    sr_json_end(&data->json);
}

static void write_request(struct sr_page *page, const struct slow_request *slow)
{
    struct sr_page_data *data = &page->data;
    const struct sr_request *request = &slow->studied.route.request;
    struct sr_phrase phrase = {0};
    char id[24], *cause = NULL;

    sr_say_main_cause(&phrase, page->input->dict, request, &slow->studied.reasons);
    data->out_of_memory |= !sr_phrase_take(&phrase, &cause);
    /* As text, since a script's numbers have 53 bits. */
    snprintf(id, sizeof(id), "%" PRIu64, request->id);
    sr_json_array(&data->json, NULL);
    sr_json_uint(&data->json, NULL, slow->number);
    sr_data_name(data, sr_request_name(page->input->dict, request->name));
    sr_json_text(&data->json, NULL, request->has_id ? id : NULL);
    sr_json_uint(&data->json, NULL, request->tid);
    sr_json_uint(&data->json, NULL, request->end_tid);
    sr_data_instant(data, request->start_ns);
    sr_json_int(&data->json, NULL, sr_request_ns(request));
    sr_json_bool(&data->json, NULL, request->outcome == SR_OUTCOME_FINISHED);
    sr_data_text(data, NULL, cause);
    write_legs(data, &slow->studied.route);
    sr_page_write_tree(data, &slow->why, MOST_STEPS);
    sr_json_end(&data->json);
    free(cause);
}

static bool list_request(void *context, uint64_t number, const struct sr_request *request,
                         struct sr_error *err)
{
    slow_requests *list = context;

    return sr_array_push(
               list, (struct slow_request){.number = number, .studied.route.request = *request}) ||
           sr_fail_memory(err);
}

static bool study(struct sr_reader *reader, slow_requests *list, struct sr_error *err)
{
    struct sr_studied *studied[MOST_REQUESTS];

    for (size_t i = 0; i < list->count; i++) {
        studied[i] = &list->items[i].studied;
        studied[i]->explanation = &list->items[i].why;
        studied[i]->is_brief = true;
    }
    return !list->count || sr_requests_study(reader, studied, list->count, 0, err);
}

bool sr_page_write_requests(struct sr_page *page, struct sr_error *err)
{
    struct sr_input *input = page->input;
    struct sr_page_data *data = &page->data;
    struct sr_request_scan scan = {.input = input,
                                   .choice = {page->window, &input->call->filter, NULL}};
    uint64_t room = sr_data_share(data, SR_SHARE_REQUESTS), end_size;
    size_t most = (size_t)SR_MIN(room / REQUEST_BYTES, MOST_REQUESTS);
    struct sr_request_census census = {0};
    slow_requests list = {0};
    bool ok = !sr_input_has_requests(input) ||
              (sr_request_census_take(&scan, most, &census, err) &&
               sr_request_list(&scan, &census, most, list_request, &list, err) &&
               study(input->reader, &list, err));

    write_names(page, &census);
    sr_json_uint(&data->json, "request_count", census.timed);
    end_size = sr_data_size(data) + room;
    sr_data_table(
        data, "slowest_requests",
        "number @name id tid end_tid start_ns duration_ns finished text legs sentence steps");
    for (size_t i = 0; i < list.count; i++) {
        if (ok && sr_data_size(data) < end_size)
            write_request(page, &list.items[i]);
        sr_studied_free(&list.items[i].studied);
        sr_explanation_free(&list.items[i].why);
    }
    sr_json_end(&data->json);
    sr_array_free(&list);
    sr_request_census_free(&census);
    return ok;
}
