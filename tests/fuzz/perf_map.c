/* A JIT compiler's perf map, which grows between two readings. */
#include "symbols/perf_map.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct sr_source half = sr_source_of_buffer(data, size / 2);
    struct sr_source whole = sr_source_of_buffer(data, size);
    struct sr_perf_map map = {0};

    sr_perf_map_update(&map, &half);
    sr_perf_map_update(&map, &whole);
    for (size_t i = 0; i < map.lines.count; i++) {
        const struct sr_perf_map_line *line = &map.lines.items[i];

        free(sr_perf_map_name(sr_perf_map_find(&map, line->start, map.old_count, map.lines.count),
                              &whole));
        free(sr_perf_map_name(sr_perf_map_find(&map, line->start + line->size - 1, 0, i + 1),
                              &half));
    }
    sr_perf_map_free(&map);
    return 0;
}
