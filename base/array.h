/* Growable arrays. A zeroed array is empty; growing moves its items. */
#ifndef SR_BASE_ARRAY_H
#define SR_BASE_ARRAY_H

#include <stdbool.h>
#include <stddef.h>
#include <stdlib.h>

#define SR_COUNT(fixed_array) (sizeof(fixed_array) / sizeof((fixed_array)[0]))
#define SR_MIN(a, b) ((a) < (b) ? (a) : (b))
#define SR_MAX(a, b) ((a) > (b) ? (a) : (b))

#define SR_ARRAY(type)   \
    struct {             \
        type *items;     \
        size_t count;    \
        size_t capacity; \
    }

/* Makes room for `extra` more items. False, with the array unchanged, if memory ran out. */
#define sr_array_reserve(array, extra)                                            \
    ((array)->capacity - (array)->count >= (size_t)(extra) ||                     \
     sr_array_grow(&(array)->items, &(array)->capacity, (array)->count + (extra), \
                   sizeof(*(array)->items)))

/* Appends a value, which may read the count from before. False if memory ran out. */
#define sr_array_push(array, ...)  \
    (sr_array_reserve(array, 1) && \
     ((array)->items[(array)->count] = (__VA_ARGS__), (array)->count++, true))

#define sr_array_sort(array, compare)                                                         \
    ((array)->count ? qsort((array)->items, (array)->count, sizeof(*(array)->items), compare) \
                    : (void)0)

#define sr_array_free(array) \
    (free((array)->items), (array)->items = NULL, (array)->count = (array)->capacity = 0)

/* For the macros above. `items` is the address of the array's pointer. */
bool sr_array_grow(void *items, size_t *capacity, size_t needed, size_t item_bytes);

#endif
