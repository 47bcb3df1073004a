#include "format/header.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

const char *const sr_fact_names[] = {"kernel_stacks", "user_stacks", "context",         "timers",
                                     "iowait",        "throttling",  "task_throttling", "snapshot",
                                     "attributes",    "wall_clock",  "steal",           "vectors",
                                     "migrations",    "wakings",     "lateness",        NULL};

static size_t find(const struct sr_header *header, const char *key)
{
    size_t index = 0;

    while (index < header->property_count && strcmp(header->properties[index].key, key) != 0)
        index++;
    return index;
}

bool sr_header_set(struct sr_header *header, const char *key, const char *value)
{
    size_t index = find(header, key);
    struct sr_property property = {{0}, {0}};

    if (index == SR_MAX_PROPERTIES || strlen(key) > SR_MAX_PROPERTY_KEY_BYTES)
        return false;
    memcpy(property.key, key, strlen(key));
    memcpy(property.value, value, strnlen(value, SR_MAX_PROPERTY_BYTES));
    header->properties[index] = property;
    header->property_count += index == header->property_count;
    return true;
}

void sr_header_set_made_by(struct sr_header *header, const char *command, int64_t source_start_ns)
{
    char value[SR_MAX_PROPERTY_BYTES + 1];

    snprintf(value, sizeof(value), "%s %" PRId64, command, source_start_ns);
    sr_header_set(header, "made_by", value);
}

const char *sr_header_get(const struct sr_header *header, const char *key)
{
    size_t index = find(header, key);

    return index < header->property_count ? header->properties[index].value : NULL;
}
