#include "report/import/text/extract.h"

#include "base/system.h"
#include "report/files/unwrap.h"

#include <ctype.h>
#include <string.h>

#define BLOCK_BYTES 16384
#define MAX_MARK_BYTES 64

/* The latest bytes of a stream. */
struct tail {
    char bytes[BLOCK_BYTES];
    size_t size;
};

void sr_extract_close(struct sr_extract *text)
{
    if (text->is_spool)
        fclose(text->file);
    text->is_spool = false;
}

/* Goes on with what a step has written. */
static bool take_spool(struct sr_extract *text, FILE *spool, struct sr_error *err)
{
    bool was_read = !ferror(text->file);

    sr_extract_close(text);
    text->file = spool;
    text->is_spool = true;
    if (!was_read)
        return sr_fail_errno(err, "cannot read");
    return (fflush(spool) == 0 && !ferror(spool) && fseeko(spool, 0, SEEK_SET) == 0) ||
           sr_fail_for_spool(err);
}

static bool put_utf16(const unsigned char *units, size_t size, bool is_big_endian, FILE *to)
{
    char text[BLOCK_BYTES * 2];
    size_t converted;

    if (!sr_utf16_to_utf8(units, size, is_big_endian, text, &converted))
        return false;
    fwrite(text, 1, converted, to);
    return true;
}

static bool widen(FILE *from, FILE *to, struct sr_error *err)
{
    unsigned char block[BLOCK_BYTES];
    bool is_big_endian = fread(block, 1, 2, from) == 2 && block[0] == 0xfe;

    for (size_t size; (size = fread(block, 2, sizeof(block) / 2 - 1, from) * 2);) {
        /* A block must not end within a pair of surrogates. */
        if ((block[size - 1 - is_big_endian] & 0xfc) == 0xd8)
            size += fread(block + size, 2, 1, from) * 2;
        if (!put_utf16(block, size, is_big_endian, to))
            return sr_fail_errno(err, "cannot convert UTF-16 here; save it as UTF-8");
    }
    return true;
}

static bool inflate_atrace(const struct sr_input_file *input, struct sr_extract *text, FILE *to,
                           struct sr_error *err)
{
    unsigned char head[SR_KIND_BYTES];
    size_t start = sr_atrace_stream_offset(head, fread(head, 1, sizeof(head), input->file));
    struct sr_unwrap job = {.from = input->file, .to = to, .outer_size = input->size};

    if (fseeko(input->file, (off_t)start, SEEK_SET) != 0)
        return sr_fail_errno(err, "cannot seek");
    if (!sr_unwrap_stream(&job, SR_PACKED_ZLIB, input->size, err))
        return false;
    text->is_cut = job.flaw != NULL;
    return true;
}

static void push(struct tail *tail, int byte)
{
    if (tail->size == sizeof(tail->bytes)) {
        memmove(tail->bytes, tail->bytes + tail->size - MAX_MARK_BYTES, MAX_MARK_BYTES);
        tail->size = MAX_MARK_BYTES;
    }
    tail->bytes[tail->size++] = (char)byte;
}

static bool ends_with(const struct tail *tail, const char *mark)
{
    size_t size = strlen(mark);

    return tail->size >= size && memcmp(tail->bytes + tail->size - size, mark, size) == 0;
}

/* What comes next, after any spaces, without moving. */
static void peek(FILE *from, char text[MAX_MARK_BYTES])
{
    off_t offset = ftello(from);
    char block[4 * MAX_MARK_BYTES];

    block[fread(block, 1, sizeof(block) - 1, from)] = '\0';
    snprintf(text, MAX_MARK_BYTES, "%.*s", MAX_MARK_BYTES - 1, block + strspn(block, " \t\r\n"));
    fseeko(from, offset, SEEK_SET);
}

static bool starts_with(const char *text, const char *start)
{
    return strncmp(text, start, strlen(start)) == 0;
}

/* Takes "XXXX", and the "\uXXXX" after it if the two are a pair. */
static void copy_escaped_unit(FILE *from, FILE *to)
{
    unsigned char units[4];
    char digits[7] = "";
    size_t size = 0;

    for (size_t wanted = 4; size < 4 && fread(digits + 6 - wanted, wanted, 1, from); wanted = 6) {
        unsigned long unit = strtoul(digits + 2, NULL, 16);

        if (unit < 0x80 && size == 0) {
            putc_unlocked((int)unit, to);
            return;
        }
        units[size++] = (unsigned char)unit;
        units[size++] = (unsigned char)(unit >> 8);
        if ((unit & 0xfc00) != 0xd800)
            break;
    }
    put_utf16(units, size, false, to);
}

/* Copies the rest of a string of JSON or JavaScript. False if it has no end. */
static bool copy_string(FILE *from, FILE *to)
{
    for (int byte; (byte = getc_unlocked(from)) != EOF;) {
        if (byte == '"')
            return putc_unlocked('\n', to), true;
        if (byte != '\\')
            putc_unlocked(byte, to);
        else if ((byte = getc_unlocked(from)) == 'u')
            copy_escaped_unit(from, to);
        else if (byte == '\r')
            getc_unlocked(from);
        else if (byte != '\n' && byte != EOF)
            putc_unlocked(byte == 'n' || byte == 'r' ? '\n' : byte == 't' ? '\t' : byte, to);
    }
    return false;
}

/* Copies the rest of a script element. False if it has no end. */
static bool copy_script(FILE *from, FILE *to)
{
    static const char end[] = "</script>";
    size_t matched = 0;

    for (int byte; (byte = getc_unlocked(from)) != EOF;) {
        if (byte != end[matched]) {
            fwrite(end, 1, matched, to);
            matched = 0;
        }
        if (byte != end[matched])
            putc_unlocked(byte, to);
        else if (!end[++matched])
            return putc_unlocked('\n', to), true;
    }
    return false;
}

typedef bool copy_fn(FILE *from, FILE *to);

/* How to copy the text that starts here, if one does. A page has the viewer's code too, which
 * quotes these marks, and other agents' data. */
static copy_fn *find_start(const struct tail *tail, FILE *from)
{
    char next[MAX_MARK_BYTES];

    if (ends_with(tail, "\"systemTraceEvents\":\""))
        return copy_string;
    if (ends_with(tail, "varlinuxPerfData=\"")) {
        peek(from, next);
        return starts_with(next, "\\\\") ? NULL : copy_string;
    }
    if (!ends_with(tail, "<scriptclass=\"trace-data\"type=\"application/text\">"))
        return NULL;
    peek(from, next);
    return *next == '{' || *next == '[' || starts_with(next, "PROCESS DUMP") ||
                   starts_with(next, "# CGROUP DUMP")
               ? NULL
               : copy_script;
}

/* False if there is no such text. */
static bool copy_embedded(struct sr_extract *text, FILE *to)
{
    struct tail tail = {.size = 0};
    bool found = false;

    for (int byte; (byte = getc_unlocked(text->file)) != EOF;) {
        copy_fn *copy;

        if (!isspace(byte))
            push(&tail, byte);
        if ((byte == '"' || byte == '>') && (copy = find_start(&tail, text->file))) {
            text->is_cut |= !copy(text->file, to);
            found = true;
        }
    }
    return found;
}

static bool is_markup(FILE *file)
{
    char start[MAX_MARK_BYTES];

    peek(file, start);

    const char *first = start + (starts_with(start, "\xef\xbb\xbf") ? 3 : 0);

    return *first == '{' || (*first == '<' && first[1] != '.' && !starts_with(first, "<idle>"));
}

bool sr_extract_text(const struct sr_input_file *input, struct sr_extract *text,
                     struct sr_error *err)
{
    FILE *spool;

    *text = (struct sr_extract){.file = input->file};
    if (input->kind == SR_FILE_WIDE_TEXT || input->kind == SR_FILE_ATRACE) {
        if (!(spool = sr_open_spool()))
            return sr_fail_for_spool(err);
        if (!(input->kind == SR_FILE_ATRACE ? inflate_atrace(input, text, spool, err)
                                            : widen(input->file, spool, err))) {
            fclose(spool);
            return false;
        }
        if (!take_spool(text, spool, err))
            return false;
    }
    if (!is_markup(text->file))
        return true;
    if (!(spool = sr_open_spool()))
        return sr_fail_for_spool(err);
    if (copy_embedded(text, spool))
        return take_spool(text, spool, err);
    /* It may be text that was pasted into a page. */
    fclose(spool);
    return true;
}
