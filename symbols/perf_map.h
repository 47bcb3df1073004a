/* The names that a JIT compiler lists in /tmp/perf-PID.map, a line each: "START SIZE name".
 * The file grows while it is read, or is written afresh. Names stay in it until they are asked for.
 */
#ifndef SR_SYMBOLS_PERF_MAP_H
#define SR_SYMBOLS_PERF_MAP_H

#include "base/array.h"
#include "symbols/source.h"

#define SR_MAX_PERF_MAP_LINES (1U << 18) /* Past this, the older half is forgotten. */

struct sr_perf_map_line {
    uint64_t start, size, offset;
};

/* A zeroed map is empty. */
struct sr_perf_map {
    SR_ARRAY(struct sr_perf_map_line) lines;
    uint64_t read_bytes;
    size_t old_count; /* Of the lines from before the last update. */
    bool in_long_line;
    bool is_behind; /* That update left some for the next. */
};

/* Reads the whole lines that are new, or some megabytes of them, and skips the malformed ones. */
void sr_perf_map_update(struct sr_perf_map *map, const struct sr_source *source);
/* The last line that covers an address, of those from index `first` to before `end`; or NULL. */
const struct sr_perf_map_line *sr_perf_map_find(const struct sr_perf_map *map, uint64_t address,
                                                size_t first, size_t end);
/* For the caller to free. NULL for no line, or if another has taken its place in the file. */
char *sr_perf_map_name(const struct sr_perf_map_line *line, const struct sr_source *source);
void sr_perf_map_free(struct sr_perf_map *map);

#endif
