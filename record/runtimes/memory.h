/* Small reads of a runtime's memory. Each gives 0, or false, where there is none. */
#ifndef SR_RECORD_RUNTIMES_MEMORY_H
#define SR_RECORD_RUNTIMES_MEMORY_H

#include "base/map.h"
#include "record/runtimes/source.h"

/* An unsigned number of up to 8 bytes. */
uint64_t sr_runtime_number(const struct sr_runtime *runtime, uint64_t address, size_t size);

static inline uint64_t sr_runtime_word(const struct sr_runtime *runtime, uint64_t address)
{
    return sr_runtime_number(runtime, address, sizeof(uint64_t));
}

/* A C string, cut to fit. */
bool sr_runtime_text(const struct sr_runtime *runtime, uint64_t address, char *text, size_t size);
/* `count` characters of Latin-1, or of UTF-16 if `is_wide`, as UTF-8 that is cut to fit. */
bool sr_runtime_characters(const struct sr_runtime *runtime, uint64_t address, size_t count,
                           bool is_wide, char *text, size_t size);

/* The start of a structure, read at once. */
struct sr_fields {
    size_t size;
    uint8_t bytes[512];
};

bool sr_fields_read(const struct sr_runtime *runtime, uint64_t address, size_t size,
                    struct sr_fields *fields);
uint64_t sr_fields_number(const struct sr_fields *fields, uint64_t offset, size_t size);

static inline uint64_t sr_fields_word(const struct sr_fields *fields, uint64_t offset)
{
    return sr_fields_number(fields, offset, sizeof(uint64_t));
}

/* For a cache whose values are pointers from malloc. */
void sr_map_free_with_values(struct sr_map *map);

#endif
