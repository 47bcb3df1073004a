#include "report/files/file.h"

#include "base/system.h"
#include "format/reader.h"
#include "report/files/unwrap.h"

#include <ctype.h>
#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define MAX_WRAPPERS 2 /* A tracker may zip what was gzipped already. */
/* More than two of the largest chunks, since a header between two blocks goes unseen. */
#define MAX_EVENTLESS_BYTES (20U << 20)
#define SHORT_PERIOD 840 /* Any period up to 8 divides it. */

bool sr_fail_for_spool(struct sr_error *err)
{
    return sr_fail_errno(err, "cannot write a temporary copy in %s (TMPDIR names another folder)",
                         sr_temporary_folder());
}

void sr_input_file_replace(struct sr_input_file *source, FILE *file)
{
    if (source->file && !source->borrowed)
        fclose(source->file);
    source->file = file;
    source->borrowed = false;
    source->written_at = 0;
}

/* Every tracer ends an event's time with decimals and a colon. Zero bytes are UTF-16's. */
static bool has_event_time(const unsigned char *bytes, size_t size)
{
    int decimals = -1;

    for (size_t i = 0; i < size; i++) {
        if (bytes[i] == ':' && decimals >= 3)
            return true;
        if (bytes[i] == '.' || (isdigit(bytes[i]) && decimals >= 0))
            decimals = bytes[i] == '.' ? 0 : decimals + 1;
        else if (bytes[i])
            decimals = -1;
    }
    return false;
}

static bool may_hold_events(enum sr_file_kind kind, const unsigned char *block, size_t size)
{
    if (kind == SR_FILE_TRACE || kind == SR_FILE_UNKNOWN)
        return sr_reader_finds_chunk(block, size);
    if (kind >= SR_FILE_EVENT_TEXT)
        return has_event_time(block, size);
    /* What a device or `yes` gives repeats itself. */
    return size <= SHORT_PERIOD || memcmp(block, block + SHORT_PERIOD, size - SHORT_PERIOD) != 0;
}

/* A stream may never end. Of one of the wrong kind this keeps just enough to name the kind, and
 * it gives up on one that stops holding what is wanted. */
static bool copy_stream(FILE *from, FILE *to, enum sr_file_kind wanted, struct sr_error *err)
{
    unsigned char block[SR_KIND_BYTES];
    size_t size = fread(block, 1, sizeof(block), from);
    enum sr_file_kind kind = sr_file_kind_of(block, size);
    /* A trace may be damaged at its start. */
    bool is_trace = wanted == SR_FILE_TRACE && (kind == SR_FILE_TRACE || kind == SR_FILE_UNKNOWN);
    bool whole =
        is_trace || sr_file_is_foreign(kind) || kind == SR_FILE_GZIP || kind == SR_FILE_ZIP;
    uint64_t eventless_bytes = 0;

    while (size && fwrite(block, 1, size, to) == size && whole) {
        eventless_bytes = may_hold_events(kind, block, size) ? 0 : eventless_bytes + size;
        if (eventless_bytes > MAX_EVENTLESS_BYTES)
            return sr_fail(err, SR_BAD_INPUT,
                           "%u MiB came with no %s, and it may never end. If it does, save it to a "
                           "file first",
                           MAX_EVENTLESS_BYTES >> 20,
                           is_trace ? "part of a trace" : "tracer's event");
        size = fread(block, 1, sizeof(block), from);
    }
    return !ferror(from) || sr_fail_errno(err, "cannot read");
}

static bool folder_has(const char *folder, const char *name)
{
    char path[4096];
    struct stat status;

    snprintf(path, sizeof(path), "%s/%s", folder, name);
    return stat(path, &status) == 0;
}

static bool fail_for_folder(const char *path, struct sr_error *err)
{
    if (folder_has(path, "metadata") || folder_has(path, "kernel/metadata"))
        return sr_fail(err, SR_BAD_INPUT, "it %s", sr_file_kind_advice(SR_FILE_CTF));
    if (folder_has(path, "data.0"))
        return sr_fail(err, SR_BAD_INPUT,
                       "it is a folder from 'perf record --threads'. Make one file of it with: "
                       "perf inject -i FOLDER -o perf.data");
    if (folder_has(path, "kcore_dir"))
        return sr_fail(err, SR_BAD_INPUT, "it is a folder of perf's. Name the file 'data' in it");
    return sr_fail(err, SR_BAD_INPUT, "it is a folder, not a file");
}

static bool make_seekable(struct sr_input_file *source, enum sr_file_kind wanted,
                          struct sr_error *err)
{
    struct stat status;
    bool has_status = fstat(fileno(source->file), &status) == 0;

    if (has_status && S_ISDIR(status.st_mode))
        return fail_for_folder(source->name, err);
    /* The kernel's files, such as ftrace's, claim to be empty and change as they are read. */
    if ((!has_status || (S_ISREG(status.st_mode) && status.st_size > 0)) &&
        ftello(source->file) == 0) {
        source->written_at = has_status ? status.st_mtime : 0;
        return true;
    }

    FILE *spool = sr_open_spool();

    if (!spool)
        return sr_fail_for_spool(err);

    bool copied = copy_stream(source->file, spool, wanted, err);

    sr_input_file_replace(source, spool);
    return copied && ((fflush(spool) == 0 && !ferror(spool)) || sr_fail_for_spool(err));
}

static bool examine(struct sr_input_file *source, struct sr_error *err)
{
    unsigned char head[SR_KIND_BYTES];
    off_t size;

    if (fseeko(source->file, 0, SEEK_END) != 0 || (size = ftello(source->file)) < 0 ||
        fseeko(source->file, 0, SEEK_SET) != 0)
        return sr_fail_errno(err, "cannot seek");
    source->size = (uint64_t)size;
    source->kind = sr_file_kind_of(head, fread(head, 1, sizeof(head), source->file));
    if (ferror(source->file) || fseeko(source->file, 0, SEEK_SET) != 0)
        return sr_fail_errno(err, "cannot read");
    return true;
}

static bool unwrap(const struct sr_call *call, struct sr_input_file *source,
                   enum sr_file_kind wanted, uint64_t outer_size, struct sr_error *err)
{
    struct sr_unwrap job = {.from = source->file, .size = source->size, .to = sr_open_spool()};

    if (!job.to)
        return sr_fail_for_spool(err);
    job.outer_size = outer_size;

    bool unwrapped =
        source->kind == SR_FILE_GZIP ? sr_unwrap_gzip(&job, err) : sr_unwrap_zip(&job, wanted, err);

    sr_input_file_replace(source, job.to);
    if (fflush(job.to) != 0 || ferror(job.to))
        return sr_fail_for_spool(err);
    if (unwrapped && job.flaw)
        sr_call_warn(call, "%s: the archive %s", source->name, job.flaw);
    return unwrapped && examine(source, err);
}

static bool open_file(const struct sr_call *call, const char *path, enum sr_file_kind wanted,
                      struct sr_input_file *source, struct sr_error *err)
{
    if (strcmp(path, "-") == 0) {
        *source =
            (struct sr_input_file){.file = call->in, .name = "standard input", .borrowed = true};
        return !isatty(fileno(call->in)) || wanted == SR_FILE_EVENT_TEXT ||
               sr_fail(err, SR_USAGE, "standard input is a terminal; pipe a trace in, or name one");
    }
    *source = (struct sr_input_file){.file = fopen(path, "rb"), .name = path};
    if (source->file)
        return true;
    if (errno == ENOENT && call->default_file)
        return sr_fail(err, SR_SYSTEM,
                       "there is no %s here. Name a trace, or record one: " SR_REC_NAME " -d 10s",
                       path);
    if (errno == ENOENT && (call->command->takes & SR_TAKES_THREADS) && !strpbrk(path, "./\\"))
        return sr_fail(err, SR_SYSTEM,
                       "cannot open %s: No such file. For threads of that name, use --name %s",
                       path, path);
    if (errno == EACCES)
        return sr_fail(err, SR_SYSTEM,
                       "cannot open %s: Permission denied. A trace is private to the user who "
                       "recorded it; chown hands it over",
                       path);
    return sr_fail_errno(err, "cannot open %s", path);
}

bool sr_input_file_open(const struct sr_call *call, const char *path, enum sr_file_kind wanted,
                        struct sr_input_file *source, struct sr_error *err)
{
    if (!open_file(call, path, wanted, source, err))
        return false;
    if (!make_seekable(source, wanted, err) || !examine(source, err))
        return sr_fail_within(err, "%s", source->name);

    uint64_t outer_size = source->size;

    for (int i = 0; i < MAX_WRAPPERS; i++)
        if ((source->kind == SR_FILE_GZIP || source->kind == SR_FILE_ZIP) &&
            !unwrap(call, source, wanted, outer_size, err))
            return sr_fail_within(err, "%s", source->name);
    return true;
}

void sr_input_file_close(struct sr_input_file *source)
{
    sr_input_file_replace(source, NULL);
}
