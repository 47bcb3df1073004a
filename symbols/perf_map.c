#include "symbols/perf_map.h"

#include "symbols/demangle.h"
#include "symbols/hex.h"

#include <string.h>

#define MAX_LINE_BYTES 65536
#define MAX_UPDATE_BYTES (64U << 20) /* Of a larger backlog, the rest waits for the next call. */

static void add_line(struct sr_perf_map *map, const char *text, uint64_t offset)
{
    struct sr_perf_map_line line;
    const char *name = sr_take_hex(sr_take_hex(text, &line.start), &line.size);

    if (!name || !line.size || *name == '\n' || *name == '\r' || !*name)
        return;
    if (map->lines.count == SR_MAX_PERF_MAP_LINES) {
        map->lines.count /= 2;
        memcpy(map->lines.items, map->lines.items + map->lines.count,
               map->lines.count * sizeof(line));
    }
    line.name_offset = offset + (uint64_t)(name - text);
    (void)sr_array_push(&map->lines, line);
}

/* Returns how many bytes need not be read again. */
static size_t add_lines(struct sr_perf_map *map, const char *block, size_t size)
{
    const char *end;
    size_t used = 0;

    while ((end = memchr(block + used, '\n', size - used))) {
        if (!map->in_long_line)
            add_line(map, block + used, map->read_bytes + used);
        map->in_long_line = false;
        used = (size_t)(end - block) + 1;
    }
    if (used || size < MAX_LINE_BYTES)
        return used;
    map->in_long_line = true;
    return size;
}

void sr_perf_map_update(struct sr_perf_map *map, const struct sr_source *source)
{
    uint64_t limit = map->read_bytes + MAX_UPDATE_BYTES;
    char *block = malloc(MAX_LINE_BYTES);
    size_t used = 1;

    while (block && used && map->read_bytes < limit) {
        used =
            add_lines(map, block, sr_source_read(source, map->read_bytes, block, MAX_LINE_BYTES));
        map->read_bytes += used;
    }
    free(block);
}

char *sr_perf_map_name(const struct sr_perf_map *map, const struct sr_source *source,
                       uint64_t address)
{
    for (size_t i = map->lines.count; i-- > 0;) {
        const struct sr_perf_map_line *line = &map->lines.items[i];
        char *name;

        if (address < line->start || address - line->start >= line->size)
            continue;
        name = sr_source_text(source, line->name_offset, '\n', MAX_LINE_BYTES);
        if (name)
            name[strcspn(name, "\r")] = '\0';
        return sr_demangle(name);
    }
    return NULL;
}

void sr_perf_map_free(struct sr_perf_map *map)
{
    sr_array_free(&map->lines);
    *map = (struct sr_perf_map){0};
}
