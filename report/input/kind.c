#include "report/input/kind.h"

#include "base/array.h"
#include "format/reader.h"

#include <string.h>

#define TAR_MAGIC_OFFSET 257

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
    return has_at(head, TAR_MAGIC_OFFSET, "ustar", 5) ? SR_FILE_TAR : SR_FILE_UNKNOWN;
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

#define INTO_IMPORT " | " SR_REP_NAME " import - -o trace.sched"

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
        [SR_FILE_PERF_DATA] = "is perf's binary format. Convert it with: "
                              "perf script --ns --show-lost-events -i FILE" INTO_IMPORT,
        [SR_FILE_TRACE_DAT] = "is trace-cmd's binary format. Convert it with: "
                              "trace-cmd report -t -i FILE" INTO_IMPORT,
        [SR_FILE_PROGRAM] = "is a program or a core dump, not a trace",
        [SR_FILE_PAGE] = "is a web page, not a trace. If it was a download, fetch the raw file",
        [SR_FILE_JSON] = "is JSON, not a trace",
        [SR_FILE_EVENT_TEXT] = "is a tracer's text, not a trace. Convert it with: " SR_REP_NAME
                               " import FILE -o trace.sched",
        [SR_FILE_TEXT] = "is text, not a trace. '" SR_REP_NAME
                         " import' converts the text of ftrace, trace-cmd and perf script",
    };

    return advice[kind == SR_FILE_WIDE_TEXT ? SR_FILE_TEXT : kind];
}
