/* Tells a file's kind by its first bytes, so that a wrong one gets advice and not a parse error. */
#ifndef SR_REPORT_FILES_KIND_H
#define SR_REPORT_FILES_KIND_H

#include <stdbool.h>
#include <stddef.h>

#define SR_KIND_BYTES 65536 /* How much of a file's start is worth looking at. */

enum sr_file_kind {
    SR_FILE_UNKNOWN,
    SR_FILE_EMPTY,
    SR_FILE_TRACE,
    SR_FILE_MANGLED, /* A trace that was converted as if it were text. */
    SR_FILE_UNPACKED,
    SR_FILE_BASE64,
    SR_FILE_GZIP,
    SR_FILE_ZIP,
    SR_FILE_TAR,
    SR_FILE_ZSTD,
    SR_FILE_XZ,
    SR_FILE_BZIP2,
    SR_FILE_LZ4,
    SR_FILE_CTF,
    SR_FILE_OLD_PERF_DATA,
    SR_FILE_PROGRAM,
    /* Other tracers' files. */
    SR_FILE_PERF_DATA,
    SR_FILE_TRACE_DAT,
    SR_FILE_PERFETTO,
    SR_FILE_OWN_PERFETTO, /* What rep export wrote. */
    SR_FILE_ATRACE,       /* With -z. */
    SR_FILE_EVENT_TEXT,
    /* Text that may have a tracer's further on. */
    SR_FILE_PAGE,
    SR_FILE_JSON,
    SR_FILE_TEXT,
    SR_FILE_WIDE_TEXT, /* UTF-16 with a byte order mark. */
    SR_FILE_KINDS
};

enum sr_file_kind sr_file_kind_of(const unsigned char *bytes, size_t size);
/* What such a file is and what to do about it, to follow its name. For a foreign one, that is
 * when it turns out to have no events. */
const char *sr_file_kind_advice(enum sr_file_kind kind);

/* Whether it is for report/import to read. */
static inline bool sr_file_is_foreign(enum sr_file_kind kind)
{
    return kind >= SR_FILE_PERF_DATA;
}

/* Where the zlib stream of `atrace -z` starts; 0 if this is no such file. */
size_t sr_atrace_stream_offset(const unsigned char *bytes, size_t size);
/* What a trace with this `source` property was imported from. */
const char *sr_source_in_words(const char *source);

#endif
