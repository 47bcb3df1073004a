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
    bool in_long_line;
};

/* Reads the whole lines that are new, and skips the malformed ones. */
void sr_perf_map_update(struct sr_perf_map *map, const struct sr_source *source);
/* The last name given to an address, or NULL. The caller frees it. */
char *sr_perf_map_name(const struct sr_perf_map *map, const struct sr_source *source,
                       uint64_t address);
void sr_perf_map_free(struct sr_perf_map *map);

#endif
