/* Each eight words have a byte that says which are not zero. Each of those has a byte that says
 * which of its own are not, and then those. */
#include "report/spill/zeros.h"

#include <stdint.h>
#include <string.h>

#define WORD_BYTES 8
#define GROUP_BYTES 64

size_t sr_squeeze_zeros(unsigned char *out, const unsigned char *bytes, size_t size)
{
    unsigned char *at = out, *words = out;

    for (size_t offset = 0; offset < size; offset += WORD_BYTES) {
        unsigned char *mask;
        unsigned kept = 0;
        uint64_t word;

        if (offset % GROUP_BYTES == 0)
            *(words = at++) = 0;
        memcpy(&word, bytes + offset, WORD_BYTES);
        if (!word)
            continue;
        *words |= (unsigned char)(1U << (offset / WORD_BYTES % 8));
        mask = at++;
#pragma GCC unroll 8
        for (unsigned i = 0; i < WORD_BYTES; i++, word >>= 8) {
            unsigned is_kept = (word & 0xff) != 0;

            *at = (unsigned char)word;
            at += is_kept;
            kept |= is_kept << i;
        }
        *mask = (unsigned char)kept;
    }
    return (size_t)(at - out);
}

void sr_restore_zeros(unsigned char *out, const unsigned char *squeezed, size_t size)
{
    memset(out, 0, size);
    for (size_t offset = 0; offset < size; offset += GROUP_BYTES) {
        for (unsigned words = *squeezed++; words; words &= words - 1) {
            unsigned kept = *squeezed++;
            uint64_t word = 0;

#pragma GCC unroll 8
            for (unsigned i = 0; i < WORD_BYTES; i++) {
                uint64_t is_kept = kept >> i & 1;

                word |= (*squeezed & (0 - is_kept)) << (8 * i);
                squeezed += is_kept;
            }
            memcpy(out + offset + (size_t)__builtin_ctz(words) * WORD_BYTES, &word, WORD_BYTES);
        }
    }
}
