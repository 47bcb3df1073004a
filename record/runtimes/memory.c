#include "record/runtimes/memory.h"

#include "base/array.h"
#include "record/runtimes/utf8.h"

#include <string.h>

#define PAGE_BYTES 4096
#define MAX_CHARACTERS 1024

uint64_t sr_runtime_number(const struct sr_runtime *runtime, uint64_t address, size_t size)
{
    uint64_t number = 0;

    return sr_runtime_read(runtime, address, &number, size) ? number : 0;
}

bool sr_runtime_text(const struct sr_runtime *runtime, uint64_t address, char *text, size_t size)
{
    size_t first = SR_MIN(size - 1, PAGE_BYTES - address % PAGE_BYTES);

    text[size - 1] = '\0';
    /* The next page need not exist, if the text ends in this one. */
    if (sr_runtime_read(runtime, address, text, first) &&
        (first == size - 1 || memchr(text, '\0', first) ||
         sr_runtime_read(runtime, address + first, text + first, size - 1 - first)))
        return true;
    *text = '\0';
    return false;
}

bool sr_runtime_characters(const struct sr_runtime *runtime, uint64_t address, size_t count,
                           bool is_wide, char *text, size_t size)
{
    union {
        uint8_t narrow[MAX_CHARACTERS];
        uint16_t wide[MAX_CHARACTERS];
    } units;
    size_t length = 0;

    *text = '\0';
    count = SR_MIN(count, SR_MIN(size, MAX_CHARACTERS));
    if (count && !sr_runtime_read(runtime, address, &units, count << is_wide))
        return false;
    for (size_t i = 0; i < count && length + 4 < size; i++) {
        uint32_t point = is_wide ? units.wide[i] : units.narrow[i];

        if (point >> 10 == 0xd800 >> 10 && i + 1 < count && units.wide[i + 1] >> 10 == 0xdc00 >> 10)
            point = 0x10000 + ((point & 0x3ff) << 10 | (units.wide[++i] & 0x3ff));
        length += sr_utf8_put(text + length, point);
    }
    text[length] = '\0';
    return true;
}

bool sr_fields_read(const struct sr_runtime *runtime, uint64_t address, size_t size,
                    struct sr_fields *fields)
{
    fields->size = SR_MIN(size, sizeof(fields->bytes));
    if (sr_runtime_read(runtime, address, fields->bytes, fields->size))
        return true;
    fields->size = 0;
    return false;
}

uint64_t sr_fields_number(const struct sr_fields *fields, uint64_t offset, size_t size)
{
    uint64_t number = 0;

    if (offset < fields->size && size <= fields->size - offset)
        memcpy(&number, fields->bytes + offset, size);
    return number;
}

void sr_map_free_with_values(struct sr_map *map)
{
    for (size_t i = 0; i < map->count; i++)
        free(*(void **)sr_map_value_at(map, i));
    sr_map_free(map);
}
