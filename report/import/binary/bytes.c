#include "report/import/binary/bytes.h"

#include "base/array.h"

#include <zlib.h>
#include <zstd.h>

#define READ_AHEAD_BYTES (256U << 10)
#define UNPACK_STEP_BYTES (64U << 10)

struct sr_slice sr_bytes_string(struct sr_bytes *bytes)
{
    struct sr_slice text = sr_text_in(bytes->at, bytes->size);

    sr_bytes_take(bytes, text.size + 1);
    return text;
}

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

struct sr_bytes sr_reel_take(struct sr_reel *reel, uint64_t size)
{
    if (!reel->view || reel->bytes.failed)
        return sr_bytes_part(&reel->bytes, size);

    struct sr_bytes part = sr_view_at(reel->view, reel->offset, size);

    reel->offset += part.size;
    reel->bytes.failed = part.failed;
    return part;
}

uint64_t sr_reel_number(struct sr_reel *reel, size_t size)
{
    struct sr_bytes bytes = sr_reel_take(reel, size);

    return sr_bytes_number(&bytes, size);
}

struct sr_bytes sr_reel_sized(struct sr_reel *reel, size_t size_bytes)
{
    return sr_reel_take(reel, sr_reel_number(reel, size_bytes));
}

void sr_reel_string(struct sr_reel *reel, char *text, size_t capacity)
{
    for (size_t size = 0; size < capacity; size++)
        if (!(text[size] = (char)sr_reel_number(reel, 1)))
            return;
    text[0] = '\0';
    reel->bytes.failed = true;
}

struct sr_unpacker sr_unpacker_for(uint64_t file_bytes)
{
    return (struct sr_unpacker){.allowance = SR_MAX_BLOCK_BYTES + file_bytes * SR_MAX_UNPACK_RATIO};
}

static bool account(struct sr_unpacker *unpacker, size_t size)
{
    unpacker->out.size += size;
    unpacker->is_bomb |= size > unpacker->allowance;
    unpacker->allowance -= SR_MIN(size, unpacker->allowance);
    return !unpacker->is_bomb && unpacker->out.size <= SR_MAX_BLOCK_BYTES;
}

bool sr_unpack_zlib(struct sr_unpacker *unpacker, const uint8_t *bytes, size_t size)
{
    z_stream stream = {.next_in = (uint8_t *)bytes, .avail_in = (uInt)size};
    int result = inflateInit(&stream);

    unpacker->out.size = 0;
    while (result == Z_OK &&
           (stream.next_out = sr_buffer_room(&unpacker->out, UNPACK_STEP_BYTES))) {
        stream.avail_out = UNPACK_STEP_BYTES;
        result = inflate(&stream, Z_NO_FLUSH);
        if (!account(unpacker, UNPACK_STEP_BYTES - stream.avail_out))
            result = Z_MEM_ERROR;
    }
    inflateEnd(&stream);
    return result == Z_STREAM_END;
}

/* What the library returns: 0 at the end of a frame. */
static size_t step_zstd(struct sr_unpacker *unpacker, struct sr_bytes *packed, size_t room)
{
    ZSTD_inBuffer in = {packed->at, packed->size, 0};
    ZSTD_outBuffer out = {sr_buffer_room(&unpacker->out, room), room, 0};

    if (!unpacker->zstd)
        unpacker->zstd = ZSTD_createDCtx();
    unpacker->out.failed |= !unpacker->zstd;
    if (unpacker->out.failed)
        return SIZE_MAX;

    size_t result = ZSTD_decompressStream(unpacker->zstd, &out, &in);

    sr_bytes_take(packed, in.pos);
    return account(unpacker, out.pos) ? result : SIZE_MAX;
}

bool sr_unpack_zstd_part(struct sr_unpacker *unpacker, struct sr_bytes *packed, size_t room)
{
    return !ZSTD_isError(step_zstd(unpacker, packed, room));
}

void sr_unpacker_reset(struct sr_unpacker *unpacker)
{
    unpacker->out.size = 0;
    if (unpacker->zstd)
        ZSTD_DCtx_reset(unpacker->zstd, ZSTD_reset_session_only);
}

bool sr_unpack_zstd(struct sr_unpacker *unpacker, const uint8_t *bytes, size_t size)
{
    struct sr_bytes packed = {.at = bytes, .size = size};
    size_t result, before;

    sr_unpacker_reset(unpacker);
    do {
        before = unpacker->out.size;
        result = step_zstd(unpacker, &packed, UNPACK_STEP_BYTES);
    } while (!ZSTD_isError(result) && (packed.size || (result && unpacker->out.size > before)));
    return result == 0;
}

bool sr_unpacker_check(const struct sr_unpacker *unpacker, struct sr_error *err)
{
    if (unpacker->is_bomb)
        return sr_fail(err, SR_BAD_INPUT,
                       "it expands more than %d times, like a decompression bomb",
                       SR_MAX_UNPACK_RATIO);
    return !unpacker->out.failed || sr_fail_memory(err);
}

void sr_unpacker_free(struct sr_unpacker *unpacker)
{
    sr_buffer_free(&unpacker->out);
    ZSTD_freeDCtx(unpacker->zstd);
    unpacker->zstd = NULL;
}
