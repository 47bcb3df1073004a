/* An array of bytes, all zero until written, of which only the pages in recent use are in memory.
 * The rest are in a temporary file; or in memory too, if none can be written. */
#ifndef SR_REPORT_SPILL_STORE_H
#define SR_REPORT_SPILL_STORE_H

#include "base/error.h"

#include <stdint.h>
#include <stdio.h>

/* Zeroed, it is empty. */
struct sr_store {
    uint64_t size;         /* Where the furthest write ended. */
    struct sr_error error; /* Why an access failed, if its kind is set. All later ones fail too. */
    /* Private. */
    struct sr_store_page **pages;
    size_t page_count;
    FILE *file;
    uint64_t pages_in_file;
    bool cannot_spill;
};

bool sr_store_write(struct sr_store *store, uint64_t offset, const void *bytes, size_t size);
/* Gives zeros after a failure. */
bool sr_store_read(struct sr_store *store, uint64_t offset, void *bytes, size_t size);
/* Passes on the failure of any access so far. */
SR_MUST_CHECK bool sr_store_check(const struct sr_store *store, struct sr_error *err);
/* Leaves it empty. */
void sr_store_free(struct sr_store *store);

static inline bool sr_store_append(struct sr_store *store, const void *bytes, size_t size)
{
    return sr_store_write(store, store->size, bytes, size);
}

#endif
