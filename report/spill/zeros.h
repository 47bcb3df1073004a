/* Leaves the zero bytes out of a block of records. Most of a record is small numbers and empty
 * slots, so it shrinks about fourfold, in less time than writing those bytes would take. */
#ifndef SR_REPORT_SPILL_ZEROS_H
#define SR_REPORT_SPILL_ZEROS_H

#include <stddef.h>

/* The room that squeezing needs. */
static inline size_t sr_squeezed_bound(size_t size)
{
    return size + size / 8 + size / 64 + 16;
}

/* `size` is a multiple of 8. Returns the size of what it made. */
size_t sr_squeeze_zeros(unsigned char *out, const unsigned char *bytes, size_t size);
/* `size` is the original's. One byte past the squeezed ones must be readable. */
void sr_restore_zeros(unsigned char *out, const unsigned char *squeezed, size_t size);

#endif
