#include "symbols/eh_frame.h"

#include <string.h>

#define MAX_BUILT_ENTRIES (1U << 19)
#define MAX_RECORDS (1U << 21)
#define CIE_PREFIX_BYTES 48

/* What every linker writes: version 1, a relative pointer, a count, and a table of pairs. */
static const uint8_t table_format[4] = {1, 0x1b, 0x03, 0x3b};

struct eh_record {
    uint32_t length, to_cie; /* The second is 0 in a CIE. */
    int32_t to_start;
};

static bool load_table(struct sr_fde_index *index, const struct sr_source *source,
                       struct sr_extent section)
{
    struct {
        uint8_t format[4];
        uint32_t to_eh_frame, count;
    } header;

    if (section.size < sizeof(header) ||
        sr_source_read(source, section.offset, &header, sizeof(header)) != sizeof(header) ||
        memcmp(header.format, table_format, sizeof(table_format)) != 0)
        return false;
    index->base = section.address;
    index->table_offset = section.offset + sizeof(header);
    index->count = SR_MIN(header.count, (section.size - sizeof(header)) / 8);
    return true;
}

static int compare_entries(const void *left, const void *right)
{
    const struct sr_fde_entry *a = left, *b = right;

    if (a->start != b->start)
        return a->start < b->start ? -1 : 1;
    return (a->fde > b->fde) - (a->fde < b->fde);
}

/* This takes starts to be relative and 32 bits wide. If one is not, libunwind finds that the
 * record does not cover the address. */
static void build_table(struct sr_fde_index *index, const struct sr_source *source,
                        struct sr_extent section)
{
    uint64_t at = 0, size = SR_MIN(section.size, INT32_MAX);
    struct eh_record record;

    for (size_t seen = 0; at < size && seen < MAX_RECORDS; seen++) {
        struct sr_fde_entry entry;

        if (sr_source_read(source, section.offset + at, &record, sizeof(record)) != sizeof(record))
            break;
        entry.start = (int32_t)((uint32_t)record.to_start + (uint32_t)at + 8);
        entry.fde = (int32_t)at;
        if (record.length && record.to_cie &&
            (index->built.count == MAX_BUILT_ENTRIES || !sr_array_push(&index->built, entry)))
            break;
        at += (uint64_t)record.length + 4;
    }
    sr_array_sort(&index->built, compare_entries);
    index->base = section.address;
    index->count = index->built.count;
}

static bool read_entry(const struct sr_fde_index *index, const struct sr_source *source,
                       uint64_t position, struct sr_fde_entry *entry)
{
    if (index->built.count) {
        *entry = index->built.items[position];
        return true;
    }
    return sr_source_read(source, index->table_offset + position * sizeof(*entry), entry,
                          sizeof(*entry)) == sizeof(*entry);
}

static const uint8_t *skip_number(const uint8_t *at)
{
    while (*at & 0x80)
        at++;
    return at + 1;
}

/* A CIE starts: length, 0, version, augmentation text, two alignments, the return column. */
bool sr_cie_read(const struct sr_source *source, uint64_t offset, struct sr_fde *fde)
{
    uint8_t bytes[CIE_PREFIX_BYTES + 8] = {0}; /* The zeros at the end stop every scan. */
    const char *augmentation = (const char *)bytes + 9;
    const uint8_t *column;
    struct eh_record record;

    sr_source_read(source, offset, bytes, CIE_PREFIX_BYTES);
    memcpy(&record, bytes, sizeof(record));
    if (record.length == UINT32_MAX || record.to_cie || (bytes[8] != 1 && bytes[8] != 3))
        return false;
    column = skip_number(skip_number(bytes + 9 + strlen(augmentation) + 1));
    fde->return_column = *column;
    fde->is_signal_frame = strchr(augmentation, 'S');
    return column < bytes + CIE_PREFIX_BYTES && *column < 0x80;
}

static bool read_fde(const struct sr_source *source, const struct sr_elf *elf, struct sr_fde *fde)
{
    struct eh_record record;
    uint64_t offset;

    return sr_elf_offset_of(elf, fde->address, &offset) &&
           sr_source_read(source, offset, &record, sizeof(record)) == sizeof(record) &&
           record.length != UINT32_MAX && record.to_cie && record.to_cie <= INT32_MAX &&
           sr_elf_offset_of(elf, fde->address + 4 - record.to_cie, &offset) &&
           sr_cie_read(source, offset, fde);
}

bool sr_fde_find(struct sr_fde_index *index, const struct sr_source *source,
                 const struct sr_elf *elf, uint64_t address, struct sr_fde *fde)
{
    uint64_t low = 0, high;

    if (!index->is_loaded && !load_table(index, source, elf->eh_frame_hdr))
        build_table(index, source, elf->eh_frame);
    index->is_loaded = true;
    for (high = index->count; low < high;) {
        uint64_t middle = low + (high - low) / 2;
        struct sr_fde_entry entry;

        if (!read_entry(index, source, middle, &entry))
            return false;
        if (entry.start <= (int64_t)(address - index->base)) {
            fde->address = index->base + (uint64_t)(int64_t)entry.fde;
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return low && read_fde(source, elf, fde);
}

void sr_fde_index_free(struct sr_fde_index *index)
{
    sr_array_free(&index->built);
}
