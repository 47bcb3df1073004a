/* Finds the unwind record (FDE) for an address. Interpreting it is libunwind's job. */
#ifndef SR_SYMBOLS_EH_FRAME_H
#define SR_SYMBOLS_EH_FRAME_H

#include "base/array.h"
#include "symbols/elf_file.h"

/* The layout of .eh_frame_hdr's table: both count from one base address. */
struct sr_fde_entry {
    int32_t start, fde;
};

/* A zeroed index is ready for use. */
struct sr_fde_index {
    bool is_loaded;
    uint64_t base;
    uint64_t count, table_offset;        /* Of the file's own table. */
    SR_ARRAY(struct sr_fde_entry) built; /* For a file without one, as static programs are. */
};

struct sr_fde {
    uint64_t address;
    uint64_t return_column; /* The register that holds the return address; unchecked. */
    bool is_signal_frame;
};

/* The last record that starts at or before a linked address, which it need not cover. The file
 * must have this machine's byte order. */
bool sr_fde_find(struct sr_fde_index *index, const struct sr_source *source,
                 const struct sr_elf *elf, uint64_t address, struct sr_fde *fde);
void sr_fde_index_free(struct sr_fde_index *index);
/* Fills in what a record's CIE, which is at this offset, says of it. */
bool sr_cie_read(const struct sr_source *source, uint64_t offset, struct sr_fde *fde);

#endif
