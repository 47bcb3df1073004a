#include "symbols/perf_map.h"

#include "symbols/demangle.h"
#include "symbols/hex.h"

#include <string.h>

#define MAX_LINE_BYTES 65536
#define MAX_UPDATE_BYTES (4U << 20) /* Of a larger backlog, the rest waits for the next call. */

static void add_line(struct sr_perf_map *map, const char *text, uint64_t offset)
{
    struct sr_perf_map_line line;
    const char *name = sr_take_hex(sr_take_hex(text, &line.start), &line.size);

    if (!name || !line.size || *name == '\n' || *name == '\r' || !*name)
        return;
    if (map->lines.count == SR_MAX_PERF_MAP_LINES) {
        map->lines.count /= 2;
        map->old_count -= SR_MIN(map->old_count, map->lines.count);
        memcpy(map->lines.items, map->lines.items + map->lines.count,
               map->lines.count * sizeof(line));
    }
    line.offset = offset;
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

/* For the caller to free; NULL if another line has taken this one's place. */
static char *read_name(const struct sr_source *source, const struct sr_perf_map_line *line)
{
    char *text = sr_source_text(source, line->offset, '\n', MAX_LINE_BYTES);
    uint64_t start = 0, size = 0;
    const char *name = sr_take_hex(sr_take_hex(text, &start), &size);
    char *copy = name && start == line->start && size == line->size
                     ? strndup(name, strcspn(name, "\r"))
                     : NULL;

    free(text);
    return copy;
}

static void forget_if_rewritten(struct sr_perf_map *map, const struct sr_source *source)
{
    char *name;

    if (!map->lines.count)
        return;
    name = read_name(source, &map->lines.items[map->lines.count - 1]);
    if (!name)
        sr_perf_map_free(map);
    free(name);
}

void sr_perf_map_update(struct sr_perf_map *map, const struct sr_source *source)
{
    char *block = malloc(MAX_LINE_BYTES);
    size_t used = 1;
    uint64_t limit;

    forget_if_rewritten(map, source);
    map->old_count = map->lines.count;
    limit = map->read_bytes + MAX_UPDATE_BYTES;
    while (block && used && map->read_bytes < limit) {
        used =
            add_lines(map, block, sr_source_read(source, map->read_bytes, block, MAX_LINE_BYTES));
        map->read_bytes += used;
    }
    map->is_behind = used != 0;
    free(block);
}

const struct sr_perf_map_line *sr_perf_map_find(const struct sr_perf_map *map, uint64_t address,
                                                size_t first, size_t end)
{
    for (size_t i = end; i-- > first;) {
        const struct sr_perf_map_line *line = &map->lines.items[i];

        if (address >= line->start && address - line->start < line->size)
            return line;
    }
    return NULL;
}

char *sr_perf_map_name(const struct sr_perf_map_line *line, const struct sr_source *source)
{
    return line ? sr_demangle(read_name(source, line)) : NULL;
}

void sr_perf_map_free(struct sr_perf_map *map)
{
    sr_array_free(&map->lines);
    *map = (struct sr_perf_map){0};
}
