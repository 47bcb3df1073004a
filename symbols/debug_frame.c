#include "symbols/debug_frame.h"

#include <elf.h>
#include <string.h>
#include <zlib.h>
#include <zstd.h>

#define MAX_SECTION_BYTES (6U << 20)
#define COMPRESSED_BY_ZSTD 2
#define CIE_ID UINT32_MAX
#define VERSION_AT 8

struct debug_record {
    uint32_t length, cie;
    uint64_t start, size; /* Only in an FDE. */
};

static bool unpack(struct sr_debug_frame *frames)
{
    const uint8_t *packed = frames->bytes + sizeof(Elf64_Chdr);
    size_t packed_size = frames->size - sizeof(Elf64_Chdr);
    Elf64_Chdr header;
    uint8_t *bytes;
    uLongf size;
    bool ok;

    if (frames->size < sizeof(header))
        return false;
    memcpy(&header, frames->bytes, sizeof(header));
    if (header.ch_size > MAX_SECTION_BYTES || !(bytes = malloc(header.ch_size + 1)))
        return false;
    size = header.ch_size;
    if (header.ch_type == COMPRESSED_BY_ZSTD)
        ok = ZSTD_decompress(bytes, size, packed, packed_size) == size;
    else
        ok = uncompress(bytes, &size, packed, packed_size) == Z_OK;
    free(frames->bytes);
    frames->bytes = bytes;
    frames->size = size;
    return ok;
}

/* Version 4 has the sizes of an address and a segment after the augmentation, which is empty or
 * "S". The zeros left at the end are instructions that do nothing. */
static void rewrite_cie(uint8_t *cie, size_t size)
{
    uint8_t *text_end = memchr(cie + VERSION_AT, '\0', size - VERSION_AT), *end = cie + size;

    memset(cie + 4, 0, 4);
    if (size == VERSION_AT || cie[VERSION_AT] != 4 || !text_end || end - text_end < 3)
        return;
    cie[VERSION_AT] = 3;
    memmove(text_end + 1, text_end + 3, (size_t)(end - text_end - 3));
    memset(end - 2, 0, 2);
}

static bool rewrite_fde(struct sr_debug_frame *frames, uint32_t at, uint64_t bias)
{
    struct sr_debug_fde entry;
    struct debug_record record;

    memcpy(&record, frames->bytes + at, sizeof(record));
    /* The linker leaves the records of the functions that it drops, at address 0. */
    if (record.cie >= at || !record.start || record.size > UINT32_MAX)
        return true;
    entry = (struct sr_debug_fde){record.start, (uint32_t)record.size, at};
    record.cie = at + 4 - record.cie;
    record.start += bias;
    memcpy(frames->bytes + at, &record, sizeof(record));
    return sr_array_push(&frames->records, entry);
}

static int compare_records(const void *left, const void *right)
{
    const struct sr_debug_fde *a = left, *b = right;

    return (a->start > b->start) - (a->start < b->start);
}

static void load(struct sr_debug_frame *frames, const struct sr_source *source,
                 const struct sr_elf *elf, uint64_t bias)
{
    struct sr_extent section = elf->debug_frame;
    uint32_t head[2];

    if (!section.size || section.size > MAX_SECTION_BYTES ||
        !(frames->bytes = malloc(section.size)))
        return;
    frames->size = sr_source_read(source, section.offset, frames->bytes, section.size);
    if (elf->debug_frame_is_packed && !unpack(frames))
        return;
    for (uint32_t at = 0; frames->size - at >= sizeof(head); at += head[0] + 4) {
        memcpy(head, frames->bytes + at, sizeof(head));
        if (head[0] > frames->size - at - 4)
            break;
        if (head[0] >= 4 && head[1] == CIE_ID)
            rewrite_cie(frames->bytes + at, head[0] + 4);
        else if (head[0] + 4 >= sizeof(struct debug_record) && !rewrite_fde(frames, at, bias))
            break;
    }
    sr_array_sort(&frames->records, compare_records);
}

static int compare_to_address(const void *key, const void *item)
{
    const struct sr_debug_fde *record = item;
    uint64_t address = *(const uint64_t *)key;

    return address < record->start ? -1 : address - record->start >= record->size;
}

bool sr_debug_frame_find(struct sr_debug_frame *frames, const struct sr_source *source,
                         const struct sr_elf *elf, uint64_t bias, uint64_t address,
                         struct sr_fde *fde)
{
    const struct sr_debug_fde *found;
    struct sr_source rewritten;
    struct debug_record record;

    if (!frames->is_loaded)
        load(frames, source, elf, bias);
    frames->is_loaded = true;
    if (!frames->records.count ||
        !(found = bsearch(&address, frames->records.items, frames->records.count, sizeof(*found),
                          compare_to_address)))
        return false;
    memcpy(&record, frames->bytes + found->offset, sizeof(record));
    rewritten = sr_source_of_buffer(frames->bytes, frames->size);
    fde->address = SR_DEBUG_FRAME_ADDRESS + found->offset;
    return sr_cie_read(&rewritten, found->offset + 4 - record.cie, fde);
}

size_t sr_debug_frame_size_bytes(const struct sr_debug_frame *frames)
{
    return frames->size + frames->records.capacity * sizeof(*frames->records.items);
}

void sr_debug_frame_free(struct sr_debug_frame *frames)
{
    free(frames->bytes);
    sr_array_free(&frames->records);
}
