/* Unwind records that are only in .debug_frame, as -fno-asynchronous-unwind-tables leaves them.
 * The section is rewritten in memory in the form of .eh_frame, which is all that libunwind reads
 * remotely, and is given an address of its own. */
#ifndef SR_SYMBOLS_DEBUG_FRAME_H
#define SR_SYMBOLS_DEBUG_FRAME_H

#include "symbols/eh_frame.h"

#define SR_DEBUG_FRAME_ADDRESS (UINT64_C(1) << 61)

struct sr_debug_fde {
    uint64_t start;
    uint32_t size, offset;
};

/* A zeroed one is ready for use. */
struct sr_debug_frame {
    bool is_loaded;
    uint8_t *bytes;
    size_t size;
    SR_ARRAY(struct sr_debug_fde) records;
};

/* The record that covers a linked address, in a 64-bit file of this machine's byte order. `bias` is
 * added to the addresses in the records, and must be the same in every call. */
bool sr_debug_frame_find(struct sr_debug_frame *frames, const struct sr_source *source,
                         const struct sr_elf *elf, uint64_t bias, uint64_t address,
                         struct sr_fde *fde);
size_t sr_debug_frame_size_bytes(const struct sr_debug_frame *frames);
void sr_debug_frame_free(struct sr_debug_frame *frames);

#endif
