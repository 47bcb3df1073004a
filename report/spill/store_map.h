/* A hash map of numbers that lives in a store, for more keys than memory should hold. */
#ifndef SR_REPORT_SPILL_STORE_MAP_H
#define SR_REPORT_SPILL_STORE_MAP_H

#include "report/spill/store.h"

/* Zeroed, it is empty. */
struct sr_store_map {
    struct sr_store slots; /* It notes any failure. */
    uint64_t count, slot_count;
};

/* 0 if the key is absent. */
uint64_t sr_store_map_get(struct sr_store_map *map, uint64_t key);
/* The value is not 0. False after a failure. */
bool sr_store_map_set(struct sr_store_map *map, uint64_t key, uint64_t value);

#endif
