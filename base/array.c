#include "base/array.h"

#include <stdint.h>
#include <string.h>

bool sr_array_grow(void *items, size_t *capacity, size_t needed, size_t item_bytes)
{
    size_t grown = SR_MAX(SR_MAX(needed, *capacity + *capacity / 2), 4);
    void *block;

    if (grown > SIZE_MAX / 2 / item_bytes)
        return false;
    memcpy(&block, items, sizeof(block));
    block = realloc(block, grown * item_bytes);
    if (!block)
        return false;
    memcpy(items, &block, sizeof(block));
    *capacity = grown;
    return true;
}
