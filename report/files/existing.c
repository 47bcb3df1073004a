#include "report/files/existing.h"

#include "base/system.h"
#include "format/reader.h"
#include "report/files/unwrap.h"

#include <errno.h>
#include <string.h>
#include <zstd.h>

/* A table of `rep export` is in zstd's format, as a packed trace would be. */
static bool is_exported_table(const unsigned char *head, size_t size)
{
    static const char heading[] = "host,trace,wall_time,";
    char text[sizeof(heading) - 1];
    ZSTD_DStream *stream = ZSTD_createDStream();
    ZSTD_outBuffer unpacked = {text, sizeof(text), 0};

    if (stream)
        ZSTD_decompressStream(stream, &unpacked, &(ZSTD_inBuffer){head, size, 0});
    ZSTD_freeDStream(stream);
    return unpacked.pos == sizeof(text) && memcmp(text, heading, sizeof(text)) == 0;
}

static bool may_be_trace(const unsigned char *head, size_t size)
{
    switch (sr_file_kind_of(head, size)) {
    case SR_FILE_EMPTY:
    case SR_FILE_PROGRAM:
    case SR_FILE_OWN_PERFETTO:
    case SR_FILE_PAGE:
    case SR_FILE_JSON:
    case SR_FILE_EVENT_TEXT:
    case SR_FILE_TEXT:
    case SR_FILE_WIDE_TEXT:
    case SR_FILE_UNKNOWN:
        return sr_reader_finds_chunk(head, size);
    default:
        return !is_exported_table(head, size);
    }
}

static void examine(FILE *file, struct sr_existing *out)
{
    unsigned char head[SR_KIND_BYTES];
    size_t size = fread(head, 1, sizeof(head), file);
    struct sr_reader *reader = NULL;
    const char *made_by = NULL;
    struct sr_error ignored;

    /* A profile for pprof is in gzip's format too. */
    if (sr_file_kind_of(head, size) == SR_FILE_GZIP && fseeko(file, 0, SEEK_SET) == 0)
        size = sr_unwrap_peek(file, SR_PACKED_GZIP, UINT64_MAX, head, sizeof(head));
    else if (sr_reader_open(file, &reader, &ignored) && sr_reader_status(reader)->finished &&
             sr_reader_status(reader)->recording_count == 1)
        made_by = sr_header_get(sr_reader_header(reader), "made_by");
    out->kind = made_by                              ? SR_EXISTING_DERIVED
                : reader || may_be_trace(head, size) ? SR_EXISTING_ORIGINAL
                                                     : SR_EXISTING_OTHER;
    snprintf(out->made_by, sizeof(out->made_by), "%s", made_by ? made_by : "");
    sr_reader_free(reader);
}

bool sr_existing_examine(const char *path, struct sr_existing *out, struct sr_error *err)
{
    struct stat status;
    bool exists = stat(path, &status) == 0;
    FILE *file;

    *out = (struct sr_existing){exists ? SR_EXISTING_OTHER : SR_EXISTING_NOTHING, ""};
    /* Opening a FIFO would wait. */
    if (exists ? !S_ISREG(status.st_mode) : errno == ENOENT)
        return true;
    if (!(file = fopen(path, "rb")))
        return sr_fail_errno(err, "cannot tell whether %s is a trace", path);
    if (sr_is_locked(file))
        out->kind = SR_EXISTING_RECORDING;
    else
        examine(file, out);
    fclose(file);
    return true;
}
