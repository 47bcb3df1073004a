/* Runtimes keep their names in other encodings than a trace does. */
#ifndef SR_RECORD_RUNTIMES_UTF8_H
#define SR_RECORD_RUNTIMES_UTF8_H

#include <stddef.h>
#include <stdint.h>

/* Writes a code point, and returns how many bytes that took: four at most. */
static inline size_t sr_utf8_put(char *out, uint32_t point)
{
    size_t size = point < 0x80 ? 1 : point < 0x800 ? 2 : point < 0x10000 ? 3 : 4;

    for (size_t i = size - 1; i; i--, point >>= 6)
        out[i] = (char)(0x80 | (point & 0x3f));
    *out = (char)(size == 1 ? point : 0xf00U >> size | point);
    return size;
}

#endif
