/* Finds the one file to read in a zip archive, by way of its central directory. */
#include "base/array.h"
#include "report/files/unwrap.h"

#include <string.h>
#include <sys/types.h>

#define END_BYTES 22
#define MAX_COMMENT_BYTES 65535
#define LOCATOR_BYTES 20
#define WIDE_END_BYTES 56
#define ENTRY_BYTES 46
#define LOCAL_BYTES 30
#define WIDE_FIELDS_ID 1
#define MAX_ENTRIES 4096
#define PEEK_BYTES 4096

enum {
    METHOD_STORED = 0,
    METHOD_DEFLATE = 8,
};

struct zip_entry {
    char name[256];
    bool is_file, encrypted;
    unsigned method;
    uint32_t crc;
    uint64_t size, packed_size, offset;
};

static uint64_t load(const unsigned char *bytes, size_t size)
{
    uint64_t value = 0;

    while (size--)
        value = value << 8 | bytes[size];
    return value;
}

static bool read_at(const struct sr_unwrap *job, uint64_t offset, void *bytes, size_t size)
{
    return offset <= job->size && fseeko(job->from, (off_t)offset, SEEK_SET) == 0 &&
           fread(bytes, 1, size, job->from) == size;
}

static bool read_record(const struct sr_unwrap *job, uint64_t offset, const char *signature,
                        unsigned char *bytes, size_t size)
{
    return read_at(job, offset, bytes, size) && memcmp(bytes, signature, 4) == 0;
}

static bool find_directory(const struct sr_unwrap *job, uint64_t *offset, uint64_t *count)
{
    unsigned char tail[END_BYTES + MAX_COMMENT_BYTES], locator[LOCATOR_BYTES], wide[WIDE_END_BYTES];
    size_t size = (size_t)SR_MIN(job->size, sizeof(tail));

    if (size < END_BYTES || !read_at(job, job->size - size, tail, size))
        return false;

    size_t end = size - END_BYTES;

    while (memcmp(tail + end, "PK\5\6", 4) != 0)
        if (end-- == 0)
            return false;
    *count = load(tail + end + 10, 2);
    *offset = load(tail + end + 16, 4);
    if (read_record(job, job->size - size + end - LOCATOR_BYTES, "PK\6\7", locator,
                    sizeof(locator)) &&
        read_record(job, load(locator + 8, 8), "PK\6\6", wide, sizeof(wide))) {
        *count = load(wide + 32, 8);
        *offset = load(wide + 48, 8);
    }
    return true;
}

/* A size or an offset that is all ones stands in an extra field, in this order. */
static void read_wide_fields(const struct sr_unwrap *job, uint64_t offset, uint64_t end,
                             struct zip_entry *entry)
{
    uint64_t *const fields[] = {&entry->size, &entry->packed_size, &entry->offset};
    unsigned char bytes[8];

    for (int tries = 0; tries < 16 && offset + 4 <= end && read_at(job, offset, bytes, 4);
         tries++) {
        if (load(bytes, 2) == WIDE_FIELDS_ID) {
            for (size_t i = 0; i < SR_COUNT(fields); i++)
                if (*fields[i] == UINT32_MAX && fread(bytes, 1, 8, job->from) == 8)
                    *fields[i] = load(bytes, 8);
            return;
        }
        offset += 4 + load(bytes + 2, 2);
    }
}

/* Moves *offset to the next entry. */
static bool read_entry(const struct sr_unwrap *job, uint64_t *offset, struct zip_entry *entry)
{
    unsigned char bytes[ENTRY_BYTES];

    if (!read_record(job, *offset, "PK\1\2", bytes, sizeof(bytes)))
        return false;
    *entry = (struct zip_entry){
        .encrypted = bytes[8] & 1,
        .method = (unsigned)load(bytes + 10, 2),
        .crc = (uint32_t)load(bytes + 16, 4),
        .packed_size = load(bytes + 20, 4),
        .size = load(bytes + 24, 4),
        .offset = load(bytes + 42, 4),
    };

    size_t name_size = (size_t)load(bytes + 28, 2);
    uint64_t extra = *offset + ENTRY_BYTES + name_size, extra_end = extra + load(bytes + 30, 2);

    name_size = SR_MIN(name_size, sizeof(entry->name) - 1);
    if (!read_at(job, *offset + ENTRY_BYTES, entry->name, name_size))
        return false;
    entry->is_file = (!name_size || entry->name[name_size - 1] != '/') &&
                     strncmp(entry->name, "__MACOSX/", strlen("__MACOSX/")) != 0;
    read_wide_fields(job, extra, extra_end, entry);
    *offset = extra_end + load(bytes + 32, 2);
    return true;
}

static bool fail_as_damaged(struct sr_error *err)
{
    return sr_fail(err, SR_BAD_INPUT,
                   "the zip archive is cut short or damaged. Fetch it again, or try 'zip -FF'");
}

static bool seek_to_data(const struct sr_unwrap *job, const struct zip_entry *entry,
                         struct sr_error *err)
{
    unsigned char local[LOCAL_BYTES];

    if (entry->encrypted)
        return sr_fail(err, SR_UNSUPPORTED, "%s is encrypted; unzip it first", entry->name);
    if (entry->method != METHOD_STORED && entry->method != METHOD_DEFLATE)
        return sr_fail(err, SR_UNSUPPORTED,
                       "%s is packed by method %u, not deflate; unzip it first", entry->name,
                       entry->method);
    if (!read_record(job, entry->offset, "PK\3\4", local, sizeof(local)) ||
        fseeko(job->from, (off_t)(load(local + 26, 2) + load(local + 28, 2)), SEEK_CUR) != 0)
        return fail_as_damaged(err);
    return true;
}

static enum sr_packing packing_of(const struct zip_entry *entry)
{
    return entry->method == METHOD_STORED ? SR_PACKED_STORED : SR_PACKED_DEFLATE;
}

/* How well an entry fits, from 0. An archive may have a trace and the file that it was made of. */
static int rank_of(const struct sr_unwrap *job, const struct zip_entry *entry,
                   enum sr_file_kind wanted)
{
    unsigned char head[PEEK_BYTES];
    struct sr_error ignored;

    if (!seek_to_data(job, entry, &ignored))
        return 0;

    enum sr_file_kind kind = sr_file_kind_of(
        head, sr_unwrap_peek(job->from, packing_of(entry), entry->packed_size, head, sizeof(head)));

    if (kind == SR_FILE_TRACE)
        return wanted == SR_FILE_TRACE ? 3 : 0;
    if (!sr_file_is_foreign(kind) || kind > SR_FILE_EVENT_TEXT)
        return 0;
    return kind == SR_FILE_EVENT_TEXT ? 1 : 2;
}

static bool choose_entry(const struct sr_unwrap *job, enum sr_file_kind wanted,
                         struct zip_entry *chosen, struct sr_error *err)
{
    uint64_t offset, count;
    size_t files = 0;
    struct zip_entry rival = {0};
    int best = 0;

    if (!find_directory(job, &offset, &count))
        return fail_as_damaged(err);
    if (count > MAX_ENTRIES)
        return sr_fail(err, SR_BAD_INPUT, "the zip archive has over %d files; unzip it first",
                       MAX_ENTRIES);
    for (struct zip_entry entry; count; count--) {
        if (!read_entry(job, &offset, &entry))
            return fail_as_damaged(err);
        if (!entry.is_file)
            continue;

        int rank = rank_of(job, &entry, wanted);

        if (rank > best || files == 0)
            *chosen = entry;
        if (rank >= best)
            rival = rank == best && rank ? entry : (struct zip_entry){0};
        best = SR_MAX(best, rank);
        files++;
    }
    if (rival.is_file)
        return sr_fail(err, SR_BAD_INPUT,
                       "the zip archive holds several traces, such as %s and %s; unzip it and name "
                       "one",
                       chosen->name, rival.name);
    return best || files == 1 ||
           sr_fail(err, SR_BAD_INPUT, "the zip archive holds no trace that can be read in place");
}

bool sr_unwrap_zip(struct sr_unwrap *job, enum sr_file_kind wanted, struct sr_error *err)
{
    struct zip_entry entry = {0};

    if (!choose_entry(job, wanted, &entry, err) || !seek_to_data(job, &entry, err) ||
        !sr_unwrap_stream(job, packing_of(&entry), entry.packed_size, err))
        return false;
    if (!job->flaw && (job->written != entry.size || job->crc != entry.crc))
        job->flaw = "is damaged";
    return true;
}
