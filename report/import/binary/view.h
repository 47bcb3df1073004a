/* A file's bytes, at any offset or one after another. */
#ifndef SR_REPORT_IMPORT_BINARY_VIEW_H
#define SR_REPORT_IMPORT_BINARY_VIEW_H

#include "base/error.h"
#include "report/import/binary/bytes.h"

#include <stdio.h>

/* A window on a file. Set the first three members and zero the rest. */
struct sr_view {
    FILE *file;
    uint64_t size;
    bool is_big_endian;
    struct sr_error error; /* Why a read failed, if its kind is set. */
    uint64_t offset;
    struct sr_buffer held;
};

/* sr_view_at's slow path. */
struct sr_bytes sr_view_move(struct sr_view *view, uint64_t offset, uint64_t size);

/* Valid until the view's next use. They have failed unless they are all in the file. */
static inline struct sr_bytes sr_view_at(struct sr_view *view, uint64_t offset, uint64_t size)
{
    uint64_t start = offset - view->offset;

    if (!view->held.size || start > view->held.size || size > view->held.size - start)
        return sr_view_move(view, offset, size);
    return (struct sr_bytes){view->held.bytes + start, (size_t)size, view->is_big_endian, false};
}

/* Passes on a failure to read. */
SR_MUST_CHECK bool sr_view_check(const struct sr_view *view, struct sr_error *err);
void sr_view_free(struct sr_view *view);

/* Reads on through a view, or else through bytes in memory. */
struct sr_scanner {
    struct sr_view *view;
    uint64_t offset;
    struct sr_bytes bytes;
};

struct sr_bytes sr_scanner_take(struct sr_scanner *scanner, uint64_t size);
uint64_t sr_scanner_number(struct sr_scanner *scanner, size_t size);
/* A size of `size_bytes`, then that many bytes. */
struct sr_bytes sr_scanner_sized(struct sr_scanner *scanner, size_t size_bytes);
/* Takes text and its NUL. What does not fit is a failure. */
void sr_scanner_string(struct sr_scanner *scanner, char *text, size_t capacity);

static inline bool sr_scanner_failed(const struct sr_scanner *scanner)
{
    return scanner->bytes.failed;
}

#endif
