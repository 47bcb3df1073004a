#include "report/import/binary/view.h"

#include "base/array.h"

#define READ_AHEAD_BYTES (256U << 10)

static bool load(struct sr_view *view, uint64_t offset, size_t size)
{
    size = (size_t)SR_MIN(size + READ_AHEAD_BYTES, view->size - offset);
    view->held.size = 0;
    view->offset = offset;
    if (!sr_buffer_room(&view->held, size + 1))
        return sr_fail_memory(&view->error);
    if (fseeko(view->file, (off_t)offset, SEEK_SET) == 0)
        view->held.size = fread(view->held.bytes, 1, size, view->file);
    if (view->held.size == size)
        return true;
    return feof(view->file) ? sr_fail(&view->error, SR_BAD_INPUT, "it shrank while it was read")
                            : sr_fail_errno(&view->error, "cannot read");
}

struct sr_bytes sr_view_move(struct sr_view *view, uint64_t offset, uint64_t size)
{
    struct sr_bytes bytes = {.is_big_endian = view->is_big_endian, .failed = true};

    if (offset > view->size || size > view->size - offset || size > SR_MAX_BLOCK_BYTES ||
        view->error.kind)
        return bytes;
    if (!load(view, offset, (size_t)size))
        return bytes;
    bytes.at = view->held.bytes;
    bytes.size = (size_t)size;
    bytes.failed = false;
    return bytes;
}

bool sr_view_check(const struct sr_view *view, struct sr_error *err)
{
    if (view->error.kind)
        *err = view->error;
    return !view->error.kind;
}

void sr_view_free(struct sr_view *view)
{
    sr_buffer_free(&view->held);
}

struct sr_bytes sr_scanner_take(struct sr_scanner *scanner, uint64_t size)
{
    if (!scanner->view || scanner->bytes.failed)
        return sr_bytes_part(&scanner->bytes, size);

    struct sr_bytes part = sr_view_at(scanner->view, scanner->offset, size);

    scanner->offset += part.size;
    scanner->bytes.failed = part.failed;
    return part;
}

uint64_t sr_scanner_number(struct sr_scanner *scanner, size_t size)
{
    struct sr_bytes bytes = sr_scanner_take(scanner, size);

    return sr_bytes_number(&bytes, size);
}

struct sr_bytes sr_scanner_sized(struct sr_scanner *scanner, size_t size_bytes)
{
    return sr_scanner_take(scanner, sr_scanner_number(scanner, size_bytes));
}

void sr_scanner_string(struct sr_scanner *scanner, char *text, size_t capacity)
{
    for (size_t size = 0; size < capacity; size++)
        if (!(text[size] = (char)sr_scanner_number(scanner, 1)))
            return;
    text[0] = '\0';
    scanner->bytes.failed = true;
}
