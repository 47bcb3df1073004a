/* The slowest requests, each with its main cause and its stretches on threads. */
#include "report/page/data.h"
#include "report/requests/words.h"

#include <inttypes.h>

#define MOST_REQUESTS 200
#define MOST_LEGS 16

struct writing {
    struct sr_page_data *data;
    struct sr_tails tails;
};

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
        sr_data_instant(data, NULL, leg->start_ns);
        sr_data_instant(data, NULL,
                        i + 1 < route->legs.count ? leg[1].start_ns : route->request.end_ns);
        sr_json_end(&data->json);
    }
    sr_json_end(&data->json);
}

static bool write_request(void *context, uint64_t number, const struct sr_request *request,
                          struct sr_error *err)
{
    const struct writing *writing = context;
    struct sr_page_data *data = writing->data;
    const struct sr_dict *dict = data->page->input->dict;
    const struct sr_studied *studied = sr_tails_find(&writing->tails, request);
    struct sr_phrase phrase = {0};
    char id[24], *cause;

    if (!studied || sr_data_size(data) > data->page->most_bytes / 6)
        return true;
    sr_say_main_cause(&phrase, dict, request, &studied->reasons);
    if (!sr_phrase_take(&phrase, &cause))
        return sr_fail_memory(err);
    /* As text, since a script's numbers have 53 bits. */
    snprintf(id, sizeof(id), "%" PRIu64, request->id);
    sr_json_array(&data->json, NULL);
    sr_json_uint(&data->json, NULL, number);
    sr_data_text(data, NULL, sr_request_name(dict, request->name));
    sr_json_text(&data->json, NULL, request->has_id ? id : NULL);
    sr_json_uint(&data->json, NULL, request->end_tid);
    sr_json_int(&data->json, NULL, sr_request_ns(request));
    sr_data_instant(data, NULL, request->start_ns);
    sr_data_instant(data, NULL, request->end_ns);
    sr_data_text(data, NULL, cause);
    write_legs(data, &studied->route);
    sr_json_end(&data->json);
    free(cause);
    return true;
}

bool sr_data_write_requests(struct sr_page_data *data, struct sr_error *err)
{
    struct sr_input *input = data->page->input;
    struct sr_request_scan scan = {
        .input = input, .choice = {{input->from_ns, input->to_ns}, &input->call->filter, NULL}};
    struct sr_request_census census = {0};
    struct writing writing = {.data = data};
    bool ok;

    sr_data_table(data, "requests", "number name id tid max_ns max_start_ns max_end_ns cause legs");
    ok = !sr_input_has_requests(input) ||
         (sr_request_census_take(&scan, MOST_REQUESTS, &census, err) &&
          sr_tails_compare(&writing.tails, &scan, &census, MOST_REQUESTS, err) &&
          sr_request_list(&scan, &census, MOST_REQUESTS, write_request, &writing, err));
    sr_json_end(&data->json);
    sr_tails_free(&writing.tails);
    sr_request_census_free(&census);
    return ok;
}
