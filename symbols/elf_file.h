/* The headers of an ELF file: what unwinding and naming need, as plain data. */
#ifndef SR_SYMBOLS_ELF_FILE_H
#define SR_SYMBOLS_ELF_FILE_H

#include "format/limits.h"
#include "symbols/source.h"

#define SR_ELF_MAX_EXTENTS 16

/* A part of the file, and its address as linked. A size of 0 means that there is none. */
struct sr_extent {
    uint64_t offset, address, size;
};

struct sr_elf_symbols {
    struct sr_extent symbols, strings;
};

/* Go's sections. Every Go program has `data`. */
struct sr_elf_go {
    struct sr_extent table, module, data;
};

struct sr_elf {
    bool is_64_bit, is_big_endian;
    uint32_t machine;
    uint64_t entry;
    uint32_t build_id_bytes;
    uint8_t build_id[SR_MAX_BUILD_ID_BYTES];

    size_t segment_count, code_section_count;
    struct sr_extent segments[SR_ELF_MAX_EXTENTS]; /* The loadable ones. */
    bool segment_is_code[SR_ELF_MAX_EXTENTS];
    struct sr_extent code_sections[SR_ELF_MAX_EXTENTS];
    bool is_debug_file; /* It has no code, and its segments' offsets are worked out. */

    struct sr_extent eh_frame_hdr, eh_frame, debuglink, mini_debug_info;
    struct sr_extent debug_frame, relocations, relocated_constants;
    bool debug_frame_is_packed;
    struct sr_elf_go go;
    struct sr_elf_symbols symtab, dynsym;
};

/* False, with `elf` zeroed, if the source is no ELF file. */
bool sr_elf_parse(const struct sr_source *source, struct sr_elf *elf);

/* The linked address of the code at an offset in the file. */
bool sr_elf_address_of(const struct sr_elf *elf, uint64_t offset, uint64_t *address);
bool sr_elf_offset_of(const struct sr_elf *elf, uint64_t address, uint64_t *offset);
/* What a mapping of its code, from `offset` in the file, adds to linked addresses. */
bool sr_elf_bias_of(const struct sr_elf *elf, uint64_t start, uint64_t end, uint64_t offset,
                    uint64_t *bias);
/* False if the file has none. */
bool sr_elf_has_build_id(const struct sr_elf *elf, const uint8_t *build_id, size_t size);

/* What rec stores for a binary without a build id: this, and four bytes of hash. */
#define SR_MADE_UP_ID_PREFIX "none"
#define SR_MADE_UP_ID_BYTES 8
bool sr_build_id_is_made_up(const uint8_t *build_id, size_t size);

#endif
