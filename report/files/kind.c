#include "report/files/kind.h"

#include "base/array.h"
#include "format/reader.h"
#include "report/files/wire.h"

#include <string.h>

#define TAR_MAGIC_OFFSET 257
#define MAX_ATRACE_PREAMBLE_BYTES 1024
#define CHECKED_PACKETS 4

struct head {
    const unsigned char *bytes;
    size_t size;
};

static bool has_at(struct head head, size_t offset, const char *text, size_t size)
{
    return offset + size <= head.size && memcmp(head.bytes + offset, text, size) == 0;
}

static size_t count_of(struct head head, const char *text)
{
    size_t count = 0, size = strlen(text);

    for (size_t offset = 0; offset < head.size; offset++)
        count += head.bytes[offset] == (unsigned char)*text && has_at(head, offset, text, size);
    return count;
}

/* A trace is full of zstd's magic number, 28 b5 2f fd, which no change of encoding survives. */
static bool was_converted(struct head head)
{
    size_t newlines = count_of(head, "\n");

    if (newlines >= 3 && count_of(head, "\r\n") == newlines)
        return true;
    return !count_of(head, "(\xb5/\xfd") &&
           (count_of(head, "(\xef\xbf\xbd/") || count_of(head, "(\xc2\xb5/") ||
            count_of(head, "(?/?") || count_of(head, "(5/}") || !memchr(head.bytes, 0, head.size));
}

static bool is_text(struct head head)
{
    size_t odd = 0;

    for (size_t i = 0; i < head.size; i++)
        odd += head.bytes[i] < '\t' || (head.bytes[i] > '\r' && head.bytes[i] < '\033');
    return odd <= head.size / 100;
}

size_t sr_atrace_stream_offset(const unsigned char *bytes, size_t size)
{
    static const char mark[] = "TRACE:\n\x78";
    const struct head head = {bytes, size};

    /* atrace says what it is doing first. */
    for (size_t offset = 0; offset < MAX_ATRACE_PREAMBLE_BYTES; offset++)
        if (has_at(head, offset, mark, sizeof(mark) - 1) && offset + sizeof(mark) <= size &&
            (0x7800 + bytes[offset + sizeof(mark) - 1]) % 31 == 0)
            return offset + sizeof(mark) - 2;
    return 0;
}

/* A Perfetto trace has no magic number. It is a run of packets, each field 1 of a message. */
static bool is_perfetto(struct head head)
{
    struct sr_cursor rest = sr_cursor_of(head.bytes, head.size);
    size_t packets = 0;

    while (packets < CHECKED_PACKETS && sr_cursor_left(&rest)) {
        struct sr_cursor fields;
        struct sr_wire_field field;

        if (sr_take_fixed(&rest, 1) != '\n')
            return false;

        uint64_t size = sr_take_varint(&rest, UINT32_MAX);
        bool is_whole = size <= sr_cursor_left(&rest);

        size = SR_MIN(size, sr_cursor_left(&rest));
        fields = sr_cursor_of(sr_take_bytes(&rest, size), (size_t)size);
        while (sr_wire_next(&fields, &field))
            ;
        if (!is_whole)
            return packets || (size >= 16 && !is_text(head));
        if (fields.failed || rest.failed)
            return false;
        packets += size != 0;
    }
    return packets && !is_text(head);
}

static enum sr_file_kind kind_by_magic(struct head head)
{
#define MAGIC(text, kind)            \
    {                                \
        text, sizeof(text) - 1, kind \
    }
    static const struct {
        const char *text;
        size_t size;
        enum sr_file_kind kind;
    } magics[] = {
        MAGIC("\x1f\x8b", SR_FILE_GZIP),
        MAGIC("PK\3\4", SR_FILE_ZIP),
        MAGIC("PK\5\6", SR_FILE_ZIP),
        MAGIC("(\xb5/\xfd", SR_FILE_ZSTD),
        MAGIC("\3757zXZ", SR_FILE_XZ),
        MAGIC("BZh", SR_FILE_BZIP2),
        MAGIC("\x04\"M\x18", SR_FILE_LZ4),
        MAGIC("\xc1\x1f\xfc\xc1", SR_FILE_CTF),
        MAGIC("\xc1\xfc\x1f\xc1", SR_FILE_CTF),
        MAGIC("\x57\x1d\xd1\x75", SR_FILE_CTF),
        MAGIC("\x75\xd1\x1d\x57", SR_FILE_CTF),
        MAGIC("/* CTF", SR_FILE_CTF),
        MAGIC("PERFFILE", SR_FILE_OLD_PERF_DATA),
        MAGIC("PERFILE2", SR_FILE_PERF_DATA),
        MAGIC("2ELIFREP", SR_FILE_PERF_DATA),
        MAGIC("\x17\x08\x44tracing", SR_FILE_TRACE_DAT),
        MAGIC("\177ELF", SR_FILE_PROGRAM),
        MAGIC("XCpNG", SR_FILE_BASE64),
        MAGIC("\\*M", SR_FILE_MANGLED),
        MAGIC("\xef\xbb\xbf\\*M", SR_FILE_MANGLED),
        MAGIC("\xff\xfe\\\0*\0M\0", SR_FILE_MANGLED),
        MAGIC("\xfe\xff\0\\\0*\0M", SR_FILE_MANGLED),
        MAGIC("\xff\xfe", SR_FILE_WIDE_TEXT),
        MAGIC("\xfe\xff", SR_FILE_WIDE_TEXT),
        MAGIC("<!", SR_FILE_PAGE),
        MAGIC("<html", SR_FILE_PAGE),
        MAGIC("{\"", SR_FILE_JSON),
    };
#undef MAGIC

    for (size_t i = 0; i < SR_COUNT(magics); i++)
        if (has_at(head, 0, magics[i].text, magics[i].size))
            return magics[i].kind;
    if (has_at(head, TAR_MAGIC_OFFSET, "ustar", 5))
        return SR_FILE_TAR;
    if (sr_atrace_stream_offset(head.bytes, head.size))
        return SR_FILE_ATRACE;
    if (!is_perfetto(head))
        return SR_FILE_UNKNOWN;
    /* The export opens with its sequence and the system. A service's packets have its uid too. */
    return has_at(head, 2, "\x50\x01\x68\x01\xea\x02", 6) ||
                   has_at(head, 3, "\x50\x01\x68\x01\xea\x02", 6)
               ? SR_FILE_OWN_PERFETTO
               : SR_FILE_PERFETTO;
}

enum sr_file_kind sr_file_kind_of(const unsigned char *bytes, size_t size)
{
    const struct head head = {bytes, size};

    if (size == 0)
        return SR_FILE_EMPTY;
    if (sr_reader_recognises(bytes, size))
        return was_converted(head) ? SR_FILE_MANGLED : SR_FILE_TRACE;
    if (sr_reader_recognises_unpacked(bytes, size))
        return SR_FILE_UNPACKED;

    enum sr_file_kind kind = kind_by_magic(head);

    /* A trace that was cut within its first bytes, or damaged there, is for the reader to judge. */
    if (kind == SR_FILE_MANGLED && bytes[0] == '\\' && (size < 16 || !was_converted(head)))
        return SR_FILE_TRACE;
    if (kind != SR_FILE_UNKNOWN || !is_text(head))
        return kind;
    if (count_of(head, "sched_switch:") || count_of(head, "sched_wak") ||
        count_of(head, "# tracer:"))
        return SR_FILE_EVENT_TEXT;
    return SR_FILE_TEXT;
}

const char *sr_file_kind_advice(enum sr_file_kind kind)
{
    static const char *const advice[SR_FILE_KINDS] = {
        [SR_FILE_UNKNOWN] = "is not a trace",
        [SR_FILE_EMPTY] = "is empty",
        [SR_FILE_TRACE] = "is a trace already, and needs no import",
        [SR_FILE_MANGLED] = "is a trace that was mangled as text: its line ends or its encoding "
                            "were changed. Copy the original in binary mode, or gzip it first",
        [SR_FILE_UNPACKED] = "is what 'zstd -d' made of a trace, which drops the headers that "
                             "reading needs. Use the original file as it is",
        [SR_FILE_BASE64] = "is a trace in base64. Decode it with 'base64 -d'",
        [SR_FILE_GZIP] = "is wrapped too many times. Unpack it with gunzip",
        [SR_FILE_ZIP] = "is wrapped too many times. Unpack it with unzip",
        [SR_FILE_TAR] = "is a tar archive. Extract the file with 'tar -xf'",
        [SR_FILE_ZSTD] = "is compressed with zstd. Unpack it once, with 'zstd -d'",
        [SR_FILE_XZ] = "is compressed with xz. Unpack it with 'xz -d'",
        [SR_FILE_BZIP2] = "is compressed with bzip2. Unpack it with 'bzip2 -d'",
        [SR_FILE_LZ4] = "is compressed with lz4. Unpack it with 'lz4 -d'",
        [SR_FILE_CTF] =
            "is part of a CTF trace, as LTTng writes. Convert its folder with: "
            "babeltrace2 --clock-seconds FOLDER | " SR_REP_NAME " import - -o trace.sched",
        [SR_FILE_OLD_PERF_DATA] = "is from a perf older than 3.4. Convert it with: perf script -i "
                                  "FILE | " SR_REP_NAME " import - -o trace.sched",
        [SR_FILE_PROGRAM] = "is a program or a core dump, not a trace",
        [SR_FILE_PERF_DATA] = "has no scheduler events. Record them with 'perf sched record'",
        [SR_FILE_TRACE_DAT] =
            "has no scheduler events. Record them with 'trace-cmd record -e sched'",
        [SR_FILE_PERFETTO] = "is a Perfetto trace with no scheduler events. Record the ftrace "
                             "events sched/sched_switch and sched/sched_waking",
        [SR_FILE_OWN_PERFETTO] = "is a Perfetto trace with no scheduler events",
        [SR_FILE_ATRACE] = "has no scheduler events. Record atrace's category 'sched'",
        [SR_FILE_EVENT_TEXT] = "has no scheduler events. Record sched_switch and sched_waking",
        [SR_FILE_PAGE] = "is a web page with no scheduler events. If it was a download, fetch the "
                         "raw file",
        [SR_FILE_JSON] = "is JSON with no scheduler events in a systemTraceEvents key",
        [SR_FILE_TEXT] =
            "is text with no scheduler events. It should be that of ftrace, 'trace-cmd "
            "report' or 'perf script', with sched_switch and sched_waking events",
    };

    return advice[kind == SR_FILE_WIDE_TEXT ? SR_FILE_TEXT : kind];
}

const char *sr_source_in_words(const char *source)
{
    static const char *const words[][2] = {
        {"ftrace", "ftrace text"},   {"trace-cmd", "trace-cmd text"},  {"perf", "perf text"},
        {"ctf", "babeltrace2 text"}, {"perfetto", "a Perfetto trace"},
    };

    for (size_t i = 0; i < SR_COUNT(words); i++)
        if (strcmp(source, words[i][0]) == 0)
            return words[i][1];
    return source;
}
