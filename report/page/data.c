#include "report/page/data.h"

#include "base/system.h"

#include <stdlib.h>
#include <string.h>

#define LONGEST_TEXT_BYTES 600
#define LONGEST_NAME_BYTES 200
#define NAMES_PERCENT 20

bool sr_data_start(struct sr_page_data *data, FILE *file, uint64_t most_bytes, int64_t origin_ns)
{
    *data = (struct sr_page_data){.json.file = file,
                                  .most_bytes = most_bytes,
                                  .origin_ns = origin_ns,
                                  .start = ftello(file),
                                  .names = sr_dict_new(),
                                  .name_numbers = SR_MAP(uint32_t, uint32_t)};
    return data->names != NULL;
}

void sr_data_free(struct sr_page_data *data)
{
    sr_dict_free(data->names);
    sr_map_free(&data->name_numbers);
    sr_buffer_free(&data->digits);
}

uint64_t sr_data_size(const struct sr_page_data *data)
{
    int64_t size = ftello(data->json.file) - data->start;

    return size > 0 ? (uint64_t)size : 0;
}

uint32_t sr_data_add_name(struct sr_page_data *data, const char *text)
{
    size_t bytes = text ? strnlen(text, LONGEST_NAME_BYTES + 1) : 0;
    char cut[LONGEST_NAME_BYTES + sizeof("...")];
    uint32_t id, *number;

    if (!text)
        return 0;
    if (bytes > LONGEST_NAME_BYTES) {
        snprintf(cut, sizeof(cut), "%.*s...", LONGEST_NAME_BYTES, text);
        text = cut;
    }
    id = sr_dict_add_string(data->names, text, sizeof(cut));
    if (data->name_bytes > sr_data_share(data, NAMES_PERCENT) &&
        !sr_map_find(&data->name_numbers, &id))
        id = sr_dict_add_string(data->names, "(left out)", sizeof(cut));
    number = id ? sr_map_put(&data->name_numbers, &id) : NULL;
    data->out_of_memory |= !number;
    if (number && !*number) {
        *number = (uint32_t)data->name_numbers.count;
        data->name_bytes += bytes + sizeof("\"\"");
    }
    return number ? *number : 0;
}

void sr_data_write_names(struct sr_page_data *data)
{
    sr_json_array(&data->json, "names");
    for (size_t i = 0; i < data->name_numbers.count; i++) {
        const uint32_t *id = sr_map_key_at(&data->name_numbers, i);

        sr_json_text(&data->json, NULL, sr_dict_string(data->names, *id));
    }
    sr_json_end(&data->json);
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

void sr_data_name(struct sr_page_data *data, const char *text)
{
    sr_json_uint(&data->json, NULL, sr_data_add_name(data, text));
}

void sr_data_instant(struct sr_page_data *data, int64_t time_ns)
{
    sr_json_int(&data->json, NULL, time_ns - data->origin_ns);
}

void sr_data_id(struct sr_page_data *data, uint32_t id)
{
    sr_json_int_if(&data->json, NULL, id != UINT32_MAX, id);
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

void sr_data_number(struct sr_page_data *data, uint64_t number)
{
    char *room = (char *)sr_buffer_room(&data->digits, SR_MAX_DIGITS);

    if (room)
        data->digits.size += (size_t)(sr_store_digits(room, number) - room);
}

void sr_data_signed(struct sr_page_data *data, int64_t number)
{
    sr_data_number(data, number < 0 ? ~(uint64_t)number << 1 | 1 : (uint64_t)number << 1);
}

void sr_data_end_numbers(struct sr_page_data *data, const char *key)
{
    sr_put_bytes(&data->digits, "", 1);
    data->out_of_memory |= data->digits.failed;
    sr_json_text(&data->json, key, data->digits.failed ? "" : (const char *)data->digits.bytes);
    data->digits.size = 0;
}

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
