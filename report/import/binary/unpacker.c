#include "report/import/binary/unpacker.h"

#include "base/array.h"

#include <zlib.h>
#include <zstd.h>

#define UNPACK_STEP_BYTES (64U << 10)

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
