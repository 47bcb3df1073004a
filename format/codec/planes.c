#include "format/codec/planes.h"

void sr_planes_put(struct sr_planes_out *out, struct sr_body *body)
{
    sr_put_varint(&body->buffer, out->count);
    for (size_t i = 0; i < out->count; i++)
        sr_put_varint(&body->buffer, out->planes[i].size);
    for (size_t i = 0; i < out->count; i++) {
        struct sr_buffer *plane = &out->planes[i];

        if (plane->size >= SR_MIN_BLOCK_BYTES)
            sr_body_break(body);
        sr_put_bytes(&body->buffer, plane->bytes, plane->size);
        if (plane->size >= SR_MIN_BLOCK_BYTES)
            sr_body_break(body);
        body->buffer.failed |= plane->failed;
        plane->size = 0;
    }
}

void sr_planes_free(struct sr_planes_out *out)
{
    for (size_t i = 0; i < out->count; i++)
        sr_buffer_free(&out->planes[i]);
}

void sr_planes_take(struct sr_planes_in *in, struct sr_cursor body)
{
    struct sr_cursor sizes;

    in->count = (size_t)sr_take_varint(&body, SR_MAX_PLANES);
    sizes = body;
    for (size_t i = 0; i < in->count; i++)
        sr_take_varint(&body, SR_MAX_CHUNK_BYTES);
    for (size_t i = 0; i < in->count; i++) {
        size_t size = (size_t)sr_take_varint(&sizes, SR_MAX_CHUNK_BYTES);

        in->planes[i] = sr_cursor_of(sr_take_bytes(&body, size), size);
    }
    if (body.failed || in->count < SR_PLANE_FIRST_FREE) {
        in->planes[SR_PLANE_OUTLINE] = sr_cursor_of(NULL, 0);
        in->planes[SR_PLANE_OUTLINE].failed = true;
    }
}

struct sr_cursor sr_plane_take(struct sr_planes_in *in, uint64_t plane, uint64_t size)
{
    const uint8_t *bytes = plane < in->count ? sr_take_bytes(&in->planes[plane], size) : NULL;

    in->planes[SR_PLANE_OUTLINE].failed |= !bytes;
    return sr_cursor_of(bytes, (size_t)size);
}
