#include "symbols/debug_file.h"

#include "base/error.h"
#include "base/units.h"

#include <limits.h>
#include <lzma.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define DEBUG_FOLDER "/usr/lib/debug"
#define MAX_CHECKSUMMED_BYTES (UINT64_C(1) << 30)

struct debug_search {
    const struct sr_elf *elf;
    char link[NAME_MAX + 1];
    uint32_t checksum;
};

static bool has_checksum(const struct sr_source *source, uint32_t expected)
{
    uint8_t block[32768];
    uint32_t checksum = 0;
    uint64_t offset = 0;
    size_t got;

    while (offset < MAX_CHECKSUMMED_BYTES &&
           (got = sr_source_read(source, offset, block, sizeof(block)))) {
        checksum = lzma_crc32(block, got, checksum);
        offset += got;
    }
    return checksum == expected;
}

static bool is_wanted(const struct debug_search *search, int fd)
{
    struct sr_source source = sr_source_of_fd(fd);
    struct sr_elf candidate;

    if (!sr_elf_parse(&source, &candidate) || !candidate.symtab.symbols.size)
        return false;
    if (search->elf->build_id_bytes)
        return sr_elf_has_build_id(&candidate, search->elf->build_id, search->elf->build_id_bytes);
    return has_checksum(&source, search->checksum);
}

SR_PRINTF(2, 3) static int try_path(const struct debug_search *search, const char *format, ...)
{
    char path[PATH_MAX];
    va_list arguments;
    int length, fd;

    va_start(arguments, format);
    length = vsnprintf(path, sizeof(path), format, arguments);
    va_end(arguments);
    fd = length < (int)sizeof(path) ? sr_open_regular(path, 0) : -1;
    if (fd < 0 || is_wanted(search, fd))
        return fd;
    close(fd);
    return -1;
}

static int try_build_id(const struct debug_search *search, const char *root)
{
    char hex[2 * SR_MAX_BUILD_ID_BYTES + 1];

    if (!search->elf->build_id_bytes)
        return -1;
    sr_store_hex(hex, search->elf->build_id, search->elf->build_id_bytes);
    return try_path(search, "%s" DEBUG_FOLDER "/.build-id/%.2s/%s.debug", root, hex, hex + 2);
}

/* The section is a file name, padding to four bytes, and a CRC-32. */
static bool read_link(const struct sr_source *source, struct debug_search *search)
{
    struct sr_extent section = search->elf->debuglink;
    uint8_t bytes[4];

    if (section.size < 8 || section.size - 4 > NAME_MAX ||
        sr_source_read(source, section.offset + section.size - 4, bytes, 4) != 4)
        return false;
    sr_source_read(source, section.offset, search->link, (size_t)section.size - 4);
    for (int i = 0; i < 4; i++)
        search->checksum = search->checksum << 8 | bytes[search->elf->is_big_endian ? i : 3 - i];
    return search->link[0] && !strchr(search->link, '/');
}

int sr_debug_file_open(const struct sr_source *source, const struct sr_elf *elf, const char *root,
                       const char *path)
{
    struct debug_search search = {.elf = elf};
    const char *slash = strrchr(path, '/');
    int folder = slash ? (int)(slash - path) : 0;
    int fd = try_build_id(&search, root);

    if (fd >= 0 || !slash || !read_link(source, &search))
        return fd;
    fd = try_path(&search, "%s%.*s/%s", root, folder, path, search.link);
    if (fd < 0)
        fd = try_path(&search, "%s%.*s/.debug/%s", root, folder, path, search.link);
    if (fd < 0)
        fd = try_path(&search, "%s" DEBUG_FOLDER "%.*s/%s", root, folder, path, search.link);
    return fd;
}
